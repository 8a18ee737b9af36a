package approver

import (
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/config/access"
)

// requesterOfLeg returns what the one who asked for a release may do now, for its next leg. Their token
// is long gone, so the approver's own copy of that release must show that they asked for all of this.
func (t txn) requesterOfLeg(r *pb.Release) (nobody access.Principal, err error) {
	parent := approvals.Get(t.tx, r.PreviousLeg)
	previous := parent.GetApproval().GetRelease()
	continues := started(parent) && release.KindOf(previous) == release.Roll && release.KindOf(r) == release.Roll &&
		previous.Image == r.Image && version.Tagged(previous).SameName(version.Tagged(r)) &&
		previous.RequestedBy == r.RequestedBy && release.TriggerOf(previous) == release.TriggerOf(r)
	if !continues {
		return nobody, status.Error(
			codes.FailedPrecondition,
			"the approver knows no approved release that this continues",
		)
	}
	wentToStop := map[string]bool{}
	for _, m := range release.Members(previous) {
		wentToStop[m.Deployment] = !version.Of(m.To).SameName(version.Tagged(previous))
	}
	for _, m := range release.Members(r) {
		if !wentToStop[m.Deployment] {
			return nobody, status.Errorf(codes.FailedPrecondition, "release %s did not take %s to a required stop",
				r.PreviousLeg, m.Deployment)
		}
	}
	if release.TriggerOf(r) != release.Request {
		return nobody, nil
	}
	return t.requesterOfAction(parent), nil
}
