package actions

import (
	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/change/promotion"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/services/router/internal/reviews"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// awaitedRevisions repeats, by install and id, the approval's revision of an action that awaits a decision.
// Each new stream brings all those approvals again, and this spares reading their actions. A row may be missing.
const awaitedRevisions ledger.Index = "awaited-revisions"

// stateAfter is the state that an approval's state puts its action in.
var stateAfter = map[pb.ApprovalState]pb.ActionState{
	pb.ApprovalState_APPROVAL_STATE_WAITING:    action.Awaiting,
	pb.ApprovalState_APPROVAL_STATE_APPROVED:   action.Queued,
	pb.ApprovalState_APPROVAL_STATE_REJECTED:   action.Rejected,
	pb.ApprovalState_APPROVAL_STATE_EXPIRED:    action.Expired,
	pb.ApprovalState_APPROVAL_STATE_SUPERSEDED: action.Superseded,
	pb.ApprovalState_APPROVAL_STATE_WITHDRAWN:  action.Cancelled,
}

// TakeApproval folds the approver's word into an action. The same word comes
// by stream and in answers, in either order, so only a later revision counts.
func TakeApproval(t txn.Txn, approval *pb.Approval) {
	work := approval.GetWork()
	key := ledger.Key(work.GetDeployment(), work.GetActionId())
	revision := ledger.Number(approval.GetRevision())
	if revision <= awaitedRevisions.Get(t.Tx, key) {
		return
	}
	a := Get(t.Tx, work.GetActionId())
	to, decided := stateAfter[approval.GetState()]
	if a.GetAction().GetAwaitingMerge() && a.Action.Evidence != nil { // A check may have failed.
		t.Schedule(txn.RecheckEvidence, promotion.Content(a.Action.Evidence).Digest)
	}
	if !decided || a == nil || approval.Revision <= a.ApprovalRevision || !action.Open(a.Action.State) ||
		a.Action.State == action.Running {
		return
	}
	a.ApprovalRevision = approval.Revision
	a.Action.Plan = plan.Upgrade(approval.Plan)
	a.Action.PlanDigest = approval.PlanDigest
	a.Action.Offline = plan.EffectsOf(a.Action.Plan).Offline
	a.Action.ApprovedBy = approval.Approvers
	if approval.Override != "" && !a.Overridden {
		a.Overridden = true
		action.Note(a.Action, 0, approval.Override, t.Now)
		askAgain(t, a)
		WakeOpen(t, a.Action.Deployment)
	}
	wasPostponed := a.Action.NotBeforeTime != nil
	if promotion.IsEvidence(a.Action.Condition) { // A check has been reported, or an admin has overridden it.
		askAgain(t, a)
	}
	if to == action.Queued && a.Action.BreakGlass && a.Action.Release == "" && a.Action.State != to {
		reviews.Open(t, reviews.OfAction(a.Action))
	}
	if to == action.Queued && a.Action.Release != "" {
		approval.Message += ", as part of release " + a.Action.Release
	}
	switch {
	case to != a.Action.State:
		Move(t, a, to, "approver", approval.Message)
	case approval.Message != a.Action.Message && !wasPostponed:
		a.Action.Message = approval.Message
		action.Note(a.Action, 0, approval.Message, t.Now)
	}
	if action.Open(a.Action.State) {
		TakeConsent(t, a, approval.Consent)
	}
	a.Action.ExpireTime = approval.ExpireTime
	Put(t, a)
	if to == action.Awaiting {
		awaitedRevisions.Put(t.Tx, key, revision)
	}
}
