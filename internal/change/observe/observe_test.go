package observe

import (
	"testing"

	"github.com/fleetlane/fleetlane/internal/change/version"
)

func TestWhatCountsAsAnOutsideChange(t *testing.T) {
	type facts = map[string]string
	for _, c := range []struct {
		before, after           facts
		expected, running, want string
	}{
		{nil, facts{"web": "1"}, "", "1", ""},
		{facts{"web": "1"}, facts{"web": "1", "added": "2"}, "", "1", ""},
		{facts{"web": "1", "dropped": "2"}, facts{"web": "1"}, "", "1", ""},
		{facts{"web": "1"}, facts{"web": "missing"}, "", "", "web went from 1 to missing"},
		{nil, facts{"web": "2"}, "2", "2", ""},
		{nil, facts{"web": "a digest"}, "2", "", ""},
		{nil, facts{"web": "1"}, "2", "1", "it runs 1, and its last Roll left it on 2"},
	} {
		seen := Observation{Places: c.after, Running: version.Named(c.running)}
		if got := seen.ChangedSince(Observation{Places: c.before}, version.Named(c.expected)); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
