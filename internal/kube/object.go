package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

// Object is the address of an object of any kind, which need not exist. Its methods take and return JSON.
type Object struct {
	client client
	kind   schema.GroupVersionKind
	// Namespace is empty for an object of the whole cluster.
	Namespace      string
	resource, name string
}

// documents holds those that describe an API, by their paths.
type documents[Document any] struct {
	mu    sync.Mutex
	known map[string]*Document
}

// get asks the API server unless it knows a version of the document that will do.
func (d *documents[Document]) get(
	ctx context.Context,
	c client,
	path string,
	willDo func(*Document) bool,
) (*Document, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if known := d.known[path]; known != nil && willDo(known) {
		return known, nil
	}
	content, err := send(ctx, c.rest.Get().AbsPath(path))
	if err != nil {
		return nil, err
	}
	document := new(Document)
	if err := json.Unmarshal(content, document); err != nil {
		return nil, fmt.Errorf("reading %s: %w", path, err)
	}
	if d.known == nil {
		d.known = map[string]*Document{}
	}
	d.known[path] = document
	return document, nil
}

func send(ctx context.Context, request *rest.Request) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	result := request.SetHeader("Accept", "application/json").Do(ctx)
	if err := result.Error(); err != nil {
		return nil, classify(err)
	}
	return result.Raw()
}

func apiPath(kind schema.GroupVersionKind) string {
	if kind.Group == "" {
		return "/api/" + kind.Version
	}
	return "/apis/" + kind.GroupVersion().String()
}

// Object returns the address of an object in the namespace, or in the cluster if its kind has no namespace.
func (n Namespace) Object(ctx context.Context, kind schema.GroupVersionKind, name string) (Object, error) {
	find := func(list *metav1.APIResourceList) int {
		return slices.IndexFunc(list.APIResources, func(r metav1.APIResource) bool {
			return r.Kind == kind.Kind && !strings.Contains(r.Name, "/")
		})
	}
	hasKind := func(list *metav1.APIResourceList) bool { return find(list) >= 0 }
	list, err := n.client.kinds.get(ctx, n.client, apiPath(kind), hasKind)
	if Missing(err) || err == nil && !hasKind(list) {
		err = fmt.Errorf("%w %s in %s", ErrNotServed, kind.Kind, kind.GroupVersion())
	}
	if err != nil {
		return Object{}, err
	}
	served := list.APIResources[find(list)]
	o := Object{client: n.client, kind: kind, resource: served.Name, name: name}
	if served.Namespaced {
		o.Namespace = n.name
	}
	return o, nil
}

func (o Object) collection(request *rest.Request) *rest.Request {
	return request.AbsPath(apiPath(o.kind)).NamespaceIfScoped(o.Namespace, o.Namespace != "").Resource(o.resource)
}

// Read returns the object as it is.
func (o Object) Read(ctx context.Context) ([]byte, error) {
	return send(ctx, o.collection(o.client.rest.Get()).Name(o.name))
}

// A Write is a change to an object, in the name of a field manager.
type Write struct {
	Manager string
	// Patch is the type of the body. Without one, the body is an object to create.
	Patch types.PatchType
	Body  []byte
	// DryRun has the API server do all but store the result.
	DryRun bool
}

// Write returns the object that results. A patch that applies on the server takes over others' fields.
func (o Object) Write(ctx context.Context, w Write) ([]byte, error) {
	request := o.collection(o.client.rest.Post()).SetHeader("Content-Type", "application/json")
	if w.Patch != "" {
		request = o.collection(o.client.rest.Patch(w.Patch)).Name(o.name)
	}
	if w.Patch == types.ApplyYAMLPatchType {
		request.Param("force", "true")
	}
	if w.DryRun {
		request.Param("dryRun", metav1.DryRunAll)
	}
	return send(ctx, request.Param("fieldManager", w.Manager).Body(w.Body))
}

// Objection returns what the API server has against an object that it will never accept, or "".
// It leaves out the values that the server quotes in a list of causes.
func Objection(err error) string {
	answer, answered := errors.AsType[*apierrors.StatusError](err)
	if !answered {
		return ""
	}
	status := answer.Status()
	// A wrong type in an object that is applied on the server counts as the server's own error.
	if !apierrors.IsInvalid(err) && !apierrors.IsBadRequest(err) &&
		!strings.Contains(status.Message, "typed patch object") {
		return ""
	}
	if status.Details == nil || len(status.Details.Causes) == 0 {
		return status.Message
	}
	var causes []string
	for _, cause := range status.Details.Causes {
		// A message is a type, and then perhaps the value, and then perhaps a reason.
		parts := strings.Split(cause.Message, ": ")
		said := parts[0]
		valueless := cause.Type == metav1.CauseTypeForbidden || cause.Type == metav1.CauseTypeFieldValueRequired
		explained := cause.Type == metav1.CauseTypeFieldValueInvalid ||
			cause.Type == metav1.CauseTypeFieldValueNotSupported
		switch {
		case valueless || cause.Field == "":
			said = cause.Message
		case explained && len(parts) > 2:
			said += ": " + parts[len(parts)-1]
		}
		causes = append(causes, strings.TrimPrefix(cause.Field+": "+said, ": "))
	}
	return strings.Join(causes, "; ")
}

// Forbidden reports whether the API server refused a request for want of a right, or by a policy.
func Forbidden(err error) bool { return apierrors.IsForbidden(err) }

// Delete asks for the object to be deleted, and in the background what it owns. One that is missing is no error.
func (o Object) Delete(ctx context.Context) error {
	request := o.collection(o.client.rest.Delete()).Name(o.name)
	_, err := send(ctx, request.Param("propagationPolicy", string(metav1.DeletePropagationBackground)))
	if Missing(err) {
		return nil
	}
	return err
}

// Merge applies a JSON merge patch in Fleetlane's own name.
func (o Object) Merge(ctx context.Context, patch map[string]any) error {
	body, err := json.Marshal(patch)
	if err == nil {
		_, err = o.Write(ctx, Write{Manager: fieldManager, Patch: types.MergePatchType, Body: body})
	}
	return err
}
