package job

import (
	"context"
	"fmt"
	"time"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/observe"
	"github.com/fleetlane/fleetlane/internal/kube"
	"github.com/fleetlane/fleetlane/services/operator/internal/executor"
)

// sequence runs a job, and then the steps of the record's own executor.
type sequence struct {
	first *runner
	own   executor.Executor
}

// Before returns an executor that runs the record's job of that name ahead of its own steps.
func Before(clusters *kube.Clusters, job executor.Job, name string, own executor.Executor) executor.Executor {
	return sequence{first: newRunner(clusters, job, name, own), own: own}
}

func (s sequence) Plan(ctx context.Context, p *pb.Plan) error {
	if s.first.observer != nil {
		seen, err := s.first.observer.Observe(ctx)
		if err != nil {
			return err
		}
		if observe.Of(seen, nil, time.Time{}).Gone() {
			p.Notes = append(
				p.Notes,
				fmt.Sprintf("Warning: the job %s does not run, since the install is gone already.", s.first.name),
			)
			return s.own.Plan(ctx, p)
		}
	}
	if err := s.first.Plan(ctx, p); err != nil {
		return fmt.Errorf("the job that retire.job names cannot run: %w", err)
	}
	return s.own.Plan(ctx, p)
}

func (s sequence) Run(ctx context.Context, step executor.Step) error {
	if step.GetRunJob() != nil {
		return s.first.Run(ctx, step)
	}
	return s.own.Run(ctx, step)
}

// Withdraw implements [executor.Withdrawer]. Only the record's own executor proposes anything.
func (s sequence) Withdraw(ctx context.Context, step executor.Step) error {
	if withdrawer, ok := s.own.(executor.Withdrawer); ok {
		return withdrawer.Withdraw(ctx, step)
	}
	return nil
}

// Leftovers implements [executor.Surveyor].
func (s sequence) Leftovers(ctx context.Context, begun []*pb.Step) ([]string, error) {
	if surveyor, ok := s.own.(executor.Surveyor); ok {
		return surveyor.Leftovers(ctx, begun)
	}
	return nil, nil
}
