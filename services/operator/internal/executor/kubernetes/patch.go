package kubernetes

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/kube"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/services/operator/internal/executor"
	"github.com/fleetlane/fleetlane/services/operator/internal/executor/rollout"
)

// backSuffix, after an action's id, marks a workload that the action has put back.
const backSuffix = "-back"

// patch is safe to repeat after a crash, a conflict or a lost answer.
func (k *patcher) patch(ctx context.Context, namespace kube.Namespace, step executor.Step) error {
	w, err := k.read(ctx, namespace, step)
	if err != nil {
		return err
	}
	if w.LastAction() == k.Work.ActionId {
		return disown(ctx, namespace, w)
	}
	now, err := k.patchStep(w)
	if err != nil {
		return fmt.Errorf("%w: %w", executor.ErrChanged, err)
	}
	changes := plan.Changes(step.Step)
	if !slices.Equal(plan.Changes(now), changes) {
		return fmt.Errorf("%w: something else changed the images of %s", executor.ErrChanged, w.Name)
	}
	if err := k.Confirm(ctx); err != nil {
		return retry.Transient(err)
	}
	switch {
	case step.GetRestartPods() != nil:
		if err := namespace.Restart(ctx, w, k.Work.ActionId, time.Now()); err != nil {
			return err
		}
		k.patched = w
		return nil
	case len(changes) > 0:
		if err := namespace.SetImages(ctx, w, k.Work.ActionId, changes); err != nil {
			return err
		}
		k.patched = w
	}
	return disown(ctx, namespace, w)
}

// disown leaves Helm free to upgrade a workload of its own.
func disown(ctx context.Context, namespace kube.Namespace, w *kube.Workload) error {
	if !w.Helm() {
		return nil
	}
	return namespace.Disown(ctx, w.Name)
}

// read returns the step's workload. The first step follows planning at once,
// so it needs no second reading: its patch is guarded by the version that was read then.
func (k *patcher) read(ctx context.Context, namespace kube.Namespace, step executor.Step) (*kube.Workload, error) {
	planned := k.planned
	k.planned = nil
	if planned != nil && step.Number == 1 {
		return planned, nil
	}
	return namespace.Get(ctx, workloadOf(step.Step))
}

// restore undoes this action's patch, if that landed. It is safe to repeat.
func (k *patcher) restore(ctx context.Context, namespace kube.Namespace, step executor.Step) error {
	w, err := namespace.Get(ctx, workloadOf(step.Step))
	if err != nil {
		return err
	}
	if w.LastAction() != k.Work.ActionId {
		return disown(ctx, namespace, w)
	}
	if !w.Names(k.Images()...) {
		return fmt.Errorf("%w: something else changed the images of %s", executor.ErrChanged, w.Name)
	}
	if err := k.Confirm(ctx); err != nil {
		return retry.Transient(err)
	}
	if err := namespace.SetImages(ctx, w, k.Work.ActionId+backSuffix, plan.Changes(step.Step)); err != nil {
		return err
	}
	return disown(ctx, namespace, w)
}

// await waits for a rollout. During a Roll's, the workload must keep the new image.
func (k *patcher) await(ctx context.Context, namespace kube.Namespace, step executor.Step) error {
	var images []image.Ref
	if kind.TraitsOf(k.Work).MovesVersion && !step.WayBack {
		images = k.Images()
	}
	name := workloadOf(step.Step)
	wait := rollout.Wait{Job: k.Job, Step: step, Namespace: namespace}
	if k.patched != nil && k.patched.Name == name && !step.WayBack {
		wait.Patched = k.patched
	}
	k.patched = nil
	return wait.Await(ctx, name, images)
}
