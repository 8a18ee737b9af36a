package actions

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// alarms has the ids of releases whose soak ends, and of actions whose window opens.
const alarms ledger.Timers = "alarms"

// Postpone holds a queued action until the time that the approver has named. Meanwhile it delays no other.
func Postpone(t txn.Txn, a *stored.Action, until *timestamppb.Timestamp, why string) {
	if a.Action.Message != why {
		action.Note(a.Action, 0, why, t.Now)
	}
	a.Action.NotBeforeTime = until
	a.Action.Message = why
	alarms.Set(t.Tx, until.AsTime(), a.Action.Id)
	Put(t, a)
	SetHeld(t, a.Action.Id, true)
	WakeRelease(t, a.Action)
}

// askAgain ends a postponement, because its time has come or its reason may have gone.
func askAgain(t txn.Txn, a *stored.Action) {
	if until := a.GetAction().GetNotBeforeTime(); until != nil {
		alarms.Unset(t.Tx, until.AsTime(), a.Action.Id)
		a.Action.NotBeforeTime = nil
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

// RecheckWindows follows an edit to the records. The approver reads its own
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
