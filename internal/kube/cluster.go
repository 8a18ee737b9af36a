// Package kube reads, patches and watches workloads.
//
// It uses the dynamic client and sends only the fields that change, so fields
// that it does not know survive, and the typed clients' weight stays out of the binary.
package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/kube/workload"
)

const (
	// ActionAnnotation holds the id of the last action that patched a workload.
	// After a crash, it shows whether the patch landed.
	ActionAnnotation = "fleetlane.dev/action"

	restartAnnotation = "kubectl.kubernetes.io/restartedAt"
	fieldManager      = "fleetlane"
	requestTimeout    = 30 * time.Second
	// client-go's own limit is 5 requests a second, at which a release to a few hundred workloads takes minutes.
	// This one only stops a runaway; the API server's fairness shares out the rest.
	requestsPerSecond = 1000
)

var asFleetlane = metav1.PatchOptions{FieldManager: fieldManager}

// Clusters holds a client for each kubeconfig context in use. The zero value
// reads KUBECONFIG or ~/.kube/config, and inside a pod its service account.
type Clusters struct {
	// Kubeconfig, if set, is the only file read.
	Kubeconfig string

	mu      sync.Mutex
	clients map[string]client
}

type client struct {
	dynamic.Interface
	// rest is for what is not an object, such as a log.
	rest rest.Interface
	made time.Time
	// kinds and schemas have what the API server has said of its APIs.
	kinds   *documents[metav1.APIResourceList]
	schemas *documents[openAPI]
	// feeds has a *feed for each workload that is followed. It passes from one client of a context to the next.
	feeds *sync.Map
}

// Namespace is one namespace of one cluster.
type Namespace struct {
	client client
	name   string
	// recalls is set by [Namespace.Recalling].
	recalls bool
}

// Namespace returns a namespace in the named context. An empty context or
// name stands for the current one.
func (c *Clusters) Namespace(context, name string) (Namespace, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = c.Kubeconfig
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(
		rules,
		&clientcmd.ConfigOverrides{CurrentContext: context},
	)
	if name == "" {
		var err error
		name, _, err = loader.Namespace()
		if err != nil {
			return Namespace{}, fmt.Errorf("reading the kubeconfig: %w", err)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	// Clients age out, so that an edited kubeconfig needs no restart.
	if cached, ok := c.clients[context]; ok && time.Since(cached.made) < time.Minute {
		return Namespace{client: cached, name: name}, nil
	}
	config, err := loader.ClientConfig()
	if err != nil {
		return Namespace{}, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	config.QPS = requestsPerSecond
	config.Burst = 2 * requestsPerSecond
	raw, err := rest.UnversionedRESTClientFor(dynamic.ConfigFor(config))
	if err != nil {
		return Namespace{}, err
	}
	if c.clients == nil {
		c.clients = make(map[string]client)
	}
	c.clients[context] = client{
		Interface: dynamic.New(raw),
		rest:      raw,
		made:      time.Now(),
		kinds:     &documents[metav1.APIResourceList]{},
		schemas:   &documents[openAPI]{},
		feeds:     cmp.Or(c.clients[context].feeds, &sync.Map{}),
	}
	return Namespace{client: c.clients[context], name: name}, nil
}

func (n Namespace) resource(name workload.Name) dynamic.ResourceInterface {
	kind := schema.GroupVersionResource{Group: workload.Group(name.Kind), Version: "v1", Resource: name.Kind + "s"}
	if name.Kind == workload.Rollout {
		kind.Version = "v1alpha1"
	}
	return n.client.Resource(kind).Namespace(n.name)
}

// Get reads a workload.
func (n Namespace) Get(ctx context.Context, name workload.Name) (*Workload, error) {
	if n.recalls {
		if w := n.feedOf(name).justSeen(); w != nil {
			return w, nil
		}
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	object, err := n.resource(name).Get(ctx, name.Name, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("reading %s in namespace %s: %w", name, n.name, classify(err))
	}
	return n.read(ctx, name, object)
}

type fields = map[string]any

// SetImages makes all changes in one patch.
func (n Namespace) SetImages(ctx context.Context, w *Workload, actionID string, changes []plan.Change) error {
	lists := map[string][]fields{}
	for _, change := range changes {
		list := "containers"
		if change.Init {
			list = "initContainers"
		}
		lists[list] = append(lists[list], fields{"name": change.Container, "image": change.To.String()})
	}
	return n.patch(ctx, w, actionID, fields{"spec": lists})
}

// Restart replaces the workload's pods, as `kubectl rollout restart` does.
func (n Namespace) Restart(ctx context.Context, w *Workload, actionID string, now time.Time) error {
	return n.patch(
		ctx,
		w,
		actionID,
		fields{"metadata": fields{"annotations": fields{restartAnnotation: now.UTC().Format(time.RFC3339Nano)}}},
	)
}

// patch fails with a conflict if the workload has changed since w was read. It gives w the generation that it has made.
func (n Namespace) patch(ctx context.Context, w *Workload, actionID string, template fields) error {
	spec := fields{"template": template}
	if w.Name.Kind == workload.CronJob {
		spec = fields{"jobTemplate": fields{"spec": spec}}
	}
	patch, err := json.Marshal(fields{
		"metadata": fields{
			"resourceVersion": w.Metadata.ResourceVersion,
			"annotations":     fields{ActionAnnotation: actionID},
		},
		"spec": spec,
	})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	patched, err := n.resource(w.Name).Patch(ctx, w.Name.Name, types.StrategicMergePatchType, patch, asFleetlane)
	if err != nil {
		return fmt.Errorf("patching %s in namespace %s: %w", w.Name, n.name, classify(err))
	}
	w.Metadata.Generation = patched.GetGeneration()
	return nil
}

// Disown gives up the ownership of the fields that a patch has set. Helm 4 applies
// on the server, and would otherwise refuse its next upgrade as a conflict.
func (n Namespace) Disown(ctx context.Context, name workload.Name) error {
	w, err := n.Get(ctx, name)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(w.Metadata.ManagedFields, func(f metav1.ManagedFieldsEntry) bool {
		return f.Manager == fieldManager && f.FieldsV1 != nil &&
			gjson.GetBytes(f.FieldsV1.GetRawBytes(), "f:spec").Exists()
	})
	if i < 0 {
		return nil
	}
	patch := fmt.Appendf(nil, `[{"op": "test", "path": "/metadata/managedFields/%d/manager", "value": %q},
		{"op": "remove", "path": "/metadata/managedFields/%[1]d/fieldsV1/f:spec"}]`, i, fieldManager)
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	_, err = n.resource(name).Patch(ctx, name.Name, types.JSONPatchType, patch, asFleetlane)
	if apierrors.IsInvalid(err) { // The entries have moved meanwhile.
		return retry.Transient(err)
	}
	return classify(err)
}
