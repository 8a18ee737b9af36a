package approver

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/oci/tags"
	"github.com/fleetlane/fleetlane/internal/store/stored"
)

// An install gets at most budget unattended actions in any budgetWindow.
const (
	budget       = 3
	budgetWindow = time.Hour
)

// whyPerson says why a person must decide a, or "" if it may run unattended.
// hold is the approver's own reason against the tag, if it has one.
func whyPerson(a *stored.Approval, record *fleet.Record, history *stored.History, hold string, now time.Time) string {
	work := a.Approval.Work
	asked := version.Asked(work)
	moves := kind.TraitsOf(work).MovesVersion
	effects := withHistory(plan.EffectsOf(a.Approval.Plan), history)
	automatic := isAutomatic(a, record)
	switch {
	case a.Member != nil && !a.Member.FollowsPin && !automatic:
		return "it is part of release " + a.Member.Release
	case a.Member == nil && !announced(a):
		return cmp.Or(work.RequestedBy, "a "+a.Approval.Origin) + " asked for it"
	case a.NeedsPerson != "":
		return a.NeedsPerson
	case !kind.TraitsOf(work).Unattended:
		return "only a Roll or Restart runs unattended"
	case moves && !automatic && !asked.SameName(record.Pin()):
		return fmt.Sprintf("the record does not pin %s", work.ImageTag)
	case asked.Exact():
		return "it names content by digest, which the pin does not vouch for"
	case !record.Approval.Unattended:
		return "the record sets approval.unattended to false"
	case record.UpdatePolicy == tags.None:
		return "the record's updatePolicy is None"
	case record.Hold != "" && moves:
		return "the record is on hold: " + record.Hold
	case effects.Destroys && record.Migration == nil:
		return "its plan deletes something"
	case (effects.Destroys || effects.Irreversible) && moves && !asked.SameName(record.Pin()):
		return "it cannot be undone"
	case hold != "":
		return hold
	}
	for _, from := range effects.Left {
		if doubt := record.Order().Doubt(from, asked); doubt != "" && moves {
			return doubt
		}
	}
	// An action that is already unattended has had its share of the budget. An automatic one needs a new tag each time.
	if !a.Approval.Unattended && !automatic && len(recent(history, now)) >= budget {
		return fmt.Sprintf("%d actions already ran unattended within the hour", budget)
	}
	return ""
}

// isAutomatic reports whether a is a channel's Roll of an install that takes those without a vote.
func isAutomatic(a *stored.Approval, record *fleet.Record) bool {
	return record.Approval.Automatic && a.Member.GetOfChannel()
}

func recent(history *stored.History, now time.Time) []*timestamppb.Timestamp {
	return slices.DeleteFunc(slices.Clone(history.GetUnattendedTimes()), func(t *timestamppb.Timestamp) bool {
		return now.Sub(t.AsTime()) >= budgetWindow
	})
}

// mayDecide says why p may not approve or reject the record's actions.
func mayDecide(p access.Principal, record *fleet.Record) error {
	name := p.Name
	allowed := record.Approval.Approvers
	if err := p.Need(access.Approver, record.ID, record.Labels); err != nil {
		return err
	}
	if len(allowed) > 0 && !slices.ContainsFunc(allowed, p.Is) {
		return status.Errorf(codes.PermissionDenied, "%s is not in approval.approvers of %s; ask one of %s", name,
			record.ID, strings.Join(allowed, ", "))
	}
	return nil
}

// mayApprove says why p's vote for a does not count.
func mayApprove(p access.Principal, a *stored.Approval, record *fleet.Record) error {
	if p.Name == cmp.Or(a.Member.GetRequestedBy(), a.Approval.Work.RequestedBy) && !record.Approval.SelfApproval {
		return status.Errorf(
			codes.PermissionDenied,
			"%s asked for this action, so someone else must approve it; in an emergency, a person with "+
				"breakGlass in access.yaml can go back or restart alone, with `--break-glass`",
			p.Name,
		)
	}
	return mayDecide(p, record)
}

// checkPlan says how p is not a plan for work. People are shown both, and the
// grant binds only the plan, so the two must agree.
func checkPlan(work *pb.Work, p *pb.Plan, record *fleet.Record) error {
	if p.GetKind() != work.Kind || kind.Of(p) != kind.Of(work) || p.GetDeployment() != work.Deployment {
		return fmt.Errorf("the plan is for %q on %q, not for %s on %s", p.GetKind(), p.GetDeployment(), work.Kind,
			work.Deployment)
	}
	if err := plan.Check(p); err != nil {
		return err
	}
	to := plan.EffectsOf(p).To
	asked := version.Asked(work).In(record.Image)
	asked.Further = record.Further(work.ImageTag, work.Images)
	switch {
	case !kind.TraitsOf(work).MovesVersion:
	case p.DigestChosen && asked.Digest == "":
		return errors.New("the plan is for content named by digest, and the request is not")
	case !to.Own().Fulfils(asked.Own()):
		return fmt.Errorf("the plan rolls %q, but the request and the record say %s", p.Image, asked.Artifacts()[0])
	case !to.Fulfils(asked): // An operator from before `images` would roll only the first.
		return fmt.Errorf("the plan rolls the further images %q, but the request and the record say %q", p.Images,
			image.Strings(asked.Further))
	}
	return nil
}

// announced reports whether an install's announcement opened a, and no person or service.
func announced(a *stored.Approval) bool { return a.Approval.Origin == action.OriginSelfUpdate }
