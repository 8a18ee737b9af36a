package installs

import (
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/observe"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
	"github.com/fleetlane/fleetlane/services/router/internal/txn/txntest"
)

const observed = "{id: harbour, image: registry.test/portal, executor: {kubernetes: {namespace: a, workloads: [deploy/web, deploy/worker]}}}"

// lookAt has an operator answer with a tag for each of two workloads, of which "-" is missing.
func lookAt(tx *txn.Txn, tags string, look Look) *stored.Deployment {
	tx.Now = tx.Now.Add(time.Second)
	look.Asked = tx.Now
	look.LastRun = State(tx.Tx, "harbour").GetLastRunTime().AsTime()
	look.Answer = &pb.ObserveResponse{Facts: map[string]string{}, Readiness: &pb.Readiness{ReadyPods: 1}}
	for i, name := range []string{"web", "worker"} {
		tag := tags[i : i+1]
		look.Answer.Facts[name] = "registry.test/portal:" + tag
		if tag == "-" {
			look.Answer.Facts[name] = observe.Missing
			look.Answer.Readiness.Down = append(look.Answer.Readiness.Down, name)
		} else if look.Answer.Running == nil || tag < look.Answer.Running.Tag {
			look.Answer.Running = &pb.Version{Tag: tag}
		}
	}
	TakeLook(*tx, "harbour", look)
	return State(tx.Tx, "harbour")
}

func end(tx txn.Txn, word, tag string, state pb.ActionState) {
	a := &pb.Action{Deployment: "harbour", Kind: word, ImageTag: tag, State: state, EndTime: timestamppb.New(tx.Now)}
	NoteEnding(tx, &stored.Action{Action: a, Replaces: State(tx.Tx, "harbour").GetRunning()})
}

// A pair of tags is a look, which is during a Roll with a "*". A word is an action that ends.
func TestWhenAnInstallIsFlaggedAsChangedOutside(t *testing.T) {
	for history, want := range map[string]bool{
		"11 11":                false,
		"11 12":                true,
		"11 12 11":             false,
		"11 12 13":             true,
		"11 12 22":             true,
		"11 1- 11":             false,
		"11 21* 22* Roll:2 22": false,
		"11 Roll:2 21":         true,
		"11 Roll:2 21 21":      true,
		"11 Roll:2 21 22":      false,
		"11 12 11* 11":         false,
		"11 12 11* 12":         true,
		"11 13* 13":            true,
		"11 Restart 12":        true,
		"11 12 Restart 12":     true,
		"11 12 Roll:3 33":      false,
	} {
		txntest.In(t, observed, func(tx txn.Txn) {
			for event := range strings.FieldsSeq(history) {
				if word, tag, _ := strings.Cut(event, ":"); len(word) > 3 {
					end(tx, word, tag, action.Done)
				} else {
					lookAt(&tx, event, Look{Rolling: strings.HasSuffix(event, "*")})
				}
			}
			if got := State(tx.Tx, "harbour").OutsideChange; (got != "") != want {
				t.Errorf("after %s, the change is %q", history, got)
			}
		})
	}
}

func TestAnInstallWithoutWorkloadsIsDownAndRunsNothing(t *testing.T) {
	txntest.In(t, observed, func(tx txn.Txn) {
		Heard(tx, "harbour", Word{Delivery: &pb.Delivery{}, Reported: "1"})
		lookAt(&tx, "11", Look{})
		state := lookAt(&tx, "--", Look{})
		if !down(tx.Records.Get("harbour"), state) || state.Running != nil || Shown(state).Known() {
			t.Errorf("it stands as %v", state)
		}
	})
}

func TestOneWorkloadOnABlockedImageFlagsTheInstall(t *testing.T) {
	blocks := Blocks{{Image: "registry.test/portal", ImageTag: "2"}}
	for tags, want := range map[string]bool{"11": false, "12": true, "23": true, "33": false, "--": false} {
		txntest.In(t, observed, func(tx txn.Txn) {
			if got := blocks.flag(tx.Records.Get("harbour"), lookAt(&tx, tags, Look{})); got != want {
				t.Errorf("on %s it is flagged: %v", tags, got)
			}
		})
	}
}

func TestAnOutageIsNotifiedOnceItLastsAndNotAgainAtOnce(t *testing.T) {
	txntest.In(t, observed, func(tx txn.Txn) {
		toldAfter := func(wait time.Duration) bool {
			tx.Now = tx.Now.Add(wait)
			tellOfOutage(tx, "harbour")
			return State(tx.Tx, "harbour").DownToldTime.AsTime().Equal(tx.Now)
		}
		lookAt(&tx, "1-", Look{Replacing: true})
		duringAction := toldAfter(time.Minute)
		lookAt(&tx, "1-", Look{})
		got := []bool{duringAction, toldAfter(time.Second), toldAfter(downPatience), toldAfter(time.Second)}
		lookAt(&tx, "11", Look{})
		lookAt(&tx, "1-", Look{})
		got = append(got, toldAfter(time.Minute), toldAfter(downPause))
		if want := []bool{false, false, true, false, false, true}; !slices.Equal(got, want) {
			t.Errorf("it was told %v, want %v", got, want)
		}
	})
}
