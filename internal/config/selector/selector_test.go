package selector

import (
	"fmt"
	"strings"
	"testing"
)

var digest = "sha256:" + strings.Repeat("a", 64)

func install(id string, sight Sight) Install {
	labels := map[string]string{"Ring": "canary", "customer": "Acme Corp"}
	return Install{ID: id, Operator: "operator-eu", Labels: labels, Sight: func() Sight { return sight }}
}

func TestWhatASelectorTakes(t *testing.T) {
	harbour := install("harbour", Sight{
		Version: "1.8.2",
		Images:  []string{"r.test/acme/web:5.0.0@" + digest, "redis:7.0.5", "busybox"},
		Flags:   Down | Drifted,
	})
	for text, want := range map[string]bool{
		"":                                     true,
		"*":                                    true,
		"ring=canary,@version=1.8.*":           true,
		"RING == Canary @Version=v1.8.2":       true,
		"ring=can*":                            true,
		"ring!=canary":                         false,
		"team!=a":                              true,
		"team=*":                               false,
		"customer in (Acme Corp)":              true,
		"@version=1.8":                         false,
		"@version=1.*.2":                       true,
		"@version=1.80*":                       false,
		"@version notin (1.7.*, 1.9.*)":        true,
		"@id in (harbour,meadow)":              true,
		"@id=harb":                             false,
		"@id!=h*":                              false,
		"@operator=operator-*":                 true,
		"@operator=operator":                   false,
		"@flag=down,@flag=drifted":             true,
		"@flag=down,@flag=silent":              false,
		"@flag in (silent,drift)":              true,
		"@flag!=*":                             false,
		"@image=docker.io/library/redis:7.0.*": true,
		"@image=index.docker.io/library/redis": true,
		"@image=redis:7.0.5":                   true,
		"@image=redis:7.0":                     false,
		"@image=r.test/redis:*":                false,
		"@image=busybox:latest":                true,
		"@image=*/web:5.0.0":                   true,
		"@image=*@" + digest:                   true,
		"@image!=redis":                        false,
		"@image=redis,@image=*/worker":         false,
	} {
		s, err := Parse(text)
		if verdict := s.Judge(harbour); err != nil || verdict != (Verdict{Matches: want}) {
			t.Errorf("%q: %+v, %v", text, verdict, err)
		}
	}
}

func TestAnAnswerSaysWhatItCouldNotSee(t *testing.T) {
	never := Sight{Flags: Unobserved}
	stale := Sight{Version: "1.8.2", Images: []string{"redis:7"}, Flags: Unobserved}
	mixed := Sight{Images: []string{"redis:7"}, Flags: Mixed}
	for _, c := range []struct {
		text  string
		sight Sight
		want  Verdict
	}{
		{"@image=redis", never, Verdict{Unseen: true}},
		{"@image!=redis", never, Verdict{Unseen: true}},
		{"@flag=unobserved", never, Verdict{Matches: true, Unseen: true}},
		{"ring=main,@image=redis", never, Verdict{}},
		{"ring=canary", never, Verdict{Matches: true}},
		{"@image=redis", stale, Verdict{Matches: true, Unseen: true}},
		{"@version=2.*", stale, Verdict{Unseen: true}},
		{"@image=redis", mixed, Verdict{Matches: true}},
		{"@version!=2.*", mixed, Verdict{Unseen: true}},
	} {
		s, err := Parse(c.text)
		if got := s.Judge(install("harbour", c.sight)); err != nil || got != c.want {
			t.Errorf("%q on %+v: %+v, %v", c.text, c.sight, got, err)
		}
	}
}

func TestAMalformedSelectorIsAnError(t *testing.T) {
	for text, want := range map[string]string{
		"ring":                         `because of "ring"`,
		"=canary":                      "is no selector",
		"ring in (a":                   "is no selector",
		"ring in a":                    "is no selector",
		"ring= canary":                 `because of "canary"`,
		"ring=a and tier=b":            `because of "and"`,
		"ring=a;tier=b":                "is no term",
		"ring=a&&tier=b":               "is no term",
		"ring=~can":                    "is no term",
		`ring="canary"`:                "is no term",
		"ring=a,ring=b":                "write ring in (A,B)",
		"@version>1.8":                 "is no selector",
		"@version>=1.8":                "is no selector",
		"@version=^1.8":                "only * stands for any text",
		"@version=":                    "give a value",
		"@id in ()":                    "give a value",
		"@id in (a b)":                 "give a value",
		"@name=a":                      "is not one of @id",
		"@flag=broken":                 "must be one of down, blocked",
		"@flag in (down,broken)":       "must be one of",
		"@flag=x*":                     "must be one of",
		strings.Repeat("a!=b,", 41):    "at most 40 terms",
		strings.Repeat("a", maxText+1): "at most 64 KiB",
		"@id in (" + strings.Repeat("a*,", 21) + "b)": "at most 20 values with a *",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: %v, want %s", text, err, want)
		}
	}
}

func TestTheTermForALabelSelectsIt(t *testing.T) {
	for _, value := range []string{"canary", "", "Acme Corp", "a=b", "a&b=c", "'quoted'"} {
		s, err := Parse(ForLabel("name", value))
		if err != nil || !s.Matches(Install{Labels: map[string]string{"name": value}}) {
			t.Errorf("%q: %v", value, err)
		}
	}
}

func BenchmarkAHundredThousandInstalls(b *testing.B) {
	var all []Install
	for i := range 100_000 {
		images := []string{fmt.Sprintf("r.test/web:1.%d.0", i%20), fmt.Sprintf("redis:7.%d.5", i%3), "r.test/worker:1"}
		all = append(all, install(fmt.Sprint("i", i), Sight{Version: fmt.Sprintf("1.%d.0", i%20), Images: images}))
	}
	for b.Loop() {
		s, _ := Parse("ring=canary,@version=1.1*,@image=docker.io/library/redis:7.0.*")
		for _, in := range all {
			s.Judge(in)
		}
	}
}
