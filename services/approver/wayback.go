package approver

import (
	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/store/stored"
)

// wayBack returns an approval for undoing a Roll after its soak, or nil. That Roll's approved plan must have had a way back,
// to this very version, and no other Roll may have been granted since.
func (t txn) wayBack(work *pb.Work, undoes string) *stored.Approval {
	done := approvals.Get(t.tx, undoes)
	effects := plan.EffectsOf(done.GetApproval().GetPlan())
	latest := histories.Get(t.tx, work.Deployment).GetLastGranted() == undoes
	if done.GetMember() == nil || !effects.UndoesItself || !latest ||
		!kind.TraitsOf(work).MovesVersion ||
		work.RequestedBy != "" ||
		!effects.From.Equal(version.Asked(work)) {
		return nil
	}
	approvers := done.Approval.Approvers
	if len(approvers) == 0 {
		approvers = []string{"the record's rollback: auto"}
	}
	return &stored.Approval{
		Approval: &pb.Approval{
			Work:     work,
			State:    opened,
			Origin:   action.OriginSoak,
			Override: "a way back waits for no window",
		},
		InheritedApprovers: approvers,
	}
}
