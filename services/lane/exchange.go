package lane

import (
	"cmp"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/runlog"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/wire"
)

const (
	// exchanges is keyed by keyOf. byRequest leads to it from install and request id.
	exchanges ledger.Table[*stored.Exchange] = "exchanges"
	byRequest ledger.Index                   = "exchanges-by-request"
	// reports is keyed by exchange and sequence.
	reports ledger.Table[*pb.LaneReport] = "reports"
	// deadlines has one timer for each open exchange.
	deadlines ledger.Timers = "deadlines"
)

const (
	// lifetime is how long a request is valid, and how long an install may be silent.
	lifetime = 10 * time.Minute
	// gapWait is how long a report waits for those before it. MeshWeaver never resends one.
	gapWait = 3 * time.Second
	// catchUp is how long installs get, after the lane was down, to deliver what they have kept.
	catchUp = time.Minute
)

var endings = promauto.NewCounterVec(prometheus.CounterOpts{
	Name: "fleetlane_lane_requests_total",
	Help: "Lane requests that ended.",
}, []string{"result"})

func keyOf(actionID string, dryRun bool) string {
	if dryRun {
		return ledger.Key(actionID, "plan")
	}
	return ledger.Key(actionID, "run")
}

// exchange is a stored exchange within a transaction.
type exchange struct {
	*stored.Exchange
	tx  *ledger.Tx
	key string
	now time.Time
}

func (s *Service) load(tx *ledger.Tx, key string) exchange {
	return exchange{Exchange: exchanges.Get(tx, key), tx: tx, key: key, now: s.cfg.Clock()}
}

func (x exchange) open() bool { return x.Exchange != nil && x.Request.Result == 0 }

func (x exchange) save() { exchanges.Put(x.tx, x.key, x.Exchange) }

func (x exchange) note(event *pb.RunEvent) { runlog.Append(x.tx, x.key, &x.LastEvent, event) }

func (x exchange) audit(event, actor string, details map[string]string) {
	work := x.Request.Work
	details["requestId"], details["kind"], details["target"] = x.Request.Id, work.Kind, work.Target
	x.tx.Audit(&pb.AuditEntry{
		Event:      "lane." + event,
		Actor:      actor,
		Deployment: work.Deployment,
		ActionId:   work.ActionId,
		Details:    details,
	})
}

func (x exchange) waitFor(d time.Duration) {
	deadlines.Unset(x.tx, x.Deadline.AsTime(), x.key)
	x.Deadline = timestamppb.New(x.now.Add(d))
	deadlines.Set(x.tx, x.Deadline.AsTime(), x.key)
}

// end gives the exchange its result. A dry run touches nothing, so it cannot fail, only be refused.
func (x exchange) end(last *pb.RunEvent) {
	if x.Request.DryRun && last.Result == action.Failed {
		last.Result = action.Refused
	}
	x.note(last)
	x.Request.Result = last.Result
	x.Request.Message = last.Message
	x.Body = nil
	deadlines.Unset(x.tx, x.Deadline.AsTime(), x.key)
	finished.Mark(x.tx, x.key)
	result := strings.ToLower(action.Name(last.Result))
	x.audit(result, "", map[string]string{"message": last.Message, "planDigest": x.ReportedDigest})
	x.tx.OnCommit(func() {
		endings.WithLabelValues(result).Inc()
		slog.Info("lane request ended", "result", result, "deployment", x.Request.Work.Deployment, "action",
			x.Request.Work.ActionId, "message", last.Message)
	})
}

// lose ends an exchange whose request may have run.
func (x exchange) lose(format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	if !x.Request.DryRun {
		message += "; outcome unknown, and it is not sent again"
	}
	x.end(&pb.RunEvent{Result: action.Failed, Message: message})
}

// fold turns reports into events in their order. It stops at a missing one, unless skipGaps.
func (x exchange) fold(skipGaps bool) {
	span := ledger.Under(x.key)
	span.After = ledger.Key(x.key, ledger.Number(uint64(x.Folded)))
	for _, report := range reports.Scan(x.tx, span) {
		if missing := report.Sequence - x.Folded - 1; missing > 0 && !skipGaps {
			x.waitFor(min(gapWait, x.Patience.AsDuration()))
			return
		} else if missing > 0 {
			x.note(&pb.RunEvent{Message: fmt.Sprintf("(%d of the install's reports have not arrived)", missing)})
		}
		x.Folded = report.Sequence
		event := x.eventOf(report)
		if event.Result != 0 {
			x.end(event)
			return
		}
		x.note(event)
	}
	x.waitFor(x.Patience.AsDuration())
}

func (x exchange) eventOf(report *pb.LaneReport) *pb.RunEvent {
	event := &pb.RunEvent{Message: report.Message, Step: report.Step}
	approved := x.Request.PlanDigest
	changed := x.ReportedDigest != "" && x.ReportedDigest != approved
	switch status := report.Status; {
	case status == wire.StatusRefused && changed && !x.Request.DryRun:
		event.Result = action.Refused
		event.Message = fmt.Sprintf("the plan changed after approval: it was %s and is now %s; nothing was touched",
			approved, x.ReportedDigest)
		event.ChangedPlan = x.Plan
	case status == wire.StatusRefused:
		event.Result = action.Refused
		event.Message = "the install refused: " + report.Message
	case status == wire.StatusFailed:
		event.Result = action.Failed
		event.StepOutcome = pb.StepOutcome_STEP_OUTCOME_FAILED
	case status == wire.StatusPlanned && x.Request.DryRun && x.Plan != nil:
		event.Result = action.Planned
	case x.Request.DryRun && (status == wire.StatusPlanned || status == wire.StatusDone):
		event.Result = action.Refused
		event.Message = "the install sent no usable plan: " + report.Message
	case status == wire.StatusDone && changed:
		event.Result = action.Failed
		event.Message = fmt.Sprintf("the install ran the plan %s, but %s was approved", x.ReportedDigest, approved)
	case status == wire.StatusDone:
		event.Result = action.Done
	case status == wire.StatusProgress:
		event.StepOutcome = pb.StepOutcome_STEP_OUTCOME_DONE
	}
	return event
}

func (s *Service) overdue(tx *ledger.Tx, key string) {
	x := s.load(tx, key)
	patience := x.Patience.AsDuration()
	switch grace := min(catchUp, patience) - s.cfg.Clock().Sub(s.started); {
	case x.Highest > x.Folded:
		x.fold(true)
	case grace > 0:
		x.waitFor(grace)
	case x.Highest == 0:
		x.lose(
			"heard nothing from the install within %s (its answer: %s); check its Hosting:ReportTo",
			patience,
			cmp.Or(x.Request.Verdict, "none"),
		)
	default:
		x.lose("heard nothing from the install for %s after its report %d", patience, x.Highest)
	}
	x.save()
}
