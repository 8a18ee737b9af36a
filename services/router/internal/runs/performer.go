package runs

import (
	"context"
	"fmt"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/mesh"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	"github.com/fleetlane/fleetlane/internal/store/stored"
)

// performer is the service that plans and runs an action: an operator, or the lane.
// Each call may be repeated for the same action.
type performer interface {
	plan(ctx context.Context, work *pb.Work, record *fleet.Record) (*pb.Plan, error)
	// execute starts the run, or joins it if grant is nil, and returns a source of its later events.
	execute(ctx context.Context, a *stored.Action, grant *pb.Grant) (next func() ([]*pb.RunEvent, error), err error)
	// cancel stops the run, or keeps it from starting, and returns its remaining events.
	cancel(ctx context.Context, id, reason string, after uint64) ([]*pb.RunEvent, error)
}

// workFor returns what a's performer is told. A release's reason is about all its members, so it may name
// other customers, and does not leave the control plane.
func workFor(a *pb.Action) *pb.Work {
	work := action.Work(a)
	if a.Origin == action.OriginRelease {
		work.Reason = "part of release " + a.Release
	}
	return work
}

// performerName returns the service that is to run a.
func performerName(a *pb.Action, record *fleet.Record) string {
	if kind.TraitsOf(a).OnLane {
		return service.Lane
	}
	return record.Executor.Operator
}

func (s *Driver) performer(name string) (performer, error) {
	if name == service.Lane {
		return lane{s.cfg.Lane}, nil
	}
	if client, known := s.cfg.Operators.Lookup(name); known {
		return operator{client}, nil
	}
	if s.cfg.Remotes.Has(name) {
		return nil, mesh.Delayed(fmt.Errorf("%s is not connected", name))
	}
	return nil, status.Errorf(
		codes.FailedPrecondition,
		"the router has no address for %s; start it with --peer %[1]s=HOST:PORT, or run `fleetlane operator invite %[1]s`",
		name,
	)
}

// eventful is an answer in a stream of a run's events.
type eventful[A any] interface {
	*A
	GetEvents() []*pb.RunEvent
}

func eventsOf[A any, B eventful[A]](stream grpc.ServerStreamingClient[A]) func() ([]*pb.RunEvent, error) {
	return func() ([]*pb.RunEvent, error) {
		answer, err := stream.Recv()
		return B(answer).GetEvents(), err
	}
}

type operator struct{ client pb.OperatorServiceClient }

func (o operator) plan(ctx context.Context, work *pb.Work, record *fleet.Record) (*pb.Plan, error) {
	response, err := o.client.PlanRun(ctx, &pb.PlanRunRequest{Work: work, RecordHash: record.AssignedHash()})
	return response.GetPlan(), err
}

func (o operator) execute(
	ctx context.Context,
	a *stored.Action,
	grant *pb.Grant,
) (func() ([]*pb.RunEvent, error), error) {
	stream, err := o.client.ExecuteRun(ctx, &pb.ExecuteRunRequest{
		Work:           workFor(a.Action),
		Release:        a.Action.Release,
		Grant:          grant,
		AfterSequence:  a.RunSequence,
		ConfirmsClaims: true,
		Claim:          a.Claim,
	})
	return eventsOf(stream), err
}

func (o operator) cancel(ctx context.Context, id, reason string, after uint64) ([]*pb.RunEvent, error) {
	response, err := o.client.CancelRun(ctx, &pb.CancelRunRequest{ActionId: id, Reason: reason, AfterSequence: after})
	return response.GetEvents(), err
}

type lane struct{ client pb.ControlLaneServiceClient }

func (l lane) plan(ctx context.Context, work *pb.Work, _ *fleet.Record) (*pb.Plan, error) {
	response, err := l.client.PlanOperation(ctx, &pb.PlanOperationRequest{Work: work})
	return response.GetPlan(), err
}

func (l lane) execute(ctx context.Context, a *stored.Action, grant *pb.Grant) (func() ([]*pb.RunEvent, error), error) {
	request := &pb.ExecuteOperationRequest{Work: workFor(a.Action), Grant: grant, AfterSequence: a.RunSequence}
	stream, err := l.client.ExecuteOperation(ctx, request)
	return eventsOf(stream), err
}

func (l lane) cancel(ctx context.Context, id, reason string, after uint64) ([]*pb.RunEvent, error) {
	response, err := l.client.CancelOperation(
		ctx,
		&pb.CancelOperationRequest{ActionId: id, Reason: reason, AfterSequence: after},
	)
	return response.GetEvents(), err
}
