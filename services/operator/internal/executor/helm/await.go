package helm

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/fleetlane/fleetlane/internal/helm/history"
	"github.com/fleetlane/fleetlane/internal/kube"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/services/operator/internal/executor"
	"github.com/fleetlane/fleetlane/services/operator/internal/executor/rollout"
)

// await waits for the revision's workloads, each of which must keep the record's images that the chart gave it.
func (c change) await(ctx context.Context, made rendering) error {
	for _, r := range made.resources.Sorted() {
		name, own := r.Workload()
		if target, isCanary := r.Canary(); isCanary {
			c.step.Qualify(executor.Caveat{Text: rollout.FlaggerRuns(target)})
		}
		if len(r.Unfollowed()) > 0 {
			c.step.Qualify(executor.Caveat{Text: notFollowed(r)})
		}
		if !own {
			continue
		}
		var live *kube.Workload
		err := executor.Persist(ctx, c.step.Report, func(ctx context.Context) (err error) {
			live, err = c.history.Namespace.Get(ctx, name)
			return err
		})
		if err != nil {
			return err
		}
		if err := live.Rollable(); err != nil {
			c.step.Qualify(executor.Caveat{Text: err.Error(), Partial: true})
			continue
		}
		images := slices.DeleteFunc(r.Images(), func(ref image.Ref) bool { return !c.isOurs(ref) })
		if err := c.wait().Await(ctx, name, images); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func (c change) wait() rollout.Wait {
	return rollout.Wait{Job: c.Job, Step: c.step, Namespace: c.history.Namespace, Hide: c.secrets.Hide}
}

// withHook adds to a revision's failure how the hook ended that caused it, or which rollout held the hooks up.
func (c change) withHook(ctx context.Context, made rendering, failure error) error {
	if errors.Is(failure, executor.ErrShutdown) {
		return failure
	}
	for _, hook := range made.Hooks {
		if !hook.Unfinished() {
			continue
		}
		if ending := c.wait().TellOfCrash(ctx, hook.Kind, hook.Name); ending != "" {
			return fmt.Errorf("%w; %s", failure, ending)
		}
	}
	if !c.waitsForHooks(made.Revision) {
		return failure
	}
	for _, name := range made.resources.Workloads() {
		if trouble := c.wait().TellOfTrouble(ctx, name); trouble != "" {
			return fmt.Errorf("%w; %s: %s", failure, name, trouble)
		}
	}
	return failure
}

// waitsForHooks reports whether Helm itself must wait for the rollout, since a revision has hooks that follow it.
func (c change) waitsForHooks(revision *history.Revision) bool {
	wanted := c.settings.WaitBeforeHooks == nil || *c.settings.WaitBeforeHooks
	return wanted && len(revision.HooksOn("post-"+verbOf(c.ChangeHelmRelease))) > 0
}
