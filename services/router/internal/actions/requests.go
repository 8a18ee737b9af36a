package actions

import (
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/mesh"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/internal/telemetry"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/services/router/internal/calls"
	"github.com/fleetlane/fleetlane/services/router/internal/installs"
	"github.com/fleetlane/fleetlane/services/router/internal/routing"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

func notFound(id string) error { return status.Errorf(codes.NotFound, "there is no action %q", id) }

// CreateAction implements [pb.RouterServiceServer].
func (s *Desk) CreateAction(ctx context.Context, request *pb.CreateActionRequest) (*pb.CreateActionResponse, error) {
	a := &pb.Action{
		Id:           action.NewID(),
		Origin:       action.OriginRequest,
		RequestedBy:  mesh.Caller(ctx).Name,
		Deployment:   request.Deployment,
		Kind:         request.Kind,
		ImageTag:     request.ImageTag,
		ImageDigest:  request.ImageDigest,
		Images:       request.Images,
		Revision:     request.Revision,
		Target:       request.Target,
		Confirmation: request.Confirmation,
		Reason:       request.Reason,
		DryRun:       request.DryRun,
		BreakGlass:   request.BreakGlass,
		DeleteData:   request.DeleteData,
	}
	if err := action.CheckWork(action.Work(a)); err != nil {
		return nil, err
	}
	record := s.cfg.Fleet.Fresh().Get(a.Deployment)
	if record == nil {
		return nil, installs.NotFound(a.Deployment)
	}
	want := action.Confirmation(a.Kind, a.Deployment, a.Target)
	denied := mesh.Caller(ctx).Need(access.Requester, record.ID, record.Labels)
	switch {
	case denied != nil:
		return nil, denied
	case text.Blank(a.Reason):
		return nil, status.Error(codes.InvalidArgument,
			"an action needs a reason, for its approver and the audit journal")
	case a.Confirmation != want:
		return nil, status.Errorf(codes.InvalidArgument, "confirmation must repeat %q", want)
	}
	if err := s.cfg.Ledger.View(ctx, func(tx *ledger.Tx) error { return checkRoom(tx, a) }); err != nil {
		return nil, err
	}
	// The approver verifies the requester now, because their token is not kept.
	if !a.DryRun {
		call, cancel := context.WithTimeout(mesh.WithBearer(ctx, mesh.Bearer(ctx)), calls.Timeout)
		defer cancel()
		if _, err := s.cfg.Approver.OpenApproval(call, &pb.OpenApprovalRequest{Work: action.Work(a)}); err != nil {
			return nil, status.Errorf(status.Code(err), "the approver did not take the request: %s", calls.Message(err))
		}
	}
	return &pb.CreateActionResponse{Action: a}, s.cfg.Decide(ctx, func(t txn.Txn) error {
		if t.Records.Get(a.Deployment) == nil {
			return installs.NotFound(a.Deployment)
		}
		if err := checkRoom(t.Tx, a); err != nil {
			return err
		}
		Create(
			t, &stored.Action{Action: a, Traceparent: telemetry.Suspend(ctx)},
			action.Because("requested", a.RequestedBy, a.Reason),
		)
		return nil
	})
}

// checkRoom bounds each requester by themselves, so that nobody can crowd another out.
func checkRoom(tx *ledger.Tx, a *pb.Action) error {
	theirs := 0
	for _, other := range BriefsOf(tx, a.Deployment) {
		if other.RequestedBy == a.RequestedBy {
			theirs++
		}
	}
	if theirs >= routing.MaxOpen {
		return status.Errorf(codes.ResourceExhausted, "%s has %d open actions on %s; decide or cancel some",
			a.RequestedBy, theirs, a.Deployment)
	}
	return nil
}

func mayCancel(caller access.Principal, a *pb.Action, labels map[string]string) bool {
	return caller.On(labels) >= access.Approver || caller.On(labels) >= access.Requester && caller.Is(a.RequestedBy)
}

// CancelAction implements [pb.RouterServiceServer].
func (s *Desk) CancelAction(ctx context.Context, request *pb.CancelActionRequest) (*pb.CancelActionResponse, error) {
	if err := action.CheckReason(request.Reason); err != nil {
		return nil, err
	}
	caller := mesh.Caller(ctx)
	err := s.cfg.Decide(ctx, func(t txn.Txn) error {
		switch a := Get(t.Tx, request.Id); {
		case a == nil:
			return notFound(request.Id)
		case !mayCancel(caller, a.Action, t.Labels(a.Action.Deployment)):
			return status.Error(codes.PermissionDenied,
				"cancelling an action needs the role approver on its install, or requester there if you asked for it")
		case !action.Open(a.Action.State):
			return status.Errorf(codes.FailedPrecondition, "action %s has already ended as %s", request.Id,
				action.Name(a.Action.State))
		default:
			Stop(t, a, caller.Name, action.Because("cancelled", caller.Name, request.Reason))
			return nil
		}
	})
	if err != nil {
		return nil, err
	}
	response := &pb.CancelActionResponse{}
	err = s.watch(ctx, request.Id, func(a *pb.Action) error {
		response.Action = a
		return nil
	})
	if err == nil && response.Action.State == action.Cancelled {
		// reportEnding does this too. Doing it now refuses a vote that follows the answer.
		call, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_ = calls.CloseApproval(call, s.cfg.Approver, request.Id, action.Cancelled, response.Action.Message)
	}
	return response, err
}

// GetAction implements [pb.RouterServiceServer].
func (s *Desk) GetAction(ctx context.Context, request *pb.GetActionRequest) (*pb.GetActionResponse, error) {
	a, err := s.read(ctx, request.Id)
	if err != nil {
		return nil, err
	}
	response := &pb.GetActionResponse{Action: a}
	return response, s.cfg.Ledger.View(ctx, func(tx *ledger.Tx) error {
		response.MayCancel = mayCancel(mesh.Caller(ctx), a, s.cfg.In(tx).Labels(a.Deployment))
		return nil
	})
}

func (s *Desk) read(ctx context.Context, id string) (*pb.Action, error) {
	a, err := table.Read(ctx, s.cfg.Ledger, id)
	if err == nil && a == nil {
		err = notFound(id)
	}
	return a.GetAction(), err
}

// WatchAction implements [pb.RouterServiceServer].
func (s *Desk) WatchAction(
	request *pb.WatchActionRequest,
	stream grpc.ServerStreamingServer[pb.WatchActionResponse],
) error {
	return s.watch(
		stream.Context(),
		request.Id,
		func(a *pb.Action) error { return stream.Send(&pb.WatchActionResponse{Action: a}) },
	)
}

func (s *Desk) watch(ctx context.Context, id string, see func(*pb.Action) error) error {
	return s.cfg.Ledger.Follow(ctx, id, func() (next ledger.Next, err error) {
		a, err := s.read(ctx, id)
		if err != nil {
			return next, err
		}
		if !action.Open(a.State) {
			next = ledger.Stop
		}
		return next, see(a)
	})
}
