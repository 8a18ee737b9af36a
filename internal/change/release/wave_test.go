package release

import (
	"strings"
	"testing"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/config/selector"
)

func TestReadingAWave(t *testing.T) {
	labels := map[string]string{"Ring": "Main", "region": "eu"}
	for spec, want := range map[string]string{
		"*":                              "all the rest, all at once; selected",
		"25% GATE":                       "25% of all, all at once, after a gate; selected",
		"ring=main soak:1d":              "ring=main, all at once, then soak for 24h0m0s; selected",
		"ring=main soak:1.5h":            "then soak for 1h30m0s; selected",
		"ring!=canary,region=eu":         "region=eu,ring!=canary, all at once; selected",
		"ring != main":                   "left out",
		"team!=a":                        "; selected",
		"region in (us, EU) tolerate:1":  "1 may fail; selected",
		"region notin (us,eu),ring=main": "left out",
		"region in (us":                  "is not LABEL=VALUE",
		"0%":                             "is not LABEL=VALUE",
		"25":                             "is not LABEL=VALUE",
	} {
		wave, err := ParseWave(spec)
		var got string
		switch {
		case err != nil:
			got = err.Error()
		case selects(t, wave, labels):
			got = Limits(wave) + "; selected"
		default:
			got = "left out"
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: %s, want %s", spec, got, want)
		}
	}
}

func selects(t *testing.T, wave *pb.Wave, labels map[string]string) bool {
	s, err := SelectorOf(wave)
	if err != nil {
		t.Fatal(err)
	}
	return s.Matches(selector.Install{Labels: labels})
}

func TestASelectorHasOnlyLabels(t *testing.T) {
	for spec, valid := range map[string]bool{
		"": true, "ring=main,region!=eu": true, "ring in (a, b)": true, "10%": false, "gate": false, "ring=main soak:1h": false, "ring": false,
	} {
		if _, err := ParseSelector(spec); (err == nil) != valid {
			t.Errorf("%q: %v", spec, err)
		}
	}
}
