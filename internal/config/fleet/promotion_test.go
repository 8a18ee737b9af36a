package fleet

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"time"
)

func fleetOf(t *testing.T, defaults, records string) (*Fleet, error) {
	t.Helper()
	dir := t.TempDir()
	files := fstest.MapFS{"defaults.yaml": {Data: []byte(defaults)}, "records.yaml": {Data: []byte(records)}}
	if err := os.CopyFS(dir, files); err != nil {
		t.Fatal(err)
	}
	return Load(dir)
}

func TestWhoIsAWitnessForWhom(t *testing.T) {
	f, err := fleetOf(t, "{image: r.test/web, promotion: {after: env=staging, for: 1d, checks: E2E}}", `
- {id: staging, labels: {env: staging}}
- {id: elsewhere, image: r.test/other, labels: {env: staging}}
- {id: second, labels: {env: staging}, promotion: {for: 1h}}
- {id: live}
- {id: free, promotion: off}`)
	if err != nil {
		t.Fatal(err)
	}
	for id, want := range map[string]string{"staging": "", "free": "", "second": "staging", "live": "second staging"} {
		var got []string
		for _, witness := range f.Witnesses(f.Get(id)) {
			got = append(got, witness.ID)
		}
		if strings.Join(got, " ") != want || (f.Get(id).Promotion == nil) != (want == "") {
			t.Errorf("%s has the promotion %v, and the witnesses %s", id, f.Get(id).Promotion, got)
		}
	}
	if got := f.Demands()["staging"]; got != (Demand{time.Hour, 24 * time.Hour}) ||
		f.Get("live").Promotion.Checks[0] != "e2e" {
		t.Errorf("staging is asked for %v, and the checks are %s", got, f.Get("live").Promotion.Checks)
	}
}

func TestAPromotionThatWouldProveNothingIsRefused(t *testing.T) {
	for settings, want := range map[string]string{
		"promotion: {}":                                 "needs after, checks or both",
		"promotion: {after: '*'}":                       "must name some installs",
		"promotion: {after: staging}":                   "is no selector",
		"promotion: {after: 'env=staging,@flag!=down'}": "not what installs run",
		"promotion: {for: 1h, checks: [e2e]}":           "promotion.for needs after",
		"promotion: {checks: [e2e]}, pinDigest: false":  "needs pinDigest",
	} {
		if _, err := fleetOf(
			t,
			"",
			"{id: a, image: r.test/web, "+settings+"}",
		); !strings.Contains(
			fmt.Sprint(err),
			want,
		) {
			t.Errorf("%s gives %v, want %q", settings, err, want)
		}
	}
}

func TestAWitnessWhoseFileIsHalfWrittenStillCounts(t *testing.T) {
	dir := t.TempDir()
	loader := &Loader{Grace: time.Hour}
	const live = "- {id: live, image: r.test/web, promotion: {after: '@id=staging'}}\n"
	for _, records := range []string{live + "- {id: staging, image: r.test/web}", live} {
		if err := os.WriteFile(filepath.Join(dir, "records.yaml"), []byte(records), 0o600); err != nil {
			t.Fatal(err)
		}
		f, err := loader.Load(dir, nil)
		if err != nil || len(f.Witnesses(f.Get("live"))) != 1 {
			t.Errorf("with %s it has no witness: %v", records, err)
		}
	}
}
