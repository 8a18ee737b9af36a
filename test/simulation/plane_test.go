package simulation

import (
	"context"
	"fmt"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/trace/noop"
	"google.golang.org/grpc"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/config/home"
	"github.com/fleetlane/fleetlane/internal/config/live"
	"github.com/fleetlane/fleetlane/internal/mesh"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	"github.com/fleetlane/fleetlane/internal/server"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/internal/web/client"
)

// farOperator dials out, through the gateway.
const farOperator = "operator-far"

// processes are the control plane's, in the order in which they start.
var processes = []string{
	service.Approver,
	service.Operator,
	service.Inbox,
	service.Lane,
	service.Router,
	service.Gateway,
}

// plane is the real services, each as `fleetlane serve` runs it.
type plane struct {
	*Plane
	network *network
	// running has a way to stop each process that runs.
	running map[string]func()
	// farDir and invitation are the remote operator's.
	farDir     home.Dir
	invitation string

	router    pb.RouterServiceClient
	approver  pb.ApprovalServiceClient
	customers pb.CustomerServiceClient
}

func preparePlane(t *testing.T, n *network) *plane {
	p := &plane{Plane: Prepare(t, ""), network: n, running: map[string]func(){}, farDir: home.Dir(t.TempDir())}
	p.Remove("fleet/defaults.yaml")
	p.Write("kubeconfig", fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: model,
  clusters: [{name: model, cluster: {server: "http://%s"}}], contexts: [{name: model, context: {cluster: model}}]}`,
		clusterAddress))
	p.router = pb.NewRouterServiceClient(p.dial(service.Router))
	p.customers = pb.NewCustomerServiceClient(p.dial(service.Router))
	p.approver = pb.NewApprovalServiceClient(p.dial(service.Approver))
	t.Cleanup(func() {
		for name := range p.running {
			p.stop(name)
		}
	})
	return p
}

// dial calls a service as the gateway does.
func (p *plane) dial(name string) *grpc.ClientConn {
	identity := Must(mesh.LoadIdentity(p.Dir.PKI().Identity(service.Gateway), service.Gateway))(p.T)
	conn := Must(identity.Dial(name, service.DefaultAddress[name], noop.NewTracerProvider(),
		grpc.WithContextDialer(p.network.Dial), grpc.WithUnaryInterceptor(withDeadline)))(p.T)
	p.T.Cleanup(func() { _ = conn.Close() })
	return conn
}

func withDeadline(
	ctx context.Context,
	method string,
	request, reply any,
	conn *grpc.ClientConn,
	invoke grpc.UnaryInvoker,
	options ...grpc.CallOption,
) error {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	return invoke(ctx, method, request, reply, conn, options...)
}

// as returns the context of a person's calls.
func (p *plane) as(person client.Client) context.Context {
	return mesh.WithBearer(context.Background(), person.Token)
}

func (p *plane) runs(name string) bool { return p.running[name] != nil }

func (p *plane) start(name string) {
	if p.runs(name) {
		return
	}
	ctx, cancel := context.WithCancel(live.Polling(context.Background()))
	ended := make(chan struct{})
	p.running[name] = func() {
		cancel()
		<-ended
	}
	go func() {
		defer close(ended)
		if err := p.serve(ctx, name); err != nil {
			p.T.Errorf("the %s ended with: %v", name, err)
		}
	}()
	synctest.Wait()
}

func (p *plane) serve(ctx context.Context, name string) error {
	cfg := server.Config{Dir: p.Dir, Network: p.network, Kubeconfig: p.Dir.Path("kubeconfig")}
	if name != farOperator {
		return server.Serve(ctx, name, cfg)
	}
	cfg.Dir = p.farDir
	gateway := "http://" + service.DefaultAddress[service.Gateway]
	return server.Connect(ctx, name, cfg, server.Connection{Gateway: gateway, Invitation: p.invitation})
}

func (p *plane) stop(name string) {
	if stop := p.running[name]; stop != nil {
		delete(p.running, name)
		stop()
	}
}

// startAll starts the control plane, and has the remote operator join it.
func (p *plane) startAll() {
	for _, name := range processes {
		p.start(name)
	}
	remotes := pb.NewRemoteServiceClient(p.dial(service.Router))
	request := &pb.InviteOperatorRequest{Name: farOperator}
	p.invitation = Must(remotes.InviteOperator(p.as(p.Admin), request, grpc.WaitForReady(true)))(p.T).Invitation
	p.start(farOperator)
}

// edit replaces a file. It is stamped by the fake clock, on which each edit has a moment of its own.
func (p *plane) edit(name, content string) {
	time.Sleep(time.Millisecond)
	p.Write(name, content)
	Check(p.T, os.Chtimes(p.Dir.Path(name), time.Now(), time.Now()))
}
