package remotes

import (
	"context"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/tunnel"
)

// maxGreeting bounds the connections that have not said who they are. Past it the oldest ends,
// so that strangers who say nothing keep no operator out.
const maxGreeting = 1024

// Relay implements [pb.RemoteServiceServer].
func (r *Remotes) Relay(stream grpc.BidiStreamingServer[pb.RelayRequest, pb.RelayResponse]) error {
	ctx, hangUp := context.WithCancel(stream.Context())
	defer hangUp()
	near, far := net.Pipe()
	defer context.AfterFunc(ctx, func() { _ = near.Close() })()
	var limits atomic.Pointer[tunnel.Limits] // Until it is set, the greeting's own bounds hold.
	receive := func() ([]byte, error) {
		message, err := stream.Recv()
		if l := limits.Load(); err == nil && l != nil {
			err = l.WaitBytes(ctx, len(message.Data))
		}
		return message.GetData(), err
	}
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		defer hangUp()
		tunnel.Join(far, receive, func(data []byte) error { return stream.Send(&pb.RelayResponse{Data: data}) })
	}()
	c := &connection{hangUp: hangUp, reassign: make(chan struct{}, 1)}
	session, err := r.greet(ctx, line{near, hangUp}, c)
	if err == nil {
		limits.Store(&c.remote.limits)
		r.serve(ctx, session, c)
	}
	r.detach(c)
	hangUp()
	select { // A refusal may still be on its way.
	case <-sent:
	case <-time.After(time.Second):
	}
	return nil
}

// line hangs up when it is closed, as its session does with it when the operator no longer answers.
type line struct {
	net.Conn
	hangUp context.CancelFunc
}

func (l line) Close() error {
	l.hangUp()
	return l.Conn.Close()
}

// greet admits an operator, and makes c its connection.
func (r *Remotes) greet(ctx context.Context, conn net.Conn, c *connection) (*yamux.Session, error) {
	r.mu.Lock()
	r.greeting = append(r.greeting, &c.hangUp)
	if len(r.greeting) > maxGreeting {
		(*r.greeting[0])()
		r.greeting = r.greeting[1:]
	}
	r.mu.Unlock()
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.greeting = slices.DeleteFunc(r.greeting, func(other *context.CancelFunc) bool { return other == &c.hangUp })
	}()
	return tunnel.Accept(ctx, conn, r.cfg.Identity, func(hello tunnel.Hello, key string) error {
		if r.hasTwin(ctx, hello.Name, key) {
			return errTwin
		}
		r.changing.Lock()
		defer r.changing.Unlock()
		if err := r.admit(ctx, hello, key); err != nil {
			return err
		}
		c.key = key
		return r.attach(hello, c)
	})
}

// serve lets the router call an operator, and keeps its records current, until the connection ends.
func (r *Remotes) serve(ctx context.Context, session *yamux.Session, c *connection) {
	defer session.Close()
	c.session.Store(session)
	conn, err := tunnel.Client(session, c.remote.limits, r.cfg.Tracing)
	if err != nil {
		return
	}
	defer conn.Close()
	var assigned string
	for {
		retry.Slowly(ctx, time.Minute, "assigning records to "+c.remote.name, func(ctx context.Context) error {
			now, err := r.assign(ctx, conn, c.remote.name, assigned)
			if now != "" {
				assigned = now
			}
			r.open(c, conn, err)
			return err
		})
		select {
		case <-c.reassign:
		case <-ctx.Done():
			return
		}
	}
}

// assign passes the approver's word on, unless it says the same as before. It returns what tells it from the next.
func (r *Remotes) assign(ctx context.Context, conn *grpc.ClientConn, name, before string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	signed, err := r.cfg.Approver.GetAssignment(ctx, &pb.GetAssignmentRequest{Operator: name})
	if err != nil {
		return "", err
	}
	a := signed.Assignment
	now := string(hashText(string(slices.Concat(append(a.Records, a.Key)...))))
	if now != before {
		if _, err := pb.NewOperatorServiceClient(conn).Assign(ctx, &pb.AssignRequest{Assignment: a}); err != nil {
			return "", err
		}
	}
	return now, nil
}

// watchAssignments has every connected operator's records looked at again when the approver's change.
func (r *Remotes) watchAssignments(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := r.cfg.Approver.WatchAssignments(ctx, &pb.WatchAssignmentsRequest{})
	for err == nil {
		if _, err = stream.Recv(); err == nil {
			r.reassignAll()
		}
	}
	if status.Code(err) == codes.Unimplemented { // It is an earlier release.
		retry.Sleep(ctx, time.Minute)
	}
	return err
}
