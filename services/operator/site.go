package operator

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/bundle"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/change/product"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/runlog"
	"github.com/fleetlane/fleetlane/internal/store/stored"
)

// At a site with no network, a person's commands take the router's place. The approved plan only says from which
// version to which. The real plan is made here, and the person agrees to it.

// Mirror is a site's own registry.
type Mirror interface {
	// Relocate returns where the site has one of the vendor's artifacts.
	Relocate(image.Ref) image.Ref
	// Signed returns a relocated artifact with the digest that its signatures are about.
	Signed(image.Ref) image.Ref
}

// relocate returns a version as its artifacts are found from here.
func (s *Service) relocate(v product.Version) product.Version {
	if s.cfg.Mirror == nil {
		return v
	}
	return v.Relocated(s.cfg.Mirror.Relocate)
}

// Change is one that a person at a site may start, or take up again.
type Change struct {
	Work *pb.Work
	// Interrupted is true if it has begun already.
	Interrupted bool
	// order is nil for what the site does by itself.
	order   *pb.Order
	signers string
}

// interrupted returns an install's run that has not ended, or nil.
func (s *Service) interrupted(ctx context.Context, id string) (open *stored.Run, _ error) {
	err := s.cfg.Ledger.View(ctx, func(tx *ledger.Tx) error {
		for _, run := range runs.Scan(tx, ledger.Range{}) {
			if run.Result == 0 && run.Work.Deployment == id {
				open = run
			}
		}
		return nil
	})
	return open, err
}

// WayBack returns the Roll that undoes an install's last one, unless there is a run to finish first.
func (s *Service) WayBack(ctx context.Context, id string) (Change, error) {
	job, err := s.newJob(id, nil)
	if err != nil {
		return Change{}, fmt.Errorf("no bundle has brought a record of %q", id)
	}
	if open, err := s.interrupted(ctx, id); err != nil || open != nil {
		return Change{Work: open.GetWork(), Interrupted: true}, err
	}
	last, err := s.lastProductRoll(ctx, id)
	if err != nil {
		return Change{}, err
	}
	from := version.Named(last.GetFromTag())
	if !from.Known() || !job.Record.Order().Newer(version.Named(last.To.Tag), from) {
		return Change{}, fmt.Errorf("the last change of %s was no upgrade, so there is nothing to go back to", id)
	}
	if err := s.checkSignedSettings(ctx, job.Record); err != nil {
		return Change{}, err
	}
	return Change{
		Work: &pb.Work{ActionId: action.NewID(), Deployment: id, Kind: kind.Roll.Word(), ImageTag: from.Tag},
	}, nil
}

// checkSignedSettings keeps a way back from applying what the owner's signers have not seen. Any bundle brings all records.
func (s *Service) checkSignedSettings(ctx context.Context, record *fleet.Record) error {
	l, err := s.readLimits(ctx)
	if err != nil || l.Signers == nil {
		return err
	}
	return s.cfg.Ledger.View(ctx, func(tx *ledger.Tx) error {
		for _, run := range runs.Scan(tx, ledger.Range{}) {
			if run.Work.Deployment == record.ID && run.ApprovedDigest != "" && run.ExecutorHash == record.RunHash() {
				return nil
			}
		}
		return fmt.Errorf("a bundle has brought settings for %s that nobody has signed; "+
			"ask for a bundle that goes back", record.ID)
	})
}

// PlanHere returns the real plan of a change, whose artifacts are in the site's registry by now.
func (s *Service) PlanHere(ctx context.Context, change Change) (*pb.Plan, error) {
	job, err := s.newJob(change.Work.Deployment, change.Work)
	if err != nil {
		return nil, err
	}
	p, _, err := s.plan(ctx, job)
	if err != nil || change.order.GetPlan().GetProduct() == nil {
		return p, err
	}
	approved := change.order.Plan.Product
	if p.Product.To.Digest != approved.To.Digest {
		return nil, fmt.Errorf("the site's registry has other content as %s than was approved", approved.To.Tag)
	}
	return p, checkSameStart(bundle.Start(change.order.Plan), bundle.Start(p))
}

// RunHere runs a plan that a person has agreed to, or goes on with an interrupted change, which takes none.
// It shows each event, and returns the last.
func (s *Service) RunHere(
	ctx context.Context,
	change Change,
	p *pb.Plan,
	show func(*pb.RunEvent),
) (last *pb.RunEvent, _ error) {
	id := change.Work.ActionId
	var known uint64
	err := s.cfg.Ledger.Update(ctx, func(tx *ledger.Tx) error {
		now := timestamppb.New(s.cfg.Clock())
		entry := &pb.AuditEntry{Event: "run.resumed", Actor: "site", Deployment: change.Work.Deployment, ActionId: id}
		run := runs.Get(tx, id)
		if run == nil {
			approval := change.order.GetGrant()
			run = &stored.Run{
				Work:           change.Work,
				GrantedDigest:  plan.Digest(p),
				ApprovedDigest: approval.GetPlanDigest(),
				Approvers:      approval.GetApprovers(),
				StartTime:      now,
			}
			entry.Event = "run.admitted"
			entry.Details = map[string]string{
				"kind":           change.Work.Kind,
				"planDigest":     run.GrantedDigest,
				"approvedDigest": approval.GetPlanDigest(),
				"approvers":      strings.Join(run.Approvers, ","),
				"signers":        change.signers,
			}
		} else {
			run.ResumeTime = now
		}
		known = run.LastSequence
		runs.Put(tx, id, run)
		tx.Audit(entry)
		return nil
	})
	if err == nil {
		err = s.launch(ctx, id, nil)
	}
	if err != nil {
		return nil, err
	}
	err = runlog.Follow(ctx, s.cfg.Ledger, id, known, func(batch []*pb.RunEvent) error {
		for _, last = range batch {
			show(last)
		}
		return nil
	})
	if last.GetResult() == 0 {
		return nil, errors.Join(err, errors.New("it was interrupted; the same command goes on with it"))
	}
	return last, nil
}
