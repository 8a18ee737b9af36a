package lane

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/background/workers"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/internal/testing/ledgertest"
	"github.com/fleetlane/fleetlane/wire"
)

// rehearsal is an exchange whose request has been sent, in a lane that does not run.
type rehearsal struct {
	t *testing.T
	*Service
	key string
}

const approved = "sha256:approved"

func rehearse(t *testing.T, dryRun bool) rehearsal {
	s := &Service{cfg: Config{Ledger: ledgertest.Open(t, "lane"), Clock: time.Now}}
	s.senders = workers.New("sending", s.send)
	r := rehearsal{t, s, keyOf("action", dryRun)}
	r.with(func(x exchange) {
		request := &pb.LaneRequest{Work: &pb.Work{ActionId: "action"}, DryRun: dryRun, PlanDigest: approved}
		x.Exchange = &stored.Exchange{Request: request, Patience: durationpb.New(time.Minute), Attempted: true}
		x.save()
	})
	return r
}

func (r rehearsal) with(change func(exchange)) {
	err := r.cfg.Ledger.Update(r.t.Context(), func(tx *ledger.Tx) error {
		change(r.load(tx, r.key))
		return nil
	})
	if err != nil {
		r.t.Fatal(err)
	}
}

// hear takes in a report. With a digest, it carries a plan.
func (r rehearsal) hear(sequence int32, status, digest string) {
	r.with(func(x exchange) {
		report := &pb.LaneReport{Sequence: sequence, Status: status, PlanDigest: digest, Late: !x.open()}
		var reported *wire.Plan
		if digest != "" {
			reported = &wire.Plan{}
		}
		reports.Put(x.tx, ledger.Key(x.key, ledger.Number(uint64(sequence))), report)
		x.take(report, reported)
	})
}

func (r rehearsal) passDeadline() { r.with(func(x exchange) { r.overdue(x.tx, x.key) }) }

func (r rehearsal) wantEnding(state pb.ActionState, message string) {
	r.t.Helper()
	r.with(func(x exchange) {
		if x.Request.Result != state || !strings.Contains(x.Request.Message, message) {
			r.t.Errorf("it is %s: %s; want %s: %s", x.Request.Result, x.Request.Message, state, message)
		}
	})
}

func TestHowAReportEndsAnExchange(t *testing.T) {
	for name, c := range map[string]struct {
		dryRun         bool
		status, digest string
		want           pb.ActionState
		message        string
	}{
		"done":                          {false, wire.StatusDone, approved, action.Done, ""},
		"done, with another plan":       {false, wire.StatusDone, "sha256:other", action.Failed, "but sha256:approved was approved"},
		"refused":                       {false, wire.StatusRefused, "", action.Refused, "refused"},
		"refused, for another plan":     {false, wire.StatusRefused, "sha256:other", action.Refused, "the plan changed"},
		"failed":                        {false, wire.StatusFailed, "", action.Failed, ""},
		"progress":                      {false, wire.StatusProgress, "", 0, ""},
		"a dry run that is planned":     {true, wire.StatusPlanned, wire.Plan{}.Digest(), action.Planned, ""},
		"a dry run without a plan":      {true, wire.StatusPlanned, "", action.Refused, "no usable plan"},
		"a dry run that says it failed": {true, wire.StatusFailed, "", action.Refused, ""},
	} {
		t.Run(name, func(t *testing.T) {
			r := rehearse(t, c.dryRun)
			r.hear(1, c.status, c.digest)
			r.wantEnding(c.want, c.message)
		})
	}
}

func TestAReportWaitsForThoseBeforeItUntilTheDeadline(t *testing.T) {
	filled := rehearse(t, false)
	filled.hear(2, wire.StatusDone, "")
	filled.wantEnding(0, "")
	filled.hear(1, wire.StatusProgress, "")
	filled.wantEnding(action.Done, "")

	lost := rehearse(t, false)
	lost.hear(2, wire.StatusDone, "")
	lost.passDeadline()
	lost.wantEnding(action.Done, "")
}

func TestSilenceEndsARunAsUnknownAndALateReportChangesNothing(t *testing.T) {
	r := rehearse(t, false)
	r.started = time.Now()
	r.passDeadline()
	r.wantEnding(0, "") // The lane has only just started, and the install may have kept its reports.
	r.started = time.Now().Add(-time.Hour)
	r.passDeadline()
	r.hear(1, wire.StatusDone, "")
	r.wantEnding(action.Failed, "outcome unknown")
}

func TestACancelKeepsAGrantThatIsOnItsWayFromStartingAnything(t *testing.T) {
	r := rehearse(t, false)
	for id, want := range map[string]string{"action": "outcome unknown", "unsent": "nothing was touched"} {
		answer, err := r.CancelOperation(t.Context(), &pb.CancelOperationRequest{ActionId: id, Reason: "stopped"})
		if err != nil || !strings.Contains(answer.Events[0].Message, want) {
			t.Errorf("cancelling %s: %v, %v", id, answer, err)
		}
		r.key = keyOf(id, false)
		r.wantEnding(action.Failed, want)
	}
}
