package lane

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/grant"
	"github.com/fleetlane/fleetlane/internal/mesh"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/runlog"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/internal/telemetry"
	"github.com/fleetlane/fleetlane/wire"
)

// PlanOperation implements [pb.ControlLaneServiceServer].
func (s *Service) PlanOperation(
	ctx context.Context,
	request *pb.PlanOperationRequest,
) (*pb.PlanOperationResponse, error) {
	if err := s.begin(ctx, request.Work, true, nil); err != nil {
		return nil, err
	}
	key := keyOf(request.Work.ActionId, true)
	if _, err := runlog.Rest(ctx, s.cfg.Ledger, key, 0); err != nil {
		return nil, err
	}
	x, err := exchanges.Read(ctx, s.cfg.Ledger, key)
	if err == nil && x.Request.Result != action.Planned {
		err = status.Error(codes.FailedPrecondition, x.Request.Message)
	}
	return &pb.PlanOperationResponse{Plan: x.GetPlan()}, err
}

// ExecuteOperation implements [pb.ControlLaneServiceServer].
func (s *Service) ExecuteOperation(
	request *pb.ExecuteOperationRequest,
	stream grpc.ServerStreamingServer[pb.ExecuteOperationResponse],
) error {
	if err := s.begin(stream.Context(), request.Work, false, request.Grant); err != nil {
		return err
	}
	return runlog.Follow(
		stream.Context(),
		s.cfg.Ledger,
		keyOf(request.Work.ActionId, false),
		request.AfterSequence,
		func(batch []*pb.RunEvent) error {
			return stream.Send(&pb.ExecuteOperationResponse{Events: batch})
		},
	)
}

// begin stores a new exchange, and leaves an existing one alone.
func (s *Service) begin(ctx context.Context, work *pb.Work, dryRun bool, g *pb.Grant) error {
	if err := action.CheckWork(work); err != nil {
		return err
	}
	key := keyOf(work.ActionId, dryRun)
	request, refusal := s.compose(work, dryRun, g)
	blank := func(tx *ledger.Tx) exchange {
		x := s.load(tx, key)
		x.Exchange = &stored.Exchange{Request: &pb.LaneRequest{Work: work, DryRun: dryRun}}
		return x
	}
	admission := runlog.Admission{ActionID: work.ActionId, Grant: g, DryRun: dryRun, Refusal: refusal}
	admission.Started = func(tx *ledger.Tx) (bool, error) { return exchanges.Get(tx, key) != nil, nil }
	admission.Refuse = func(tx *ledger.Tx, why string) {
		blank(tx).audit("not-sent", mesh.Caller(ctx).Name, map[string]string{"message": why})
	}
	admission.Start = func(tx *ledger.Tx) {
		x := blank(tx)
		x.Request.Id = request.ID
		x.Request.PlanDigest = request.PlanDigest
		x.Request.IssueTime = timestamppb.New(request.IssuedAt)
		x.Request.ExpireTime = timestamppb.New(request.ExpiresAt)
		x.Body = request.Encode()
		x.Traceparent = telemetry.Suspend(ctx)
		x.Patience = durationpb.New(request.ExpiresAt.Sub(request.IssuedAt))
		x.waitFor(x.Patience.AsDuration())
		x.audit("requested", work.RequestedBy, map[string]string{
			"planDigest": request.PlanDigest,
			"approvers":  request.ApprovedBy,
			"grantKey":   g.GetKeyId(),
		})
		x.save()
		byRequest.Put(tx, ledger.Key(work.Deployment, request.ID), x.key)
		tx.OnCommit(func() { s.senders.Wake(x.key) })
	}
	return admission.Admit(ctx, s.cfg.Ledger)
}

// compose returns the request for work, or the status that refuses it.
func (s *Service) compose(work *pb.Work, dryRun bool, g *pb.Grant) (wire.Request, error) {
	var id [16]byte
	rand.Read(id[:])
	r := wire.Request{
		ID:          hex.EncodeToString(id[:]),
		Deployment:  work.Deployment,
		Operation:   work.Kind,
		Target:      work.Target,
		DryRun:      dryRun,
		Reason:      work.Reason,
		RequestedBy: work.RequestedBy,
		Action:      action.Path(work.ActionId),
		IssuedAt:    s.cfg.Clock().UTC().Truncate(time.Millisecond),
	}
	if work.Confirmation != "" {
		r.Confirmation = &work.Confirmation
	}
	if !dryRun {
		if err := s.cfg.GrantKeys.Verify(g, work, r.IssuedAt); err != nil {
			return r, runlog.Denial(err)
		}
		r.PlanDigest = g.PlanDigest
		r.ApprovedBy = strings.Join(g.Approvers, ", ")
		r.ApprovedAt = r.IssuedAt
		r.Grant = new(grant.Wire(g))
	}
	endpoint, err := s.endpointOf(work.Deployment)
	if retry.IsTransient(err) {
		return r, mesh.Delayed(err)
	}
	if err := errors.Join(err, r.Check()); err != nil {
		return r, status.Error(codes.FailedPrecondition, err.Error())
	}
	r.ExpiresAt = r.IssuedAt.Add(endpoint.patience)
	return r, nil
}

// CancelOperation implements [pb.ControlLaneServiceServer].
func (s *Service) CancelOperation(
	ctx context.Context,
	request *pb.CancelOperationRequest,
) (*pb.CancelOperationResponse, error) {
	if err := action.CheckID(request.ActionId); err != nil {
		return nil, err
	}
	key := keyOf(request.ActionId, false)
	err := s.cfg.Ledger.Update(ctx, func(tx *ledger.Tx) error {
		x := s.load(tx, key)
		if x.Exchange == nil { // This keeps a grant that is still on its way from starting anything.
			x.Exchange = &stored.Exchange{Request: &pb.LaneRequest{Work: &pb.Work{ActionId: request.ActionId}}}
		}
		if x.open() && x.Highest > x.Folded {
			x.fold(true)
		}
		switch {
		case !x.open():
		case x.Attempted:
			x.lose("%s, but an install cannot be stopped", request.Reason)
		default:
			x.end(&pb.RunEvent{
				Result:  action.Failed,
				Message: request.Reason + "; it had not been sent, and nothing was touched",
			})
		}
		x.save()
		tx.OnCommit(func() { s.senders.Interrupt(key) })
		return nil
	})
	if err != nil {
		return nil, err
	}
	rest, err := runlog.Rest(ctx, s.cfg.Ledger, key, request.AfterSequence)
	return &pb.CancelOperationResponse{Events: rest}, err
}

// ListLaneRequests implements [pb.ControlLaneServiceServer].
func (s *Service) ListLaneRequests(
	ctx context.Context,
	request *pb.ListLaneRequestsRequest,
) (*pb.ListLaneRequestsResponse, error) {
	if err := action.CheckID(request.ActionId); err != nil {
		return nil, err
	}
	response := &pb.ListLaneRequestsResponse{}
	return response, s.cfg.Ledger.View(ctx, func(tx *ledger.Tx) error {
		for key, x := range exchanges.Scan(tx, ledger.Under(request.ActionId)) {
			x.Request.Reports = reports.Last(tx, ledger.Under(key), 500)
			response.Requests = append(response.Requests, x.Request)
		}
		return nil
	})
}
