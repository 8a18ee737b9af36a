package operator

import (
	"context"
	"errors"
	"fmt"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/bundle"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/product"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/oci/registry"
	"github.com/fleetlane/fleetlane/services/operator/internal/executor"
)

// ErrApplied is that of an order whose run has ended.
var ErrApplied = errors.New("it has been applied already")

// Admit says why an order may not start. It changes nothing, and reads signatures in the bundle.
func (s *Service) Admit(ctx context.Context, order *pb.Order, artifacts registry.Access) (Change, error) {
	change := Change{Work: bundle.Work(order), order: order}
	run, err := runs.Read(ctx, s.cfg.Ledger, change.Work.ActionId)
	switch {
	case err != nil:
		return change, err
	case run != nil && run.ApprovedDigest != order.Grant.PlanDigest:
		return change, errors.New("another change has run here under its id")
	case run.GetResult() != 0:
		return change, fmt.Errorf("%w, and ended as %s", ErrApplied, action.Name(run.Result))
	case run != nil:
		change.Interrupted = true
		return change, nil
	}
	job, err := s.newJob(change.Work.Deployment, change.Work)
	if err != nil {
		return change, err
	}
	if job.Record.Hash != order.Grant.RecordHash {
		return change, errors.New("a later bundle has brought another record of it; ask for this one again")
	}
	if change.signers, err = s.checkGrant(ctx, change.Work, order.Grant); err != nil {
		return change, err
	}
	if err := s.checkArtifacts(ctx, job, order.Plan, artifacts); err != nil {
		return change, err
	}
	return change, s.checkStart(ctx, change)
}

// checkArtifacts holds an order against the owner's limits, and its signatures against the owner's and the record's key.
func (s *Service) checkArtifacts(ctx context.Context, job executor.Job, p *pb.Plan, artifacts registry.Access) error {
	approved := product.Of(p.Product.GetTo())
	job.Product.To = s.relocate(approved)
	if err := job.Product.To.Check(); approved.Known() && err != nil {
		return fmt.Errorf("its version does not fit this site's registry: %w", err)
	}
	job, err := s.withLimits(ctx, job)
	if err != nil {
		return err
	}
	job.Image = image.Parse(p.Image)
	job.Product.To = approved
	inBundle := &Service{cfg: Config{VerifyKeys: s.cfg.VerifyKeys}, registry: artifacts}
	_, err = inBundle.verifyImages(ctx, job)
	return err
}

// checkStart fails unless the install is seen to run what the order's approvers were told that it does.
func (s *Service) checkStart(ctx context.Context, change Change) error {
	id := change.Work.Deployment
	if open, err := s.interrupted(ctx, id); err != nil || open != nil {
		return errors.Join(err, fmt.Errorf("an earlier change was interrupted; apply its bundle again, "+
			"or run `fleetlane bundle back %s`, which finishes it", id))
	}
	if !kind.TraitsOf(change.Work).MovesVersion {
		return nil
	}
	seen, err := s.Observe(ctx, &pb.ObserveRequest{Deployment: id})
	if err != nil {
		return err
	}
	return checkSameStart(bundle.Start(change.order.Plan), version.Of(seen.Running))
}

func checkSameStart(approved, runs version.Version) error {
	if approved.Equal(runs) {
		return nil
	}
	name := func(v version.Version) string {
		if !v.Known() {
			return "no known version"
		}
		return v.Tag
	}
	return fmt.Errorf("it was approved for an install on %s, and this one is on %s; "+
		"send a receipt, and ask for a new bundle", name(approved), name(runs))
}
