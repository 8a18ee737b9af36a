package kube

import (
	"errors"
	"testing"

	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/fleetlane/fleetlane/internal/kube/workload"
)

func TestWhenARolloutHasFinished(t *testing.T) {
	for _, c := range []struct {
		name, kind, object string
		want               bool
	}{
		{"all new and available", "deployment", `status: {observedGeneration: 2, replicas: 2, updatedReplicas: 2, availableReplicas: 2}`, true},
		{"healthy counts of the generation before", "deployment", `status: {observedGeneration: 1, replicas: 2, updatedReplicas: 2, availableReplicas: 2}`, false},
		{"an old pod is left", "deployment", `status: {observedGeneration: 2, replicas: 3, updatedReplicas: 2, availableReplicas: 2}`, false},
		{"a new pod is not available", "deployment", `status: {observedGeneration: 2, replicas: 2, updatedReplicas: 2, availableReplicas: 1}`, false},
		{"the revision is not current", "statefulset", `status: {observedGeneration: 2, replicas: 2, updatedReplicas: 2, availableReplicas: 2, currentRevision: a, updateRevision: b}`, false},
	} {
		w := &Workload{Name: workload.Name{Kind: c.kind}}
		if err := yaml.Unmarshal([]byte("metadata: {generation: 2}\nspec: {replicas: 2}\n"+c.object), w); err != nil {
			t.Fatal(err)
		}
		if got, progress, err := w.Rollout(); got != c.want || err != nil {
			t.Errorf("%s: %v, %q, %v", c.name, got, progress, err)
		}
	}
}

func TestADeadlineFromBeforeAnyoneWroteTheTemplateDoesNotCount(t *testing.T) {
	for written, want := range map[string]bool{
		`{manager: kustomize-controller, time: "2030-01-01T00:01:00Z", fieldsV1: {"f:spec": {"f:template": {}}}}`: false,
		`{manager: kustomize-controller, time: "2029-01-01T00:00:00Z", fieldsV1: {"f:spec": {"f:template": {}}}}`: true,
		`{manager: autoscaler, time: "2030-01-01T00:01:00Z", fieldsV1: {"f:spec": {"f:replicas": {}}}}`:           true,
	} {
		w := &Workload{Name: workload.Name{Kind: "deployment"}}
		object := "metadata: {managedFields: [" + written + "]}\nspec: {replicas: 1}\n" +
			`status: {conditions: [{type: Progressing, reason: ProgressDeadlineExceeded, lastUpdateTime: "2030-01-01T00:00:00Z"}]}`
		if err := yaml.Unmarshal([]byte(object), w); err != nil {
			t.Fatal(err)
		}
		if _, _, err := w.Rollout(); errors.Is(err, ErrStalled) != want {
			t.Errorf("%s: %v", written, err)
		}
	}
}
