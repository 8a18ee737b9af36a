package kube

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/kube/workload"
	"github.com/fleetlane/fleetlane/internal/oci/image"
)

// Workload is the part of a workload that a Roll needs. Every kind is read into the shape of a Deployment.
type Workload struct {
	Name     workload.Name     `json:"-"`
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		Replicas int                   `json:"replicas"`
		Paused   bool                  `json:"paused"`
		Selector *metav1.LabelSelector `json:"selector"`
		Template struct {
			Spec struct {
				ServiceAccountName string      `json:"serviceAccountName"`
				InitContainers     []container `json:"initContainers"`
				Containers         []container `json:"containers"`
			} `json:"spec"`
		} `json:"template"`
		UpdateStrategy struct {
			Type          string `json:"type"`
			RollingUpdate struct {
				Partition int `json:"partition"`
			} `json:"rollingUpdate"`
		} `json:"updateStrategy"`
		// WorkloadRef names the Deployment from which an Argo Rollout takes its template.
		WorkloadRef struct {
			Name string `json:"name"`
		} `json:"workloadRef"`
	} `json:"spec"`
	Status struct {
		ObservedGeneration int64 `json:"observedGeneration"`
		Replicas           int   `json:"replicas"`
		UpdatedReplicas    int   `json:"updatedReplicas"`
		AvailableReplicas  int   `json:"availableReplicas"`
		// TerminatingReplicas is nil where the cluster does not count them.
		TerminatingReplicas *int        `json:"terminatingReplicas"`
		CurrentRevision     string      `json:"currentRevision"`
		UpdateRevision      string      `json:"updateRevision"`
		Conditions          []condition `json:"conditions"`
		// These are an Argo Rollout's.
		Phase                      string `json:"phase"`
		Message                    string `json:"message"`
		WorkloadObservedGeneration string `json:"workloadObservedGeneration"`
	} `json:"status"`
}

type container struct {
	Name  string `json:"name"`
	Image string `json:"image"`
	// ReadinessProbe is nil if the container counts as ready as soon as it has started.
	ReadinessProbe *struct{} `json:"readinessProbe"`
}

type condition struct {
	Type           string      `json:"type"`
	Status         string      `json:"status"`
	Reason         string      `json:"reason"`
	Message        string      `json:"message"`
	LastUpdateTime metav1.Time `json:"lastUpdateTime"`
}

func decode(name workload.Name, object *unstructured.Unstructured) (*Workload, error) {
	move := func(from, to string) {
		if value, found, _ := unstructured.NestedFieldNoCopy(object.Object, strings.Split(from, ".")...); found {
			_ = unstructured.SetNestedField(
				object.Object,
				value,
				strings.Split(to, ".")...) // Decoding finds a wrong shape.
		}
	}
	switch name.Kind {
	case workload.CronJob:
		move("spec.jobTemplate.spec.template", "spec.template")
	case workload.DaemonSet:
		move("status.desiredNumberScheduled", "spec.replicas")
		move("status.currentNumberScheduled", "status.replicas")
		move("status.updatedNumberScheduled", "status.updatedReplicas")
		move("status.numberAvailable", "status.availableReplicas")
	case workload.Rollout:
		normalizeArgo(object)
	}
	w := &Workload{}
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, w)
	w.Name = name
	return w, err
}

// Containers returns a change for each container that runs the repository of one of
// the images, including those that run that image already. The whole repository must
// match, so api-proxy is not api.
func (w *Workload) Containers(images ...image.Ref) (changes []plan.Change) {
	pod := w.Spec.Template.Spec
	for i, c := range slices.Concat(pod.InitContainers, pod.Containers) {
		from := image.Parse(c.Image)
		if to, ok := from.Find(images); ok {
			changes = append(
				changes,
				plan.Change{Container: c.Name, Init: i < len(pod.InitContainers), From: from, To: to},
			)
		}
	}
	return changes
}

// Changes returns what must change for the workload to run the images. It
// fails if no container runs any of their repositories.
func (w *Workload) Changes(images ...image.Ref) ([]plan.Change, error) {
	containers := w.Containers(images...)
	if len(containers) == 0 {
		var repositories []string
		for _, ref := range images {
			repositories = append(repositories, ref.Repository)
		}
		return nil, fmt.Errorf("no container of %s runs %s; correct the image or the list of workloads", w.Name,
			strings.Join(repositories, " or "))
	}
	return slices.DeleteFunc(containers, func(c plan.Change) bool { return c.From == c.To }), nil
}

// Rollable says why a patch would not start a rollout.
func (w *Workload) Rollable() error {
	switch {
	case w.Spec.Paused:
		return fmt.Errorf("%s is paused; resume it with `kubectl rollout resume`", w.Name)
	case w.Spec.UpdateStrategy.Type == "OnDelete":
		return fmt.Errorf("%s has the update strategy OnDelete, so a patch replaces no pod; use RollingUpdate", w.Name)
	}
	return nil
}

// GitOps names the controller that would put a patched image back, or returns "".
func (w *Workload) GitOps() string {
	labels := w.Metadata.Labels
	annotations := w.Metadata.Annotations
	// Flux reads its opt-outs from labels and annotations alike.
	flux := func(name string) string { return strings.ToLower(cmp.Or(annotations[name], labels[name])) }
	fluxLeavesAlone := flux("kustomize.toolkit.fluxcd.io/reconcile") == "disabled" ||
		slices.Contains([]string{"ignore", "ifnotpresent"}, flux("kustomize.toolkit.fluxcd.io/ssa"))
	// Before version 3, Argo CD tracks by a label that Helm charts set too, so only its field manager tells.
	argoWrites := slices.ContainsFunc(
		w.Metadata.ManagedFields,
		func(f metav1.ManagedFieldsEntry) bool { return strings.HasPrefix(f.Manager, "argocd-") },
	)
	switch {
	case annotations["argocd.argoproj.io/tracking-id"] != "", labels["argocd.argoproj.io/instance"] != "", argoWrites:
		return "Argo CD"
	case labels["helm.toolkit.fluxcd.io/name"] != "":
		return "Flux"
	case labels["kustomize.toolkit.fluxcd.io/name"] != "" && !fluxLeavesAlone:
		return "Flux"
	}
	return ""
}

// Helm reports whether a Helm release owns the workload.
func (w *Workload) Helm() bool {
	return w.HelmRelease() != "" || w.Metadata.Labels["app.kubernetes.io/managed-by"] == "Helm"
}

// Names reports whether all containers of the images' repositories name those images, and there is
// one. An admission webhook may have added a digest to a bare tag, or put one in its place.
func (w *Workload) Names(images ...image.Ref) bool {
	changes, err := w.Changes(images...)
	other := func(c plan.Change) bool {
		sameTag := c.From.Tag == c.To.Tag || c.From.Tag == "" && c.From.Digest != ""
		return !sameTag || c.To.Digest != "" && c.From.Digest != c.To.Digest
	}
	return err == nil && !slices.ContainsFunc(changes, other)
}

// LastAction returns the id of the last action that patched the workload.
func (w *Workload) LastAction() string { return w.Metadata.Annotations[ActionAnnotation] }

// Images returns the images in the workload's template.
func (w *Workload) Images() (images []image.Ref) {
	pod := w.Spec.Template.Spec
	for _, c := range slices.Concat(pod.InitContainers, pod.Containers) {
		images = append(images, image.Parse(c.Image))
	}
	return images
}

// ImageOf returns the image of the named container, if there is one.
func (w *Workload) ImageOf(name string) (ref image.Ref, ok bool) {
	pod := w.Spec.Template.Spec
	for _, c := range slices.Concat(pod.InitContainers, pod.Containers) {
		if c.Name == name {
			return image.Parse(c.Image), true
		}
	}
	return image.Ref{}, false
}

// Idle reports whether the workload is meant to have no pods.
func (w *Workload) Idle() bool { return w.Spec.Replicas == 0 && w.HasPods() }

// HasPods is false for a CronJob, whose template only takes effect in its next Job.
func (w *Workload) HasPods() bool { return w.Name.Kind != workload.CronJob }

// HelmRelease returns the name of the Helm release that owns the workload, or "".
func (w *Workload) HelmRelease() string { return w.Metadata.Annotations["meta.helm.sh/release-name"] }

// Chart returns the name and version of the chart that the workload says it is from, as in portal-2.1.0, or "".
func (w *Workload) Chart() string { return w.Metadata.Labels["helm.sh/chart"] }

// Kept returns how many pods a StatefulSet's partition keeps from being replaced.
func (w *Workload) Kept() int {
	return min(w.Spec.UpdateStrategy.RollingUpdate.Partition, w.Spec.Replicas)
}

// Unprobed reports whether a container of the template has no readiness probe.
func (w *Workload) Unprobed() bool {
	return slices.ContainsFunc(
		w.Spec.Template.Spec.Containers,
		func(c container) bool { return c.ReadinessProbe == nil },
	)
}

// Down reports whether the workload is meant to have pods, and none is available.
func (w *Workload) Down() bool {
	return w.HasPods() && w.Spec.Replicas > 0 && w.Status.AvailableReplicas == 0
}
