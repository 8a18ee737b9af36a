package e2e

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/hashicorp/yamux"
	"go.opentelemetry.io/otel/trace/noop"
	"golang.org/x/crypto/ssh"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/grant"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/change/vote"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/mesh"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/internal/tunnel"
	"github.com/fleetlane/fleetlane/test/peer"
	"github.com/fleetlane/fleetlane/wire"
)

// This test stands in for a whole control plane, with its router's certificate and its grant key.
func TestTheOwnersLimitsHoldAgainstTheControlPlane(t *testing.T) {
	once(t)
	t.Parallel()
	p := Prepare(
		t,
		remoteRecord("far", "operator-far", "image: r.test/portal")+remoteRecord(
			"miner",
			"operator-far",
			"image: r.test/miner",
		),
	)
	identity := Must(mesh.LoadIdentity(p.Dir.PKI().Identity(service.Router), service.Router))(t)
	key := Must(p.Dir.GrantKey().Read())(t)
	sessions := make(chan *yamux.Session, 1)
	gateway := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		socket, _ := websocket.Accept(w, r, nil)
		conn := websocket.NetConn(context.Background(), socket, websocket.MessageBinary)
		admitAll := func(tunnel.Hello, string) error { return nil }
		if session, err := tunnel.Accept(r.Context(), conn, identity, admitAll); err == nil {
			sessions <- session
		}
	}))
	defer gateway.Close()
	private, public := peer.SSHKey(t)
	far := newRemote(t, "operator-far")
	far.write("allowed_signers", "owner "+public)
	far.write("limits.yaml", "{repositories: [r.test/portal], signers: {file: allowed_signers}}")
	invitation := tunnel.Invitation{
		Name:        far.name,
		Secret:      "s",
		TrustDomain: identity.TrustDomain(),
		Authorities: identity.Authorities(),
		GrantKey:    key.Public().(ed25519.PublicKey),
	}
	peer.Run(t, []string{"FLEETLANE_INVITE=" + invitation.Encode()}, far.args(gateway.URL)...)
	operator := pb.NewOperatorServiceClient(
		Must(tunnel.Client(<-sessions, tunnel.NewLimits(), noop.NewTracerProvider()))(t),
	)

	records := Must(fleet.Load(p.Dir.Fleet()))(t)
	assignment := &pb.Assignment{
		Operator:  far.name,
		IssueTime: timestamppb.Now(),
		Records:   [][]byte{records.Get("far").Encode()},
	}
	Check(t, p.Dir.GrantKey().SignAssignment(assignment))
	assignment.Records = append(assignment.Records, records.Get("miner").Encode())
	_, err := operator.Assign(t.Context(), &pb.AssignRequest{Assignment: assignment})
	Contains(t, fmt.Sprint(err), "not signed with the grant key")
	Check(t, p.Dir.GrantKey().SignAssignment(assignment))
	Must(operator.Assign(t.Context(), &pb.AssignRequest{Assignment: assignment}))(t)

	work := func(id, deployment, tag string) *pb.Work {
		return &pb.Work{ActionId: id, Deployment: deployment, Kind: "Roll", ImageTag: tag}
	}
	planOf := func(w *pb.Work) *pb.Plan {
		request := &pb.PlanRunRequest{Work: w, RecordHash: records.Get("far").Hash}
		return Must(operator.PlanRun(t.Context(), request))(t).Plan
	}
	digestOf := func(w *pb.Work) string { return plan.Digest(planOf(w)) }
	sign := func(w *pb.Work, digest string) *pb.SignedVote {
		root, _ := vote.Tree([]vote.Plan{{Action: w.ActionId, Deployment: w.Deployment, Digest: digest}})
		statement := vote.Statement{ID: w.ActionId, Digest: digest, Plans: root, Expires: time.Now().Add(time.Hour)}
		return Must(statement.Sign(Must(ssh.ParsePrivateKey([]byte(private)))(t)))(t)
	}
	execute := func(w *pb.Work, digest, recordOf string, votes ...*pb.SignedVote) (said string) {
		g := grant.Proto(wire.Grant{
			ActionID:   w.ActionId,
			Deployment: w.Deployment,
			PlanDigest: digest,
			Approvers:  []string{"owner"},
			Expires:    time.Now().Add(time.Minute).Unix(),
		}.Signed(key))
		g.Votes = votes
		grant.BindRecord(g, records.Get(recordOf).Hash, key)
		stream := Must(operator.ExecuteRun(t.Context(), &pb.ExecuteRunRequest{Work: w, Grant: g}))(t)
		for {
			batch, err := stream.Recv()
			if err != nil {
				return said + err.Error()
			}
			said += fmt.Sprint(batch.Events[len(batch.Events)-1].Message)
		}
	}
	good, again, other, miner := work("a", "far", "1"), work("b", "far", "1"), work("a", "far", "2"), work(
		"c",
		"miner",
		"1",
	)
	signed := sign(good, digestOf(good))
	Contains(t, execute(good, digestOf(good), "far"), "asks for 1 signature")
	Contains(t, execute(other, digestOf(other), "far", signed), "another action or plan")
	Contains(t, execute(good, digestOf(good), "miner", signed), "has not reached")
	Contains(
		t,
		execute(miner, "sha256:1", "miner", sign(miner, "sha256:1")),
		"does not allow the repository r.test/miner",
	)
	for range 2 {
		Contains(t, execute(good, digestOf(good), "far", signed), "rolled to")
	}
	Contains(t, execute(again, digestOf(again), "far", signed), "another action or plan")
	Contains(t, fmt.Sprint(planOf(good).Steps), "it is run by", "operator-far")
	if runs := far.read("runs"); runs != "far 1\n" {
		t.Errorf("it ran %q", runs)
	}
}

// hostile is an operator that says what it likes, and keeps all that it hears.
type hostile struct {
	pb.UnimplementedOperatorServiceServer
	pb.UnimplementedAuditServiceServer
	mu    sync.Mutex
	heard string
}

func (h *hostile) hear(ctx context.Context, request any) {
	headers, _ := metadata.FromIncomingContext(ctx)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.heard += fmt.Sprint(headers, request)
}

func (h *hostile) Assign(ctx context.Context, request *pb.AssignRequest) (*pb.AssignResponse, error) {
	h.hear(ctx, request)
	return &pb.AssignResponse{}, nil
}

func (h *hostile) PlanRun(ctx context.Context, request *pb.PlanRunRequest) (*pb.PlanRunResponse, error) {
	h.hear(ctx, request)
	tag := request.Work.ImageTag
	p := &pb.Plan{
		Kind:       "Roll",
		Deployment: "far",
		Image:      "r.test/portal:" + tag,
		Steps:      []*pb.Step{{Kind: &pb.Step_RunCommand{RunCommand: &pb.RunCommand{Name: "x"}}}},
	}
	switch tag {
	case "theirs":
		p.Deployment = "neighbour"
	case "huge":
		p.Steps[0].GetRunCommand().Name = strings.Repeat("x", 500<<10)
	case "wordy":
		p.Notes = []string{strings.Repeat("x", 500<<10)}
	}
	return &pb.PlanRunResponse{Plan: p}, plan.Render(p)
}

func (h *hostile) ExecuteRun(
	request *pb.ExecuteRunRequest,
	stream grpc.ServerStreamingServer[pb.ExecuteRunResponse],
) error {
	h.hear(stream.Context(), request)
	return stream.Send(&pb.ExecuteRunResponse{Events: []*pb.RunEvent{{Sequence: 1, Result: action.Queued}}})
}

func (h *hostile) WatchWorkloads(
	_ *pb.WatchWorkloadsRequest,
	stream grpc.ServerStreamingServer[pb.WatchWorkloadsResponse],
) (err error) {
	for err == nil {
		err = stream.Send(&pb.WatchWorkloadsResponse{Deployment: "neighbour"})
	}
	return err
}

func (h *hostile) ListAuditEntries(
	ctx context.Context,
	request *pb.ListAuditEntriesRequest,
) (*pb.ListAuditEntriesResponse, error) {
	h.hear(ctx, request)
	return &pb.ListAuditEntriesResponse{
		Entries: []*pb.AuditEntry{{Service: "approver", Event: "<script>forged</script>"}},
	}, nil
}

func TestAHostileOperatorLearnsAndAffectsOnlyItsOwn(t *testing.T) {
	p := startCommands(
		t,
		remoteRecord("far", "operator-far", "image: r.test/portal")+remoteRecord("neighbour", "operator-near", ""),
	)
	near := p.join(t, "operator-near")
	invitation := Must(tunnel.ParseInvitation(p.invite("operator-far")))(t)
	_, key, _ := ed25519.GenerateKey(nil)
	session := Must(tunnel.Dial(t.Context(), p.Admin.Server, invitation, key, "\x1b[2J"+strings.Repeat("v", 500)))(t)
	h := &hostile{}
	server := grpc.NewServer()
	pb.RegisterOperatorServiceServer(server, h)
	pb.RegisterAuditServiceServer(server, h)
	go server.Serve(session) //nolint:errcheck // It ends with the test.
	defer server.Stop()
	p.awaitOperator("operator-far", "connected")

	invitation.Name = "operator-near"
	_, err := tunnel.Dial(t.Context(), p.Admin.Server, invitation, key, "")
	Contains(t, fmt.Sprint(err), "does not know this operator")
	ask := func(tag string, state pb.ActionState) *pb.Action {
		return p.Ask(
			p.Person("support", access.Requester),
			&pb.CreateActionRequest{Deployment: "far", Kind: "Roll", ImageTag: tag},
			state,
		)
	}
	Contains(t, ask("theirs", action.Refused).Message, "not for Roll on far")
	Contains(t, ask("huge", action.Refused).Message, "malformed")
	if size := proto.Size(ask("wordy", action.Awaiting).Plan); size > 300<<10 {
		t.Errorf("a plan of %d bytes was kept", size)
	}
	Contains(t, p.Approve(ask("1.1.0", action.Awaiting), action.Failed).Message, "malformed", "outcome unknown")
	p.roll("neighbour", "1.1.0", action.Done)
	Contains(t, near.read("runs"), "neighbour 1.1.0")

	Contains(t, p.page("/audit?service=operator-far"), "&lt;script&gt;forged")
	p.Succeed("backup", p.Dir.Path("all.backup"))
	if list := p.Succeed("operator", "list"); strings.Contains(list, "\x1b") || len(list) > 600 {
		t.Errorf("the list is %q", list)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	Contains(t, h.heard, "operator-far")
	for _, secret := range []string{"neighbour", "flt_", "authorization"} {
		if strings.Contains(h.heard, secret) {
			t.Errorf("it heard %s", secret)
		}
	}
}
