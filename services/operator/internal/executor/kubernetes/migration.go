package kubernetes

import (
	"context"
	"fmt"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/kube"
	"github.com/fleetlane/fleetlane/services/operator/internal/executor"
	"github.com/fleetlane/fleetlane/services/operator/internal/executor/rollout"
)

func (k *patcher) PlanMigration(ctx context.Context) (*pb.Step, error) {
	namespace, err := k.namespace()
	if err != nil {
		return nil, err
	}
	template := k.Record.Migration.Job
	spec, err := namespace.JobFrom(ctx, template, k.Images()...)
	if err != nil {
		return nil, err
	}
	job := &pb.RunJob{Template: template.String(), SpecDigest: spec.Digest()}
	return &pb.Step{Kind: &pb.Step_RunJob{RunJob: job}}, nil
}

// migrate names its Job after the action, so there is at most one. After a crash it only looks for that.
func (k *patcher) migrate(ctx context.Context, namespace kube.Namespace, step executor.Step) error {
	name := kube.CopyName(k.Record.Migration.Job, k.Work.ActionId)
	if !step.Resumed {
		if err := k.startMigration(ctx, namespace, name, step); err != nil {
			return err
		}
	}
	step.Report("waiting for job/" + name)
	if err := namespace.AwaitJob(ctx, name); err != nil {
		if ctx.Err() == nil {
			rollout.Wait{Job: k.Job, Step: step, Namespace: namespace}.TellOfCrash(ctx, "Job", name)
		}
		return fmt.Errorf("%w; no workload was patched", err)
	}
	return nil
}

func (k *patcher) startMigration(ctx context.Context, namespace kube.Namespace, name string, step executor.Step) error {
	template := k.Record.Migration.Job
	var spec kube.JobSpec
	err := executor.Persist(ctx, step.Report, func(ctx context.Context) (err error) {
		if spec, err = namespace.JobFrom(ctx, template, k.Images()...); err != nil {
			return err
		}
		if spec.Digest() != step.GetRunJob().SpecDigest {
			return fmt.Errorf("%w: the Job's template changed", executor.ErrChanged)
		}
		return namespace.CheckIdle(ctx, template)
	})
	if err != nil {
		return executor.Untouched(err)
	}
	return k.Attempt(ctx, step, func(ctx context.Context) error {
		return namespace.StartJob(ctx, template, name, k.Work.ActionId, spec)
	})
}
