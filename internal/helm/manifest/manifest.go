// Package manifest reads what Helm renders, and says how two sets of objects differ without telling a secret.
package manifest

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/helm/values"
	"github.com/fleetlane/fleetlane/internal/kube/workload"
	"github.com/fleetlane/fleetlane/internal/oci/image"
)

// Resource is one object, of a manifest or of a cluster.
type Resource struct {
	ID
	// fields has each value by its path.
	fields map[string]any
	tree   map[string]any
	json   gjson.Result
}

// ID tells objects apart as Kubernetes does, which is not by the version of their API.
type ID struct {
	// Kind is in lower case.
	Group, Kind, Name string
	// Namespace is empty for the release's own, and for an object of the whole cluster.
	Namespace string
}

// Resources are the objects of a release.
type Resources map[ID]Resource

// String leaves out the group.
func (id ID) String() string {
	if id.Namespace != "" {
		return id.Kind + "/" + id.Name + " in " + id.Namespace
	}
	return id.Kind + "/" + id.Name
}

// Among returns a name for the object that no other of the given ones has.
func (id ID) Among(sets ...Resources) string {
	for _, set := range sets {
		for other := range set {
			namesake := other.Kind == id.Kind && other.Name == id.Name && other.Namespace == id.Namespace
			if namesake && other.Group != id.Group && id.Group != "" {
				id.Kind += "." + id.Group
				return id.String()
			}
		}
	}
	return id.String()
}

// Parse reads the manifest of a release in a namespace.
func Parse(text, namespace string) (Resources, error) {
	resources := Resources{}
	decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(text))
	for {
		var document json.RawMessage
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return resources, nil
		}
		if err != nil {
			return nil, errors.New("the chart renders something that is not YAML") // The cause may quote a secret.
		}
		resources.add(gjson.ParseBytes(document), namespace)
	}
}

func (rs Resources) add(object gjson.Result, namespace string) {
	r := Read([]byte(object.Raw), namespace)
	if strings.HasSuffix(r.Kind, "list") && object.Get("items").IsArray() {
		for _, item := range object.Get("items").Array() {
			rs.add(item, namespace)
		}
	} else if r.Kind != "" {
		rs[r.ID] = r
	}
}

// Read takes an object in JSON, of a release in a namespace. Anything else gives a resource with no kind.
func Read(object []byte, namespace string) Resource {
	r := Resource{json: gjson.ParseBytes(object)}
	decoder := json.NewDecoder(bytes.NewReader(object))
	decoder.UseNumber()
	if decoder.Decode(&r.tree) != nil {
		return r
	}
	r.fields = values.Leaves(r.tree)
	r.ID = ID{
		Group:     r.Type().Group,
		Kind:      strings.ToLower(r.Type().Kind),
		Name:      r.json.Get("metadata.name").String(),
		Namespace: r.json.Get("metadata.namespace").String(),
	}
	if r.Namespace == namespace {
		r.Namespace = ""
	}
	return r
}

// Type returns the object's API and kind, as it spells them.
func (r Resource) Type() schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(r.json.Get("apiVersion").Str, r.json.Get("kind").Str)
}

// JSON returns the whole object.
func (r Resource) JSON() []byte { return []byte(r.json.Raw) }

// Label returns the value of one of the object's labels, or "".
func (r Resource) Label(name string) string {
	value, _ := r.fields[values.Member("metadata.labels", name)].(string)
	return value
}

// Sorted returns the resources in order of kind and name.
func (rs Resources) Sorted() []Resource {
	return slices.SortedFunc(maps.Values(rs), func(a, b Resource) int {
		return cmp.Or(strings.Compare(a.String(), b.String()), strings.Compare(a.Group, b.Group))
	})
}

// IsWorkload reports whether the resource is of a kind whose rollout can be followed.
func (r Resource) IsWorkload() bool { return r.Group != "" && r.Group == workload.Group(r.Kind) }

// Workload returns the resource's name as a workload, if it is one in the release's own namespace.
func (r Resource) Workload() (name workload.Name, ok bool) {
	return workload.Name{Kind: r.Kind, Name: r.Name}, r.Namespace == "" && r.IsWorkload()
}

// Workloads returns those in the release's own namespace.
func (rs Resources) Workloads() (names []workload.Name) {
	for _, r := range rs.Sorted() {
		if name, ok := r.Workload(); ok {
			names = append(names, name)
		}
	}
	return names
}

// Containers returns a change to each image of the resource's pods, from nothing.
func (r Resource) Containers() (containers []plan.Change) {
	for _, pod := range []string{"spec", "spec.template.spec", "spec.jobTemplate.spec.template.spec"} {
		for _, list := range []string{"initContainers", "containers"} {
			for _, c := range r.json.Get(pod + "." + list).Array() {
				to := image.Parse(c.Get("image").Str)
				containers = append(
					containers,
					plan.Change{Container: c.Get("name").Str, Init: list != "containers", To: to},
				)
			}
		}
	}
	return containers
}

// Images returns the images of the resource's pods.
func (r Resource) Images() (images []image.Ref) {
	for _, c := range r.Containers() {
		images = append(images, c.To)
	}
	return images
}

// Unfollowed returns the images that the resource has run where no rollout is followed: in another
// namespace, or by way of a controller that is not known.
func (r Resource) Unfollowed() (images []image.Ref) {
	_, followed := r.Workload()
	switch {
	case followed:
		return nil
	case r.IsWorkload(), r.Group == "apps", r.Kind == "pod", r.Kind == "replicationcontroller":
		return r.Images()
	case r.builtIn():
		return nil
	}
	for _, path := range slices.Sorted(maps.Keys(r.fields)) {
		if reference, _ := r.fields[path].(string); reference != "" && strings.HasSuffix(path, ".image") {
			images = append(images, image.Parse(reference))
		}
	}
	return images
}

// Canary returns the workload that the resource hands over to Flagger, if it does.
func (r Resource) Canary() (target workload.Name, ok bool) {
	ref := r.json.Get("spec.targetRef")
	target = workload.Name{Kind: strings.ToLower(ref.Get("kind").Str), Name: ref.Get("name").Str}
	return target, r.Group == "flagger.app" && r.Kind == "canary"
}

func (r Resource) builtIn() bool { return builtInGroup.MatchString(r.json.Get("apiVersion").Str) }

// Kept reports whether Helm leaves the resource in place when the chart drops it. Helm asks the live object.
func (r Resource) Kept() bool {
	return r.fields[`metadata.annotations.helm\.sh/resource-policy`] == "keep"
}

// Text returns all values of the resources, with those of Secrets decoded, for a search.
func (rs Resources) Text() string {
	var all strings.Builder
	for _, r := range rs {
		for _, value := range r.fields {
			decoded, _ := base64.StdEncoding.DecodeString(spell(value)) // What is not base64 adds nothing.
			fmt.Fprintln(&all, spell(value), string(decoded))
		}
	}
	return all.String()
}

// Object returns the resource as a plan names it.
func (r Resource) Object() *pb.ClusterObject {
	kind := r.Type()
	return &pb.ClusterObject{
		ApiVersion: kind.GroupVersion().String(),
		Kind:       kind.Kind,
		Name:       r.Name,
		Namespace:  r.Namespace,
	}
}

// Unstructured returns a copy of the whole object.
func (r Resource) Unstructured() *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	_ = object.UnmarshalJSON(r.JSON()) // It was read from JSON, and has a kind.
	return object
}
