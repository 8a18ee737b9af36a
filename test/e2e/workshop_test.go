package e2e

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/test/peer"
)

// workshop is a control plane whose tests each write a chart of their own, and install it in a namespace of their own.
type workshop struct {
	*estate
	ns peer.Namespace
}

// inWorkshops runs the tests, one after another, with Helm 3 and with Helm 4.
func inWorkshops(t *testing.T, tests map[string]func(*testing.T, *workshop)) {
	eachHelm(t, func(t *testing.T, program string) {
		once(t)
		t.Parallel()
		registry := peer.StartRegistry(t)
		for _, tag := range []string{"1.0.0", "1.1.0", "1.2.0"} {
			registry.Push("acme/web:" + tag)
		}
		cluster := peer.SharedCluster(t)
		shared := startPlane(t, Prepare(t, ""), "KUBECONFIG="+cluster.Kubeconfig, "DOCKER_CONFIG="+registry.Keychain,
			"TMPDIR="+t.TempDir(), "PATH="+filepath.Dir(program)+":"+os.Getenv("PATH"))
		for _, name := range slices.Sorted(maps.Keys(tests)) {
			t.Run(name, func(t *testing.T) {
				own := *shared.Plane
				own.T = t
				p := &plane{&own, shared.services, shared.env}
				w := &workshop{&estate{plane: p, registry: registry, helmProgram: program}, cluster.Namespace(t)}
				tests[name](t, w)
			})
		}
	})
}

// webOf is a Deployment in a template. IMAGE stands for the product's repository.
func webOf(name, tag, replicas string) string {
	return fmt.Sprintf(`
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s}
spec:
  replicas: %[3]s
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec:
      containers:
        - name: main
          image: "IMAGE:%[2]s"
`, name, tag, replicas)
}

// plainWeb takes its tag from the values, or else from the chart.
var plainWeb = webOf("web", "{{ .Values.image.tag | default .Chart.AppVersion }}", "1")

const plainDefaults = `image: {tag: ""}`

func (w *workshop) chartDir() string { return w.Dir.Path("charts", w.ns.Name) }

// writeChart writes version 1.0.0 of a chart with one template.
func (w *workshop) writeChart(defaults, template string) {
	w.writeFile("Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0, appVersion: 1.0.0}")
	w.writeFile("values.yaml", defaults)
	w.writeFile("templates/all.yaml", template)
}

func (w *workshop) writeFile(name, content string) {
	path := filepath.Join(w.chartDir(), name)
	Check(w.T, os.MkdirAll(filepath.Dir(path), 0o750))
	Check(w.T, os.WriteFile(path, []byte(strings.ReplaceAll(content, "IMAGE", w.image("web"))), 0o600))
}

func (w *workshop) run(args ...string) string { return w.helm(w.T.(*testing.T), w.ns, args...) }

// install installs the chart, and gives it a record that sets image.tag.
func (w *workshop) install(flags ...string) {
	w.run(append([]string{"install", "shop", w.chartDir()}, flags...)...)
	w.describe("", setsTag)
}

const setsTag = `set: {image.tag: "{tag}"}`

// describe writes the record, with further fields and settings of the executor.
func (w *workshop) describe(fields, settings string) {
	if !strings.Contains(settings, "chart:") {
		settings += ", chart: " + w.ns.Name
		fields += " image: " + w.image("web") + ","
	}
	w.SetRecords(fmt.Sprintf(
		"{id: %[1]s, %[2]s executor: {settle: 0s, helm: {namespace: %[1]s, release: shop, %[3]s}}}",
		w.ns.Name, fields, settings))
}

// publish pushes a version of the chart, and returns the settings of a record whose version is the chart's.
func (w *workshop) publish(version, appVersion string) string {
	dir := w.T.TempDir()
	repository := "oci://" + w.registry.Host + "/" + w.ns.Name
	w.run("package", w.chartDir(), "--version", version, "--app-version", appVersion, "-d", dir)
	w.run("push", filepath.Join(dir, "shop-"+version+".tgz"), repository, "--plain-http",
		"--username", peer.RegistryUser, "--password", peer.RegistryPassword)
	return `version: "{tag}", chart: "` + repository + `/shop"`
}

func (w *workshop) planned(tag string) *pb.Action { return w.ask(w.ns, tag, action.Awaiting) }

func (w *workshop) refusal(tag string) string { return w.ask(w.ns, tag, action.Refused).Message }

func (w *workshop) rollTo(tag string) *pb.Action { return w.Approve(w.planned(tag), action.Done) }

func notes(a *pb.Action) string { return strings.Join(a.Plan.Notes, "\n") }

// define creates a custom resource definition that takes any content, unless an earlier test has.
func (w *workshop) define(group, version, kind string) {
	file := filepath.Join(w.T.TempDir(), "definition.yaml")
	Check(w.T, os.WriteFile(file, []byte(definitionOf(group, version, kind)), 0o600))
	w.ns.Kubectl("apply", "--server-side", "-f", file)
	w.ns.Kubectl("wait", "--for=condition=Established", "-f", file)
}

func definitionOf(group, version, kind string) string {
	return fmt.Sprintf(`apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[4]ss.%[1]s}
spec:
  group: %[1]s
  scope: Namespaced
  names: {kind: %[3]s, plural: %[4]ss}
  versions:
    - name: %[2]s
      served: true
      storage: true
      subresources: {status: {}}
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
`, group, version, kind, strings.ToLower(kind))
}
