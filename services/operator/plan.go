package operator

import (
	"context"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/mesh"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/services/operator/internal/executor"
)

// planTimeout bounds the reading that a plan takes.
const planTimeout = 2 * time.Minute

// PlanRun implements [pb.OperatorServiceServer].
func (s *Service) PlanRun(ctx context.Context, request *pb.PlanRunRequest) (*pb.PlanRunResponse, error) {
	if err := action.CheckWork(request.Work); err != nil {
		return nil, err
	}
	if request.Site != nil && s.cfg.Remote == nil {
		p, err := s.planHandover(ctx, request.Work, request.Site)
		if err != nil {
			return nil, asStatus(err)
		}
		return &pb.PlanRunResponse{Plan: p}, nil
	}
	if err := s.awaitRecord(request.Work.Deployment, request.RecordHash); err != nil {
		return nil, asStatus(err)
	}
	job, err := s.newJob(request.Work.Deployment, request.Work)
	if err != nil {
		return nil, asStatus(err)
	}
	p, _, err := s.plan(ctx, job)
	if err != nil {
		return nil, asStatus(err)
	}
	return &pb.PlanRunResponse{Plan: p}, nil
}

// asStatus tells the router why the operator cannot plan or observe, and whether to ask again.
func asStatus(err error) error {
	if retry.IsTransient(err) {
		return mesh.Delayed(err)
	}
	return status.Error(codes.FailedPrecondition, err.Error())
}

// plan returns the job's plan, and the executor that made it.
func (s *Service) plan(ctx context.Context, job executor.Job) (_ *pb.Plan, _ executor.Executor, err error) {
	ctx, cancel := context.WithTimeout(ctx, planTimeout)
	defer cancel()
	defer func() {
		if ctx.Err() != nil {
			err = retry.Transient(err) // Whatever was cut short had not said no.
		}
	}()
	if kind.TraitsOf(job.Work).MovesVersion && s.cfg.Fleet != nil {
		if err := s.cfg.Fleet.Get().CheckOwnValue(job.Record); err != nil {
			return nil, nil, err
		}
	}
	if err := job.Record.CheckKind(kind.Of(job.Work)); err != nil {
		return nil, nil, err
	}
	job, err = s.resolveJob(ctx, job)
	if err != nil {
		return nil, nil, err
	}
	if kind.TraitsOf(job.Work).Creates {
		last, err := rolled.Read(ctx, s.cfg.Ledger, job.Record.ID)
		if err != nil {
			return nil, nil, retry.Transient(err)
		}
		job.EverRolled = last != nil
	}
	evidence, err := s.verifyImages(ctx, job)
	if err != nil {
		return nil, nil, err
	}
	p := &pb.Plan{Notes: evidence}
	if job.Product.To.Known() {
		change, notes, err := s.planProduct(ctx, job)
		if err != nil {
			return nil, nil, err
		}
		p.Product = change
		p.Notes = append(notes, evidence...)
	}
	e := s.executorFor(job)
	if err := assemble(ctx, e, job, p); err != nil {
		return nil, nil, err
	}
	return p, e, s.bind(p, job)
}

// assemble puts a plan together: the migration, the executor's steps, the health check and the way back.
func assemble(ctx context.Context, e executor.Executor, job executor.Job, p *pb.Plan) error {
	record := job.Record
	p.Kind = job.Work.Kind
	p.Deployment = record.ID
	p.Executor = record.Executor.Name()
	p.DigestChosen = job.Work.ImageDigest != ""
	traits := kind.TraitsOf(job.Work)
	if traits.MovesVersion {
		p.Image = job.Image.String()
		p.Images = image.Strings(job.Further)
	}
	if err := e.Plan(ctx, p); err != nil {
		return err
	}
	if len(p.Product.GetGoesBackAcross()) > 0 {
		p.Steps[0].Destructive = true
	}
	if migrator, ok := e.(executor.Migrator); ok && record.Migration != nil {
		if err := addMigration(ctx, migrator, record, p); err != nil {
			return err
		}
	}
	if health := record.Health; health != nil && traits.ReplacesPods && !traits.Removes {
		check := &pb.CheckHealth{Url: health.URL, Timeout: durationpb.New(health.Patience())}
		p.Steps = append(p.Steps, &pb.Step{Kind: &pb.Step_CheckHealth{CheckHealth: check}})
	}
	if reverser, ok := e.(executor.Reverser); ok && record.Rollback == fleet.RollbackAuto && traits.MovesVersion {
		addWayBack(reverser, record, p)
	}
	if signers := job.Limits.Signers; signers != nil {
		p.Notes = append(
			p.Notes,
			fmt.Sprintf(
				"The cluster's owner asks for %s: approve with --ssh-key.",
				text.Count(signers.Quorum, "signature"),
			),
		)
	}
	return plan.Render(p)
}

// addMigration puts the record's migration ahead of the steps in p, or says why it does not run.
func addMigration(ctx context.Context, migrator executor.Migrator, record *fleet.Record, p *pb.Plan) error {
	effects := plan.EffectsOf(p)
	_, backwards := effects.GoesBack(record.Order())
	if p.DigestChosen {
		// Tags such as Git hashes have no order, but only a way back names a digest.
		notOlder := func(from version.Version) bool { return !record.Order().Newer(effects.To, from) }
		backwards = slices.ContainsFunc(effects.Left, notOlder)
	}
	switch {
	case len(effects.Left) == 0:
	case backwards && record.Migration.Irreversible:
		p.Steps[0].Destructive = true
		p.Notes = append(p.Notes, "Warning: this goes back, but the record's migration is irreversible. "+
			"The older version may not work on the migrated data.")
	case backwards:
		p.Notes = append(p.Notes, "This goes back, so no migration runs and none is undone.")
	default:
		step, err := migrator.PlanMigration(ctx)
		if err != nil {
			return err
		}
		step.Destructive = record.Migration.Irreversible
		p.Steps = slices.Insert(p.Steps, 0, step)
	}
	return nil
}

func addWayBack(reverser executor.Reverser, record *fleet.Record, p *pb.Plan) {
	if len(p.Product.GetIrreversible()) > 0 {
		return // The plan's notes say so.
	}
	if record.Migration != nil && plan.EffectsOf(p).Destroys {
		p.Notes = append(p.Notes, "There is no automatic rollback, because the record's migration is irreversible.")
		return
	}
	for _, step := range reverser.WayBack(p.Steps) {
		step.WayBack = true
		p.Steps = append(p.Steps, step)
	}
}
