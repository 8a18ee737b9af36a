package runs

import (
	"context"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/services/router/internal/actions"
	"github.com/fleetlane/fleetlane/services/router/internal/calls"
	"github.com/fleetlane/fleetlane/services/router/internal/installs"
	"github.com/fleetlane/fleetlane/services/router/internal/releases"
	"github.com/fleetlane/fleetlane/services/router/internal/routing"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// plan has the executor plan a, and hands the plan to the approver.
func (s *Driver) plan(ctx context.Context, a *stored.Action, open []*pb.Action, record *fleet.Record) error {
	name := performerName(a.Action, record)
	offline := s.cfg.Remotes.Offline(name)
	makePlan := s.planHandover
	if !offline {
		e, err := s.performer(name)
		if err != nil {
			return s.refuseOr(ctx, a, name, err)
		}
		makePlan = e.plan
	}
	// A remote operator knows only its own records.
	if err := s.cfg.Fleet.Current().CheckOwnValue(record); err != nil && kind.TraitsOf(a.Action).MovesVersion {
		return s.refuseOr(ctx, a, name, status.Error(codes.FailedPrecondition, err.Error()))
	}
	if err := s.checkLife(ctx, a.Action, record); err != nil {
		return s.refuseOr(ctx, a, name, err)
	}
	work := action.Work(a.Action)
	p, err := makePlan(ctx, workFor(a.Action), record)
	if status.Code(err) == codes.InvalidArgument && kind.TraitsOf(work).ChangesLife() {
		err = status.Errorf(
			codes.FailedPrecondition,
			"%s is of a release that does not know %s; upgrade it",
			name,
			work.Kind,
		)
	}
	if err != nil {
		return s.refuseOr(ctx, a, name, err)
	}
	if record.Hold != "" {
		p.Notes = append(p.Notes, "Warning: its record is on hold: "+record.Hold)
	}
	var reverted string
	err = s.cfg.Ledger.View(ctx, func(tx *ledger.Tx) error {
		t := s.cfg.In(tx)
		state := installs.State(tx, record.ID)
		warnIfUndone(p, a.Action, state)
		if !releases.GoesBack(t, a.Action) {
			warnOfDowngrade(p, record, state)
		}
		reverted = releases.RevertedTag(t, a.Action)
		return nil
	})
	if err != nil {
		return err
	}
	if other, ok := plan.EffectsOf(p).PassesOver(version.Named(reverted)); ok && reverted != "" {
		return actions.Amend(ctx, s.cfg.Env, a, func(t txn.Txn, a *stored.Action) {
			installs.NoteFound(t, record, other)
			why := fmt.Sprintf("it has moved on from %s to %s, so the revert leaves it alone", reverted, other.Tag)
			actions.Move(t, a, action.Superseded, "", why)
		})
	}
	if a.Action.DryRun {
		return actions.Amend(ctx, s.cfg.Env, a, func(t txn.Txn, a *stored.Action) {
			a.Action.Plan = p
			a.Action.PlanDigest = plan.Digest(p)
			actions.Move(t, a, action.Planned, "", "planned as a dry run; nothing was touched")
		})
	}

	ctx, cancel := context.WithTimeout(ctx, calls.Timeout)
	defer cancel()
	// Only a tag that could be planned supersedes another, and only the approver knows of votes.
	for _, older := range routing.Outdated(a.Action, open, record) {
		request := &pb.CloseApprovalRequest{
			Id:          older.Id,
			Ending:      action.Superseded,
			Message:     supersededBy(a.Action),
			OnlyUnvoted: true,
		}
		closed, err := s.cfg.Approver.CloseApproval(ctx, request)
		if err != nil {
			return s.refuseOr(ctx, a, "approver", err)
		}
		if err := s.takeApprovals(ctx, closed.Approval); err != nil {
			return err
		}
	}
	submitted, err := s.crowd.SubmitPlan(
		ctx,
		&pb.SubmitPlanRequest{
			Work:        work,
			Plan:        p,
			NeedsPerson: a.NeedsPerson,
			Origin:      a.Action.Origin,
			Remote:      s.cfg.Remotes.Has(name) && !offline,
			Undoes:      a.Undoes,
		},
	)
	if err != nil {
		return s.refuseOr(ctx, a, "approver", err)
	}
	return s.takeApprovals(ctx, submitted.Approval)
}

// checkLife refuses what cannot be done to an install that is retired, or is there already.
func (s *Driver) checkLife(ctx context.Context, a *pb.Action, record *fleet.Record) error {
	return s.cfg.Ledger.View(ctx, func(tx *ledger.Tx) error {
		if why := installs.WhyNot(a, record, installs.State(tx, record.ID)); why != "" {
			return status.Error(codes.FailedPrecondition, why)
		}
		return nil
	})
}

// warnIfUndone tells a plan's approver if the install was rolled back from its tag.
func warnIfUndone(p *pb.Plan, a *pb.Action, state *stored.Deployment) {
	if installs.WasUndone(state, version.Tagged(a)) {
		p.Notes = append(
			p.Notes,
			fmt.Sprintf("Warning: this install was rolled back from %s, and this goes there again.", a.ImageTag),
		)
	}
}

// warnOfDowngrade tells a plan's approver if it goes to an older version. Where the plan cannot see what it
// replaces, that goes by the last Roll, or else by the install's own word.
func warnOfDowngrade(p *pb.Plan, record *fleet.Record, state *stored.Deployment) {
	effects := plan.EffectsOf(p)
	if !effects.Observed {
		effects.Left = []version.Version{installs.Shown(state)}
	}
	if from, back := effects.GoesBack(record.Order()); back {
		p.Notes = append(p.Notes, plan.Downgrade(from))
	}
}
