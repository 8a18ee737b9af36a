package router

import (
	"fmt"
	"slices"
	"strings"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/store/audit"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/internal/text"
)

// maxNames is how many bytes of a release's message may name its members.
const maxNames = 600

// moveRelease stores a release in a state, which may be its present one, with all that follows from that.
func (t txn) moveRelease(current *stored.Release, to pb.ReleaseState, actor, message string) {
	r := current.Release
	from := r.State
	if to != from {
		t.stopMembers(r, to, actor, message)
	}
	if !release.Open(to) && r.Wave > 0 {
		message = t.withNotRolled(r, message)
	}
	if err := release.Move(r, to, message, t.now); err != nil {
		t.tx.Fail(err)
		return
	}
	releases.Put(t.tx, r.Id, current)
	t.tx.Wake(topicChange)
	t.schedule(advanceRelease, r.Id)
	audit.Decision(t.tx, t.records, t.rules, &pb.AuditEntry{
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
		t.notifyRelease(r)
	}
}

// stopMembers holds or ends the members that have not started, if the release's new state calls for that.
// Members that run are left to finish, since stopping them would leave their outcome unknown.
func (t txn) stopMembers(r *pb.Release, to pb.ReleaseState, actor, why string) {
	if to == release.Running && slices.ContainsFunc(r.Waves, (*pb.Wave).GetCatchUp) {
		for _, m := range release.Members(r) {
			t.schedule(driveAction, m.ActionId) // One that was left behind may be due.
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
	for _, a := range t.membersOf(r.Waves...) {
		switch {
		case to == release.Done: // Only those are left that it catches up later.
		case a.AwaitingMerge && !release.Open(to):
			t.stop(actions.Get(t.tx, a.Id), actor, "its release ended: "+why)
		case !action.Open(a.State) || a.State == action.Running:
		case !release.Open(to):
			t.move(actions.Get(t.tx, a.Id), ending, actor, "its release ended: "+why)
		case !a.Held:
			t.setHeld(a.Id, true)
		}
	}
}

// withNotRolled counts the members that an ending release has not rolled, and adds their names to its message.
func (t txn) withNotRolled(r *pb.Release, message string) string {
	describeMembers(t.tx, r)
	left := release.NotRolled(r.Waves...)
	r.NotRolled = int32(len(left))
	if len(left) == 0 {
		return message
	}
	message = text.Clip(message, action.MaxText-2*maxNames)
	return fmt.Sprintf("%s; %d not rolled: %s", message, len(left), text.List(left, maxNames))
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

// takeReleaseApproval folds the approver's word into a release.
func (t txn) takeReleaseApproval(approval *pb.Approval) {
	current := releases.Get(t.tx, approval.Work.ActionId)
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
		t.openReview(reviewOfRelease(r))
	}
	if to == release.Running {
		r.Wave = max(r.Wave, 1)
	}
	switch {
	case release.Stopped(r.State) && release.Open(to), r.State == release.Running && to == release.Running:
		releases.Put(t.tx, r.Id, current) // Only a person resumes it.
	case r.State == release.Running && !release.Open(to):
		t.moveRelease(current, release.Cancelled, "approver", message) // It has not heard of the wait before.
	default:
		t.moveRelease(current, to, "approver", message)
	}
}
