package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"syscall"
	"testing"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/test/peer"
	"github.com/fleetlane/fleetlane/wire"
)

// replace kills the named services, and starts them again from another program.
func (p *plane) replace(program string, names ...string) {
	p.T.Helper()
	for _, name := range names {
		p.services[name].Kill()
	}
	for _, name := range names {
		p.services[name].Args[0] = program
		p.services[name].Start()
	}
	p.awaitReady()
}

// cliOf returns a function that runs a command of a program on the plane's directory.
func (p *plane) cliOf(program string) func(args ...string) string {
	return func(args ...string) string {
		p.T.Helper()
		return peer.Succeed(p.T, p.env, append([]string{program, "--dir", string(p.Dir)}, args...)...)
	}
}

// eachRelease runs a test with the program of each release.
func eachRelease(t *testing.T, test func(t *testing.T, released string)) {
	t.Parallel()
	for _, r := range peer.Releases() {
		t.Run(r.Commit, func(t *testing.T) {
			t.Parallel()
			test(t, r.Program(t))
		})
	}
}

func TestAnUpgradeFinishesWhatAReleaseLeftOpen(t *testing.T) { eachRelease(t, finishOpenWork) }

func finishOpenWork(t *testing.T, released string) {
	application := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	t.Cleanup(application.Close)
	s := startSiteOf(t, released, "")
	releasedCLI := s.cliOf(released)
	first := s.ns.Image(portal)
	s.ns.Deploy("deployment/waiting", fmt.Sprintf("{containers: [{name: portal, image: %q}]}", first))
	s.ns.Create(migrationTemplate(first))
	s.SetRecords(fmt.Sprintf(`
- {id: harbour, rollback: auto, health: {url: %q}}
- {id: waiting, rollback: auto, health: {url: %[1]q}, migration: {job: cronjob/migrate},
   executor: {kubernetes: {workloads: [deployment/waiting]}}}
- {id: canary, image: registry.test/other, pinDigest: false, executor: {command: {name: roll}}, labels: {ring: canary}}
- {id: main, image: registry.test/other, pinDigest: false, executor: {command: {name: roll}}}`, application.URL))
	pushed := s.registry.Push("portal:1.1.0")

	waiting := s.Routed("waiting", "1.1.0", action.Awaiting)
	startPods := s.ns.Hold()
	running := s.Approve(s.Routed("harbour", "1.1.0", action.Awaiting), action.Running)
	Eventually(t, "the workload is patched", func() bool { return s.ns.Image(portal) == pushed })
	restart := &pb.CreateActionRequest{Deployment: "harbour", Kind: "Restart"}
	queued := s.Approve(s.Ask(s.Person("support", access.Requester), restart, action.Awaiting), action.Queued)

	s.Write("hold-canary", "")
	paused := s.Release("registry.test/other:2.0.0", "ring=canary", "*")
	s.VoteRelease(s.Admin, paused)
	canary := s.Await(paused.Waves[0].Members[0].ActionId, action.Running)
	releasedCLI("release", "pause", paused.Id)
	s.Remove("hold-canary")
	s.Await(canary.Id, action.Done)
	s.Write("checkpoints.jsonl", releasedCLI("audit", "export"))

	s.replace(fleetlane(t), service.All...)
	startPods()
	releasedCLI("approve", waiting.Id, "--digest", waiting.PlanDigest, "--wait")
	for _, before := range []*pb.Action{waiting, running, queued} {
		if after := s.Await(before.Id, action.Done); after.PlanDigest != before.PlanDigest {
			t.Errorf("%s was approved as %s, and ran as %s", action.Title(before), before.PlanDigest, after.PlanDigest)
		}
	}
	s.wantImage("deployment/waiting", pushed)
	if patches := s.ns.Patched("portal"); patches != 2 {
		t.Errorf("a Roll and a Restart took %d patches", patches)
	}

	s.AwaitRelease(paused.Id, release.Paused)
	releasedCLI("release", "resume", paused.Id)
	if done := s.AwaitRelease(paused.Id, release.Done); done.PlanDigest != paused.PlanDigest {
		t.Errorf("the release was approved as %s, and ran as %s", paused.PlanDigest, done.PlanDigest)
	}
	if runs := strings.Join(s.Runs(), "; "); runs != "canary Roll 2.0.0; main Roll 2.0.0" {
		t.Errorf("runs: %s", runs)
	}
	Contains(t, s.Succeed("rollback", "harbour", "--dry-run"), pushed+" -> "+first)
	s.Succeed("audit", "verify", "--checkpoints", s.Dir.Path("checkpoints.jsonl"))
}

func migrationTemplate(image string) string {
	return fmt.Sprintf(`{apiVersion: batch/v1, kind: CronJob, metadata: {name: migrate},
  spec: {schedule: "@yearly", suspend: true, jobTemplate: {spec: {template: {spec: {
    restartPolicy: Never, containers: [{name: migrate, image: %q}]}}}}}}`, image)
}

func TestServicesCanBeUpgradedOneAtATime(t *testing.T) { eachRelease(t, upgradeOneAtATime) }

func upgradeOneAtATime(t *testing.T, released string) {
	order := slices.Clone(service.All)
	if *onPostgres {
		slices.Reverse(order) // Between the two runs, each service meets each other one of the release.
	}
	s := startSiteOf(t, released, "{id: harbour, rollback: auto}")
	requester := s.Person("support", access.Requester)
	for i, name := range order {
		s.replace(fleetlane(t), name)
		asked := fmt.Sprintf("1.%d.0", i+1)
		announced := fmt.Sprintf("1.%d.1", i+1)
		s.registry.Push("portal:" + asked)
		pushed := s.registry.Push("portal:" + announced)

		roll := &pb.CreateActionRequest{Deployment: "harbour", Kind: "Roll", ImageTag: asked}
		s.Approve(s.Ask(requester, roll, action.Awaiting), action.Done)
		s.Approve(s.Routed("harbour", announced, action.Awaiting), action.Done)
		s.wantImage(portal, pushed)
	}
}

func TestAReleasesCommandLineAndAgentStillWork(t *testing.T) { eachRelease(t, useReleasedClients) }

func useReleasedClients(t *testing.T, released string) {
	s := startSiteOf(t, fleetlane(t), "{id: harbour, rollback: auto, approval: {selfApproval: true}}")
	releasedCLI := s.cliOf(released)
	first := s.ns.Image(portal)
	second := s.registry.Push("portal:1.1.0")
	state := t.TempDir()
	check := func(program string) string {
		return peer.Succeed(t, s.agentEnv("1.0.0"), program, "agent", "check", "--dir", state)
	}
	Contains(t, check(released), `"verdict":"HandedOver"`)
	releasedCLI("approve", s.only(action.Awaiting).Id, "--yes", "--wait")
	s.wantImage(portal, second)
	Contains(t, check(fleetlane(t)), "1.1.0") // It opens the state that the released agent wrote.

	releasedCLI("rollback", "harbour", "--reason", "it is slow", "--confirm", "harbour")
	releasedCLI("approve", s.only(action.Awaiting).Id, "--yes", "--wait")
	s.wantImage(portal, first)

	r := s.Release(s.registry.Host+"/portal:1.1.0", "*")
	Contains(t, releasedCLI("release", "approve", r.Id, "--yes", "--wait"), "1 Done")
	Contains(t, releasedCLI("deployments"), "harbour", "1.1.0")
	Contains(t, releasedCLI("validate"), s.Status().FleetHash)
	releasedCLI("audit", "verify")
	releasedCLI("backup", s.Dir.Path("backup"))
}

func TestAReleasesAgentRunsAnOperation(t *testing.T) { eachRelease(t, runOperationInReleasedAgent) }

func runOperationInReleasedAgent(t *testing.T, released string) {
	db := peer.StartPostgres(t)
	db.SQL("CREATE SCHEMA orchard; CREATE TABLE orchard.trees (id int)")
	in := startInstance(t, []string{"ControlLane__DeleteSpace__ConnectionString=" + db.URL}, released, "agent")
	in.Approve(in.ask(wire.DeleteSpace, "orchard", action.Awaiting), action.Done)
	if left := db.SQL("SELECT count(*) FROM pg_namespace WHERE nspname = 'orchard'"); left != "0" {
		t.Error("the schema is still there")
	}
}

func TestARemoteOperatorOfTheLastReleaseWorksAndKeepsItsDirectory(t *testing.T) {
	t.Parallel()
	p := startPlaneOf(t, peer.Released(t), Prepare(t, remoteRecord("far", "operator-far", "")))
	far := newRemote(t, "operator-far")
	args := far.args(p.Admin.Server)
	args[0] = peer.Released(t)
	far.Process = peer.Run(t, []string{"FLEETLANE_INVITE=" + p.invite(far.name)}, args...)
	p.roll("far", "1.0.0", action.Done)

	far.write("hold", "")
	running := p.roll("far", "1.1.0", action.Running)
	Eventually(t, "the command runs", func() bool { return strings.Contains(far.read("runs"), "1.1.0") })
	p.replace(fleetlane(t), service.All...)
	far.remove("hold")
	p.Await(running.Id, action.Done)
	p.SetRecords(
		remoteRecord("far", "operator-far", "hold: a setting that it does not know, approval: {automatic: true}"),
	)
	p.roll("far", "1.2.0", action.Done)

	far.Stop(syscall.SIGTERM)
	far.Args[0] = fleetlane(t)
	far.Env = nil
	far.Start()
	p.roll("far", "1.3.0", action.Done)
	if runs := far.read("runs"); runs != "far 1.0.0\nfar 1.1.0\nfar 1.2.0\nfar 1.3.0\n" {
		t.Errorf("it ran %q", runs)
	}
	Contains(t, p.page("/audit?service=operator-far"), running.Id)
}
