package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/test/peer"
)

// maker is a site whose registry has a product in three versions. 3.0.0 requires 2.0.0, and is irreversible.
type maker struct {
	*site
	product string
	charts  map[string]peer.Chart
}

const web, worker = "deployment/web", "deployment/worker"

func startMaker(t *testing.T) *maker {
	s := startSite(t, "")
	m := &maker{site: s, product: s.registry.Host + "/product", charts: map[string]peer.Chart{}}
	for _, reference := range []string{"web:3.8", "web:4.0", "web:5.0", "worker:0.6", "worker:0.7"} {
		s.registry.Push(reference)
	}
	m.pushChart("4.0.0")
	m.pushChart("5.0.0")
	m.push(0, "1.8.0", "4.0.0", "3.8", "0.6")
	m.push(0, "2.0.0", "5.0.0", "4.0", "0.7", "notes: New <b>tables</b>")
	m.push(0, "3.0.0", "5.0.0", "5.0", "0.7", "upgradeFrom: 2.0.0", "irreversible: true", "notes: Faster invoices")
	return m
}

func (m *maker) pushChart(version string, templates ...string) {
	m.charts[version] = peer.ProductChart(m.T, version, m.registry.Host, templates...)
	m.registry.PushChart(m.charts[version])
}

func (m *maker) push(exit int, tag, chart, web, worker string, more ...string) string {
	m.T.Helper()
	m.Write("version.yaml", peer.VersionFile(m.registry.Host, chart, web, worker, more...))
	return m.wantExit(exit, "version", "push", m.product+":"+tag, "-f", m.Dir.Path("version.yaml"))
}

// deploy has a new namespace run 1.8.0, without Helm.
func (m *maker) deploy() peer.Namespace {
	ns := m.ns.Namespace(m.T)
	ns.Deploy(
		web,
		fmt.Sprintf(
			"{containers: [{name: web, image: '%s/web:3.8'}, {name: cache, image: 'redis:7.0.5'}]}",
			m.registry.Host,
		),
	)
	ns.Deploy(worker, fmt.Sprintf("{containers: [{name: worker, image: '%s/worker:0.6'}]}", m.registry.Host))
	return ns
}

// record returns that of an install which is patched. It replaces the image of the defaults.
func (m *maker) record(id string, ns peer.Namespace, operator, more string) string {
	return fmt.Sprintf(
		"- {id: %s, product: %s, executor: {operator: %s, kubernetes: {namespace: %s, workloads: [%s, %s]}}, %s}\n",
		id,
		m.product,
		operator,
		ns.Name,
		web,
		worker,
		more,
	)
}

func (m *maker) awaitRunning(id, tag string) (d *pb.Deployment) {
	m.T.Helper()
	Eventually(m.T, fmt.Sprintf("%s is seen to run %q", id, tag), func() bool {
		d = m.Deployment(id)
		return d.Running.GetTag() == tag && d.Readiness.GetReady()
	})
	return d
}

func TestAVersionIsPushedOnceAndOnlyWhole(t *testing.T) {
	once(t)
	m := startMaker(t)
	Contains(t, m.push(0, "1.8.0", "4.0.0", "3.8", "0.6"), "already has")
	Contains(t, m.push(5, "1.8.0", "4.0.0", "4.0", "0.6"), "a version is never replaced")
	Contains(t, m.push(4, "4.0.0", "9.0.0", "9.0", "0.7"), "web:9.0: the registry has no such image", "portal:9.0.0")
	Contains(t, m.push(2, "4.0.0", "5.0.0", "5.0", "0.7", "upgradeFrom: 5.0.0"), "not older than 4.0.0")
	Contains(
		t,
		m.push(0, "4.0.0", "5.0.0", "5.0", "0.7", "upgradeFrom: 3.10", `notes: "a\e[2J\nb"`),
		"product:3.10 does not exist",
	)
	Contains(t, m.wantExit(0, "version", "show", m.product+":4.0.0"), "web:5.0@sha256:", "  > a\\x1b[2J\n  > b")
	Contains(t, m.wantExit(1, "version", "show", m.registry.Host+"/web:5.0"), "is no product version")

	m.registry.Push("product:junk")
	if listed := m.wantExit(0, "version", "list", m.product); strings.Count(listed, "\n") != 5 {
		t.Errorf("it lists\n%s", listed)
	}
}

func TestAReleaseTakesEachMemberThroughItsStop(t *testing.T) {
	m := startMaker(t)
	old, fixed, held := m.deploy(), m.deploy(), m.deploy()
	fixed.Kubectl("set", "image", worker, "worker="+m.registry.Host+"/worker:hotfix")
	m.SetRecords(m.record("old", old, "operator", "rollback: auto, updatePolicy: Patch") +
		m.record(
			"fixed",
			fixed,
			"operator",
			"",
		) + m.record("held", held, "operator", "hold: the contract is being renewed"))
	m.awaitRunning("old", "1.8.0")
	m.awaitRunning("held", "1.8.0")
	m.awaitRunning("fixed", "")
	Contains(t, m.Succeed("installs", "fixed"), "differs from 1.8.0, the nearest version: worker is at hotfix, not 0.6")
	Contains(t, m.Succeed("installs", "-l", "@version=1.8.*,@id!=held"), "old", "1 install could not be seen")
	Contains(t, m.Succeed("installs", "-l", "@image=docker.io/library/redis:7.0.*,@flag=mixed"), "fixed")
	Contains(t, m.wantExit(2, "installs", "-l", "@version>1"), "is no selector")
	Contains(t, m.Routed("held", "3.0.0", action.Refused).Message, "its path is 1.8.0 -> 2.0.0 -> 3.0.0")
	Contains(t, m.Succeed("release", "create", m.product+":3.0.0", "--wave", "*", "--dry-run"), "2.0.0 -> 3.0.0",
		"cannot pass a required stop", "held is left out, because it is on hold: the contract", "not on the line 1.8")

	heard, _ := m.listen("")
	first := m.Release(m.product+":3.0.0", "*")
	Contains(
		t,
		m.Succeed("release", "show", first.Id),
		"The version changes the image worker: 0.6 -> 0.7.",
		"its version is not known",
		"Notes of 2.0.0:\n  > New <b>tables</b>",
		"Its own updatePolicy would not admit 3.0.0",
	)
	Contains(t, m.page("/releases/"+first.Id), "New &lt;b&gt;tables&lt;/b&gt;", "is on hold: the contract")
	Contains(t, <-heard, "2.0.0: New")
	m.VoteRelease(m.Admin, first)
	m.AwaitRelease(first.Id, release.Done)
	m.services[service.Router].Crash()
	Eventually(
		t,
		"the next leg is open",
		func() bool { return len(m.AwaitRelease(first.Id, release.Done).NextLegs) > 0 },
	)
	second := m.AwaitRelease(m.AwaitRelease(first.Id, release.Done).NextLegs[0], release.Awaiting)
	Contains(t, second.Message+second.RequestedBy, "waits for a person", "releaser")
	planned := m.Await(second.Waves[0].Members[0].ActionId, action.Awaiting).Plan
	if release.Size(second) != 1 || plan.EffectsOf(planned).UndoesItself {
		t.Errorf("the next leg is %v, with %v", second, planned)
	}
	m.VoteRelease(m.Admin, second)
	m.AwaitRelease(second.Id, release.Done)
	Contains(t, old.Image(web), "web:5.0@sha256:")
	Contains(t, m.Succeed("audit", "report", "-l", "@id=old,@version=3.*", "-o", "csv"), "3.0.0: Faster invoices")

	// Nobody goes back across it alone.
	night := m.PersonWith("night", access.Requester, "breakGlass: true")
	back := &pb.CreateActionRequest{Deployment: "old", Kind: "Roll", ImageTag: "2.0.0", BreakGlass: true}
	Contains(t, m.Ask(night, back, action.Refused).Message, "across the irreversible version 3.0.0")
	Contains(t, m.Succeed("release", "revert", second.Id, "--reason", "bad"), "DESTRUCTIVE", "which is irreversible")
}

func TestARevertTakesAMemberBackFromItsStopAlsoOnHold(t *testing.T) {
	once(t)
	m := startMaker(t)
	ns := m.deploy()
	m.SetRecords(m.record("old", ns, "operator", ""))
	first := m.Release(m.product+":3.0.0", "*")
	Contains(t, m.Succeed("release", "approve", first.Id, "--yes", "--wait"), "Its next leg waits")
	second := m.AwaitRelease(first.Id, release.Done).NextLegs[0]
	m.AwaitRelease(second, release.Awaiting) // While it is planned, the revert's block may refuse it instead.
	m.SetRecords(m.record("old", ns, "operator", "hold: not now"))

	m.Succeed("release", "revert", first.Id, "--reason", "the stop is bad")
	m.AwaitRelease(second, release.Cancelled)
	revert := m.AwaitRelease(m.AwaitRelease(first.Id, release.Done).RevertedBy, release.Awaiting)
	m.VoteRelease(m.Person("lead", access.Approver), revert)
	m.AwaitRelease(revert.Id, release.Done)
	Contains(t, ns.Image(web)+ns.Image(worker), "web:3.8@", "worker:0.6@")
	m.roll("old", "2.0.0", action.Done) // Only the release's own tag is blocked.
}

func TestAnImportedReleaseTakesNoChartThatRunsOtherImages(t *testing.T) {
	once(t)
	m := startMaker(t)
	peer.Succeed(t, m.env, "helm", "install", "portal", string(m.charts["5.0.0"]), "-n", m.ns.Name,
		"--set-string", "web.tag=4.0,worker.tag=0.7")
	imported := m.wantExit(0, "import", "--product", m.product, "-n", m.ns.Name, "--write")
	if strings.Contains(imported, "Warning") {
		t.Error(imported)
	}
	id := m.ns.Name
	Contains(t, ReadFile(t, m.Dir.Path("fleet", id+".yaml")), "product: "+m.product, "pinnedImageTag: 2.0.0")
	Eventually(t, "the record is in force", func() bool { return m.Status().Deployments == 1 })

	const pod = "{apiVersion: v1, kind: Pod, metadata: {name: more}, spec: {containers: [{name: more, image: %q}]}}"
	m.pushChart("5.1.0", fmt.Sprintf(pod, m.registry.Host+"/web:3.8"))
	m.push(0, "2.1.0", "5.1.0", "4.0", "0.7")
	Contains(t, m.Routed(id, "2.1.0", action.Refused).Message, "the chart would run", "web:3.8, and 2.1.0 names")
	m.pushChart("5.2.0", fmt.Sprintf(pod, "other.test/miner:1"))
	m.push(0, "2.2.0", "5.2.0", "4.0", "0.7")
	Contains(t, m.Routed(id, "2.2.0", action.Refused).Message, "would also run other.test/miner:1")
}

func TestAnOwnersLimitsAndKeyCoverEveryArtifact(t *testing.T) {
	once(t)
	m := startMaker(t)
	ns := m.deploy()
	far := newRemote(t, "operator-far")
	allow := func(repositories, more string) {
		far.write(
			"limits.yaml",
			fmt.Sprintf("{repositories: [%s], %s}", strings.ReplaceAll(repositories, "~", m.registry.Host), more),
		)
	}
	allow("~/product, ~/web, ~/worker", "")
	far.Process = peer.Run(t, append(m.env, "FLEETLANE_INVITE="+m.invite(far.name)), far.args(m.Admin.Server)...)
	m.awaitOperator(far.name, "connected")
	m.SetRecords(m.record("far", ns, far.name, ""))
	m.awaitRunning("far", "1.8.0")
	Contains(t, m.Routed("far", "2.0.0", action.Refused).Message, "does not allow the repository", "charts/portal")

	signer := m.registry.Cosign()
	far.write("verify/vendor.pub", signer.Public)
	allow("~/*", "verify: {cosignKey: vendor}")
	shown := gjson.Parse(m.wantExit(0, "version", "show", m.product+":2.0.0", "-o", "json"))
	signer.Sign(m.product+"@"+shown.Get("digest").Str, true)
	signer.Sign(shown.Get("images.web").Str, true)
	signer.Sign(shown.Get("images.worker").Str, true)
	a := m.Routed("far", "2.0.0", action.Planning)
	m.AwaitMessage(a.Id, "charts/portal:5.0.0")
	signer.Sign(shown.Get("chart").Str, true)

	// A run that is cut off needs no registry to go on.
	proceed := ns.Hold()
	m.Approve(m.Await(a.Id, action.Awaiting), action.Running)
	Eventually(t, "web is patched", func() bool { return ns.Patched("web") == 1 })
	m.registry.Fail(http.StatusBadGateway, "")
	far.Crash()
	proceed()
	m.Await(a.Id, action.Done)
	Contains(t, ns.Image(worker), "worker:0.7@sha256:")
}

func TestAChannelOffersATagOnceAHoldHasEnded(t *testing.T) {
	p := startSite(t, "[{id: harbour, hold: a migration of its own}]")
	p.ns.Deploy("deployment/other", fmt.Sprintf("{containers: [{name: portal, image: %q}]}", p.ns.Image(portal)))
	const other = "- {id: other, executor: {kubernetes: {workloads: [deployment/other]}}}\n"
	p.SetRecords(other + "- {id: harbour, hold: a migration of its own}")
	p.registry.Push("portal:1.1.0")
	p.channel("every: 1s")
	offered := func(id string) *pb.Release {
		Eventually(t, id+" is offered the tag", func() bool { return len(p.Actions(id)) > 0 })
		return p.AwaitRelease(p.Actions(id)[0].Release, release.Awaiting)
	}
	if first := offered("other"); release.Size(first) != 1 || len(first.OnHold) != 1 {
		t.Fatalf("%v", first)
	}
	p.SetRecords(other + "- {id: harbour}")
	second := offered("harbour")

	// A hold that comes after the approval counts too.
	p.SetRecords(other + "- {id: harbour, hold: not after all}")
	p.VoteRelease(p.Admin, second)
	Contains(t, p.Await(p.Actions("harbour")[0].Id, action.Cancelled).Message, "on hold: not after all")
}
