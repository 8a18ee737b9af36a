// Package objects finds, spares and deletes the objects that a plan names.
package objects

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/kube"
)

// KeptFrom is the label of what a removed release has left. Its value is the release's name.
const KeptFrom = "fleetlane.dev/kept-from"

// Helm puts these annotations on the objects of a release.
const (
	ReleaseName      = "meta.helm.sh/release-name"
	ReleaseNamespace = "meta.helm.sh/release-namespace"
	// Policy has the value keep on an object that Helm never deletes.
	Policy = "helm.sh/resource-policy"
)

// The kinds that this package looks for.
var (
	Claim       = schema.GroupVersionKind{Version: "v1", Kind: "PersistentVolumeClaim"}
	Secret      = schema.GroupVersionKind{Version: "v1", Kind: "Secret"}
	Namespace   = schema.GroupVersionKind{Version: "v1", Kind: "Namespace"}
	StatefulSet = schema.GroupVersionKind{Group: "apps", Version: "v1", Kind: "StatefulSet"}
	volume      = schema.GroupVersionKind{Version: "v1", Kind: "PersistentVolume"}
	pod         = schema.GroupVersionKind{Version: "v1", Kind: "Pod"}
)

// KindOf returns an object's API and kind.
func KindOf(o *pb.ClusterObject) schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(o.ApiVersion, o.Kind)
}

// Named returns the object of a kind with a name, in the plan's own namespace.
func Named(kind schema.GroupVersionKind, name string) *pb.ClusterObject {
	return &pb.ClusterObject{ApiVersion: kind.GroupVersion().String(), Kind: kind.Kind, Name: name}
}

// Name spells an object for people, as in service/web.
func Name(o *pb.ClusterObject) string {
	name := strings.ToLower(o.Kind) + "/" + o.Name
	if o.Namespace != "" {
		name += " in " + o.Namespace
	}
	return name
}

// Names spells each of the objects.
func Names(all []*pb.ClusterObject) (names []string) {
	for _, o := range all {
		names = append(names, Name(o))
	}
	return names
}

// Among reports whether a list has an object, in whichever version of its API.
func Among(o *pb.ClusterObject, all []*pb.ClusterObject) bool {
	return slices.ContainsFunc(all, func(other *pb.ClusterObject) bool {
		return o.Name == other.Name && o.Namespace == other.Namespace &&
			KindOf(o).GroupKind() == KindOf(other).GroupKind()
	})
}

// HoldsData reports whether an object is a volume or a Secret, which no chart can bring back.
func HoldsData(o *pb.ClusterObject) bool {
	return slices.Contains([]schema.GroupVersionKind{Claim, Secret, volume}, KindOf(o))
}

// HoldsOthers reports whether deleting an object would delete others that no plan can list, and that may be anybody's.
func HoldsOthers(o *pb.ClusterObject) bool {
	return KindOf(o) == Namespace || o.Kind == "CustomResourceDefinition"
}

// Address returns where an object is, given the plan's namespace.
func Address(ctx context.Context, own kube.Namespace, o *pb.ClusterObject) (kube.Object, error) {
	return own.In(cmp.Or(o.Namespace, own.Name())).Object(ctx, KindOf(o), o.Name)
}

// Read returns an object as it is, or nil if there is none.
func Read(ctx context.Context, own kube.Namespace, o *pb.ClusterObject) (live *unstructured.Unstructured, err error) {
	address, err := Address(ctx, own, o)
	var content []byte
	if err == nil {
		content, err = address.Read(ctx)
	}
	switch {
	case err == nil:
		live = &unstructured.Unstructured{}
		err = live.UnmarshalJSON(content)
	case kube.Missing(err), errors.Is(err, kube.ErrNotServed):
		err = nil
	default:
		err = fmt.Errorf("reading %s: %w", Name(o), err)
	}
	return live, err
}

// Existing returns those of the objects that exist.
func Existing(ctx context.Context, own kube.Namespace, all []*pb.ClusterObject) (found []*pb.ClusterObject, err error) {
	for _, o := range all {
		live, err := Read(ctx, own, o)
		if err != nil {
			return nil, err
		}
		if live != nil {
			found = append(found, o)
		}
	}
	return found, nil
}

// Data returns a namespace's claims and Secrets, without those in which Helm keeps its releases.
func Data(ctx context.Context, namespace kube.Namespace) ([]*unstructured.Unstructured, error) {
	claims, err := namespace.List(ctx, Claim, "")
	if err != nil {
		return nil, err
	}
	secrets, err := namespace.List(ctx, Secret, "owner!=helm")
	return append(claims, secrets...), err
}
