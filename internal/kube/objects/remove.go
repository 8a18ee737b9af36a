package objects

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/kube"
	"github.com/fleetlane/fleetlane/internal/text"
)

// pollPause lies between two looks at objects that are going.
const pollPause = 500 * time.Millisecond

// Spare labels the kept objects as left by a release, and makes sure that Kubernetes does not delete them with the others.
// Doing so twice changes nothing.
func Spare(ctx context.Context, own kube.Namespace, release string, kept, deletions []*pb.ClusterObject) error {
	if slices.ContainsFunc(kept, func(o *pb.ClusterObject) bool { return KindOf(o) == Claim }) {
		if err := retainClaims(ctx, own, deletions); err != nil {
			return err
		}
	}
	// A controller may put an owner back that it has not seen the last of yet, so the last round must find nothing to do.
	for {
		disowned := false
		for _, o := range kept {
			hadOwner, err := spare(ctx, own, release, o)
			if err != nil {
				return fmt.Errorf("keeping %s: %w", Name(o), err)
			}
			disowned = disowned || hadOwner
		}
		if !disowned {
			return nil
		}
		if !retry.Sleep(ctx, pollPause) {
			return fmt.Errorf("something keeps owning what is to be kept: %w", context.Cause(ctx))
		}
	}
}

func spare(ctx context.Context, own kube.Namespace, release string, o *pb.ClusterObject) (hadOwner bool, err error) {
	if HoldsOthers(o) {
		return false, nil
	}
	live, err := Read(ctx, own, o)
	if live == nil || err != nil {
		return false, err
	}
	if holder := live.GetAnnotations()[ReleaseName]; holder != "" && holder != release {
		return false, nil
	}
	hadOwner = len(live.GetOwnerReferences()) > 0
	if !hadOwner && live.GetLabels()[KeptFrom] == release {
		return false, nil
	}
	metadata := map[string]any{"labels": map[string]string{KeptFrom: release}, "ownerReferences": nil}
	return hadOwner, merge(ctx, own, o, map[string]any{"metadata": metadata})
}

// retainClaims stops StatefulSets from taking their claims with them.
func retainClaims(ctx context.Context, own kube.Namespace, deletions []*pb.ClusterObject) error {
	const policy = "persistentVolumeClaimRetentionPolicy"
	for _, o := range deletions {
		if KindOf(o) != StatefulSet {
			continue
		}
		set, err := Read(ctx, own, o)
		if err != nil {
			return err
		}
		if set == nil {
			continue
		}
		if fate, _, _ := unstructured.NestedString(set.Object, "spec", policy, "whenDeleted"); fate != "Delete" {
			continue
		}
		retain := map[string]any{"spec": map[string]any{policy: map[string]string{"whenDeleted": "Retain"}}}
		if err := merge(ctx, own, o, retain); err != nil {
			return fmt.Errorf("having %s keep its claims: %w", Name(o), err)
		}
	}
	return nil
}

func merge(ctx context.Context, own kube.Namespace, o *pb.ClusterObject, patch map[string]any) error {
	address, err := Address(ctx, own, o)
	if err != nil {
		return err
	}
	return address.Merge(ctx, patch)
}

// Remove deletes those of the objects that are still there, and waits until they and their pods are gone.
// It reports what it waits for whenever that changes.
func Remove(ctx context.Context, own kube.Namespace, all []*pb.ClusterObject, report func(string)) error {
	var last string
	for {
		left, err := removeOnce(ctx, own, all)
		if err != nil || len(left) == 0 {
			return err
		}
		if now := text.List(left, 500); now != last {
			last = now
			report("waits for the end of " + now)
		}
		if !retry.Sleep(ctx, pollPause) {
			return context.Cause(ctx)
		}
	}
}

func removeOnce(ctx context.Context, own kube.Namespace, all []*pb.ClusterObject) (left []string, err error) {
	pods, err := own.List(ctx, pod, "")
	if err != nil {
		return nil, err
	}
	doomed := slices.Clone(all)
	for _, p := range pods {
		switch {
		case hasEnded(p) && mountsAny(p, all): // A finished job's pod keeps a claim from going.
			doomed = append(doomed, Named(pod, p.GetName()))
		case isPodOfAny(p, all):
			left = append(left, "pod/"+p.GetName())
		}
	}
	for _, o := range doomed {
		live, err := Read(ctx, own, o)
		if err != nil {
			return nil, err
		}
		if live == nil {
			continue
		}
		left = append(left, Name(o))
		if live.GetDeletionTimestamp() != nil {
			continue
		}
		address, err := Address(ctx, own, o)
		if err == nil {
			err = address.Delete(ctx)
		}
		if err != nil {
			return nil, fmt.Errorf("deleting %s: %w", Name(o), err)
		}
	}
	return left, nil
}

// PodsOf names the pods that the workloads have made, which may outlast them.
func PodsOf(ctx context.Context, own kube.Namespace, workloads ...*pb.ClusterObject) (names []string, err error) {
	pods, err := own.List(ctx, pod, "")
	for _, p := range pods {
		if isPodOfAny(p, workloads) {
			names = append(names, "pod/"+p.GetName())
		}
	}
	return names, err
}

func isPodOfAny(p *unstructured.Unstructured, workloads []*pb.ClusterObject) bool {
	labels := p.GetLabels()
	hash := cmp.Or(labels["pod-template-hash"], labels["rollouts-pod-template-hash"])
	for _, owner := range p.GetOwnerReferences() {
		for _, w := range workloads {
			direct := strings.EqualFold(owner.Kind, w.Kind) && owner.Name == w.Name
			hasReplicaSets := strings.EqualFold(w.Kind, "Deployment") || strings.EqualFold(w.Kind, "Rollout")
			if w.Namespace == "" && (direct || hasReplicaSets && owner.Name == w.Name+"-"+hash) {
				return true
			}
		}
	}
	return false
}

func hasEnded(p *unstructured.Unstructured) bool {
	phase, _, _ := unstructured.NestedString(p.Object, "status", "phase")
	return phase == "Succeeded" || phase == "Failed"
}

func mountsAny(p *unstructured.Unstructured, claims []*pb.ClusterObject) bool {
	encoded, _ := p.MarshalJSON() // It came as JSON.
	mounted := gjson.GetBytes(encoded, "spec.volumes.#.persistentVolumeClaim.claimName").Array()
	return slices.ContainsFunc(mounted, func(name gjson.Result) bool { return Among(Named(Claim, name.Str), claims) })
}
