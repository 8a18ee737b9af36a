package observe

import (
	"testing"
	"time"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
)

// Each letter is a second: well, not ready, unhealthy, no data, restarted once more, pods replaced, or unreachable.
func TestWhatASoakMakesOfItsLooks(t *testing.T) {
	for looks, want := range map[string]string{
		"....":    "well",
		".nn.nn.": "well",
		".nnn":    "failed",
		"hnh":     "failed",
		"..n":     "undecided",
		"ddd":     "blind",
		"r.r.":    "well",
		".r.r":    "failed",
		"r.p.r.":  "well",
		".xxxx.":  "well",
		".xxxxxx": "blind",
	} {
		var w Watch
		var v Verdict
		restarts := int32(7)
		for i, letter := range looks {
			look := Observation{
				At:        time.Unix(int64(i+1), 0),
				Probe:     &pb.Probe{},
				Readiness: &pb.Readiness{Ready: letter != 'n'},
			}
			switch letter {
			case 'h':
				look.Probe.Problem = "status 500"
			case 'd':
				look.Probe.Unanswered = "no data"
			case 'r':
				restarts++
			case 'p':
				restarts = 0
			case 'x':
				look.Problem = "away"
			}
			look.Probe.Restarts = restarts
			if v.Evidence == "" {
				v = w.Take(look, 2*time.Second, 5*time.Second)
			}
		}
		got := "undecided"
		switch {
		case v.Blind:
			got = "blind"
		case v.Evidence != "":
			got = "failed"
		case v.Well:
			got = "well"
		}
		if got != want {
			t.Errorf("%s: %s, want %s", looks, got, want)
		}
	}
}
