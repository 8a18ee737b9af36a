package actions

import (
	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/notify"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// lastNotices holds, by install and event, what a routed action that never ran was last notified about.
const lastNotices ledger.Index = "told"

var noticeOf = map[pb.ActionState]struct{ event, words string }{
	action.Awaiting: {notify.Waiting, "waits for approval"},
	action.Refused:  {notify.Refused, "was refused"},
	action.Failed:   {notify.Failed, "failed"},
	action.Done:     {notify.Done, "is done"},
}

// notifyOf notifies of an action's new state. An install announces hourly, which opens
// a new action if the last was refused or expired. Such a repeat is not notified again.
func notifyOf(t txn.Txn, moved *stored.Action) {
	a := moved.Action
	notice, wanted := noticeOf[a.State]
	record := t.Records.Recent(a.Deployment)
	what := action.Title(a)
	spokenFor := a.Release != "" && !moved.ApprovedAlone // By its release.
	if !wanted || a.DryRun || record == nil || spokenFor {
		return
	}
	switch key := ledger.Key(a.Deployment, notice.event); {
	case a.State == action.Done:
		lastNotices.Clear(t.Tx, ledger.Under(a.Deployment))
	case !action.Routed(a) || a.StartTime != nil:
	case lastNotices.Get(t.Tx, key) == what:
		return
	default:
		lastNotices.Put(t.Tx, key, what)
	}
	t.Notify(&stored.Notice{
		Subject: "action", Event: notice.event, Deployment: a.Deployment, Path: "/actions/" + a.Id,
		Title: what + " " + notice.words, Message: a.Message, Reason: a.Reason,
		Notes: notify.VersionNotes(a.Plan.GetProduct().GetNotes()),
	}, record.Labels)
}

// Forget lets an id that has long had no record start afresh.
func Forget(tx *ledger.Tx, id string) { lastNotices.Clear(tx, ledger.Under(id)) }
