package objects

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
)

// claimPrefixes returns what the names of a StatefulSet's claims begin with. An ordinal follows. Any other object has none.
func claimPrefixes(set *unstructured.Unstructured) (prefixes []string) {
	if set.GroupVersionKind() != StatefulSet {
		return nil
	}
	encoded, _ := set.MarshalJSON() // It came as JSON.
	for _, template := range gjson.GetBytes(encoded, "spec.volumeClaimTemplates.#.metadata.name").Array() {
		prefixes = append(prefixes, template.Str+"-"+set.GetName()+"-")
	}
	return prefixes
}

// ClaimsOf returns those that a StatefulSet would make for its pods.
func ClaimsOf(set *unstructured.Unstructured) (claims []*pb.ClusterObject) {
	const maxReplicas = 1000
	replicas, given, _ := unstructured.NestedInt64(set.Object, "spec", "replicas")
	if !given {
		replicas = 1
	}
	first, _, _ := unstructured.NestedInt64(set.Object, "spec", "ordinals", "start")
	for _, prefix := range claimPrefixes(set) {
		for i := range min(replicas, maxReplicas) {
			claims = append(claims, Named(Claim, fmt.Sprint(prefix, first+i)))
		}
	}
	return claims
}

// DependsOn reports whether a claim or a Secret is another object's: by its owner, or as that of a StatefulSet's pod.
func DependsOn(data, owner *unstructured.Unstructured) bool {
	for _, reference := range data.GetOwnerReferences() {
		if reference.UID == owner.GetUID() {
			return true
		}
	}
	return data.GroupVersionKind() == Claim && data.GetNamespace() == owner.GetNamespace() &&
		slices.ContainsFunc(claimPrefixes(owner), func(prefix string) bool {
			ordinal, hasPrefix := strings.CutPrefix(data.GetName(), prefix)
			_, err := strconv.ParseUint(ordinal, 10, 32)
			return hasPrefix && err == nil
		})
}
