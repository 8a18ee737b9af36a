package router

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/internal/telemetry"
)

// planningLimit outlasts a lane request, and an operator's restart.
const planningLimit = 15 * time.Minute

// create opens an action.
func (t txn) create(a *stored.Action, message string) {
	a.Sequence = t.tx.Next(string(actions))
	a.Action.TraceId = telemetry.TraceID(a.Traceparent)
	place := ledger.Number(a.Sequence)
	byAge.Put(t.tx, place, a.Action.Id)
	byDeployment.Put(t.tx, ledger.Key(a.Action.Deployment, place), a.Action.Id)
	open.Put(t.tx, ledger.Key(a.Action.Deployment, place), a.Action.Id)
	t.move(a, action.Planning, a.Action.RequestedBy, message)
}

// put stores a change that leaves a in its state.
func (t txn) put(a *stored.Action) {
	actions.Put(t.tx, a.Action.Id, a)
	t.tx.Wake(a.Action.Id)
	t.tx.Wake(topicChange)
}

// move stores a in a new state, with all that follows from that. A move that
// the state machine forbids fails the transaction.
func (t txn) move(a *stored.Action, to pb.ActionState, actor, message string) {
	from := a.Action.State
	id := a.Action.Id
	place := ledger.Number(a.Sequence)
	deadlines.Unset(t.tx, a.Action.ExpireTime.AsTime(), id)
	if err := action.Move(a.Action, to, message, t.now); err != nil {
		t.tx.Fail(err)
		return
	}
	a.Action.AwaitingMerge = false
	a.Action.Away = false
	if limit := t.limit(a.Action); limit > 0 {
		a.Action.ExpireTime = timestamppb.New(t.now.Add(limit))
		deadlines.Set(t.tx, a.Action.ExpireTime.AsTime(), id)
	}
	byState.Delete(t.tx, ledger.Key(stateLabel(from), place))
	byState.Put(t.tx, ledger.Key(stateLabel(to), place), id)
	if from == action.Awaiting {
		awaitedRevisions.Delete(t.tx, ledger.Key(a.Action.Deployment, id))
	}
	t.put(a)
	t.publish(a, from, actor)
	t.notifyAction(a.Action)
	if !action.Open(to) {
		open.Delete(t.tx, ledger.Key(a.Action.Deployment, place))
		unreported.Put(t.tx, id, "")
		t.recordEnding(a)
	}

	t.wakeOpen(a.Action.Deployment)
	if to != action.Running {
		t.wakeRelease(a.Action)
	}
	if !action.Open(to) {
		t.schedule(interruptAction, id)
	}
}

// wakeOpen wakes a deployment's open actions, one of which may have its turn now.
func (t txn) wakeOpen(deployment string) {
	for _, id := range open.Scan(t.tx, ledger.Under(deployment)) {
		t.schedule(driveAction, id)
	}
}

// limit returns how long a may stay in its state, or 0 if that is not the router's to say.
func (t txn) limit(a *pb.Action) time.Duration {
	if a.State == action.Planning {
		return planningLimit
	}
	if record := t.records.Recent(a.Deployment); a.State == action.Running && record != nil {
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

// stop ends an open action. A running one ends once its executor has been asked to stop.
func (t txn) stop(a *stored.Action, actor, why string) {
	switch {
	case a.Action.State != action.Running:
		t.move(a, action.Cancelled, actor, why)
	case a.StopReason == "":
		a.StopReason = why
		a.Action.AwaitingMerge = false
		action.Note(a.Action, 0, "stopping: "+why, t.now)
		t.tx.Audit(&pb.AuditEntry{
			Event:      "action.stopping",
			Actor:      actor,
			Deployment: a.Action.Deployment,
			ActionId:   a.Action.Id,
			Details:    map[string]string{"message": why},
		})
		t.put(a)
		t.schedule(interruptAction, a.Action.Id)
	}
}

func (t txn) overdue(id string) {
	a := actions.Get(t.tx, id)
	if t.outlastAbsence(a) {
		return
	}
	if a.Action.State == action.Planning {
		t.move(a, action.Refused, "", "no plan was made in time: "+a.Action.Message)
	} else {
		t.stop(a, "", "it passed the record's executor.timeout")
	}
}
