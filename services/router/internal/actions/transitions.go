package actions

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/store/audit"
	"github.com/fleetlane/fleetlane/internal/store/audit/report"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/internal/telemetry"
	"github.com/fleetlane/fleetlane/services/router/internal/installs"
	"github.com/fleetlane/fleetlane/services/router/internal/trials"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// WakeRelease has a's release look at its members again.
func WakeRelease(t txn.Txn, a *pb.Action) {
	switch {
	case a.Release == "":
	case a.State == action.Done: // That leaves the release's lineup true.
		t.Nudge(txn.AdvanceRelease, a.Release)
	default:
		t.Schedule(txn.AdvanceRelease, a.Release)
	}
}

// SetHeld keeps a queued action from starting, or lets it.
func SetHeld(t txn.Txn, id string, held bool) {
	a := Get(t.Tx, id)
	a.Action.Held = held
	Put(t, a)
	WakeOpen(t, a.Action.Deployment)
}

// planningLimit outlasts a lane request, and an operator's restart.
const planningLimit = 15 * time.Minute

// Create opens an action.
func Create(t txn.Txn, a *stored.Action, message string) {
	a.Sequence = t.Tx.Next(string(table))
	a.Action.TraceId = telemetry.TraceID(a.Traceparent)
	place := ledger.Number(a.Sequence)
	byAge.Put(t.Tx, place, a.Action.Id)
	byDeployment.Put(t.Tx, ledger.Key(a.Action.Deployment, place), a.Action.Id)
	open.Put(t.Tx, ledger.Key(a.Action.Deployment, place), a.Action.Id)
	Move(t, a, action.Planning, a.Action.RequestedBy, message)
}

// Put stores a change that leaves a in its state.
func Put(t txn.Txn, a *stored.Action) {
	table.Put(t.Tx, a.Action.Id, a)
	t.Tx.Wake(a.Action.Id)
	t.Tx.Wake(txn.TopicChange)
}

// Move stores a in a new state, with all that follows from that. A move that
// the state machine forbids fails the transaction.
func Move(t txn.Txn, a *stored.Action, to pb.ActionState, actor, message string) {
	from := a.Action.State
	id := a.Action.Id
	place := ledger.Number(a.Sequence)
	deadlines.Unset(t.Tx, a.Action.ExpireTime.AsTime(), id)
	if err := action.Move(a.Action, to, message, t.Now); err != nil {
		t.Tx.Fail(err)
		return
	}
	a.Action.AwaitingMerge = false
	a.Action.Away = false
	if !action.Open(to) && a.Action.StartTime == nil && kind.TraitsOf(a.Action).MovesVersion {
		a.Replaces = installs.Replaces(a.Action, installs.State(t.Tx, a.Action.Deployment))
	}
	if limit := timeLimit(t, a.Action); limit > 0 {
		a.Action.ExpireTime = timestamppb.New(t.Now.Add(limit))
		deadlines.Set(t.Tx, a.Action.ExpireTime.AsTime(), id)
	}
	byState.Delete(t.Tx, ledger.Key(stateLabel(from), place))
	byState.Put(t.Tx, ledger.Key(stateLabel(to), place), id)
	if from == action.Awaiting {
		awaitedRevisions.Delete(t.Tx, ledger.Key(a.Action.Deployment, id))
	}
	Put(t, a)
	publish(t, a, from, actor)
	notifyOf(t, a)
	mailEnding(t, a)
	if !action.Open(to) {
		open.Delete(t.Tx, ledger.Key(a.Action.Deployment, place))
		unreported.Put(t.Tx, id, "")
		installs.NoteEnding(t, a)
		trials.NoteEnding(t, a)
	}

	WakeOpen(t, a.Action.Deployment)
	if to != action.Running {
		WakeRelease(t, a.Action)
	}
	if !action.Open(to) {
		t.Schedule(txn.InterruptAction, id)
	}
}

// WakeOpen wakes an install's open actions, one of which may have its turn now.
func WakeOpen(t txn.Txn, deployment string) {
	for _, id := range OpenIDs(t.Tx, deployment) {
		t.Schedule(txn.DriveAction, id)
	}
}

// timeLimit returns how long a may stay in its state, or 0 if that is not the router's to say.
func timeLimit(t txn.Txn, a *pb.Action) time.Duration {
	if a.State == action.Planning {
		return planningLimit
	}
	if record := t.Records.Recent(a.Deployment); a.State == action.Running && record != nil && !a.Offline {
		// The executor keeps the timeout itself, and knows more. This is for when it is silent.
		limit := record.Executor.Timeout
		if plan.EffectsOf(a.Plan).AwaitsMerge {
			limit += record.Approval.ExpiresAfter
		}
		if plan.EffectsOf(a.Plan).UndoesItself {
			limit *= 2 // The way back has as long again.
		}
		return limit + time.Minute
	}
	return 0
}

// Stop ends an open action. A running one ends once its executor has been asked to stop.
func Stop(t txn.Txn, a *stored.Action, actor, why string) {
	switch {
	case a.Action.State != action.Running:
		Move(t, a, action.Cancelled, actor, why)
	case a.StopReason == "":
		a.StopReason = why
		a.Action.AwaitingMerge = false
		action.Note(a.Action, 0, "stopping: "+why, t.Now)
		t.Tx.Audit(&pb.AuditEntry{
			Event:      "action.stopping",
			Actor:      actor,
			Deployment: a.Action.Deployment,
			ActionId:   a.Action.Id,
			Details:    map[string]string{"message": why},
		})
		Put(t, a)
		t.Schedule(txn.InterruptAction, a.Action.Id)
	}
}

// PutOffDeadline gives an action whose deadline has come so much longer.
func PutOffDeadline(t txn.Txn, a *stored.Action, by time.Duration) {
	a.Action.ExpireTime = timestamppb.New(t.Now.Add(by))
	deadlines.Set(t.Tx, a.Action.ExpireTime.AsTime(), a.Action.Id)
	Put(t, a)
}

// Settle takes in an install's late word on a failed action whose outcome was unknown. The state stays, since an ending is final.
func Settle(t txn.Txn, a *stored.Action, outcome pb.ActionState, said string) {
	if !action.Settle(a.Action, outcome, said) {
		return
	}
	Put(t, a)
	entry := &pb.AuditEntry{
		Event:      "action." + stateLabel(outcome) + "_late",
		Deployment: a.Action.Deployment,
		ActionId:   a.Action.Id,
		Details:    map[string]string{"kind": a.Action.Kind, "target": a.Action.Target, "message": a.Action.Message},
	}
	report.Describe(entry, a, t.Labels(a.Action.Deployment))
	audit.Decision(t.Tx, t.Records, t.Rules, entry)
}
