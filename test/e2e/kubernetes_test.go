package e2e

import (
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"testing"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/test/peer"
)

func TestARollChangesOnlyTheContainersOfItsRepository(t *testing.T) {
	s := startSite(t, "{id: harbour, executor: {kubernetes: {workloads: [deployment/api, statefulset/worker]}}}")
	old := s.ns.Image(portal)
	proxy := s.registry.Host + "/portal-proxy:1.0.0"
	s.ns.Deploy("deployment/api", fmt.Sprintf(`{
  initContainers: [{name: migrate, image: %q}],
  containers: [{name: cache, image: "cache:7.2.0"}, {name: proxy, image: %q}, {name: api, image: %[1]q, env: [{name: KEEP, value: me}]}],
  hostAliases: [{ip: 10.0.0.1, hostnames: [kept]}]}`, old, proxy))
	s.ns.Deploy("statefulset/worker", fmt.Sprintf("{containers: [{name: worker, image: %q}]}", old))
	pushed := s.registry.Push("portal:1.1.0")

	a := s.Routed("harbour", "1.1.0", action.Awaiting)
	Contains(t, a.Plan.Steps[0].Command, "init container migrate: "+old+" -> "+pushed,
		"\ncontainer api: "+old+" -> "+pushed)
	s.ns.Edit("deployment/api", "spec: {replicas: 3}") // Scaling leaves the digest alone.
	s.Approve(a, action.Done)

	for path, want := range map[string]string{
		"spec.template.spec.initContainers.#.image":         fmt.Sprintf("[%q]", pushed),
		"spec.template.spec.containers.#.image":             fmt.Sprintf("[%q,%q,%q]", "cache:7.2.0", proxy, pushed),
		"spec.template.spec.containers.2.env.0.value":       "me",
		"spec.template.spec.hostAliases.0.hostnames.0":      "kept",
		"[status.updatedReplicas,status.availableReplicas]": "[3,3]",
	} {
		if got := s.ns.Get("deployment/api", path); got != want {
			t.Errorf("%s = %s, want %s", path, got, want)
		}
	}
	s.wantImage("statefulset/worker", pushed)
	got := s.ns.Get("statefulset/worker", "status.currentRevision")
	if got != s.ns.Get("statefulset/worker", "status.updateRevision") || s.ns.Patched("api") != 1 {
		t.Errorf("the StatefulSet is at %s, after the patches %v", got, s.ns.Patches())
	}
}

func TestAPlanThatChangedAfterApprovalTouchesNothing(t *testing.T) {
	s := startSite(t, "id: harbour")
	s.registry.Push("portal:1.1.0")
	for _, change := range []func(){
		func() { s.registry.Push("portal:1.1.0") },
		func() {
			s.ns.Edit(portal, fmt.Sprintf("spec: {template: {spec: {containers: [{name: portal, image: %q}]}}}", s.registry.Push("portal:1.0.1")))
		},
	} {
		a := s.Routed("harbour", "1.1.0", action.Awaiting)
		change()
		Contains(t, s.Approve(a, action.Refused).Message, "the plan changed", a.PlanDigest, "nothing was touched")
	}
	if patches := s.ns.Patches(); len(patches) > 0 {
		t.Errorf("patches were sent: %v", patches)
	}
}

func TestAStalledRolloutFailsWithThePodsReason(t *testing.T) {
	s := startSite(t, "{id: harbour, pinnedImageTag: 1.1.0-broken}")
	s.registry.Push("portal:1.1.0-broken")
	a := s.Routed("harbour", "1.1.0-broken", action.Running)
	s.ns.PassDeadline(portal)
	Contains(t, s.Await(a.Id, action.Failed).Message, "progress deadline", "CrashLoopBackOff")

	// The controller's verdict on that rollout is not held against the next.
	s.registry.Push("portal:1.1.1")
	s.Approve(s.Routed("harbour", "1.1.1", action.Awaiting), action.Done)
}

func TestWhoElseOwnsAWorkload(t *testing.T) {
	s := startSite(t, "id: harbour")
	s.registry.Push("portal:1.1.0")
	dryRun := func(state pb.ActionState) *pb.Action {
		return s.Ask(
			s.Admin,
			&pb.CreateActionRequest{Deployment: "harbour", Kind: "Roll", ImageTag: "1.1.0", DryRun: true},
			state,
		)
	}
	s.ns.Edit(portal, "metadata: {annotations: {meta.helm.sh/release-name: portal}}")
	Contains(t, fmt.Sprint(dryRun(action.Planned).Plan.Notes), "Helm")
	s.ns.Edit(portal, "metadata: {labels: {kustomize.toolkit.fluxcd.io/name: apps}}")
	Contains(t, dryRun(action.Refused).Message, "Flux", "allowGitOps")
	s.ns.Edit(
		portal,
		`metadata: {annotations: {argocd.argoproj.io/tracking-id: "portal:apps/Deployment:harbour/portal"}}`,
	)
	Contains(t, dryRun(action.Refused).Message, "Argo CD")
	s.SetRecords("{id: harbour, executor: {kubernetes: {allowGitOps: true}}}")
	Contains(t, fmt.Sprint(dryRun(action.Planned).Plan.Notes), "Argo CD")
}

func TestARestartReplacesThePods(t *testing.T) {
	s := startSite(t, "{id: harbour, approval: {selfApproval: true}, executor: {kubernetes: {context: test}}}")
	before := s.ns.Image(portal)
	s.Approve(
		s.Ask(s.Admin, &pb.CreateActionRequest{Deployment: "harbour", Kind: "Restart"}, action.Awaiting),
		action.Done,
	)
	s.wantImage(portal, before)
	revision := s.ns.Get(portal, `metadata.annotations.deployment\.kubernetes\.io/revision`)
	if revision != "2" {
		t.Errorf("the Deployment is at revision %s", revision)
	}
}

func TestOnlyAWithdrawnTagLetsAnAnnouncementGoBack(t *testing.T) {
	s := startSite(t, "{id: harbour, pinnedImageTag: 0.9.0}")
	s.registry.Push("portal:0.9.0")
	Contains(t, s.Announce("harbour", "0.9.0").Message, "only a person goes backwards")
	s.registry.Withdraw(s.ns.Image(portal))
	Contains(t, s.Routed("harbour", "0.9.0", action.Awaiting).Message, "the registry no longer has")
}

// deadLine is the body of a watch, which from some moment on drops all that comes.
type deadLine struct {
	io.ReadCloser
	dead *atomic.Bool
}

func (l deadLine) Read(p []byte) (n int, err error) {
	for n, err = l.ReadCloser.Read(p); err == nil && l.dead.Load(); {
		n, err = l.ReadCloser.Read(p)
	}
	return n, err
}

func TestAWatchThatHasDiedInSilenceMisleadsNoMember(t *testing.T) {
	once(t)
	t.Parallel()
	ns := peer.SharedCluster(t).Namespace(t)
	var records string
	for _, id := range []string{"changed", "same"} {
		ns.Deploy("deployment/"+id, "{containers: [{name: portal, image: registry.test/portal:1.0.0}]}")
		records += fmt.Sprintf(
			"- {id: %s, executor: {kubernetes: {namespace: %s, workloads: [deployment/%[1]s]}}}\n",
			id,
			ns.Name,
		)
	}
	kubeconfig, front := ns.Unreliable()
	var dead atomic.Bool
	front.Alter(func(answer *http.Response) {
		if answer.Request.URL.Query().Has("watch") && !dead.Load() {
			answer.Body = deadLine{answer.Body, &dead}
		}
	})
	p := startPlane(t, Prepare(t, records), "KUBECONFIG="+kubeconfig)
	for _, id := range []string{"changed", "same"} {
		Eventually(t, id+" is ready", func() bool { return p.Deployment(id).Readiness.GetReady() })
	}
	r := p.Release("registry.test/portal:1.1.0", "* tolerate:1")
	dead.Store(true)
	ns.Kubectl("set", "image", "deployment/changed", "portal=registry.test/portal:1.0.1")
	p.VoteRelease(p.Admin, r)
	Contains(t, p.Await(r.Waves[0].Members[0].ActionId, action.Refused).Message, "nothing was touched")
	Contains(t, ns.Image("deployment/changed"), "1.0.1")
	p.Await(r.Waves[0].Members[1].ActionId, action.Done)
}
