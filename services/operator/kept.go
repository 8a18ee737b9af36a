package operator

import (
	"context"
	"fmt"
	"slices"

	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/kube/workload"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/services/operator/internal/executor"
)

// A run follows one workload at a time. While it awaits the next one, or a health check,
// somebody may put an earlier one back, so it looks at those again before it is done.

// keep notes a workload that has rolled out, which is stored with the step's end.
func (r *runner) keep(name workload.Name, images []image.Ref) {
	kept := &stored.RolledOut{Kind: name.Kind, Name: name.Name, Images: image.Strings(images), Step: r.run.StartedStep}
	isSame := func(other *stored.RolledOut) bool { return other.Kind == kept.Kind && other.Name == kept.Name }
	r.run.RolledOut = append(slices.DeleteFunc(r.run.RolledOut, isSame), kept)
}

// checkKept fails if a workload has lost its images since it rolled out.
func (r *runner) checkKept(ctx context.Context, record *fleet.Record) error {
	for i, kept := range r.run.RolledOut {
		isJustSeen := i == len(r.run.RolledOut)-1 && kept.Step == r.run.StartedStep
		if isJustSeen {
			continue
		}
		check := func(ctx context.Context) error { return r.checkImages(ctx, record, kept) }
		if err := executor.Persist(ctx, r.report, check); err != nil {
			return err
		}
	}
	return nil
}

func (r *runner) checkImages(ctx context.Context, record *fleet.Record, kept *stored.RolledOut) error {
	name := workload.Name{Kind: kept.Kind, Name: kept.Name}
	namespace, err := r.clusters.Namespace(record.Executor.Workplace())
	if err != nil {
		return err
	}
	live, err := namespace.Get(ctx, name)
	if err != nil {
		return err
	}
	if !live.Names(image.ParseAll(kept.Images)...) {
		return fmt.Errorf("something else changed the images of %s after its rollout", name)
	}
	return nil
}
