package peer

import (
	"crypto/rand"
	"fmt"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
)

// Namespace is a test's own part of a cluster.
type Namespace struct {
	*Cluster
	t    testing.TB
	Name string
}

// Namespace creates a namespace.
func (c *Cluster) Namespace(t testing.TB) Namespace {
	return c.NamedNamespace(t, "ns-"+strings.ToLower(rand.Text()[:8]))
}

// NamedNamespace creates a namespace, for a test whose result depends on the name.
func (c *Cluster) NamedNamespace(t testing.TB, name string) Namespace {
	n := Namespace{c, t, name}
	Succeed(t, nil, "kubectl", "--kubeconfig", c.Kubeconfig, "create", "namespace", n.Name)
	Eventually(t, "the namespace has its service account", func() bool {
		_, err := n.resource("v1", "serviceaccount").Get(t.Context(), "default", metav1.GetOptions{})
		return err == nil
	})
	return n
}

// For returns the namespace for use in another test.
func (n Namespace) For(t testing.TB) Namespace { return Namespace{n.Cluster, t, n.Name} }

// Kubectl runs kubectl as an admin, and returns its output.
func (n Namespace) Kubectl(args ...string) string {
	n.t.Helper()
	return Succeed(n.t, nil, append([]string{"kubectl", "--kubeconfig", n.Kubeconfig, "-n", n.Name}, args...)...)
}

// AccountKubeconfig returns a kubeconfig for one of the namespace's service accounts.
func (n Namespace) AccountKubeconfig(account string) string {
	return n.kubeconfig(n.t, n.Name, strings.TrimSpace(n.Kubectl("create", "token", account)))
}

func (n Namespace) resource(apiVersion, kind string) dynamic.ResourceInterface {
	resource := Must(schema.ParseGroupVersion(apiVersion))(n.t).WithResource(strings.ToLower(kind) + "s")
	return n.Client.Resource(resource).Namespace(n.Name)
}

// Create creates an object from YAML.
func (n Namespace) Create(manifest string) {
	n.t.Helper()
	var object unstructured.Unstructured
	Check(n.t, object.UnmarshalJSON(Must(yaml.YAMLToJSON([]byte(manifest)))(n.t)))
	resource := n.resource(object.GetAPIVersion(), object.GetKind())
	_, err := resource.Create(n.t.Context(), &object, metav1.CreateOptions{FieldValidation: "Strict"})
	Check(n.t, err)
}

// Deploy creates deployment/NAME or statefulset/NAME with a pod spec in YAML.
func (n Namespace) Deploy(workload, pod string) {
	n.t.Helper()
	kind, name, _ := strings.Cut(workload, "/")
	n.Create(fmt.Sprintf(
		`{apiVersion: apps/v1, kind: %s, metadata: {name: %s},
  spec: {selector: {matchLabels: {app: %[2]s}}, template: {metadata: {labels: {app: %[2]s}}, spec: %s}}}`,
		map[string]string{"deployment": "Deployment", "statefulset": "StatefulSet", "daemonset": "DaemonSet"}[kind],
		name,
		pod,
	))
}

// Get returns what a gjson path finds in a workload.
func (n Namespace) Get(workload, path string) string {
	kind, name, _ := strings.Cut(workload, "/")
	object := Must(n.resource("apps/v1", kind).Get(n.t.Context(), name, metav1.GetOptions{}))(n.t)
	return gjson.GetBytes(Must(object.MarshalJSON())(n.t), path).String()
}

// Field is a slower Get, for an object of any kind.
func (n Namespace) Field(object, path string) string {
	return gjson.Get(n.Kubectl("get", object, "--output=json"), path).String()
}

// Image returns the image of a workload's first container.
func (n Namespace) Image(workload string) string {
	return n.Get(workload, "spec.template.spec.containers.0.image")
}

// Edit changes a workload as a person would, with a strategic merge patch in YAML.
func (n Namespace) Edit(workload, patch string) {
	n.t.Helper()
	kind, name, _ := strings.Cut(workload, "/")
	_, err := n.resource("apps/v1", kind).Patch(
		n.t.Context(),
		name,
		types.StrategicMergePatchType,
		Must(yaml.YAMLToJSON([]byte(patch)))(n.t),
		metav1.PatchOptions{},
	)
	Check(n.t, err)
}
