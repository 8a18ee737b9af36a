package approver

import (
	"fmt"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/store/stored"
)

// mayBreakGlass says why a person cannot ask for the work that way.
func mayBreakGlass(p access.Principal, work *pb.Work, record *fleet.Record) error {
	switch {
	case !p.MayBreakGlass(record.Labels):
		return status.Errorf(
			codes.PermissionDenied,
			"%s does not have breakGlass on %s in access.yaml",
			p.Name,
			record.ID,
		)
	case !record.Approval.AllowsBreakGlass():
		return status.Errorf(codes.FailedPrecondition, "the record of %s does not allow break-glass", record.ID)
	case work.Kind != plan.Roll && work.Kind != plan.Restart:
		return status.Error(codes.FailedPrecondition, "break-glass is only for going back, and for a Restart")
	}
	return nil
}

// requesterOfAction returns what the one who asked for a may do now.
func (t txn) requesterOfAction(a *stored.Approval) access.Principal {
	name := a.Approval.Work.RequestedBy
	return t.rules.Named(name, a.Groups[name].GetNames())
}

// breaksGlass reports whether a runs on its requester's word, under the present rules. Its plan was judged when it came.
func (t txn) breaksGlass(a *stored.Approval, record *fleet.Record) bool {
	return a.Approval.Work.BreakGlass && mayBreakGlass(t.requesterOfAction(a), a.Approval.Work, record) == nil
}

// checkBreakGlass refuses a plan that needs more than one person's word.
func (t txn) checkBreakGlass(a *stored.Approval, p *pb.Plan, record *fleet.Record) error {
	if !a.Approval.Work.BreakGlass {
		return nil
	}
	if err := mayBreakGlass(t.requesterOfAction(a), a.Approval.Work, record); err != nil {
		return err
	}
	if why := beyondBreakGlass(a.Approval.Work, p, record, histories.Get(t.tx, record.ID)); why != "" {
		return status.Errorf(
			codes.FailedPrecondition,
			"break-glass does not cover this, because %s; ask without it",
			why,
		)
	}
	return nil
}

// beyondBreakGlass says how a plan does more than go back or restart, or "". It believes only the approver's own history.
func beyondBreakGlass(work *pb.Work, p *pb.Plan, record *fleet.Record, history *stored.History) string {
	upgrades := func(step *pb.Step) bool {
		return step.GetChangeHelmRelease() != nil && step.GetChangeHelmRelease().ToRevision == 0
	}
	wanted := wantedBy(work)
	switch {
	case work.Kind == plan.Roll && record.Migration != nil && record.Migration.Irreversible:
		return "the record's migration is irreversible"
	case plan.Destructive(p):
		return "its plan has a destructive step"
	case work.Kind != plan.Roll:
		return ""
	case slices.ContainsFunc(p.Steps, func(step *pb.Step) bool { return step.GetRunJob() != nil }):
		return "it runs a migration"
	case slices.ContainsFunc(plan.Forward(p), upgrades):
		return "it is a Helm upgrade, with the record's present chart and values"
	case !ranExactly(history, work, p) || work.Revision != 0 && !slices.ContainsFunc(history.Ran, wanted):
		return fmt.Sprintf("%s is not known to have run this content", record.ID)
	case slices.ContainsFunc(history.Left, wanted):
		return fmt.Sprintf("%s has gone back from it", record.ID)
	}
	for _, from := range replaced(p, history) {
		if record.Versioning.Newer(work.ImageTag, from) {
			return fmt.Sprintf("%s is newer than %s", work.ImageTag, from)
		}
	}
	return ""
}

// ranExactly reports whether the install is known to have run the very content of a plan, under the same tags.
//
// An image that ran by its tag alone has no digest in the history. It then counts only as the registry
// resolves that tag, never with a digest that the requester names, and never once the tag is known by a digest.
func ranExactly(history *stored.History, work *pb.Work, p *pb.Plan) bool {
	wanted := plan.Images(p)
	named := append(image.ParseAll(work.Images), image.Ref{Repository: wanted[0].Repository, Digest: work.ImageDigest})
	var ran [][]image.Ref
	for _, v := range history.GetRan() {
		ran = append(ran, imagesOf(v, wanted))
	}
	knownByDigest := func(i int) bool {
		return slices.ContainsFunc(ran, func(was []image.Ref) bool {
			return was[i].Tag == wanted[i].Tag && was[i].Digest != ""
		})
	}
	return slices.ContainsFunc(ran, func(was []image.Ref) bool {
		for i, ref := range wanted {
			chosen, _ := ref.Find(named)
			byTagAlone := was[i].Digest == "" && chosen.Digest == "" && !knownByDigest(i)
			if was[i].Tag != ref.Tag || was[i].Digest != ref.Digest && !byTagAlone {
				return false
			}
		}
		return true
	})
}
