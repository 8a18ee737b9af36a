package faults

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc"

	agentv1 "github.com/fleetlane/fleetlane/gen/fleetlane/agent/v1"
	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/config/home"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/internal/web"
	"github.com/fleetlane/fleetlane/test/peer"
)

const agent = "agent"

// replica is one process, behind a network of its own.
type replica struct {
	*peer.Process
	name, program, address, metrics, orders string
	network                                 *peer.Proxy
	// armed is the point at which it has been told to die, or "".
	armed string
}

// rig is a control plane of processes, a namespace of workloads, and an install at the end of a lane.
type rig struct {
	*Plane
	ns       peer.Namespace
	replicas []*replica
	// front balances over the gateways.
	front *peer.Proxy
	// database and its network are nil on bbolt.
	database        *peer.Postgres
	databaseNetwork *peer.Proxy
	history         *history
	// injected counts the faults that have taken effect, by kind.
	injected map[string]int
	// released is true while some process runs the last release, which refuses fields that it does not know.
	released atomic.Bool
	// program is what a new replica runs.
	program string

	registry *peer.Registry
	// pushed has a func() for each tag, which pushes it once.
	pushed sync.Map
	// cluster stands between the operator and the API server.
	cluster    *peer.Outage
	kubeconfig string
	// gitNetwork is nil until there is an install in Git.
	gitNetwork *peer.Proxy
	records    string
	// workloads has the repository of each install that is patched.
	workloads map[string]string
	// env is that of the services, and heard the file with all that the remote operator was told.
	env   []string
	heard string
}

func startRig(t testing.TB, onPostgres bool, env ...string) *rig {
	return startRigOf(t, instrumented(t), onPostgres, env...)
}

// startRigOf runs a program in place of the one under test, until [rig.upgrade].
func startRigOf(t testing.TB, program string, onPostgres bool, env ...string) *rig {
	r := &rig{ns: peer.SharedCluster(t).Namespace(t), front: peer.StartProxy(t), history: newHistory()}
	r.registry = peer.StartRegistry(t)
	env = append(env, "DOCKER_CONFIG="+r.registry.Keychain, "TMPDIR="+t.TempDir())
	r.env = env
	r.injected = map[string]int{}
	r.program = program
	r.released.Store(program != instrumented(t))
	r.workloads = map[string]string{}
	instance := r.newReplica(t, agent)
	records := fmt.Sprintf(
		"- {id: instance, url: 'http://%s', controlLaneKeySecret: instance, executor: {timeout: 10s}, approval: "+
			"{selfApproval: true}}\n",
		instance.network.Address,
	)
	for id, more := range map[string]string{
		"a": "", "b": "", "c": "", pinned: "pinnedImageTag: " + pinnedTag, "canary": "labels: {wave: first}", "main": "labels: {wave: second}",
	} {
		r.ns.Deploy("deployment/"+id, "{containers: [{name: portal, image: '"+r.repository()+":0.0.0'}]}")
		r.workloads[id] = r.repository()
		records += fmt.Sprintf(
			"- {id: %s, executor: {kubernetes: {namespace: %s, workloads: [deployment/%[1]s]}}, %[3]s}\n",
			id,
			r.ns.Name,
			more,
		)
	}
	r.records = records
	r.Plane = Prepare(t, records)
	r.Write("fleet/defaults.yaml", "image: "+r.repository())
	r.kubeconfig, r.cluster = r.ns.Unreliable()
	r.Admin.Server = "http://" + r.front.Address
	Check(t, r.Dir.WriteEndpoints(home.Endpoints{service.Gateway: r.Admin.Server}))
	r.Succeed("key", "generate", "instance")

	args := []string{"--dir", string(r.Dir), "--kubeconfig", r.kubeconfig}
	copies := 1
	if onPostgres {
		r.database = peer.StartPostgres(t)
		server := Must(url.Parse(r.database.URL))(t)
		r.databaseNetwork = peer.StartProxy(t, server.Host)
		server.Host = r.databaseNetwork.Address
		args = append(args, "--ledger", server.String())
		copies = 2
	}
	for _, name := range slices.Repeat(service.All, copies) {
		if p := r.newReplica(t, name); name != service.Gateway {
			args = append(args, "--peer", name+"="+p.network.Address)
		}
	}
	for _, p := range r.replicas[1:] {
		p.start(
			t,
			env,
			slices.Concat([]string{"serve", p.name, "--listen", p.address, "--metrics-listen", p.metrics}, args),
		)
	}
	r.balance(nil)
	instance.start(t, []string{
		"Hosting__Deployment=instance",
		"Hosting__ReportTo=" + r.Admin.Server,
		"ControlLane__Key=" + string(Must(r.Dir.Keys().Get("instance"))(t)),
		"ControlLane__GrantKeys=" + ReadFile(t, string(r.Dir.GrantPublicKeys())),
		"ControlLane__Operations__0__Name=Flush",
		"ControlLane__Operations__0__Address=" + serveOperation(t, r.history),
	}, []string{agent, "--dir", t.TempDir(), "--listen", instance.address})
	Eventually(t, "the plane is ready", func() bool { return peer.Status(r.Admin.Server+"/readyz") == http.StatusOK })
	return r
}

// upgrade replaces one process after another with the program under test, in the order that the manual gives.
func (r *rig) upgrade(between func(name string)) {
	r.program = instrumented(r.T)
	for _, name := range []string{service.Approver, service.Operator, service.Lane, service.Inbox, service.Router, service.Gateway, agent} {
		for _, p := range r.named(name) {
			p.program = r.program
			p.Args[0] = r.program
			p.restart(r.T)
		}
		between(name)
	}
	r.released.Store(false)
}

func (r *rig) repository() string { return r.registry.Host + "/portal" }

// push makes sure that the registry has a tag. Pushing it again would change plans.
func (r *rig) push(tag string) {
	once, _ := r.pushed.LoadOrStore(tag, sync.OnceFunc(func() { r.registry.Push("portal:" + tag) }))
	once.(func())()
}

func (r *rig) newReplica(t testing.TB, name string) *replica {
	p := &replica{
		name:    name,
		program: r.program,
		address: peer.Address(),
		metrics: peer.Address(),
		orders:  filepath.Join(t.TempDir(), "orders"),
	}
	p.network, r.replicas = peer.StartProxy(t, p.address), append(r.replicas, p)
	return p
}

func (p *replica) start(t testing.TB, env, args []string) {
	Check(t, os.WriteFile(p.orders, nil, 0o600))
	p.Process = peer.Run(
		t,
		append(slices.Clip(env), "FAULT_FILE="+p.orders),
		append([]string{p.program}, args...)...)
	p.awaitObedience(t)
}

// restart is kill -9, and what a supervisor does next.
func (p *replica) restart(t testing.TB) {
	p.Kill()
	p.armed = ""
	Check(t, os.WriteFile(p.orders, nil, 0o600))
	p.Start()
	p.awaitObedience(t)
}

// order gives the process an order; see package inject.
func (p *replica) order(t testing.TB, order string) {
	Check(t, os.WriteFile(p.orders, []byte(order), 0o600))
	p.Signal(syscall.SIGUSR1)
	p.awaitObedience(t)
}

func (p *replica) awaitObedience(t testing.TB) {
	if p.program != instrumented(t) {
		return
	}
	Eventually(t, "the "+p.name+" listens", func() bool {
		_, err := os.Stat(p.orders)
		return err != nil || p.Exited()
	})
}

// serving reports whether the replica does its service's work, and is not a standby.
func (p *replica) serving(t testing.TB) bool {
	metrics, _ := web.Get(t.Context(), web.Client, "http://"+p.metrics+"/metrics")
	return !bytes.Contains(metrics.Body, fmt.Appendf(nil, "fleetlane_serving{name=%q} 0", p.name))
}

func (r *rig) named(names ...string) []*replica {
	return slices.DeleteFunc(slices.Clone(r.replicas), func(p *replica) bool { return !slices.Contains(names, p.name) })
}

// balance takes a gateway out of the front, as a load balancer's health check would.
func (r *rig) balance(without *replica) {
	var targets []string
	for _, p := range r.named(service.Gateway) {
		if p != without {
			targets = append(targets, p.network.Address)
		}
	}
	r.front.Target(targets...)
}

// flusher is the application's side of an operation. It notes each time that it runs.
type flusher struct {
	agentv1.UnimplementedOperationServiceServer
	history *history
}

func serveOperation(t testing.TB, h *history) (address string) {
	server := grpc.NewServer()
	listener := Must(new(net.ListenConfig).Listen(t.Context(), "tcp", peer.Address()))(t)
	agentv1.RegisterOperationServiceServer(server, flusher{history: h})
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return listener.Addr().String()
}

func (flusher) Plan(_ context.Context, r *agentv1.PlanRequest) (*agentv1.PlanResponse, error) {
	return &agentv1.PlanResponse{Steps: []*pb.Step{{Name: "flush", Command: r.Target}}, State: []byte(r.Target)}, nil
}

func (f flusher) Execute(r *agentv1.ExecuteRequest, stream grpc.ServerStreamingServer[agentv1.ExecuteResponse]) error {
	f.history.note(func(h *history) {
		h.flushes[string(r.Plan.State)] = append(h.flushes[string(r.Plan.State)], time.Now())
	})
	return stream.Send(&agentv1.ExecuteResponse{Step: 1})
}
