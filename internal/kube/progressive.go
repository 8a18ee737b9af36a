package kube

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fleetlane/fleetlane/internal/kube/workload"
)

// normalizeArgo gives an Argo Rollout the shape of a Deployment. It keeps its observed generation as text, and has no defaults.
func normalizeArgo(object *unstructured.Unstructured) {
	observed, _, _ := unstructured.NestedString(object.Object, "status", "observedGeneration")
	generation, _ := strconv.ParseInt(observed, 10, 64) // Without a number, nothing has been observed.
	_ = unstructured.SetNestedField(object.Object, generation, "status", "observedGeneration")
	if _, set, _ := unstructured.NestedInt64(object.Object, "spec", "replicas"); !set {
		_ = unstructured.SetNestedField(object.Object, int64(1), "spec", "replicas")
	}
}

// read decodes a workload. An Argo Rollout that refers to a Deployment gets that one's template.
func (n Namespace) read(ctx context.Context, name workload.Name, object *unstructured.Unstructured) (*Workload, error) {
	w, err := decode(name, object)
	if err != nil || w.Spec.WorkloadRef.Name == "" {
		return w, err
	}
	referred, err := n.Get(ctx, workload.Name{Kind: workload.Deployment, Name: w.Spec.WorkloadRef.Name})
	if err != nil {
		return nil, err
	}
	w.Spec.Template = referred.Spec.Template
	w.Spec.Selector = cmp.Or(w.Spec.Selector, referred.Spec.Selector)
	if w.Status.WorkloadObservedGeneration != fmt.Sprint(referred.Metadata.Generation) {
		w.Status.ObservedGeneration = 0
	}
	return w, nil
}

// argoRollout goes by the phase, since a canary's counts say nothing of its pauses and analyses.
func (w *Workload) argoRollout() (finished bool, progress string, err error) {
	status := w.Status
	progress = fmt.Sprintf("%d of %d pods updated; Argo Rollouts says %s", status.UpdatedReplicas, w.Spec.Replicas,
		strings.TrimSuffix(cmp.Or(status.Phase, "nothing")+": "+status.Message, ": "))
	if status.Phase == "Degraded" {
		return false, progress, degradedError{status.Message}
	}
	return status.Phase == "Healthy", progress, nil
}

type degradedError struct{ message string }

func (e degradedError) Error() string { return "Argo Rollouts has given up (" + e.message + ")" }

func (degradedError) Is(target error) bool { return target == ErrStalled }

// RunByFlagger reports whether Flagger scales the workload, and serves from a copy of it.
func (w *Workload) RunByFlagger() bool {
	return slices.ContainsFunc(
		w.Metadata.ManagedFields,
		func(f metav1.ManagedFieldsEntry) bool { return f.Manager == "flagger" },
	)
}
