package gitops

import (
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/fleetlane/fleetlane/internal/kube"
	"github.com/fleetlane/fleetlane/internal/kube/objects"
)

const protections = "kustomize.toolkit.fluxcd.io/prune: disabled, argocd.argoproj.io/sync-options: Prune=false,Delete=false " +
	"or helm.sh/resource-policy: keep, whichever its manager reads"

// prunable names the claims and Secrets of a namespace, and the namespace itself, that a sync would delete with their files.
func prunable(ctx context.Context, namespace kube.Namespace) (names []string, err error) {
	all, err := objects.Data(ctx, namespace)
	if err != nil {
		return nil, err
	}
	own, err := objects.Read(ctx, namespace, objects.Named(objects.Namespace, namespace.Name()))
	if err != nil && !kube.Forbidden(err) {
		return nil, err
	}
	if own != nil {
		all = append(all, own)
	}
	for _, object := range all {
		if isPrunable(object) {
			names = append(names, strings.ToLower(object.GetKind())+"/"+object.GetName())
		}
	}
	return names, nil
}

func isPrunable(object *unstructured.Unstructured) bool {
	marks := labels.Merge(object.GetLabels(), object.GetAnnotations())
	options := marks["argocd.argoproj.io/sync-options"]
	switch {
	case marks["kustomize.toolkit.fluxcd.io/name"] != "":
		return marks["kustomize.toolkit.fluxcd.io/prune"] != "disabled"
	case marks["argocd.argoproj.io/tracking-id"] != "", marks["argocd.argoproj.io/instance"] != "":
		return !strings.Contains(options, "Prune=false") || !strings.Contains(options, "Delete=false")
	case marks[objects.ReleaseName] != "":
		return marks[objects.Policy] != "keep"
	}
	// A StatefulSet that is to take its claims with it owns them.
	isSet := func(owner metav1.OwnerReference) bool { return owner.Kind == objects.StatefulSet.Kind }
	return slices.ContainsFunc(object.GetOwnerReferences(), isSet)
}
