package e2e

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/test/peer"
)

func TestImportReadsApplicationsAndKustomizations(t *testing.T) {
	once(t)
	t.Parallel()
	registry := peer.StartRegistry(t)
	cluster := peer.SharedCluster(t)
	argo, flux, canary, production := cluster.Namespace(
		t,
	), cluster.Namespace(
		t,
	), cluster.Namespace(
		t,
	), cluster.Namespace(
		t,
	)
	server := peer.StartGitServer(t, nil)
	server.Commit("kustomization.yaml", "images: [{name: "+registry.Host+"/portal, newTag: 1.0.0}]")
	p := &plane{
		Plane: Prepare(t, ""),
		env:   []string{"KUBECONFIG=" + cluster.Kubeconfig, "DOCKER_CONFIG=" + registry.Keychain},
	}
	p.Remove("fleet/defaults.yaml")
	apply := func(ns peer.Namespace, manifest string) {
		p.Write("manifest.yaml", manifest)
		ns.Kubectl("apply", "-f", p.Dir.Path("manifest.yaml"))
	}
	for _, r := range [][4]string{
		{"argoproj.io", "v1alpha1", "Application", "applications"},
		{"kustomize.toolkit.fluxcd.io", "v1", "Kustomization", "kustomizations"},
		{"source.toolkit.fluxcd.io", "v1", "GitRepository", "gitrepositories"},
	} {
		apply(argo, strings.ReplaceAll(definitionOf(r[0], r[1], r[2]), strings.ToLower(r[2])+"s", r[3]))
		argo.Kubectl("wait", "--for=condition=Established", "crd/"+r[3]+"."+r[0])
	}
	pod := fmt.Sprintf("{containers: [{name: portal, image: %q}]}", registry.Push("portal:1.0.0"))
	argo.Deploy(portal, pod)
	argo.Kubectl("annotate", portal, "argocd.argoproj.io/tracking-id=harbour:apps/Deployment:n/portal")
	apply(
		argo,
		fmt.Sprintf(`{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: harbour}, spec: {source:
  {repoURL: %q, targetRevision: live, path: chart, helm: {valueFiles: [harbour.yaml]}}}}`,
			strings.Replace(server.URL, "//", "//u:hunter2@", 1)),
	)
	apply(flux, fmt.Sprintf(`{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {name: fleet},
  spec: {url: %q, ref: {name: refs/heads/main}, verify: {secretRef: {name: keys}}}}`, server.URL))
	for ns, dir := range map[peer.Namespace]string{flux: "./", canary: "./shop", production: "shop/"} {
		ns.Deploy(portal, pod)
		ns.Kubectl(
			"label",
			portal,
			"kustomize.toolkit.fluxcd.io/name=apps",
			"kustomize.toolkit.fluxcd.io/namespace="+ns.Name,
		)
		apply(ns, fmt.Sprintf(`{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: apps},
  spec: {path: %q, sourceRef: {kind: GitRepository, name: fleet, namespace: %s}}}`, dir, flux.Name))
	}
	production.Kubectl("label", portal, "ring=last")

	said := p.wantExit(0, "import", "--image", registry.Host+"/portal", "--write", "-l", "ring!=last")
	Contains(t, said, canary.Name+" and "+production.Name+" both take their version from shop/kustomization.yaml",
		"takes only signed commits", "no Roll of "+argo.Name+" can be planned yet", "no such branch")
	if strings.Contains(said, "no Roll of "+flux.Name) {
		t.Error(said)
	}
	p.Succeed("validate")
	record := func(ns peer.Namespace) string { return ReadFile(t, p.Dir.Path("fleet", ns.Name+".yaml")) }
	Contains(t, record(argo), server.URL, "branch: live", "file: chart/harbour.yaml", "image.tag", portal)
	Contains(t, record(flux), server.URL, "branch: main", "file: kustomization.yaml")
	if strings.Contains(record(canary), "executor:") {
		t.Error(record(canary))
	}
	said, _ = p.command("doctor")
	Contains(t, said, "the GitRepository "+flux.Name+"/fleet takes only signed commits")
}

func TestImportPlansWhatItWrites(t *testing.T) {
	inWorkshops(t, map[string]func(*testing.T, *workshop){
		"an edit by hand is shown": func(t *testing.T, w *workshop) {
			w.writeChart(plainDefaults, plainWeb)
			w.run("install", "shop", w.chartDir())
			args := []string{"import", "--image", w.image("web"), "-n", w.ns.Name, "--write"}
			if said := w.wantExit(0, args...); strings.Contains(said, "Warning") {
				t.Error(said)
			}
			w.Remove("fleet/" + w.ns.Name + ".yaml")
			w.ns.Kubectl("scale", web1, "--replicas", "3")
			Contains(t, w.wantExit(0, args...), "would change more than the tag", "replicas 3 -> 1")
		},
		"by the chart's version": func(t *testing.T, w *workshop) {
			w.writeChart(plainDefaults, plainWeb)
			w.publish("1.0.0", "1.0.0")
			w.publish("2.0.0", "1.1.0")
			w.run("install", "shop", w.chartDir(), "--set", "image.tag=1.0.0")
			chart := "oci://" + w.registry.Host + "/" + w.ns.Name + "/shop"
			said := w.wantExit(
				0,
				"import",
				"--image",
				w.image("web"),
				"-n",
				w.ns.Name,
				"--write",
				"--by-chart",
				"--chart",
				chart,
			)
			if strings.Contains(said, "Warning") {
				t.Error(said)
			}
			Eventually(
				t,
				"the record is in force",
				func() bool { return strings.Contains(w.wantExit(0, "installs"), w.ns.Name) },
			)
			w.rollTo("2.0.0")
			Contains(t, w.ns.Image(web1), w.image("web:1.1.0"))
		},
	})
}
