package trials

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/observe"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
	"github.com/fleetlane/fleetlane/services/router/internal/txn/txntest"
)

const (
	repository = "r.test/web"
	records    = `
- {id: staging, image: r.test/web, labels: {env: staging}, executor: {kubernetes: {namespace: s, workloads: [deployment/web]}}}
- {id: live, image: r.test/web, promotion: {after: env=staging, for: 3s}}`
)

// exact returns a tag with the digest of its content. A tag that ends in a quote was pushed again.
func exact(tag string) string {
	return fmt.Sprintf("%s:%s@sha256:%x", repository, strings.TrimSuffix(tag, "'"), sha256.Sum256([]byte(tag)))
}

// story is what happens on staging, a second at a time.
type story struct {
	txn.Txn
	restarts int32
	created  time.Time
}

func (s *story) look(problem string, references ...string) {
	s.Now = s.Now.Add(time.Second)
	ref := image.Parse(references[0])
	pod := &pb.RestartedPod{
		Uid:        fmt.Sprint(s.created),
		Restarts:   s.restarts,
		CreateTime: timestamppb.New(s.created),
		ExitTime:   timestamppb.New(s.Now),
	}
	seen := &pb.ObserveResponse{
		Running:   &pb.Version{Tag: ref.Tag, Digest: ref.Digest},
		Facts:     map[string]string{"web": strings.Join(references, " ")},
		Readiness: &pb.Readiness{Ready: true},
		Probe:     &pb.Probe{Problem: problem, RestartedPods: []*pb.RestartedPod{pod}},
	}
	w := witnessOf(s.Txn, s.Records.Get("staging"))
	w.take(observe.Of(seen, nil, s.Now), observe.Terms{Patience: 2 * time.Second})
	w.save()
}

func (s *story) end(a *pb.Action) {
	a.Deployment = "staging"
	a.StartTime = timestamppb.New(s.Now)
	s.created, s.restarts = s.Now, 0
	NoteEnding(s.Txn, &stored.Action{Action: a})
}

// play takes steps such as "roll 1.1.0" and "well 1.1.0".
func (s *story) play(t *testing.T, step string) {
	verb, tag, _ := strings.Cut(step, " ")
	roll := &pb.Action{
		Kind:   "Roll",
		State:  action.Done,
		Origin: action.OriginRelease,
		Plan:   &pb.Plan{Image: exact(tag)},
	}
	switch verb {
	case "roll":
		s.end(roll)
	case "fail":
		roll.State = action.Failed
		s.end(roll)
	case "restart":
		s.end(&pb.Action{Kind: "Restart", State: action.Done, Origin: tag})
	case "look":
		s.look("", exact(tag))
	case "well":
		for range 4 {
			s.look("", exact(tag))
		}
	case "bytag":
		for range 4 {
			s.look("", repository+":"+tag)
		}
	case "unwell":
		s.look("503", exact(tag))
	case "mixed":
		older, newer, _ := strings.Cut(tag, " ")
		s.look("", exact(older), exact(newer))
	case "crash":
		s.restarts++
	case "sleep":
		s.Now = s.Now.Add(time.Hour)
	case "restore":
		Recover(s.Txn)
	default:
		t.Fatalf("%q is no step", step)
	}
}

func TestWhatAWitnessShowsOfOneContent(t *testing.T) {
	for steps, lack := range map[string]string{
		"well 1.0.0":                                "has not been seen to run it",
		"roll 1.1.0":                                "has yet to be looked at",
		"roll 1.1.0, well 1.1.0":                    "",
		"well 1.0.0, well 1.1.0":                    "",
		"roll 1.1.0, bytag 1.1.0":                   "",
		"well 1.0.0, bytag 1.1.0":                   "its content is not known",
		"roll 1.1.0', well 1.1.0'":                  "other content under that tag",
		"roll 1.1.0, look 1.1.0, sleep, look 1.1.0": "has yet to be seen to be well for 3s",
		"roll 1.1.0, well 1.1.0, restore":           "has yet to be seen to be well",
		"roll 1.1.0, well 1.1.0, roll 1.2.0":        "",
		"roll 1.1.0, look 1.1.0, roll 1.2.0":        "has moved on before",

		"well 1.1.0, unwell 1.1.0":                                         "is unwell: 503",
		"well 1.1.0, unwell 1.1.0, look 1.1.0":                             "",
		"well 1.1.0, unwell 1.1.0, unwell 1.1.0, unwell 1.1.0, look 1.1.0": "has yet to be seen to be well",
		"well 1.1.0, unwell 1.1.0, roll 1.2.0":                             "has moved on before",

		"crash, well 1.1.0":                                              "crashed",
		"roll 1.1.0, crash, well 1.1.0":                                  "crashed",
		"well 1.1.0, crash, well 1.1.0, roll 1.2.0":                      "crashed",
		"well 1.1.0, crash, look 1.1.0, roll 1.1.0, well 1.1.0":          "crashed",
		"well 1.1.0, crash, look 1.1.0, restart self-update, well 1.1.0": "crashed",
		"well 1.1.0, crash, look 1.1.0, restart request, look 1.1.0":     "has yet to be seen to be well",
		"well 1.1.0, crash, look 1.1.0, restart request, well 1.1.0":     "",
		"well 1.0.0, fail 1.1.0, well 1.1.0":                             "failed",
		"well 1.1.0, fail 1.2.0, well 1.1.0":                             "",

		"well 1.1.0, roll 1.0.0":                              "taken back to 1.0.0",
		"well 1.1.0, bytag 1.0.0, well 1.1.0":                 "taken back to 1.0.0",
		"well 1.1.0, well 1.2.0, look 1.0.0":                  "taken back to 1.0.0",
		"well 1.1.0, well 1.2.0, well 1.1.0":                  "",
		"well 1.1.0, mixed 1.0.0 1.1.0, well 1.1.0":           "a part was taken back",
		"well 1.1.0, mixed 1.1.0 1.2.0":                       "only in part",
		"well nightly, well 1.1.0, well nightly":              "taken back to nightly",
		"well nightly, well 1.1.0, well weekly, look nightly": "taken back to nightly",
		"well 1.1.0, well nightly":                            "",
	} {
		txntest.In(t, records, func(tx txn.Txn) {
			s := &story{Txn: tx, created: tx.Now.Add(-time.Hour)}
			for step := range strings.SplitSeq(steps, ", ") {
				s.play(t, step)
			}
			e := &pb.Evidence{Images: []string{exact("1.1.0")}, Needed: durationpb.New(3 * time.Second)}
			e.Trials = []*pb.Trial{{Deployment: "staging"}}
			Fill(s.Txn, e)
			if (e.Lack == "") != (lack == "") || !strings.Contains(e.Lack, lack) {
				t.Errorf("after %s, it lacks %q, want %q", steps, e.Lack, lack)
			}
		})
	}
}
