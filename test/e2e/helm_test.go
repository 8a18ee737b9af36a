package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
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
)

const (
	portalChart   = "testdata/portal"
	chartPassword = "hunter2-of-the-database"
	web1, worker1 = "deployment/web", "deployment/worker"
)

// estate is a control plane, and installs that Helm owns.
type estate struct {
	*plane
	registry *peer.Registry
	installs []peer.Namespace
	// helmProgram is the one that installed them, and that the operator runs.
	helmProgram string
}

// startEstate installs the chart n times, and imports the installs. The first is a canary.
func startEstate(t *testing.T, program string, n int) *estate {
	once(t)
	t.Parallel()
	e := &estate{registry: peer.StartRegistry(t), helmProgram: program}
	for _, tag := range []string{"1.0.0", "1.1.0", "1.2.0"} {
		for _, name := range []string{"web", "worker", "migrate"} {
			e.registry.Push("acme/" + name + ":" + tag)
		}
	}
	for range n {
		ns := peer.SharedCluster(t).Namespace(t)
		e.installs = append(e.installs, ns)
		e.helm(
			t,
			ns,
			"install",
			"portal",
			portalChart,
			"--set",
			"password="+chartPassword+",registry="+e.registry.Host+"/acme",
		)
	}
	first := e.installs[0]
	first.Kubectl("label", "namespace", first.Name, "ring=canary")
	prepared := Prepare(t, "")
	prepared.Write("fleet/defaults.yaml", "rollback: auto")
	e.plane = startPlane(t, prepared, "KUBECONFIG="+first.Kubeconfig, "DOCKER_CONFIG="+e.registry.Keychain,
		"TMPDIR="+t.TempDir(), "PATH="+filepath.Dir(program)+":"+os.Getenv("PATH"))
	said := e.wantExit(0, "import", "--image", e.image("web"), "--write")
	if written := Must(filepath.Glob(e.Dir.Path("fleet", "ns-*.yaml")))(t); len(written) != n {
		t.Fatalf("import wrote %d records for %d installs:\n%s", len(written), n, said)
	}
	Eventually(t, "the records are in force", func() bool { return int(e.Status().Deployments) == n })
	return e
}

func (e *estate) image(name string) string { return e.registry.Host + "/acme/" + name }

func (e *estate) helm(t *testing.T, ns peer.Namespace, args ...string) string {
	t.Helper()
	return peer.Succeed(
		t,
		[]string{"HOME=" + t.TempDir()},
		append([]string{e.helmProgram, "--kubeconfig", ns.Kubeconfig, "-n", ns.Name}, args...)...)
}

func (e *estate) runs(ns peer.Namespace, tag string) {
	e.T.Helper()
	if got := ns.Image(web1) + " " + ns.Image(worker1); got != e.image("web:"+tag)+" "+e.image("worker:"+tag) {
		e.T.Fatalf("%s runs %s, want %s", ns.Name, got, tag)
	}
}

func (e *estate) ask(ns peer.Namespace, tag string, state pb.ActionState) *pb.Action {
	e.T.Helper()
	return e.Ask(
		e.Person("support", access.Requester),
		&pb.CreateActionRequest{Deployment: ns.Name, Kind: "Roll", ImageTag: tag},
		state,
	)
}

// setValues edits the defaults, and waits until an install is flagged for it.
func (e *estate) setValues(values string) {
	e.Write("fleet/defaults.yaml", "{rollback: auto, executor: {helm: {values: "+values+"}}}")
	Eventually(e.T, "the values are pending", func() bool { return e.Deployment(e.installs[0].Name).ValuesPending })
}

func migrations(ns peer.Namespace) int {
	return strings.Count(ns.Kubectl("get", "jobs", "-o", "name"), "migrate")
}

func eachHelm(t *testing.T, test func(t *testing.T, program string)) {
	t.Parallel()
	t.Run("3", func(t *testing.T) { test(t, peer.Helm3(t)) })
	t.Run("4", func(t *testing.T) { test(t, peer.Helm4(t)) })
}

func TestADozenHelmInstallsFromImportToRevert(t *testing.T) {
	e := startEstate(t, peer.Helm4(t), 12)
	canary := e.installs[0]
	unlucky := e.installs[11]
	Contains(
		t,
		ReadFile(t, e.Dir.Path("fleet", canary.Name+".yaml")),
		"/acme/worker",
		"/acme/migrate",
		"pinnedImageTag: 1.0.0",
		"ring: canary",
		"image.tag: '{tag}'",
	)
	Contains(
		t,
		e.wantExit(0, "import", "--image", e.image("web"), "--write", "-l", "ring=canary"),
		canary.Name+" has a record already",
	)
	e.wantExit(0, "validate")
	e.wantExit(0, "doctor")
	e.helm(t, unlucky, "upgrade", "portal", portalChart, "--reuse-values", "--no-hooks", "--set", "badTag=1.1.0")
	Eventually(t, "that upgrade is flagged", func() bool { return e.Deployment(unlucky.Name).OutsideChange != "" })

	r := e.Release(e.image("web:1.1.0"), "ring=canary", "* tolerate:1")
	shown := e.wantExit(0, "release", "approve", r.Id, "--yes", "--wait")
	Contains(t, shown, "pre-upgrade hook job from", "Helm changes deployment/worker", "Helm changes secret/portal")
	for _, ns := range e.installs[:11] {
		e.runs(ns, "1.1.0")
	}
	e.runs(unlucky, "1.0.0")
	Contains(t, e.Actions(unlucky.Name)[0].Message, "pre-upgrade hooks failed")

	e.VoteRelease(e.Admin, e.revert(r))
	e.awaitLastRelease()
	for _, ns := range e.installs {
		e.runs(ns, "1.0.0")
		if n := migrations(ns); n != 1 {
			t.Errorf("%s ran %d migrations", ns.Name, n)
		}
	}
	Contains(t, e.wantExit(5, "roll", canary.Name, "1.1.0", "--reason", "again", "--confirm", canary.Name), "blocked")

	e.setValues("{level: debug, legacy: false}")
	e.wantExit(0, "apply", e.image("web"), "--wave", "ring=canary", "--wave", "*", "--reason", "more logs")
	applied := e.lastRelease()
	shown += e.wantExit(0, "release", "show", applied.Id)
	Contains(t, shown, "DESTRUCTIVE", "Helm deletes configmap/legacy", "info -> debug", "db://(hidden)@debug")
	e.VoteRelease(e.Person("second", access.Approver), e.AwaitRelease(applied.Id, release.Awaiting))
	e.awaitLastRelease()
	const level = "spec.template.spec.containers.0.env.0.value"
	for _, ns := range e.installs {
		Contains(t, ns.Get(web1, level), "debug")
		Eventually(t, "its values are applied", func() bool { return !e.Deployment(ns.Name).ValuesPending })
	}

	e.VoteRelease(e.Admin, e.revert(applied))
	e.awaitLastRelease()
	for _, ns := range e.installs {
		Contains(t, ns.Get(web1, level), "info")
		if d := e.Deployment(ns.Name); d.Blocked || d.OutsideChange != "" {
			t.Errorf("after the revert of the values: %v", d)
		}
	}
	for _, service := range e.services {
		shown += service.Output()
	}
	shown += fmt.Sprint(e.Actions(canary.Name), e.Actions(unlucky.Name)) + e.wantExit(0, "audit", "export")
	if strings.Contains(shown, chartPassword) || strings.Contains(shown, "session-") {
		t.Error("a Secret's value was shown")
	}
	e.helm(t, canary, "upgrade", "portal", portalChart, "--reuse-values", "--set", "image.tag=1.2.0")
	e.runs(canary, "1.2.0")
	e.helm(t, canary, "rollback", "portal")
	e.runs(canary, "1.0.0")
}

func (p *plane) lastRelease() *pb.Release {
	all := &pb.ListReleasesResponse{}
	Check(p.T, p.Admin.Get(p.T.Context(), "/v1/releases", nil, all))
	return all.Releases[0]
}

func (p *plane) awaitLastRelease() { p.wantExit(0, "release", "watch", p.lastRelease().Id) }

func TestAHelmUpgradeOutlivesTheOperatorAndIsNotRepeated(t *testing.T) {
	eachHelm(t, func(t *testing.T, program string) {
		e := startEstate(t, program, 1)
		ns := e.installs[0]
		letPodsRun := ns.Hold()
		a := e.roll(ns.Name, "1.1.0", action.Running)
		Eventually(t, "the migration is under way", func() bool { return migrations(ns) == 1 })
		e.restartWith(service.Operator)
		letPodsRun()
		e.Await(a.Id, action.Done)
		e.runs(ns, "1.1.0")

		// As in a container, Helm dies with the operator.
		letPodsRun = ns.Hold()
		a = e.roll(ns.Name, "1.2.0", action.Running)
		Eventually(t, "the migration is under way", func() bool { return migrations(ns) == 2 })
		operator := e.services[service.Operator]
		children := operator.Children(t)
		operator.Kill()
		for _, child := range children {
			Check(t, syscall.Kill(child, syscall.SIGKILL))
		}
		operator.Start()
		letPodsRun()
		Contains(t, e.Await(a.Id, action.Failed).Message, "rolled back", "outcome unknown", "marked as failed")
		e.runs(ns, "1.1.0")
		if n := migrations(ns); n != 2 {
			t.Errorf("two Rolls ran %d migrations", n)
		}
		e.helm(t, ns, "upgrade", "portal", portalChart, "--reuse-values", "--set", "image.tag=1.2.0")
		e.runs(ns, "1.2.0")
	})
}

func TestASupersededHelmRevisionIsDoneOnlyIfItHadBeenDeployed(t *testing.T) {
	eachHelm(t, func(t *testing.T, program string) {
		e := startEstate(t, program, 1)
		ns := e.installs[0]
		operator := e.services[service.Operator]
		upgradeByHand := func(value string) {
			e.helm(t, ns, "upgrade", "portal", portalChart, "--reuse-values", "--no-hooks", "--set", value)
		}
		// The Roll's Helm ends while the operator is away.
		rollUnseen := func(tag, ending string) *pb.Action {
			before := migrations(ns)
			letPodsRun := ns.Hold()
			a := e.roll(ns.Name, tag, action.Running)
			Eventually(t, "the migration is under way", func() bool { return migrations(ns) > before })
			operator.Kill()
			letPodsRun()
			Eventually(t, "Helm has ended", func() bool {
				return strings.Contains(e.helm(t, ns, "history", "portal", "--max", "1"), ending)
			})
			return a
		}

		a := rollUnseen("1.1.0", "Upgrade complete")
		upgradeByHand("badTag=1.2.0")
		operator.Start()
		e.Await(a.Id, action.Done)

		a = rollUnseen("1.2.0", "hooks failed")
		// With no deployed revision left, the next upgrade supersedes the failed one.
		ns.Kubectl("delete", "secret", "-l", "owner=helm,status=deployed")
		upgradeByHand("level=debug")
		e.runs(ns, "1.2.0")
		operator.Start()
		Contains(t, e.Await(a.Id, action.Failed).Message, "is superseded", "pre-upgrade hooks failed")
	})
}

func TestWhatAHelmPlanBindsAndHowItGoesBack(t *testing.T) {
	eachHelm(t, func(t *testing.T, program string) {
		e := startEstate(t, program, 1)
		ns := e.installs[0]
		a := e.ask(ns, "1.1.0", action.Awaiting)
		e.Write("charts/portal-2.0.0/templates/NOTES.txt", "edited")
		Contains(t, e.Approve(a, action.Refused).Message, "the plan changed")
		a = e.ask(ns, "1.1.0", action.Awaiting)
		e.helm(t, ns, "upgrade", "portal", portalChart, "--reuse-values", "--no-hooks", "--set", "replicas=2")
		Contains(t, e.Approve(a, action.Refused).Message, "the plan changed")

		ns.Edit(web1, "{spec: {replicas: 1}}") // Helm 4 would call this a conflict.
		e.roll(ns.Name, "1.1.0", action.Done)
		Contains(t, ns.Get(web1, "spec.replicas"), "2")
		for _, verb := range []string{"restart", "rollback"} {
			e.wantExit(0, verb, ns.Name, "--reason", "a test", "--confirm", ns.Name)
			asked := e.Actions(ns.Name)[0]
			Check(t, e.Vote(e.Person("second", access.Approver), asked))
			e.Await(asked.Id, action.Done)
		}
		e.runs(ns, "1.0.0")

		letPodsRun := ns.Hold()
		a = e.roll(ns.Name, "1.2.0", action.Running)
		Eventually(t, "the migration is under way", func() bool { return migrations(ns) == 2 })
		Must(e.Cancel(e.Admin, a))(t)
		e.Await(a.Id, action.Failed)
		letPodsRun()
		Eventually(
			t,
			"nothing is pending",
			func() bool { return !strings.Contains(e.helm(t, ns, "history", "portal"), "pending") },
		)

		sick := httptest.NewServer(http.NotFoundHandler())
		defer sick.Close()
		e.Write("fleet/defaults.yaml", fmt.Sprintf("{rollback: auto, health: {url: %q, timeout: 1s}}", sick.URL))
		Contains(t, e.roll(ns.Name, "1.2.0", action.Failed).Message, "rolled back, because of check health")
		e.runs(ns, "1.0.0")

		record := "fleet/" + ns.Name + ".yaml"
		e.Write(record, strings.Replace(ReadFile(t, e.Dir.Path(record)), "image.tag", "imageTag", 1))
		Contains(t, e.ask(ns, "1.2.0", action.Refused).Message, "the chart would run", "executor.helm.set")
	})
}

func TestChartsFromARegistryAndFromARepository(t *testing.T) {
	e := startEstate(t, peer.Helm4(t), 1)
	ns := e.installs[0]
	dir := t.TempDir()
	shelf := httptest.NewServer(http.FileServer(http.Dir(dir)))
	defer shelf.Close()
	e.helm(t, ns, "package", portalChart, "--version", "2.1.0", "--app-version", "1.1.0", "-d", dir)
	e.helm(t, ns, "package", portalChart, "--version", "2.2.0", "--app-version", "1.2.0", "-d", dir)
	e.helm(t, ns, "repo", "index", dir, "--url", shelf.URL)
	e.helm(t, ns, "push", dir+"/portal-2.1.0.tgz", "oci://"+e.registry.Host+"/charts", "--plain-http",
		"--username", peer.RegistryUser, "--password", peer.RegistryPassword)
	describe := func(fields, chart string) {
		e.Write(
			"fleet/"+ns.Name+".yaml",
			fmt.Sprintf(
				"{id: %s, %s executor: {helm: {namespace: %[1]s, release: portal, values: {badTag: none}, %[3]s}}}",
				ns.Name,
				fields,
				chart,
			),
		)
	}

	describe("", `version: "{tag}", chart: "oci://`+e.registry.Host+`/charts/portal"`)
	Eventually(
		t,
		"the chart's version is what runs",
		func() bool { return e.Deployment(ns.Name).Running.GetTag() == "2.0.0" },
	)
	e.Approve(e.Routed(ns.Name, "2.1.0", action.Awaiting), action.Done)
	e.runs(ns, "1.1.0")

	describe("image: "+e.image("web")+",", `version: 2.2.0, chart: portal, repository: "`+shelf.URL+`"`)
	Eventually(t, "the newer chart is pending", func() bool { return e.Deployment(ns.Name).ValuesPending })
	e.roll(ns.Name, "1.2.0", action.Done)
	e.runs(ns, "1.2.0")
}

func TestAPatchLeavesHelmFreeToUpgrade(t *testing.T) {
	e := startEstate(t, peer.Helm4(t), 1)
	ns := e.installs[0]
	e.Write(
		"fleet/"+ns.Name+".yaml",
		fmt.Sprintf(
			"{id: %s, image: %s, executor: {kubernetes: {namespace: %[1]s, workloads: [deployment/web]}}}",
			ns.Name,
			e.image("web"),
		),
	)
	r := e.Release(e.image("web:1.1.0"), "*")
	Contains(t, e.wantExit(0, "release", "approve", r.Id, "--yes", "--wait"), "undoes this Roll", "executor.helm")
	e.helm(t, ns, "upgrade", "portal", portalChart, "--reuse-values", "--set", "image.tag=1.1.0")
	e.runs(ns, "1.1.0")
}

func TestTheChartLetsHelmWorkOnlyInTheNamedNamespaces(t *testing.T) {
	e := startEstate(t, peer.Helm4(t), 2)
	named, other := e.installs[0], e.installs[1]
	control := peer.SharedCluster(t).Namespace(t)
	helm(
		t,
		control,
		"install",
		"fl",
		planeChart,
		"--set",
		"operator.helmNamespaces={"+named.Name+"},operator.namespaces={"+other.Name+"}",
	)
	e.restartWith(service.Operator, "KUBECONFIG="+control.AccountKubeconfig("fl-operator"))

	e.Approve(e.ask(named, "1.1.0", action.Awaiting), action.Done)
	e.runs(named, "1.1.0")
	Contains(t, e.ask(other, "1.1.0", action.Refused).Message, "secrets")
}
