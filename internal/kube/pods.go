package kube

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fleetlane/fleetlane/internal/kube/workload"
	"github.com/fleetlane/fleetlane/internal/oci/image"
)

// maxPods bounds a listing of one workload's pods.
const maxPods = 500

// Pod is the part of a pod that says what it runs, and why it does not.
type Pod struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		InitContainers []container `json:"initContainers"`
		Containers     []container `json:"containers"`
	} `json:"spec"`
	Status struct {
		Phase                 string            `json:"phase"`
		Conditions            []condition       `json:"conditions"`
		InitContainerStatuses []containerStatus `json:"initContainerStatuses"`
		ContainerStatuses     []containerStatus `json:"containerStatuses"`
	} `json:"status"`
}

// trouble says why the pod is not ready, or returns "".
func (p Pod) trouble() string {
	for _, c := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses) {
		if trouble := c.trouble(); trouble != "" {
			return fmt.Sprintf("container %s: %s", c.Name, trouble)
		}
	}
	for _, c := range p.Status.Conditions {
		if c.Status == "False" && c.Reason != "" {
			return c.String()
		}
		if c.Type == "Ready" && c.Status == "True" {
			return ""
		}
	}
	return notReady
}

func (c condition) String() string { return strings.TrimSpace(c.Reason + " " + c.Message) }

// Terminating reports whether the pod has been told to stop.
func (p Pod) Terminating() bool { return p.Metadata.DeletionTimestamp != nil }

// Ended reports whether the pod will never run again, as after an eviction.
func (p Pod) Ended() bool { return p.Status.Phase == "Succeeded" || p.Status.Phase == "Failed" }

// Images returns the images of the pod's containers.
func (p Pod) Images() (images []image.Ref) {
	for _, c := range slices.Concat(p.Spec.InitContainers, p.Spec.Containers) {
		images = append(images, image.Parse(c.Image))
	}
	return images
}

// Pods lists the workload's first pods.
func (n Namespace) Pods(ctx context.Context, w *Workload) ([]Pod, error) {
	f := n.feedOf(w.Name)
	if pods, found := f.justListed(w); found && n.recalls {
		return pods, nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	options := metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(w.Spec.Selector), Limit: maxPods}
	resource := schema.GroupVersionResource{Version: "v1", Resource: "pods"}
	list, err := n.client.Resource(resource).Namespace(n.name).List(ctx, options)
	if err != nil {
		return nil, classify(err)
	}
	pods := make([]Pod, len(list.Items))
	for i, item := range list.Items {
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, &pods[i]); err != nil {
			return nil, err
		}
	}
	pods = slices.DeleteFunc(pods, func(p Pod) bool { return !w.owns(p) })
	f.keepPods(w, pods)
	return pods, nil
}

// owns is false for a pod that only shares the workload's labels, as a chart's hook often does.
func (w *Workload) owns(p Pod) bool {
	owner := metav1.GetControllerOf(&p.Metadata)
	switch {
	case owner == nil:
		return p.Metadata.Annotations["helm.sh/hook"] == ""
	case w.Name.Kind == workload.Deployment:
		return owner.Name == w.Name.Name+"-"+p.Metadata.Labels["pod-template-hash"]
	case w.Name.Kind == workload.Rollout:
		return owner.Name == w.Name.Name+"-"+p.Metadata.Labels["rollouts-pod-template-hash"]
	}
	return owner.UID == w.Metadata.UID
}

// PodsOf returns the pods of a Job, or the one Pod, by its kind as Kubernetes spells it. Other kinds have none.
func (n Namespace) PodsOf(ctx context.Context, kind, name string) ([]Pod, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	switch kind {
	case "Job":
		object, err := n.batch("job").Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		job, err := decode(workload.Name{}, object)
		if err != nil {
			return nil, err
		}
		return n.Pods(ctx, job)
	case "Pod":
		object, err := n.core("pods").Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		var pod Pod
		err = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &pod)
		return []Pod{pod}, err
	}
	return nil, nil
}

// Reason says why one of the pods is not ready, if any gives a reason beyond that it is still starting.
func Reason(pods []Pod) string {
	for _, p := range pods {
		starting := strings.Contains(p.trouble(), "ContainerCreating") || strings.HasPrefix(p.trouble(), "Containers")
		if p.failing() && !p.Terminating() && !starting {
			return fmt.Sprintf("pod %s: %s", p.Metadata.Name, p.trouble())
		}
	}
	return ""
}

// Refusal says why the workload's pods cannot be created, as when a quota is used up, or returns "".
func (w *Workload) Refusal() string {
	for _, c := range w.Status.Conditions {
		if c.Type == "ReplicaFailure" {
			return c.String()
		}
	}
	return ""
}

// Blocker returns an unready pod that a StatefulSet keeps from an earlier revision, or "". Its
// controller replaces no pod while one is not ready, not even that one.
func (w *Workload) Blocker(pods []Pod) string {
	for _, p := range pods {
		outdated := p.Metadata.Labels["controller-revision-hash"] != w.Status.UpdateRevision
		if w.Name.Kind == workload.StatefulSet && outdated && !p.Terminating() && p.failing() {
			return p.Metadata.Name
		}
	}
	return ""
}

// failing reports whether the pod gives a reason why it is not ready.
func (p Pod) failing() bool { return p.trouble() != "" && p.trouble() != notReady }

const notReady = "not ready"

// Trouble says what keeps the workload's pods from being ready. It works on after ctx has ended.
func (n Namespace) Trouble(ctx context.Context, w *Workload) string {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	var troubles []string
	if refusal := w.Refusal(); refusal != "" {
		troubles = append(troubles, refusal)
	}
	pods, err := n.Pods(ctx, w)
	if err != nil {
		troubles = append(troubles, "its pods cannot be read: "+err.Error())
	}
	for _, p := range pods {
		if p.trouble() != "" && len(troubles) < 3 {
			troubles = append(troubles, fmt.Sprintf("pod %s: %s", p.Metadata.Name, p.trouble()))
		}
	}
	return cmp.Or(strings.Join(troubles, "; "), "no pod gives a reason")
}

// Outdated reports whether a pod runs other content than the template names, so that a rollout is to replace it.
// An admission webhook may have changed an image's registry, or added a digest.
func (w *Workload) Outdated(p Pod) bool {
	differ := func(a, b string) bool { return a != "" && b != "" && a != b }
	return slices.ContainsFunc(p.Spec.Containers, func(c container) bool {
		runs := image.Parse(c.Image)
		named, _ := w.ImageOf(c.Name)
		return differ(runs.Tag, named.Tag) || differ(runs.Digest, named.Digest)
	})
}
