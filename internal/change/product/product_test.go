package product

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/oci/tags"
)

func digestOf(name string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(name))) }

func artifact(name, tag string) image.Ref {
	return image.Ref{Repository: "r.test/" + name, Tag: tag, Digest: digestOf(name + tag)}
}

// catalog has two stops, the later of which is irreversible. 1.9.1 differs from 1.9.0 only in its notes.
func catalog() Catalog {
	c := Catalog{Versions: map[string]Version{}}
	for _, v := range [][5]string{
		{"1.8.0", "4.0.0", "3.8", "0.6"},
		{"1.9.0", "4.0.0", "3.9", "0.6"},
		{"1.9.1", "4.0.0", "3.9", "0.6"},
		{"2.0.0", "5.0.0", "4.0", "0.7"},
		{"2.1.0", "5.1.0", "4.0", "0.7"},
		{"3.0.0", "6.0.0", "5.0", "0.8", "2.0.0"},
		{"3.0.1", "6.0.0", "5.1", "0.8"},
		{"10.0.0", "7.0.0", "6.0", "0.8", "3.0.0"},
	} {
		c.Versions[v[0]] = Version{
			Tag:          v[0],
			Digest:       digestOf(v[0]),
			Chart:        artifact("portal", v[1]),
			Images:       map[string]image.Ref{"web": artifact("web", v[2]), "worker": artifact("worker", v[3])},
			UpgradeFrom:  v[4],
			Irreversible: v[0] == "3.0.0",
			Notes:        "New in " + v[0],
		}
	}
	return c
}

func TestWhichVersionAnInstallRuns(t *testing.T) {
	for name, c := range map[string]struct{ images, chart, likely, want string }{
		"by tags":                  {images: "web:3.8 worker:0.6 redis:7", want: "1.8.0"},
		"by a digest alone":        {images: "web@" + digestOf("web5.1") + " worker:0.8", want: "3.0.1"},
		"a part is switched off":   {images: "web:5.0", want: "3.0.0"},
		"the chart tells":          {images: "web:4.0 worker:0.7", chart: "5.1.0", want: "2.1.0"},
		"in doubt, the oldest":     {images: "web:4.0 worker:0.7", want: "2.0.0"},
		"or else the last rolled":  {images: "web:3.9 worker:0.6", likely: "1.9.1", want: "1.9.1"},
		"but only if it runs":      {images: "web:3.8 worker:0.6", likely: "1.9.1", want: "1.8.0"},
		"somebody's hotfix":        {images: "web:5.0 worker:fix", want: "3.0.0, the nearest version: worker is at fix, not 0.8"},
		"half way":                 {images: "web:5.0 worker:0.7", likely: "2.1.0", want: "2.1.0, the nearest version: web is at 5.0, not 4.0"},
		"one of two containers":    {images: "web:3.8 web:3.7", want: "web is at 3.7, not 3.8"},
		"another chart":            {images: "web:3.8", chart: "9.0.0", want: "the chart is portal:9.0.0, not portal:4.0.0"},
		"other content, same tag":  {images: "web:3.8@" + digestOf("x") + " worker:0.6", want: "web is at sha256:2d711642b726, not"},
		"nothing of the product's": {images: "redis:7", chart: "4.0.0", want: "no image of any version"},
	} {
		var seen Sight
		for reference := range strings.FieldsSeq(c.images) {
			seen.Images = append(seen.Images, image.Parse("r.test/"+reference))
		}
		if c.chart != "" {
			seen.Charts = []image.Ref{ChartOf("portal", c.chart)}
		}
		v, mismatch := catalog().Identify(tags.Semver, seen, c.likely)
		if v.Tag != c.want && (v.Known() || len(c.want) < 10 || !strings.Contains(Explain(mismatch), c.want)) {
			t.Errorf("%s: %s%s, want %s", name, v.Tag, Explain(mismatch), c.want)
		}
	}
}

func TestTheStopsBetweenTwoVersions(t *testing.T) {
	for _, c := range [][3]string{
		{"1.8.0", "2.1.0", ""},
		{"1.8.0", "3.0.0", "2.0.0"},
		{"1.8.0", "3.0.1", "2.0.0"},
		{"1.8.0", "10.0.0", "2.0.0 -> 3.0.0"},
		{"2.0.0", "3.0.0", ""},
		{"v2.0.0", "3.0.0", ""},
		{"2.0.0-rc.1", "3.0.0", "2.0.0"},
		{"2.1.0", "10.0.0", "3.0.0"},
		{"3.0.1", "10.0.0", ""},
		{"10.0.0", "3.0.0", ""},
		{"3.0.0", "3.0.0", ""},
		{"", "3.0.1", "2.0.0"},
		{"nightly", "3.0.0", "2.0.0"},
	} {
		if got := Spell(catalog().Requirements().Stops(tags.Semver, c[0], c[1])); got != c[2] {
			t.Errorf("from %q to %s: %q, want %q", c[0], c[1], got, c[2])
		}
	}
}

func TestWhatARollFromAPositionDoes(t *testing.T) {
	halfWay := Roll{From: "2.0.0", To: "3.0.0"}
	rolled := Roll{From: "2.0.0", To: "3.0.0", Done: true}
	for name, c := range map[string]struct {
		runs, to, want string
		unready        bool
		last           Roll
	}{
		"it has all the notes on its way": {runs: "1.8.0", to: "2.0.0", want: "notes [1.9.0 1.9.1 2.0.0] applies [] undoes []"},
		"it would skip a stop":            {runs: "1.9.0", to: "3.0.1", want: "its path is 1.9.0 -> 2.0.0 -> 3.0.1"},
		"it passes an irreversible one":   {runs: "2.1.0", to: "3.0.1", want: "notes [3.0.0 3.0.1] applies [3.0.0] undoes []"},
		"it goes back across that":        {runs: "3.0.1", to: "1.8.0", want: "notes [] applies [] undoes [3.0.0]"},
		"it goes back to that":            {runs: "3.0.1", to: "3.0.0", want: "applies [] undoes []"},
		"it never came up on the stop":    {runs: "2.0.0", to: "3.0.0", unready: true, want: "not ready on it"},
		"it did, and is down now":         {runs: "2.0.0", to: "3.0.0", unready: true, last: Roll{To: "2.0.0", Done: true}, want: "applies [3.0.0]"},
		"unknown, to one with a stop":     {to: "3.0.1", want: "not known, so it cannot go to 3.0.1, whose path is 2.0.0 -> 3.0.1"},
		"unknown, to one without":         {to: "2.1.0", want: "notes [2.1.0] applies [] undoes []"},
		"half way, and again":             {to: "3.0.0", last: halfWay, want: "applies [3.0.0]"},
		"half way, and back":              {to: "2.0.0", last: halfWay, want: "undoes [3.0.0]"},
		"hotfixed, and put right":         {to: "3.0.0", last: rolled, want: "notes [] applies [] undoes []"},
		"hotfixed, and on":                {to: "3.0.1", last: rolled, want: "roll it to 3.0.0 again first"},
	} {
		all := catalog()
		position := Position{Runs: all.Versions[c.runs], Ready: !c.unready, Last: c.last}
		change, err := all.Change(tags.Semver, position, all.Versions[c.to])
		var noted []string
		for _, n := range change.GetNotes() {
			noted = append(noted, n.Tag)
		}
		got := fmt.Sprint(
			"notes ",
			noted,
			" applies ",
			change.GetIrreversible(),
			" undoes ",
			change.GetGoesBackAcross(),
		)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s: %s, want %s", name, got, c.want)
		}
	}
}

func TestNothingPassesAVersionThatCannotBeRead(t *testing.T) {
	c := catalog()
	c.Unreadable = map[string]string{"1.9.5": "it is from a later release"}
	for move, passes := range map[[2]string]bool{
		{"1.8.0", "1.9.1"}: false, {"2.0.0", "2.1.0"}: false, {"1.8.0", "2.0.0"}: true, {"2.0.0", "1.8.0"}: true,
	} {
		_, err := c.Change(tags.Semver, Position{Runs: c.Versions[move[0]], Ready: true}, c.Versions[move[1]])
		if (err != nil) != passes {
			t.Errorf("%v: %v", move, err)
		}
	}
}

func TestAPlanSaysWhichArtifactsChange(t *testing.T) {
	c := catalog()
	got := fmt.Sprint(
		Describe(c.Versions["2.0.0"], c.Versions["2.1.0"]),
		Describe(c.Versions["3.0.0"], c.Versions["3.0.1"]),
	)
	if want := "[The version changes the chart: 5.0.0 -> 5.1.0.] [The version changes the image web: 5.0 -> 5.1.]"; got != want {
		t.Error(got)
	}
}

func TestWhatIsNoVersion(t *testing.T) {
	for want, spoil := range map[string]func(*Version){
		"images must name 1 to 50":  func(v *Version) { v.Images = nil },
		"REPOSITORY:TAG":            func(v *Version) { v.Images["web"] = image.Parse("r.test/web") },
		"lacks its digest":          func(v *Version) { v.Images["web"] = image.Parse("r.test/web:1") },
		"differ within one":         func(v *Version) { v.Images["cron"] = artifact("web", "9") },
		"has the name":              func(v *Version) { v.Images["a b"] = artifact("cron", "9") },
		"chart must be":             func(v *Version) { v.Chart.Tag = "" },
		"{tag:wbe} stands for":      func(v *Version) { v.Set = map[string]string{"a": "{tag:wbe}"} },
		"write names as in":         func(v *Version) { v.Set = map[string]string{"a\nb": ""} },
		"not older than 3.0.0":      func(v *Version) { v.UpgradeFrom = "3.1.0" },
		"and no range":              func(v *Version) { v.UpgradeFrom = ">=2" },
		"text of at most 16 KiB":    func(v *Version) { v.Notes = strings.Repeat("a", maxNotes+1) },
		"text of at most 500 bytes": func(v *Version) { v.Set = map[string]string{"a": strings.Repeat("a", 500)} },
	} {
		v := catalog().Versions["3.0.0"]
		if err := v.Check(); err != nil {
			t.Fatal(err)
		}
		spoil(&v)
		if err := v.Check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v, want %s", err, want)
		}
	}
}

func TestShortNotesStayWholeBesideLongOnes(t *testing.T) {
	notes := []*pb.VersionNotes{{Tag: "1", Text: strings.Repeat("long ", 3000)}, {Tag: "2", Text: "short"}}
	if got := JoinNotes(notes, 1000); len(got) > 1020 || !strings.HasSuffix(got, "…\n2: short") {
		t.Error(got)
	}
	for i := range 100 {
		notes = append(notes, &pb.VersionNotes{Tag: fmt.Sprint(i + 3), Text: "short"})
	}
	if got := JoinNotes(
		notes,
		800,
	); !strings.HasPrefix(
		got,
		"93: The notes of this and 92 earlier versions are left out.\n94: short",
	) {
		t.Error(got)
	}
}
