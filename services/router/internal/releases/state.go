package releases

import (
	"strings"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/store/audit"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/services/router/internal/actions"
	"github.com/fleetlane/fleetlane/services/router/internal/reviews"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// maxNames is how many bytes of a release's message may name its members.
const maxNames = 600

// Move stores a release in a state, which may be its present one, with all that follows from that.
func Move(t txn.Txn, current *stored.Release, to pb.ReleaseState, actor, message string) {
	r := current.Release
	from := r.State
	if to != from {
		stopMembers(t, r, to, actor, message)
	}
	if !release.Open(to) {
		current.Ending = message
		message = count(t, current, to)
	}
	if err := release.Move(r, to, message, t.Now); err != nil {
		t.Tx.Fail(err)
		return
	}
	table.Put(t.Tx, r.Id, current)
	t.Tx.Wake(txn.TopicChange)
	t.Schedule(txn.AdvanceRelease, r.Id)
	audit.Decision(t.Tx, t.Records, t.Rules, &pb.AuditEntry{
		Event:    "release." + strings.ReplaceAll(release.Name(to), " ", "_"),
		Actor:    actor,
		ActionId: r.Id,
		Details: map[string]string{
			"image":      r.Image,
			"imageTag":   r.ImageTag,
			"planDigest": r.PlanDigest,
			"message":    r.Message,
		},
	})
	if to != from {
		notifyOf(t, r)
	}
	pinsMayGoOn := release.TriggerOf(r) == release.MovedPins && to != from && to != release.Planning
	if pinsMayGoOn || release.TriggerOf(r) != release.Request && to == release.Done {
		t.Schedule(txn.CheckChannel, r.Channel) // Later pins, or the channel's other installs, may have waited for it.
	}
}

// stopMembers holds or ends the members that have not started, if the release's new state calls for that.
// Members that run are left to finish, since stopping them would leave their outcome unknown.
func stopMembers(t txn.Txn, r *pb.Release, to pb.ReleaseState, actor, why string) {
	if to == release.Running {
		for number, m := range release.Members(r) {
			if wave := r.Waves[number-1]; wave.CatchUp || wave.EndTime != nil {
				t.Schedule(txn.DriveAction, m.ActionId) // One that was left behind may be due.
			}
		}
	}
	if to == release.Planning || to == release.Running {
		return
	}
	ending := action.Cancelled
	switch to {
	case release.Rejected:
		ending = action.Rejected
	case release.Expired:
		ending = action.Expired
	}
	for _, a := range membersOf(t, r.Waves...) {
		switch {
		case to == release.Done: // Only those are left that it catches up later.
		case a.AwaitingMerge && !release.Open(to):
			actions.Stop(t, actions.Get(t.Tx, a.Id), actor, "its release ended: "+why)
		case !action.Open(a.State) || a.State == action.Running:
		case !release.Open(to):
			actions.Move(t, actions.Get(t.Tx, a.Id), ending, actor, "its release ended: "+why)
		case !a.Held:
			actions.SetHeld(t, a.Id, true)
		}
	}
}

// releaseAfter is the state that an approval's state puts its release in.
var releaseAfter = map[pb.ApprovalState]pb.ReleaseState{
	pb.ApprovalState_APPROVAL_STATE_WAITING:    release.Awaiting,
	pb.ApprovalState_APPROVAL_STATE_APPROVED:   release.Running,
	pb.ApprovalState_APPROVAL_STATE_REJECTED:   release.Rejected,
	pb.ApprovalState_APPROVAL_STATE_EXPIRED:    release.Expired,
	pb.ApprovalState_APPROVAL_STATE_WITHDRAWN:  release.Cancelled,
	pb.ApprovalState_APPROVAL_STATE_SUPERSEDED: release.Cancelled,
}

// TakeApproval folds the approver's word into a release.
func TakeApproval(t txn.Txn, approval *pb.Approval) {
	current := table.Get(t.Tx, approval.Work.ActionId)
	r := current.GetRelease()
	to, decided := releaseAfter[approval.State]
	if !decided || !release.Open(r.GetState()) || approval.Revision <= current.ApprovalRevision {
		return
	}
	current.ApprovalRevision = approval.Revision
	r.ApprovedBy = approval.Approvers
	message := approval.Message
	if r.Wave == 0 {
		r.Waves = approval.Release.Waves
		r.PlanDigest = approval.PlanDigest
	} else if to == release.Awaiting {
		message = "its approval no longer holds, so it " + message
	}
	current.Lapse = ""
	if to == release.Awaiting {
		current.Lapse = message
	}
	if to == release.Running && r.Wave == 0 && r.BreakGlass {
		reviews.Open(t, reviews.OfRelease(r))
	}
	if to == release.Running {
		r.Wave = max(r.Wave, 1)
	}
	switch {
	case release.Stopped(r.State) && release.Open(to), r.State == release.Running && to == release.Running:
		table.Put(t.Tx, r.Id, current) // Only a person resumes it.
	case r.State == release.Running && !release.Open(to):
		Move(t, current, release.Cancelled, "approver", message) // It has not heard of the wait before.
	default:
		Move(t, current, to, "approver", message)
	}
}

// Recover ends those that were open in a restored ledger.
func Recover(t txn.Txn) {
	for id := range live.Scan(t.Tx, ledger.Range{}) {
		if current := table.Get(t.Tx, id); release.Open(current.Release.State) {
			current.Restored = current.Release.PlanDigest != ""
			Move(t, current, release.Cancelled, "", "ended by a restore from a backup")
		}
	}
}
