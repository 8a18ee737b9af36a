package observe

import (
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/oci/image"
)

// Each letter is a second: well, not ready, unhealthy, no data, restarted once more, pods replaced,
// unreachable, or with a Prometheus that is unavailable.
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
		".uuuu.":  "well",
		".uuuu":   "undecided",
		".uuuuuu": "blind",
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
			case 'u':
				look.Probe = &pb.Probe{Unanswered: "status 503", Unseen: true}
			case 'r':
				restarts++
			case 'p':
				restarts = 0
			case 'x':
				look.Problem = "away"
			}
			look.Probe.Restarts = restarts
			if v.Evidence == "" {
				v = w.Take(look, Terms{Patience: 2 * time.Second, Blindness: 5 * time.Second})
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

// Each letter is a second: seen, unreachable, without data, gone, skipped, or one in which no process ran.
func TestOnlyTimeThatWasObservedCounts(t *testing.T) {
	for looks, want := range map[string]int{
		"....": 3, "..x..": 2, "..d..": 2, "..g..": 2, "..s..": 2, ".________.": 2, "xxx.": 0,
	} {
		var w Watch
		for i, letter := range looks {
			look := Observation{At: time.Unix(int64(i+1), 0), Probe: &pb.Probe{}}
			switch letter {
			case 'x':
				look.Problem = "away"
			case 'd':
				look.Probe.Unanswered = "no data"
			case 'g':
				look.Readiness = &pb.Readiness{Down: []string{"deployment/web"}}
			case 's':
				w.Skip()
				continue
			case '_':
				continue
			}
			w.Take(look, Terms{Patience: time.Hour, Blindness: time.Hour})
		}
		if w.Watched != time.Duration(want)*time.Second {
			t.Errorf("%s: %s, want %ds", looks, w.Watched, want)
		}
	}
}

func TestWhichRestartsCountAtTheFirstLook(t *testing.T) {
	at := func(second int64) *timestamppb.Timestamp { return timestamppb.New(time.Unix(second, 0)) }
	for name, c := range map[string]struct {
		pod  *pb.RestartedPod
		want int32
	}{
		"since the Roll was done":   {&pb.RestartedPod{CreateTime: at(11), ExitTime: at(30)}, 9},
		"at a time that is unknown": {&pb.RestartedPod{CreateTime: at(10)}, 9},
		"while it started":          {&pb.RestartedPod{CreateTime: at(11), ExitTime: at(19)}, 0},
		"in a pod from before":      {&pb.RestartedPod{CreateTime: at(1), ExitTime: at(30)}, 0},
	} {
		c.pod.Restarts = 9
		var w Watch
		look := Observation{Probe: &pb.Probe{RestartedPods: []*pb.RestartedPod{c.pod}}}
		w.Take(look, Terms{Started: time.Unix(10, 500), Ended: time.Unix(20, 0)})
		if w.Restarts != c.want {
			t.Errorf("%s: %d", name, w.Restarts)
		}
	}
}

func TestWhatStraysFromAVersion(t *testing.T) {
	wanted := version.OfImages(image.Parse("r.test/web:2@sha256:aa"), image.Parse("r.test/worker:2"))
	for seen, want := range map[string]bool{
		"r.test/web:2@sha256:aa r.test/worker:2@sha256:cc r.test/proxy:9": false,
		"r.test/web:2":                 false,
		"r.test/web@sha256:aa":         false,
		"missing":                      false,
		"r.test/web:2@sha256:bb":       true,
		"r.test/web:2 r.test/worker:1": true,
		"r.test/web:3":                 true,
	} {
		look := Observation{Places: map[string]string{"deployment/web": seen}}
		if _, got := look.Stray(wanted, []string{"r.test/web", "r.test/worker"}); got != want {
			t.Errorf("%s strays: %v", seen, got)
		}
	}
}
