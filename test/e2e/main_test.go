// Package e2e tests the fleetlane binary from outside: each service is a
// process of its own, among real peers.
package e2e

import (
	"flag"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"testing"

	"google.golang.org/grpc"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/config/home"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/test/peer"
)

var onPostgres = flag.Bool("postgres", false, "keep the ledgers in PostgreSQL")

var waitForReady = grpc.WaitForReady(true)

var ofRelease = flag.Bool("released", false, "test the last release, to see that a new test fails on it")

var current = peer.Build("cmd/fleetlane")

// fleetlane returns the program under test.
func fleetlane(t testing.TB) string {
	if *ofRelease {
		return peer.Released(t)
	}
	return current(t)
}

func TestMain(m *testing.M) {
	defer peer.StopShared()
	m.Run()
}

// plane is a control plane whose services are processes.
type plane struct {
	*Plane
	services map[string]*peer.Process
	env      []string
}

func startPlane(t *testing.T, prepared *Plane, env ...string) *plane {
	t.Helper()
	return startPlaneOf(t, fleetlane(t), prepared, env...)
}

func startPlaneOf(t *testing.T, program string, prepared *Plane, env ...string) *plane {
	t.Helper()
	if *onPostgres {
		env = append(slices.Clip(env), "FLEETLANE_LEDGER="+peer.Database(t))
	}
	p := &plane{prepared, map[string]*peer.Process{}, env}
	endpoints := home.Endpoints{}
	for _, name := range service.All {
		endpoints[name] = peer.Address()
	}
	endpoints[service.Gateway] = "http://" + endpoints[service.Gateway]
	p.Admin.Server = endpoints[service.Gateway]
	Check(t, p.Dir.WriteEndpoints(endpoints))
	serve := func(name string) { p.services[name] = peer.Run(t, env, program, "serve", name, "--dir", string(p.Dir)) }
	for _, name := range service.All {
		if name != service.Router {
			serve(name)
		}
	}
	// A router that has just found no approver fails a request until it tries again, which no readiness shows.
	p.services[service.Approver].Await(t, func() bool { return peer.Listens(endpoints[service.Approver]) })
	serve(service.Router)
	p.awaitReady()
	return p
}

func (p *plane) awaitReady() {
	p.T.Helper()
	for _, process := range p.services {
		process.Await(p.T, func() bool { return peer.Status(p.Admin.Server+"/readyz") == http.StatusOK })
	}
}

// site is a control plane with a registry and a namespace. Its install "harbour" runs portal:1.0.0.
type site struct {
	*plane
	registry *peer.Registry
	ns       peer.Namespace
}

const portal = "deployment/portal"

func startSite(t *testing.T, records string, env ...string) *site {
	t.Helper()
	t.Parallel()
	return startSiteOf(t, fleetlane(t), records, env...)
}

func startSiteOf(t *testing.T, program, records string, env ...string) *site {
	t.Helper()
	s := &site{registry: peer.StartRegistry(t), ns: peer.SharedCluster(t).Namespace(t)}
	s.ns.Deploy(portal, fmt.Sprintf("{containers: [{name: portal, image: %q}]}", s.registry.Push("portal:1.0.0")))
	prepared := Prepare(t, records)
	prepared.Write(
		"fleet/defaults.yaml",
		fmt.Sprintf("image: %s/portal\nexecutor: {kubernetes: {namespace: %s, workloads: [%s]}}", s.registry.Host,
			s.ns.Name, portal),
	)
	s.plane = startPlaneOf(
		t,
		program,
		prepared,
		append(env, "KUBECONFIG="+s.ns.Kubeconfig, "DOCKER_CONFIG="+s.registry.Keychain)...)
	return s
}

// agentEnv returns the settings of harbour's agent.
func (s *site) agentEnv(version string) []string {
	return append([]string{
		"Hosting__Deployment=harbour",
		"Hosting__ReportTo=" + s.Admin.Server,
		"Hosting__ControlInbox__Secret=" + string(Must(s.Dir.Keys().Get("fleet"))(s.T)),
		"SelfUpdate__Registry=" + s.registry.Host,
		"SelfUpdate__PortalRepository=portal",
		"SelfUpdate__CurrentVersion=" + version,
	}, s.env...)
}

// once skips a test that chooses its own back end, when the others run for the second time.
func once(t *testing.T) {
	if *onPostgres {
		t.Skip("it does not depend on -postgres")
	}
}

// command runs the program under test on the plane's directory, and returns its output and exit code.
func (p *plane) command(args ...string) (output string, code int) {
	return peer.Exec(p.T, p.env, append([]string{fleetlane(p.T), "--dir", string(p.Dir)}, args...)...)
}

// wantExit is like [plane.command], and fails the test unless the exit code is the given one.
func (p *plane) wantExit(want int, args ...string) string {
	p.T.Helper()
	output, code := p.command(args...)
	if code != want {
		p.T.Fatalf("%s exited with %d, want %d:\n%s", args, code, want, output)
	}
	return output
}

// restartWith kills a service, and starts it again with further settings in its environment.
func (p *plane) restartWith(name string, env ...string) {
	p.services[name].Env = slices.Concat(p.services[name].Env, env)
	p.services[name].Crash()
	p.awaitReady()
}

// startCommands runs a control plane whose records roll with a command, on the default back end only.
func startCommands(t *testing.T, records string, env ...string) *plane {
	t.Helper()
	once(t)
	t.Parallel()
	return startPlane(t, Prepare(t, records), env...)
}

// numbered returns the records d0, d1 and so on, each with the further settings.
func numbered(n int, settings string) (records string) {
	for i := range n {
		records += fmt.Sprintf("- {id: d%d, %s}\n", i, settings)
	}
	return records
}

// roll asks for a Roll, approves it, and waits until it is in a state.
func (p *plane) roll(deployment, tag string, state pb.ActionState) *pb.Action {
	p.T.Helper()
	request := &pb.CreateActionRequest{Deployment: deployment, Kind: "Roll", ImageTag: tag}
	return p.Approve(p.Ask(p.Person("support", access.Requester), request, action.Awaiting), state)
}

// page returns the HTML of one of the console's pages, as the admin sees it.
func (p *plane) page(path string) string {
	v := peer.NewVisitor(p.T)
	v.Post(p.Admin.Server+"/auth/token", url.Values{"token": {p.Admin.Token}})
	return v.Get(p.Admin.Server + path)
}
