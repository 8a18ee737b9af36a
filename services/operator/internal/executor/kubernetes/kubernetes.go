// Package kubernetes is the executor that patches workloads. It takes two steps for
// each in turn: patch it, and wait for its rollout. So one that fails spares those after it.
package kubernetes

import (
	"cmp"
	"context"
	"strings"

	"golang.org/x/sync/singleflight"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/kube"
	"github.com/fleetlane/fleetlane/internal/kube/workload"
	"github.com/fleetlane/fleetlane/services/operator/internal/executor"
	"github.com/fleetlane/fleetlane/services/operator/internal/executor/rollout"
)

type patcher struct {
	executor.Job
	clusters *kube.Clusters
	// listings has the namespaces whose workloads are being listed, for any job.
	listings *singleflight.Group
	// planned is the first workload as planning read it, until its patch has used that.
	planned *kube.Workload
	// patched is the workload that the step before has patched, if this process has seen that land.
	patched *kube.Workload
}

// New returns the executor for the given clusters.
func New(clusters *kube.Clusters) executor.Factory {
	listings := &singleflight.Group{}
	return func(job executor.Job) executor.Executor {
		return &patcher{Job: job, clusters: clusters, listings: listings}
	}
}

func (k *patcher) namespace() (kube.Namespace, error) {
	settings := k.Record.Executor.Kubernetes
	return k.clusters.Namespace(settings.Context, settings.Namespace)
}

func (k *patcher) workloads(ctx context.Context) ([]*kube.Workload, error) {
	namespace, err := k.namespace()
	if err != nil {
		return nil, err
	}
	if w := k.recall(namespace); w != nil {
		return []*kube.Workload{w}, nil
	}
	var workloads []*kube.Workload
	for _, name := range k.Record.Executor.Kubernetes.Workloads {
		w, err := namespace.Get(ctx, name)
		if err != nil {
			return nil, err
		}
		workloads = append(workloads, w)
	}
	return workloads, nil
}

// recall returns the record's only workload as it was last seen, if the run's first step patches it. Otherwise it returns nil.
func (k *patcher) recall(namespace kube.Namespace) *kube.Workload {
	names := k.Record.Executor.Kubernetes.Workloads
	if !k.MayRecall || len(names) != 1 || k.Record.Migration != nil {
		return nil
	}
	w := namespace.Recall(names[0])
	if w == nil || !w.HasPods() || kind.Of(k.Work) != kind.Restart && w.Names(k.Images()...) {
		return nil
	}
	return w
}

// Observe implements [executor.Observer].
func (k *patcher) Observe(ctx context.Context) (*pb.ObserveResponse, error) {
	namespace, err := k.namespace()
	if err != nil {
		return nil, err
	}
	if k.MayRecall {
		namespace = namespace.Recalling()
	}
	settings := k.Record.Executor.Kubernetes
	return rollout.Observe(ctx, namespace, settings.Context, settings.Workloads, k.Job)
}

// Follow implements [executor.Observer].
func (k *patcher) Follow(ctx context.Context, changed func()) error {
	namespace, err := k.namespace()
	if err == nil {
		rollout.Follow(ctx, namespace, k.Record.Executor.Kubernetes.Workloads, changed)
	}
	return err
}

func (k *patcher) Run(ctx context.Context, step executor.Step) error {
	namespace, err := k.namespace()
	if err != nil {
		return err
	}
	switch {
	case step.GetRunJob() != nil:
		return k.migrate(ctx, namespace, step)
	case step.GetAwaitRollout() != nil:
		return k.await(ctx, namespace, step)
	case step.WayBack:
		return executor.Persist(ctx, step.Report,
			func(ctx context.Context) error { return k.restore(ctx, namespace, step) },
		)
	default:
		return executor.Persist(ctx, step.Report,
			func(ctx context.Context) error { return k.patch(ctx, namespace, step) },
		)
	}
}

// workloadOf returns the workload that a step acts on.
func workloadOf(step *pb.Step) workload.Name {
	name := cmp.Or(
		step.GetSetImages().GetWorkload(),
		step.GetRestartPods().GetWorkload(),
		step.GetAwaitRollout().GetWorkload(),
	)
	kind, object, _ := strings.Cut(name, "/")
	return workload.Name{Kind: kind, Name: object}
}
