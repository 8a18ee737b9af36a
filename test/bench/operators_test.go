package bench

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/internal/tunnel"
	"github.com/fleetlane/fleetlane/test/peer"
	"github.com/fleetlane/fleetlane/wire"
)

// idleOperator takes its records, and has nothing to report.
type idleOperator struct {
	pb.UnimplementedOperatorServiceServer
}

func (idleOperator) Assign(context.Context, *pb.AssignRequest) (*pb.AssignResponse, error) {
	return &pb.AssignResponse{}, nil
}

func (idleOperator) WatchWorkloads(
	_ *pb.WatchWorkloadsRequest,
	stream grpc.ServerStreamingServer[pb.WatchWorkloadsResponse],
) error {
	<-stream.Context().Done()
	return nil
}

// stayConnected dials again at once, which is harder on the control plane than a real operator's backoff.
func stayConnected(
	b *testing.B,
	gateway string,
	invitation tunnel.Invitation,
	server *grpc.Server,
	sessions *atomic.Int32,
) {
	_, key, _ := ed25519.GenerateKey(nil) // It cannot fail.
	for ; b.Context().Err() == nil; time.Sleep(100 * time.Millisecond) {
		if session, err := tunnel.Dial(b.Context(), gateway, invitation, key, "bench"); err == nil {
			invitation.Secret = ""
			sessions.Add(1)
			_ = server.Serve(session) // It ends with the line.
		}
	}
}

func BenchmarkOperators(b *testing.B) {
	const operators = 1000
	var records strings.Builder
	for i := range operators {
		fmt.Fprintf(&records, "- {id: d%d, executor: {operator: operator-o%[1]d}}\n", i)
	}
	p := Prepare(b, records.String())
	process := startProcess(b, p)
	var invitations []tunnel.Invitation
	for i := range operators {
		invited := &pb.InviteOperatorResponse{}
		Check(
			b,
			p.Admin.Post(
				b.Context(),
				fmt.Sprintf("/v1/operators/operator-o%d:invite", i),
				&pb.InviteOperatorRequest{},
				invited,
			),
		)
		invitations = append(invitations, Must(tunnel.ParseInvitation(invited.Invitation))(b))
	}
	before := memory(b, process, "RssAnon")

	line := peer.StartProxy(b, strings.TrimPrefix(p.Admin.Server, "http://"))
	server := grpc.NewServer()
	defer server.Stop()
	pb.RegisterOperatorServiceServer(server, idleOperator{})
	var sessions atomic.Int32
	awaitAll := func(times int32) {
		Eventually(b, "all are connected", func() bool {
			time.Sleep(200 * time.Millisecond)
			return sessions.Load() >= times*operators &&
				strings.Count(p.Succeed("operator", "list"), " connected ") == operators
		})
	}
	for _, invitation := range invitations {
		go stayConnected(b, "http://"+line.Address, invitation, server, &sessions)
		time.Sleep(5 * time.Millisecond)
	}
	awaitAll(1)
	time.Sleep(30 * time.Second)
	atMost(
		"the control plane's memory for an idle operator, KiB",
		(memory(b, process, "RssAnon")-before)*1024/operators,
		200,
	)

	var reconnected atomic.Bool
	var slowest float64
	var hooks sync.WaitGroup
	hooks.Go(func() {
		for ; !reconnected.Load(); time.Sleep(20 * time.Millisecond) {
			url := p.Admin.Server + wire.HookPath + wire.TargetBuilds
			slowest = max(slowest, milliseconds(func() { postSigned(b, url, fleetKey(p), announcement(0, portal)) }))
		}
	})
	figure("all have connected again after a cut, s", milliseconds(func() {
		line.Cut()
		awaitAll(2)
	})/1000)
	reconnected.Store(true)
	hooks.Wait()
	figure("the slowest hook meanwhile, ms", slowest)
}
