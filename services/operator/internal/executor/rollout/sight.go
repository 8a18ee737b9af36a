package rollout

import (
	"context"

	"github.com/fleetlane/fleetlane/internal/kube"
	"github.com/fleetlane/fleetlane/internal/kube/workload"
	"github.com/fleetlane/fleetlane/internal/oci/image"
)

// sight is a workload with its pods, as far as those could be read.
type sight struct {
	*kube.Workload
	pods []kube.Pod
}

// lookAt fails for want of pods only where a verdict rests on them.
func lookAt(ctx context.Context, namespace kube.Namespace, workloads []*kube.Workload, probing bool) ([]sight, error) {
	sights := make([]sight, len(workloads))
	for i, w := range workloads {
		sights[i].Workload = w
		if !w.HasPods() {
			continue
		}
		pods, err := namespace.Pods(ctx, w)
		if err != nil && (probing || sights[i].keepsOldPods()) {
			return nil, err
		}
		sights[i].pods = pods
	}
	return sights, nil
}

// keepsOldPods is true where the template does not say what runs: for a partition, and a canary that is paused or aborted.
func (s sight) keepsOldPods() bool {
	finished, _, _ := s.Rollout()
	return s.Kept() > 0 || s.Name.Kind == workload.Rollout && !finished
}

// running returns the images that say which version the workload is at.
func (s sight) running() (images []image.Ref) {
	if !s.keepsOldPods() || len(s.pods) == 0 {
		return s.Images()
	}
	for _, pod := range s.pods {
		images = append(images, pod.Images()...)
	}
	return images
}

// everyImage adds to the template's those of its live pods, which have the sidecars that a webhook injects.
func (s sight) everyImage() []image.Ref {
	images := s.Images()
	for _, pod := range s.pods {
		if !pod.Terminating() && !pod.Ended() {
			images = append(images, pod.Images()...)
		}
	}
	return images
}
