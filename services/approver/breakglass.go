package approver

import (
	"fmt"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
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
	case !kind.TraitsOf(work).BreakGlass:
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
	effects := plan.EffectsOf(p)
	moves := kind.TraitsOf(work).MovesVersion
	switch {
	case moves && record.Migration != nil && record.Migration.Irreversible:
		return "the record's migration is irreversible"
	case len(p.GetProduct().GetGoesBackAcross()) > 0:
		return "it goes back across the irreversible version " + p.Product.GoesBackAcross[0]
	case effects.Destroys:
		return "its plan has a destructive step"
	case !moves:
		return ""
	case effects.Migrates:
		return "it runs a migration"
	case effects.Reconfigures:
		return "it is a Helm upgrade, with the record's present chart and values"
	}
	return whyNotBack(version.Asked(work), effects, record, history)
}

// whyNotBack says how a Roll does not go back to what its install has run, or "".
func whyNotBack(asked version.Version, effects plan.Effects, record *fleet.Record, history *stored.History) string {
	switch ran := versionsOf(history.GetRan()); {
	case !effects.To.HasRun(ran, asked), asked.Revision != 0 && !slices.ContainsFunc(ran, asked.SameRevision):
		return fmt.Sprintf("%s is not known to have run this content", record.ID)
	case slices.ContainsFunc(versionsOf(history.Left), asked.SameRevision):
		return fmt.Sprintf("%s has gone back from it", record.ID)
	}
	for _, from := range withHistory(effects, history).Left {
		if record.Order().Newer(asked, from) {
			return fmt.Sprintf("%s is newer than %s", asked.Tag, from.Tag)
		}
	}
	return ""
}
