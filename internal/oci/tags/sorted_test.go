package tags

import (
	"slices"
	"strings"
	"testing"
)

func TestOlderTagsAreSortedFirst(t *testing.T) {
	want := strings.Fields("latest 1.9.0 1.10.0-rc.1 1.10.0-rc.2 1.10.0 v1.10.1 10.0.0")
	if got := Semver.Sorted(slices.Values(slices.Concat(want[3:], want[:3]))); !slices.Equal(got, want) {
		t.Error(got)
	}
}

func TestPatchKeepsToTheLineThatRuns(t *testing.T) {
	listed := strings.Fields("1.8.0 1.8.1 1.8.10 1.8.11-rc.1 1.9.0 1.9.3 1.80.0 2.0.0")
	for running, want := range map[string]string{"1.8.0": "1.8.10", "v1.9.0": "1.9.3", "2.0.0": "", "": "", "latest": ""} {
		candidates := Policy{Channel: Patch}.Select(listed, running).Candidates
		if got := append(candidates, "")[0]; got != want {
			t.Errorf("from %q it takes %q, want %q", running, got, want)
		}
	}
}
