package helm

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/helm/history"
	"github.com/fleetlane/fleetlane/internal/helm/manifest"
	"github.com/fleetlane/fleetlane/internal/kube"
	"github.com/fleetlane/fleetlane/internal/kube/objects"
)

// A holding is an object that exists, and that a release names or has brought about.
type holding struct {
	object *pb.ClusterObject
	live   *unstructured.Unstructured
	// keptByChart is true if the manifest asks Helm to keep it.
	keptByChart bool
}

// runningKinds are looked through for what a release has left that Helm has lost track of.
var runningKinds = []schema.GroupVersionKind{
	{Group: "apps", Version: "v1", Kind: "Deployment"},
	{Group: "apps", Version: "v1", Kind: "DaemonSet"},
	{Group: "batch", Version: "v1", Kind: "CronJob"},
	objects.StatefulSet,
}

// holdings returns all of a release, whose latest revision is empty if it has been uninstalled.
func (u *upgrader) holdings(
	ctx context.Context,
	namespace kube.Namespace,
	latest rendering,
) (all []holding, err error) {
	var found []*pb.ClusterObject
	add := func(h holding) {
		if h.live != nil && !objects.Among(h.object, found) {
			found = append(found, h.object)
			all = append(all, h)
		}
	}
	for _, r := range append(latest.resources.Sorted(), u.hooksThatRan(latest)...) {
		live, err := objects.Read(ctx, namespace, r.Object())
		if err != nil {
			return nil, err
		}
		add(holding{object: r.Object(), live: live, keptByChart: r.Kept()})
	}
	// Earlier revisions may have left more, and so may an upgrade that failed.
	for _, kind := range runningKinds {
		workloads, err := namespace.List(ctx, kind, "app.kubernetes.io/managed-by=Helm")
		if err != nil {
			return nil, err
		}
		for _, live := range workloads {
			if u.isOwn(live) && len(live.GetOwnerReferences()) == 0 {
				add(holding{object: objects.Named(kind, live.GetName()), live: live})
			}
		}
	}
	data, err := u.dataOf(ctx, namespace, all)
	for _, h := range data {
		add(h)
	}
	return all, err
}

// dataOf returns the release's claims and Secrets, in its own namespace and wherever else it has a StatefulSet.
func (u *upgrader) dataOf(ctx context.Context, own kube.Namespace, owners []holding) (all []holding, err error) {
	namespaces := []string{""} // Objects name only other namespaces than the plan's.
	for _, owner := range owners {
		if objects.KindOf(owner.object) == objects.StatefulSet && !slices.Contains(namespaces, owner.object.Namespace) {
			namespaces = append(namespaces, owner.object.Namespace)
		}
	}
	for _, name := range namespaces {
		data, err := objects.Data(ctx, own.In(cmp.Or(name, own.Name())))
		if err != nil {
			return nil, err
		}
		for _, live := range data {
			dependsOn := func(owner holding) bool { return !u.isAnothers(owner.live) && objects.DependsOn(live, owner.live) }
			if u.isOwn(live) || u.wasKept(live) || slices.ContainsFunc(owners, dependsOn) {
				object := objects.Named(live.GroupVersionKind(), live.GetName())
				object.Namespace = name
				all = append(all, holding{object: object, live: live})
			}
		}
	}
	return all, nil
}

// hooksThatRan returns the resources of those that Helm has created for a revision.
func (u *upgrader) hooksThatRan(revision rendering) []manifest.Resource {
	return slices.DeleteFunc(revision.hooks.Sorted(), func(r manifest.Resource) bool {
		// Those of the first revision have left their objects too, and are not marked as run in a later one.
		return !slices.ContainsFunc(revision.Hooks, func(hook history.Hook) bool {
			return isHook(r, hook) && (hook.LastRun.Phase != "" || revision.Number > 1 && runsAtInstall(hook))
		})
	})
}

// sparingData returns a copy of a revision in which no data that is kept is a hook of the deletion.
// Helm runs such a hook by deleting its object, and creating an empty one.
func sparingData(revision rendering, kept []*pb.ClusterObject) rendering {
	copied := *revision.Revision
	copied.Hooks = slices.Clone(copied.Hooks)
	for i, hook := range copied.Hooks {
		isKeptData := func(r manifest.Resource) bool {
			return isHook(r, hook) && objects.HoldsData(r.Object()) && objects.Among(r.Object(), kept)
		}
		if slices.ContainsFunc(revision.hooks.Sorted(), isKeptData) {
			copied.Hooks[i].Events = slices.DeleteFunc(slices.Clone(hook.Events), func(event string) bool {
				return strings.HasSuffix(event, "-delete")
			})
		}
	}
	revision.Revision = &copied
	return revision
}

func isHook(r manifest.Resource, hook history.Hook) bool {
	return hook.Name == r.Name && strings.EqualFold(hook.Kind, r.Kind)
}

func runsAtInstall(hook history.Hook) bool {
	return slices.Contains(hook.Events, "pre-install") || slices.Contains(hook.Events, "post-install")
}

// isOwn reports whether Helm has marked an object as this release's.
func (u *upgrader) isOwn(live *unstructured.Unstructured) bool {
	marks := live.GetAnnotations()
	return marks[objects.ReleaseName] == u.settings.Release && marks[objects.ReleaseNamespace] == u.settings.Namespace
}

// isAnothers reports whether Helm has marked an object as another release's.
func (u *upgrader) isAnothers(live *unstructured.Unstructured) bool {
	return live.GetAnnotations()[objects.ReleaseName] != "" && !u.isOwn(live)
}

// wasKept reports whether an earlier release of this name has left an object.
func (u *upgrader) wasKept(live *unstructured.Unstructured) bool {
	return live.GetLabels()[objects.KeptFrom] == u.settings.Release && live.GetNamespace() == u.settings.Namespace &&
		!u.isAnothers(live)
}

// stays decides the fate of a holding when its release is removed.
func (u *upgrader) stays(h holding, deleteData bool) bool {
	switch {
	case objects.HoldsOthers(h.object), u.isAnothers(h.live):
		return true
	case objects.HoldsData(h.object):
		return !deleteData
	}
	return h.keptByChart || h.live.GetAnnotations()[objects.Policy] == "keep"
}
