package customers

import (
	"cmp"
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	meshpb "github.com/fleetlane/fleetlane/gen/fleetlane/mesh/v1"
	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/consent"
	"github.com/fleetlane/fleetlane/internal/mesh"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/services/router/internal/actions"
	"github.com/fleetlane/fleetlane/services/router/internal/calls"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// ConsentToChange implements [pb.CustomerServiceServer].
func (s *Service) ConsentToChange(
	ctx context.Context,
	request *pb.ConsentToChangeRequest,
) (*pb.ConsentToChangeResponse, error) {
	change, err := s.answer(
		ctx,
		&meshpb.TakeAnswerRequest{
			ActionId:      request.Action,
			State:         consent.Given,
			NotBeforeTime: request.NotBefore,
			Reason:        request.Reason,
		},
	)
	return &pb.ConsentToChangeResponse{Change: change}, err
}

// DeferChange implements [pb.CustomerServiceServer].
func (s *Service) DeferChange(ctx context.Context, request *pb.DeferChangeRequest) (*pb.DeferChangeResponse, error) {
	change, err := s.answer(
		ctx,
		&meshpb.TakeAnswerRequest{
			ActionId:      request.Action,
			State:         consent.Deferred,
			NotBeforeTime: request.Until,
			Reason:        request.Reason,
		},
	)
	return &pb.DeferChangeResponse{Change: change}, err
}

// WithdrawAnswer implements [pb.CustomerServiceServer].
func (s *Service) WithdrawAnswer(
	ctx context.Context,
	request *pb.WithdrawAnswerRequest,
) (*pb.WithdrawAnswerResponse, error) {
	change, err := s.answer(
		ctx,
		&meshpb.TakeAnswerRequest{ActionId: request.Action, State: consent.Asked, Reason: request.Reason},
	)
	return &pb.WithdrawAnswerResponse{Change: change}, err
}

// answer passes the customer's word on to the approver, with their token.
func (s *Service) answer(
	ctx context.Context,
	request *meshpb.TakeAnswerRequest,
) (change *pb.CustomerChange, err error) {
	customer, err := s.admit(ctx)
	if err != nil {
		return nil, err
	}
	if action.CheckID(request.ActionId) != nil {
		return nil, consent.ErrNoChange
	}
	read := func(t txn.Txn) { change = coming(t, customer, actions.Get(t.Tx, request.ActionId)) }
	err = s.cfg.Ledger.View(ctx, func(tx *ledger.Tx) error {
		read(s.cfg.In(tx))
		return nil
	})
	if err != nil || change == nil {
		return nil, cmp.Or(err, consent.ErrNoChange)
	}
	call, cancel := context.WithTimeout(mesh.WithBearer(ctx, mesh.Bearer(ctx)), calls.Timeout)
	defer cancel()
	taken, err := s.cfg.Approver.TakeAnswer(call, request)
	switch status.Code(err) {
	case codes.OK:
	case codes.NotFound, codes.InvalidArgument, codes.FailedPrecondition, codes.ResourceExhausted:
		return nil, err
	default: // Its words are about the vendor's own machines.
		return nil, status.Error(
			codes.Unavailable,
			"the answer may not have been taken; look at the change, and try again",
		)
	}
	err = s.cfg.Decide(ctx, func(t txn.Txn) error {
		actions.TakeApproval(t, taken.Approval)
		read(t)
		return nil
	})
	return change, err
}
