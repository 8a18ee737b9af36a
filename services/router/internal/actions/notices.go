package actions

import (
	"cmp"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/plan"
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
	if event := memberEvents[a.State]; event != "" {
		NotifyOfMember(t, moved, event, a.Message)
	}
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
	t.Notify(describe(t, moved, notice.event, notice.words), record.Labels)
}

// memberEvents are for the targets that follow each member of a release.
var memberEvents = map[pb.ActionState]string{
	action.Awaiting:   notify.Waiting,
	action.Running:    notify.Started,
	action.Done:       notify.Done,
	action.Failed:     notify.Failed,
	action.Refused:    notify.Refused,
	action.Rejected:   notify.Cancelled,
	action.Superseded: notify.Cancelled,
	action.Expired:    notify.Cancelled,
	action.Cancelled:  notify.Cancelled,
}

// NotifyOfMember tells the targets that follow members. It does nothing for an action that is in no release.
func NotifyOfMember(t txn.Txn, a *stored.Action, event, message string) {
	if a.Action.Release == "" || !t.Notifies() {
		return
	}
	notice := describe(t, a, event, "in release "+a.Action.Release+": "+event)
	notice.Subject = notify.Member
	notice.Message = message
	t.Notify(notice, notice.Labels)
}

// notifyOfWithdrawal tells of an approved Roll that will not start by itself. A release speaks for its members.
func notifyOfWithdrawal(t txn.Txn, a *stored.Action) {
	if a.Action.Release == "" || a.ApprovedAlone {
		notice := describe(t, a, notify.Failed, "is held back")
		t.Notify(notice, notice.Labels)
	}
}

func describe(t txn.Txn, moved *stored.Action, event, words string) *stored.Notice {
	a := moved.Action
	effects := plan.EffectsOf(a.Plan)
	return &stored.Notice{
		Subject:    "action",
		Event:      event,
		Deployment: a.Deployment,
		Path:       "/actions/" + a.Id,
		Title:      action.Title(a) + " " + words,
		Message:    a.Message,
		Reason:     a.Reason,
		Notes:      notify.VersionNotes(a.Plan.GetProduct().GetNotes()),
		Image:      effects.To.Repository,
		Tag:        a.ImageTag,
		FromTag:    cmp.Or(moved.Replaces.GetTag(), effects.From.Tag),
		Release:    a.Release,
		Labels:     t.Labels(a.Deployment),
	}
}

// Forget lets an id that has long had no record start afresh.
func Forget(tx *ledger.Tx, id string) { lastNotices.Clear(tx, ledger.Under(id)) }
