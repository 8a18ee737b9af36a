package kube

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
)

// openAPI is as much of an API's description as says how its lists merge.
type openAPI struct {
	Components struct {
		Schemas map[string]*typeSchema `json:"schemas"`
	} `json:"components"`
}

type typeSchema struct {
	Ref        string                    `json:"$ref"`
	AllOf      []*typeSchema             `json:"allOf"`
	Items      *typeSchema               `json:"items"`
	Properties map[string]*typeSchema    `json:"properties"`
	Kinds      []schema.GroupVersionKind `json:"x-kubernetes-group-version-kind"`
	Strategy   string                    `json:"x-kubernetes-patch-strategy"`
	MergeKey   string                    `json:"x-kubernetes-patch-merge-key"`
}

// MergeRules returns how a strategic merge patch treats the object's lists. It returns nil
// for a kind that clients do not patch so, which is any that is not Kubernetes' own.
func (o Object) MergeRules(ctx context.Context) (strategicpatch.LookupPatchMeta, error) {
	if group := o.kind.Group; strings.Contains(group, ".") && !strings.HasSuffix(group, ".k8s.io") {
		return nil, nil //nolint:nilnil // It has none.
	}
	api, err := o.client.schemas.get(ctx, o.client, "/openapi/v3"+apiPath(o.kind), func(*openAPI) bool { return true })
	if err != nil && !Missing(err) {
		return nil, err
	}
	for name, candidate := range cmp.Or(api, &openAPI{}).Components.Schemas {
		if strings.HasPrefix(name, "io.k8s.api.") && slices.Contains(candidate.Kinds, o.kind) {
			return mergeRules{api, candidate}, nil
		}
	}
	return nil, nil //nolint:nilnil // It is a custom resource in a group of the Kubernetes project.
}

// mergeRules are those of one type. The library's own reader of OpenAPI fails on a map whose values are objects.
type mergeRules struct {
	api  *openAPI
	root *typeSchema
}

func (r mergeRules) Name() string { return "object" }

func (r mergeRules) LookupPatchMetadataForStruct(
	key string,
) (strategicpatch.LookupPatchMeta, strategicpatch.PatchMeta, error) {
	field := cmp.Or(r.root.Properties[key], &typeSchema{})
	var meta strategicpatch.PatchMeta
	meta.SetPatchStrategies(strings.Split(field.Strategy, ","))
	meta.SetPatchMergeKey(field.MergeKey)

	field = cmp.Or(field.Items, field)
	if len(field.AllOf) > 0 {
		field = field.AllOf[0]
	}
	return mergeRules{r.api, cmp.Or(r.api.Components.Schemas[path.Base(field.Ref)], field)}, meta, nil
}

func (r mergeRules) LookupPatchMetadataForSlice(
	key string,
) (strategicpatch.LookupPatchMeta, strategicpatch.PatchMeta, error) {
	return r.LookupPatchMetadataForStruct(key)
}
