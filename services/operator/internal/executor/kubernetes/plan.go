package kubernetes

import (
	"context"
	"fmt"
	"slices"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/kube"
	"github.com/fleetlane/fleetlane/internal/kube/workload"
	"github.com/fleetlane/fleetlane/internal/text"
)

func (k *patcher) Plan(ctx context.Context, p *pb.Plan) error {
	workloads, err := k.workloads(ctx)
	if err != nil {
		return err
	}
	if workloads[0].HasPods() {
		k.planned = workloads[0]
	}
	p.Namespace = k.Record.Executor.Kubernetes.Namespace
	for _, w := range workloads {
		if !w.HasPods() && kind.Of(k.Work) == kind.Restart {
			continue
		}
		patch, err := k.patchStep(w)
		if err != nil {
			return err
		}
		p.Steps = append(p.Steps, patch)
		if w.HasPods() {
			p.Steps = append(p.Steps, awaitStep(w.Name))
		}
		p.Notes = append(p.Notes, k.notes(w)...)
	}
	if to := k.Product.To; to.HasChart() || len(to.Set) > 0 {
		p.Notes = append(p.Notes, "A patch sets only the version's images, and not its chart or its values.")
	}
	if kind.TraitsOf(k.Work).MovesVersion && k.Started.IsZero() { // Nobody reads the notes of a run's second plan.
		p.Notes = append(p.Notes, k.unlisted(ctx)...)
	}
	return nil
}

// unlisted notes the workloads that the Roll would leave on the old version.
func (k *patcher) unlisted(ctx context.Context) (notes []string) {
	all, err := k.neighbours(ctx)
	if err != nil {
		return []string{fmt.Sprintf("It is not known whether other workloads run the record's images: %v.", err)}
	}
	var names []string
	for _, w := range all {
		listed := slices.Contains(k.Record.Executor.Kubernetes.Workloads, w.Name)
		migration := k.Record.Migration != nil && workload.Name(k.Record.Migration.Job) == w.Name
		if !listed && !migration && len(w.Containers(k.Images()...)) > 0 {
			names = append(names, w.Name.String())
		}
	}
	if len(names) == 0 {
		return nil
	}
	list := text.List(names, 500)
	return []string{
		"These run one of the record's images, and stay as they are because it does not list them: " + list + ".",
	}
}

// neighbours returns all workloads of the namespace. A release's members ask at once, and share the call that is under way.
func (k *patcher) neighbours(ctx context.Context) ([]*kube.Workload, error) {
	namespace, err := k.namespace()
	if err != nil {
		return nil, err
	}
	listing := k.listings.DoChan(namespace.Name()+"/"+k.Record.Executor.Kubernetes.Context, func() (any, error) {
		return namespace.Workloads(context.WithoutCancel(ctx)) // Each of its requests has a timeout.
	})
	select {
	case result := <-listing:
		return result.Val.([]*kube.Workload), result.Err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// patchStep leaves out replica counts and resource versions, so that scaling does not change the digest.
func (k *patcher) patchStep(w *kube.Workload) (*pb.Step, error) {
	if err := w.Rollable(); err != nil {
		return nil, err
	}
	settings := k.Record.Executor.Kubernetes
	if kind.Of(k.Work) == kind.Restart {
		restart := &pb.RestartPods{Workload: w.Name.String(), Context: settings.Context}
		return &pb.Step{Kind: &pb.Step_RestartPods{RestartPods: restart}}, nil
	}
	if owner := w.GitOps(); owner != "" && !settings.AllowGitOps {
		return nil, fmt.Errorf("%s manages %s and would put the old image back; change the image in Git, "+
			"or have it ignore the image and set executor.kubernetes.allowGitOps", owner, w.Name)
	}
	changes, err := w.Changes(k.Images()...)
	if err != nil {
		return nil, err
	}
	images := &pb.SetImages{Workload: w.Name.String(), Context: settings.Context}
	for _, change := range changes {
		images.Changes = append(images.Changes, change.Proto())
	}
	return &pb.Step{Kind: &pb.Step_SetImages{SetImages: images}}, nil
}

func awaitStep(name workload.Name) *pb.Step {
	return &pb.Step{Kind: &pb.Step_AwaitRollout{AwaitRollout: &pb.AwaitRollout{Workload: name.String()}}}
}

// notes returns what an approver should know of a workload.
func (k *patcher) notes(w *kube.Workload) (notes []string) {
	note := func(format string, args ...any) { notes = append(notes, fmt.Sprintf(format, args...)) }
	if owner := w.GitOps(); owner != "" {
		note("%s manages %s, and may undo this change.", owner, w.Name)
	}
	if w.Helm() && kind.TraitsOf(k.Work).MovesVersion {
		note(
			"Helm owns %s. Its next upgrade or rollback sets the image from the release's values again, which undoes this Roll unless they name the new tag. Use executor.helm to keep the two in step.",
			w.Name,
		)
	}
	if partition := w.Spec.UpdateStrategy.RollingUpdate.Partition; partition > 0 {
		note("%s has a partition, so its first %d pods stay as they are.", w.Name, partition)
	}
	if w.Idle() {
		note("%s has no replicas, so no pod will run, and nothing will show whether this works.", w.Name)
	}
	return notes
}

// WayBack undoes all patches, last first, and only then waits for them. So a
// workload that is stuck keeps no other on the new image.
func (k *patcher) WayBack(forward []*pb.Step) []*pb.Step {
	var restores, waits []*pb.Step
	for _, patch := range slices.Backward(forward) {
		images := &pb.SetImages{Workload: patch.GetSetImages().GetWorkload()}
		for _, change := range plan.Changes(patch) {
			images.Changes = append(images.Changes, change.Reversed().Proto())
		}
		if len(images.Changes) > 0 {
			restores = append(restores, &pb.Step{Kind: &pb.Step_SetImages{SetImages: images}})
		}
		if len(images.Changes) > 0 && workloadOf(patch).Kind != workload.CronJob {
			waits = append(waits, awaitStep(workloadOf(patch)))
		}
	}
	return append(restores, waits...)
}
