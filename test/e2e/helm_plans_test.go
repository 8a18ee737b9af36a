package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/config/access"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/test/peer"
)

func TestAHelmPlanIsTheWholeChange(t *testing.T) {
	inWorkshops(t, map[string]func(*testing.T, *workshop){
		"for any chart and any edits":     plannedDifferenceIsTheActualOne,
		"others' changes are named":       othersChangesAreNamed,
		"what the server refuses":         immutableFieldsAreRefused,
		"definitions":                     definitionsAreNamedOrApplied,
		"a chart before its image":        chartWaitsForItsImage,
		"a hook follows the rollout":      hookFollowsTheRollout,
		"a rollback to a kept object":     rollbackMeetsAKeptObject,
		"a release of Flux":               releaseOfFluxIsRefused,
		"an Argo Rollout":                 argoRolloutIsAwaited,
		"what is not seen passes no soak": unseenPassesNoSoak,
	})
}

func settingsOf(level string) string {
	return "\n---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {level: " + level + "}}"
}

func othersChangesAreNamed(t *testing.T, w *workshop) {
	scaler := func(version string) string {
		return "\n---\n{apiVersion: autoscaling/" + version + ", kind: HorizontalPodAutoscaler, metadata: {name: web}, " +
			"spec: {maxReplicas: 3, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: other}}}"
	}
	w.writeChart(plainDefaults, plainWeb+settingsOf("info")+scaler("v1"))
	w.install()
	w.writeChart(plainDefaults, plainWeb+settingsOf("info")+scaler("v2"))
	early := w.planned("1.1.0")
	w.ns.Kubectl("scale", web1, "--replicas=6")
	w.ns.Kubectl("patch", "configmap/settings", "-p", `{"data": {"level": "debug"}}`)
	Contains(t, w.Approve(early, action.Refused).Message, "the plan changed")

	done := w.rollTo("1.1.0")
	Contains(t, notes(done), "spec.replicas 6 -> 1", "data.level debug -> info", "Helm undoes changes")
	Contains(t, done.Plan.Steps[0].Command, `"deployment/web spec.replicas"`, `"configmap/settings data.level"`)
	if done.Plan.Steps[0].Destructive {
		t.Errorf("a new version of an API counts as a deletion:\n%s", notes(done))
	}
}

func immutableFieldsAreRefused(t *testing.T, w *workshop) {
	store := func(size string) string {
		return strings.Replace(strings.ReplaceAll(plainWeb, "web", "store"), "Deployment", "StatefulSet", 1) +
			"  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], " +
			"resources: {requests: {storage: " + size + "}}}}]"
	}
	w.writeChart(plainDefaults, plainWeb+store("1Gi"))
	w.install()
	w.writeChart(plainDefaults, strings.ReplaceAll(plainWeb, "app: web", "app: hunter2")+store("1Gi"))
	refusal := w.refusal("1.1.0")
	Contains(t, refusal, "would refuse deployment/web", "spec.selector", "immutable")
	if strings.Contains(refusal, "hunter2") {
		t.Errorf("the refusal quotes a value: %s", refusal)
	}
	w.writeChart(plainDefaults, plainWeb+store("2Gi"))
	Contains(t, w.refusal("1.1.0"), "would refuse statefulset/store")
}

func definitionsAreNamedOrApplied(t *testing.T, w *workshop) {
	group := w.ns.Name + ".example.com"
	w.writeChart(plainDefaults, plainWeb)
	w.writeFile("crds/old.yaml", definitionOf(group, "v1", "Old"))
	w.writeFile("crds/same.yaml", definitionOf(group, "v1", "Same"))
	w.install()
	w.writeFile(
		"crds/old.yaml",
		strings.Replace(definitionOf(group, "v1", "Old"), "plural:", "shortNames: [o], plural:", 1),
	)
	w.writeFile("crds/new.yaml", definitionOf(group, "v1", "New"))
	Contains(t, notes(w.rollTo("1.1.0")), "does not apply: news."+group+", olds."+group+".")

	w.describe("", setsTag+", crds: apply")
	done := w.rollTo("1.2.0")
	Contains(t, notes(done), "creates customresourcedefinition/news.", "spec.names.shortNames[0]")
	Contains(t, done.Plan.Steps[0].Command, `first apply the definition "olds.`)
	Contains(t, w.ns.Field("crd/olds."+group, "spec.names.shortNames"), `"o"`)
	Contains(t, w.ns.Field("crd/news."+group, "spec.names.kind"), "New")
}

func chartWaitsForItsImage(_ *testing.T, w *workshop) {
	w.writeChart(plainDefaults, plainWeb)
	w.install()
	w.describe("pinDigest: true, image: "+w.registry.Host+"/"+w.ns.Name+"/shop,", w.publish("2.0.0", "1.3.0"))
	a := w.ask(w.ns, "2.0.0", action.Planning)
	w.AwaitMessage(a.Id, "not pushed yet: "+w.image("web:1.3.0"))
	w.registry.Push("acme/web:1.3.0")
	w.Approve(w.Await(a.Id, action.Awaiting), action.Done)
}

func hookFollowsTheRollout(t *testing.T, w *workshop) {
	w.writeChart(plainDefaults, plainWeb+`
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: tested, annotations: {helm.sh/hook: post-upgrade}}}`)
	w.install()
	w.ns.Kubectl("rollout", "status", web1)
	letPodsRun := w.ns.Hold()
	a := w.Approve(w.planned("1.1.0"), action.Running)
	Eventually(t, "the new pod is there", func() bool { return w.ns.Get(web1, "status.replicas") == "2" })
	Contains(t, w.run("history", "shop"), "pending-upgrade")
	if strings.Contains(w.ns.Kubectl("get", "configmaps"), "tested") {
		t.Error("the hook ran before the rollout")
	}
	letPodsRun()
	w.Await(a.Id, action.Done)
	w.ns.Kubectl("get", "configmap/tested")
}

func rollbackMeetsAKeptObject(t *testing.T, w *workshop) {
	oldHelm := w.helmProgram == peer.Helm3(t)
	w.writeChart(plainDefaults, plainWeb+settingsOf("info"))
	if oldHelm {
		w.install()
	} else {
		w.install("--server-side=false")
	}
	w.ns.Kubectl("annotate", "configmap/settings", "helm.sh/resource-policy=keep")
	w.writeChart(plainDefaults, plainWeb)
	w.rollTo("1.1.0")
	w.ns.Kubectl("patch", "configmap/settings", "-p", `{"data": {"extra": "mine"}}`)

	if oldHelm {
		said := w.wantExit(5, "rollback", w.ns.Name, "--reason", "a test", "--confirm", w.ns.Name, "--wait")
		Contains(t, said, "would fail halfway", "configmap/settings")
		Contains(t, w.ns.Image(web1), ":1.1.0")
		return
	}
	w.wantExit(0, "rollback", w.ns.Name, "--reason", "a test", "--confirm", w.ns.Name)
	back := w.Await(w.Actions(w.ns.Name)[0].Id, action.Awaiting)
	Contains(t, notes(back), "data.extra")
	Check(t, w.Vote(w.Person("second", access.Approver), back))
	w.Await(back.Id, action.Done)
	if extra := w.ns.Field("configmap/settings", "data.extra"); extra != "" {
		t.Errorf("the plan removes data.extra, and it is still %q", extra)
	}
}

func releaseOfFluxIsRefused(t *testing.T, w *workshop) {
	w.writeChart(
		plainDefaults,
		strings.Replace(plainWeb, "{name: web}", "{name: web, labels: {helm.toolkit.fluxcd.io/name: shop}}", 1),
	)
	w.install()
	Contains(t, w.refusal("1.1.0"), "HelmRelease shop", "the git executor")
	w.describe("", setsTag+", allowGitOps: true")
	w.rollTo("1.1.0")
}

func argoRolloutIsAwaited(t *testing.T, w *workshop) {
	w.define("argoproj.io", "v1alpha1", "Rollout")
	w.writeChart(
		plainDefaults,
		strings.NewReplacer("apps/v1", "argoproj.io/v1alpha1", "Deployment", "Rollout").Replace(plainWeb),
	)
	w.install()
	const rollout = "rollout/web"
	report := func(tag, status string) {
		Eventually(t, "Helm has set the tag", func() bool {
			return strings.HasSuffix(w.ns.Field(rollout, "spec.template.spec.containers.0.image"), tag)
		})
		w.ns.Kubectl("patch", rollout, "--subresource=status", "--type=merge", "-p", fmt.Sprintf(
			`{"status": {"observedGeneration": %q, "availableReplicas": 1, %s}}`,
			w.ns.Field(rollout, "metadata.generation"),
			status,
		))
	}
	report("1.0.0", `"phase": "Healthy"`)

	a := w.Approve(w.planned("1.1.0"), action.Running)
	report("1.1.0", `"phase": "Paused", "message": "CanaryPauseStep"`)
	w.AwaitMessage(a.Id, "Paused: CanaryPauseStep")
	report("1.1.0", `"phase": "Healthy"`)
	w.Await(a.Id, action.Done)

	a = w.Approve(w.planned("1.2.0"), action.Running)
	report("1.2.0", `"phase": "Degraded", "message": "RolloutAborted"`)
	Contains(t, w.Await(a.Id, action.Failed).Message, "RolloutAborted")
}

func unseenPassesNoSoak(t *testing.T, w *workshop) {
	w.define("flagger.app", "v1beta1", "Canary")
	w.writeChart(plainDefaults, webOf("web", "{{ .Values.image.tag | default .Chart.AppVersion }}", "0")+`
---
{apiVersion: flagger.app/v1beta1, kind: Canary, metadata: {name: web}, spec: {targetRef: {kind: Deployment, name: web}}}`)
	w.install()
	w.SetRecords(strings.Replace(ReadFile(t, w.Dir.Path("fleet/records.yaml")), "settle: 0s", "timeout: 15s", 1))
	r := w.Release(w.image("web:1.1.0"), "* soak:1s")
	w.VoteRelease(w.Admin, w.AwaitRelease(r.Id, release.Awaiting))
	w.AwaitRelease(r.Id, release.Failed)
	Contains(t, w.wantExit(0, "release", "show", r.Id), "could not be seen", "Flagger")
	Contains(t, w.Actions(w.ns.Name)[0].Message, "it was not seen what runs")
}
