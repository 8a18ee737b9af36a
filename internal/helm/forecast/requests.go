package forecast

import (
	"context"
	"errors"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"github.com/fleetlane/fleetlane/internal/helm/manifest"
	"github.com/fleetlane/fleetlane/internal/kube"
)

// helmManager is the name under which Helm owns fields.
const helmManager = "helm"

// create tries Helm's request for an object that does not exist.
func (c Change) create(ctx context.Context, m *member) error {
	body, err := c.asSent(m.to, m.object, true)
	if err != nil {
		return err
	}
	write := kube.Write{Manager: helmManager, Body: body, DryRun: true}
	if c.ServerSide {
		write.Patch = types.ApplyYAMLPatchType
	}
	_, err = m.object.Write(ctx, write)
	return err
}

// update tries Helm's request for an object that exists, and returns the result.
func (c Change) update(ctx context.Context, m *member) ([]byte, error) {
	target, err := c.asSent(m.to, m.object, true)
	if err != nil {
		return nil, err
	}
	write := kube.Write{Manager: helmManager, Patch: types.ApplyYAMLPatchType, Body: target, DryRun: true}
	if !c.ServerSide {
		write.Patch, write.Body, err = c.patch(ctx, m, target)
		if err != nil || string(write.Body) == "{}" {
			return m.live.JSON(), err
		}
	}
	return m.object.Write(ctx, write)
}

// patch returns what Helm sends when it does not apply on the server. For Kubernetes' own kinds that also
// undoes others' changes. For any other kind it has only what differs between the manifests.
func (c Change) patch(ctx context.Context, m *member, target []byte) (types.PatchType, []byte, error) {
	original, err := c.original(m, target)
	if err != nil {
		return "", nil, err
	}
	rules, err := m.object.MergeRules(ctx)
	if err != nil {
		return "", nil, err
	}
	if rules == nil {
		patch, err := jsonpatch.CreateMergePatch(original, target)
		return types.MergePatchType, patch, err
	}
	patch, err := strategicpatch.CreateThreeWayMergePatch(original, target, m.live.JSON(), rules, true)
	if err != nil { // Its text quotes the object.
		err = errors.New("its lists cannot be merged; look for an item that is there twice, or lacks its name")
	}
	return types.StrategicMergePatchType, patch, err
}

// asSent returns a manifest's object with its namespace and, if asked, with the marks of the release that owns it.
func (c Change) asSent(r manifest.Resource, address kube.Object, owned bool) ([]byte, error) {
	var object unstructured.Unstructured
	if err := object.UnmarshalJSON(r.JSON()); err != nil {
		return nil, errors.New("it is no object of Kubernetes")
	}
	object.SetNamespace(address.Namespace)
	if owned {
		mark(&object, "labels", "app.kubernetes.io/managed-by", "Helm")
		mark(&object, "annotations", "meta.helm.sh/release-name", c.Release)
		mark(&object, "annotations", "meta.helm.sh/release-namespace", c.Namespace.Name())
	}
	return object.MarshalJSON()
}

// mark sets a label or an annotation. A chart may have rendered null in place of none.
func mark(object *unstructured.Unstructured, field, name, value string) {
	marks, _, _ := unstructured.NestedNullCoercingStringMap(object.Object, "metadata", field)
	if marks == nil {
		marks = map[string]string{}
	}
	marks[name] = value
	_ = unstructured.SetNestedStringMap(object.Object, marks, "metadata", field) // It has a name, so metadata is a map.
}

// original returns what Helm takes an object to have been. Of one that the last manifest
// lacks, an upgrade leaves others' fields alone, and a rollback removes them.
func (c Change) original(m *member, target []byte) ([]byte, error) {
	switch {
	case m.from.Kind != "":
		return c.asSent(m.from, m.object, false)
	case c.Rollback:
		return m.live.JSON(), nil
	default:
		return target, nil
	}
}
