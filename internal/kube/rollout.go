package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/kube/workload"
)

// ErrStalled means that a workload's controller has given up on a rollout.
var ErrStalled = errors.New("the rollout passed its progress deadline")

// Rollout says whether the rollout has finished, and how far it is.
func (w *Workload) Rollout() (finished bool, progress string, err error) {
	if !w.HasPods() {
		return true, "its next Job runs the template", nil
	}
	spec := w.Spec
	status := w.Status
	if status.ObservedGeneration < w.Metadata.Generation {
		return false, "the controller has not seen the change yet", nil // The counts describe the old pods.
	}
	if w.Name.Kind == workload.Rollout {
		return w.argoRollout()
	}
	partition := spec.UpdateStrategy.RollingUpdate.Partition
	finished = status.UpdatedReplicas >= spec.Replicas-partition && status.Replicas == spec.Replicas &&
		status.AvailableReplicas >= spec.Replicas
	if w.Name.Kind == workload.StatefulSet && partition == 0 && spec.Replicas > 0 {
		finished = finished && status.CurrentRevision == status.UpdateRevision
	}
	progress = fmt.Sprintf("%d of %d pods updated, %d old, %d available",
		status.UpdatedReplicas, spec.Replicas, max(0, status.Replicas-status.UpdatedReplicas), status.AvailableReplicas)
	if !finished && slices.ContainsFunc(status.Conditions, w.stalled) {
		return false, progress, ErrStalled
	}
	return finished, progress, nil
}

// stalled passes over a verdict from before the template was last written, by anyone: the
// controller leaves an earlier rollout's in place until the next one makes progress.
func (w *Workload) stalled(c condition) bool {
	writtenSince := func(f metav1.ManagedFieldsEntry) bool {
		ours := f.Manager == fieldManager || f.Manager == "helm" // Ours may have given up its fields since.
		ownsTemplate := f.FieldsV1 != nil && gjson.GetBytes(f.FieldsV1.GetRawBytes(), "f:spec.f:template").Exists()
		return (ours || ownsTemplate) && !f.Time.Before(&c.LastUpdateTime)
	}
	return c.Reason == "ProgressDeadlineExceeded" && !slices.ContainsFunc(w.Metadata.ManagedFields, writtenSince)
}

// Watch calls see with each state of the workload, until see is done or fails.
// It outlasts an outage of the API server.
func (n Namespace) Watch(
	ctx context.Context,
	name workload.Name,
	see func(*Workload) (done bool, err error),
) (result error) {
	ended := retry.Until(ctx, "watching "+name.String(), func(ctx context.Context) error {
		final, err := n.watchOnce(ctx, name, see)
		if !final && retry.IsTransient(err) {
			return err
		}
		result = err
		return nil
	})
	if !ended {
		return context.Cause(ctx)
	}
	return result
}

func (n Namespace) watchOnce(
	ctx context.Context,
	name workload.Name,
	see func(*Workload) (bool, error),
) (final bool, err error) {
	w, err := n.Get(ctx, name)
	if err != nil {
		return false, err
	}
	if done, err := see(w); done || err != nil {
		return true, err
	}
	watcher, err := n.resource(name).Watch(
		ctx,
		metav1.ListOptions{FieldSelector: "metadata.name=" + name.Name, ResourceVersion: w.Metadata.ResourceVersion},
	)
	if err != nil {
		return false, fmt.Errorf("watching %s: %w", name, classify(err))
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		object, ok := event.Object.(*unstructured.Unstructured)
		if !ok || event.Type != watch.Modified {
			break // Reading the workload again tells what happened.
		}
		w, err = n.read(ctx, name, object)
		if err != nil {
			return false, err
		}
		if done, err := see(w); done || err != nil {
			return true, err
		}
	}
	return false, retry.Transient(errors.New("the watch ended"))
}
