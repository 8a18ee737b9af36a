package gitops

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/kube"
	"github.com/fleetlane/fleetlane/internal/kube/workload"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/services/operator/internal/executor"
	"github.com/fleetlane/fleetlane/services/operator/internal/executor/rollout"
)

// observer is the executor for a record that says where its commits take effect.
type observer struct{ *committer }

func (o observer) namespace() (kube.Namespace, error) {
	return o.Clusters.Namespace(o.settings.Observe.Context, o.settings.Observe.Namespace)
}

func (o observer) restarter() executor.Executor {
	where := o.settings.Observe
	return o.Restarter(
		o.Restarting(fleet.Kubernetes{Context: where.Context, Namespace: where.Namespace, Workloads: where.Workloads}),
	)
}

// Observe implements [executor.Observer].
func (o observer) Observe(ctx context.Context) (*pb.ObserveResponse, error) {
	if o.Record.FollowsProduct() {
		return o.observeProduct(ctx)
	}
	seen, err := o.restarter().(executor.Observer).Observe(ctx)
	if err == nil && seen.Running == nil && o.byChart() {
		seen.Running, err = o.oldestChart(ctx)
	}
	return seen, err
}

// Follow implements [executor.Observer].
func (o observer) Follow(ctx context.Context, changed func()) error {
	return o.restarter().(executor.Observer).Follow(ctx, changed)
}

func (o observer) Plan(ctx context.Context, p *pb.Plan) error {
	switch traits := kind.TraitsOf(o.Work); {
	case traits.Creates:
		return o.planInstall(ctx, p)
	case traits.Removes:
		return o.planRetire(ctx, p)
	case !traits.MovesVersion:
		for _, name := range o.settings.Observe.Workloads {
			if name.Kind == workload.Rollout {
				return fmt.Errorf("%s cannot be restarted by a patch; use `kubectl argo rollouts restart`", name)
			}
		}
		return o.restarter().Plan(ctx, p)
	}
	namespace, err := o.namespace()
	if err != nil {
		return err
	}
	if err := o.planValues(ctx, p); err != nil {
		return err
	}
	p.Namespace = namespace.Name()
	for _, name := range o.settings.Observe.Workloads {
		w, err := namespace.Get(ctx, name)
		if err != nil {
			return err
		}
		_, err = w.Changes(o.Images()...)
		if err != nil && o.byChart() {
			err = o.checkChart(ctx, namespace, w)
		}
		if err != nil {
			return err
		}
		await := &pb.AwaitSync{
			Workload: name.String(),
			Context:  o.settings.Observe.Context,
			Images:   image.Strings(o.Images()),
		}
		if await.Chart, err = o.awaitedChart(ctx, namespace, w); err != nil {
			return err
		}
		p.Steps = append(p.Steps, &pb.Step{Kind: &pb.Step_AwaitSync{AwaitSync: await}})
	}
	if o.Record.Rollback == fleet.RollbackAuto && len(o.WayBack(p.Steps)) == 0 {
		p.Notes = append(p.Notes, "There is no automatic rollback, because the file names no other version now.")
	}
	return nil
}

// WayBack commits the old values, and waits for the cluster to follow.
func (o observer) WayBack(forward []*pb.Step) []*pb.Step {
	if kind.TraitsOf(o.Work).Creates {
		return o.undoInstall(forward)
	}
	commit := forward[0].GetCommitValues()
	if len(commit.Replaces) == 0 || !slices.ContainsFunc(commit.Values, differs) {
		return nil
	}
	undo := reversed(commit)
	steps := []*pb.Step{{Kind: &pb.Step_CommitValues{CommitValues: undo}}}
	for _, step := range forward {
		if await := proto.CloneOf(step.GetAwaitSync()); await != nil {
			await.Images = o.withFurther(commit.Replaces)
			if await.Chart != "" {
				await.Chart = o.replaced.ChartName().String()
			}
			steps = append(steps, &pb.Step{Kind: &pb.Step_AwaitSync{AwaitSync: await}})
		}
	}
	return steps
}

// withFurther adds the further images that the file does not name, which take the first one's tag.
func (o observer) withFurther(references []string) []string {
	named := image.ParseAll(references)
	for _, ref := range o.Further {
		if _, found := ref.Find(named); !found {
			named = append(named, image.Ref{Repository: ref.Repository, Tag: named[0].Tag})
		}
	}
	return image.Strings(named)
}

func (o observer) Run(ctx context.Context, step executor.Step) error {
	switch {
	case step.GetCommitValues() != nil, step.GetCommitFiles() != nil:
		return o.committer.Run(ctx, step)
	case step.GetAwaitSync() == nil && step.GetAwaitAbsence() == nil:
		return o.restarter().Run(ctx, step)
	}
	namespace, err := o.namespace()
	if err != nil {
		return err
	}
	var name workload.Name
	name.Kind, name.Name, _ = strings.Cut(
		cmp.Or(step.GetAwaitSync().GetWorkload(), step.GetAwaitAbsence().GetWorkload()),
		"/",
	)
	if step.GetAwaitAbsence() != nil {
		return awaitExistence(ctx, namespace, name, false, step)
	}
	if kind.TraitsOf(o.Work).Creates {
		if err := awaitExistence(ctx, namespace, name, true, step); err != nil {
			return err
		}
	}
	wait := rollout.Wait{Job: o.Job, Step: step, Namespace: namespace}
	if o.byChart() && !o.runsImage(ctx, namespace, name) {
		chart := image.Ref{Repository: path.Base(o.Record.Image), Tag: image.Parse(step.GetAwaitSync().Images[0]).Tag}
		if err := awaitChart(ctx, namespace, name, chart, step); err != nil {
			return err
		}
		return wait.Await(ctx, name, nil)
	}
	if chart := step.GetAwaitSync().Chart; chart != "" {
		if err := awaitChart(ctx, namespace, name, image.Parse(chart), step); err != nil {
			return err
		}
	}
	synced, err := awaitSync(ctx, namespace, name, step)
	if err != nil || !synced.HasPods() {
		return err
	}
	var named []image.Ref
	for _, container := range synced.Containers(o.Images()...) {
		named = append(named, container.From)
	}
	if !synced.Names(named...) {
		named = nil // Its containers spell one image in several ways.
	}
	return wait.Await(ctx, name, named)
}

// runsImage is true for a chart whose version is also the tag of the record's image.
func (o observer) runsImage(ctx context.Context, namespace kube.Namespace, name workload.Name) (runs bool) {
	// What goes wrong here goes wrong again in the wait, which reports it.
	_ = namespace.Watch(ctx, name, func(w *kube.Workload) (bool, error) {
		runs = len(w.Containers(o.Images()...)) > 0
		return true, nil
	})
	return runs
}

// awaitSync returns the workload once it names the step's images.
func awaitSync(
	ctx context.Context,
	namespace kube.Namespace,
	name workload.Name,
	step executor.Step,
) (synced *kube.Workload, err error) {
	wanted := image.ParseAll(step.GetAwaitSync().Images)
	var lag string
	err = namespace.Watch(ctx, name, func(w *kube.Workload) (bool, error) {
		synced = w
		now := lagOf(w, wanted)
		if now != "" && now != lag {
			step.Report("waits for the sync: " + now)
		}
		lag = now
		return lag == "", nil
	})
	if err != nil {
		return nil, notSynced(lag, err)
	}
	return synced, nil
}

// notSynced explains why a wait has ended. With a lag the outcome is known, so the context's error is only quoted.
func notSynced(lag string, cause error) error {
	if lag == "" {
		return cause
	}
	return fmt.Errorf("the change is in Git, but %s; see whether Argo CD or Flux syncs it (%s)", lag, cause.Error())
}

// lagOf says how a workload is not at the wanted images, or "". A tag or digest that one side leaves out does not count.
func lagOf(w *kube.Workload, wanted []image.Ref) string {
	containers := w.Containers(wanted...)
	if len(containers) == 0 {
		return fmt.Sprintf("%s runs none of the record's images", w.Name)
	}
	for _, c := range containers {
		matches := func(to image.Ref) bool {
			if c.From.Digest != "" && to.Digest != "" {
				return c.From.In(to.Repository) && c.From.Digest == to.Digest &&
					(c.From.Tag == "" || to.Tag == "" || c.From.Tag == to.Tag)
			}
			return c.From.In(to.Repository) && c.From.Tag == to.Tag
		}
		if !slices.ContainsFunc(wanted, matches) {
			return fmt.Sprintf("%s still names %s", w.Name, c.From)
		}
	}
	return ""
}
