package peer

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
)

// Chart is what `helm package` has written.
type Chart string

// ProductChart packages the chart portal, which runs the images web and worker of a registry, and the templates in more.
func ProductChart(t testing.TB, version, registry string, more ...string) Chart {
	const deployments = `{{- range list "web" "worker" }}
{{- $repository := (get $.Values .).repository | default (printf "%s/%s" $.Values.registry .) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ . }}
  labels: {helm.sh/chart: portal-{{ $.Chart.Version }}}
spec:
  selector: {matchLabels: {app: {{ . }}}}
  template:
    metadata: {labels: {app: {{ . }}}}
    spec:
      terminationGracePeriodSeconds: 0
      containers: [{name: {{ . }}, image: "{{ $repository }}:{{ (get $.Values .).tag }}"}]
{{- end }}`
	dir := t.TempDir()
	Check(t, os.CopyFS(dir, fstest.MapFS{
		"portal/Chart.yaml": {Data: fmt.Appendf(nil, "{apiVersion: v2, name: portal, version: %s}", version)},
		"portal/values.yaml": {
			Data: fmt.Appendf(nil, "{registry: %q, web: {tag: none}, worker: {tag: none}}", registry),
		},
		"portal/templates/all.yaml": {Data: []byte(strings.Join(append([]string{deployments}, more...), "\n---\n"))},
	}))
	Succeed(t, nil, Helm4(t), "package", filepath.Join(dir, "portal"), "--destination", dir)
	return Chart(filepath.Join(dir, "portal-"+version+".tgz"))
}

// Push has Helm put the chart below charts/ in a registry.
func (c Chart) Push(t testing.TB, registry string, flags ...string) {
	Succeed(t, nil, append([]string{Helm4(t), "push", string(c), "oci://" + registry + "/charts"}, flags...)...)
}

// VersionFile returns the version.yaml of a [ProductChart] and its two images, with further fields.
func VersionFile(registry, chart, web, worker string, more ...string) string {
	return fmt.Sprintf(`chart: oci://%s/charts/portal:%s
images:
  web: %[1]s/web:%[3]s
  worker: %[1]s/worker:%[4]s
set: {web.tag: "{tag:web}", worker.tag: "{tag:worker}"}
`, registry, chart, web, worker) + strings.Join(more, "\n")
}

// PushChart has Helm put a chart below charts/.
func (r *Registry) PushChart(c Chart) {
	c.Push(r.t, r.Host, "--plain-http", "--username", RegistryUser, "--password", RegistryPassword)
}
