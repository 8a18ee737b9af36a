package actions

import (
	"time"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/change/promotion"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// alarms has the ids of releases whose soak ends, and of actions whose window opens.
const alarms ledger.Timers = "alarms"

// Postpone holds a queued action until the time that the approver has named. Meanwhile it delays no other.
func Postpone(t txn.Txn, a *stored.Action, answer *pb.IssueGrantResponse) {
	isNews := a.Action.Message != answer.Message
	if isNews {
		action.Note(a.Action, 0, answer.Message, t.Now)
	}
	a.Action.NotBeforeTime = answer.NotBeforeTime
	a.Action.Message = answer.Message
	a.Action.Condition = answer.Condition
	a.WasAsked = a.WasAsked || answer.Condition == pb.Condition_CONDITION_BUNDLE
	if isNews && answer.Condition == pb.Condition_CONDITION_WITHDRAWN_EVIDENCE {
		notifyOfWithdrawal(t, a)
	}
	alarms.Set(t.Tx, answer.NotBeforeTime.AsTime(), a.Action.Id)
	Put(t, a)
	SetHeld(t, a.Action.Id, true)
	WakeRelease(t, a.Action)
}

// RecheckEvidence ends the postponement of each Roll to a digest that waits for evidence.
func RecheckEvidence(t txn.Txn, digest string) {
	for _, id := range InState(t.Tx, action.Queued) {
		a := Get(t.Tx, id)
		if promotion.IsEvidence(a.Action.Condition) && plan.EffectsOf(a.Action.Plan).To.Digest == digest {
			askAgain(t, a)
		}
	}
}

// RecheckQueued ends the postponement of each of an install's actions.
func RecheckQueued(t txn.Txn, deployment string) {
	for _, id := range OpenIDs(t.Tx, deployment) {
		askAgain(t, Get(t.Tx, id))
	}
}

// askAgain ends a postponement, because its time has come or its reason may have gone.
func askAgain(t txn.Txn, a *stored.Action) {
	if until := a.GetAction().GetNotBeforeTime(); until != nil {
		alarms.Unset(t.Tx, until.AsTime(), a.Action.Id)
		a.Action.NotBeforeTime = nil
		a.Action.Condition = 0
		a.Action.Held = a.Action.Release != ""
		Put(t, a)
		WakeOpen(t, a.Action.Deployment)
		WakeRelease(t, a.Action)
	}
}

func fireAlarm(t txn.Txn, id string) {
	if a := Get(t.Tx, id); a != nil {
		askAgain(t, a)
	} else {
		t.Schedule(txn.AdvanceRelease, id)
	}
}

// RecheckWindows follows an edit to the records or to access.yaml. The approver reads its own
// copy, which may lag, so a later alarm asks once more.
func RecheckWindows(t txn.Txn) {
	for _, id := range InState(t.Tx, action.Queued) {
		if a := Get(t.Tx, id); a.Action.NotBeforeTime != nil {
			askAgain(t, a)
			alarms.Set(t.Tx, t.Now.Add(3*time.Minute), id)
		}
	}
}

// WakeReleaseAt has a release look at its members again at a time.
func WakeReleaseAt(t txn.Txn, id string, at time.Time) { alarms.Set(t.Tx, at, id) }
