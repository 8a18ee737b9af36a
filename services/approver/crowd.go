package approver

import (
	"context"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	meshpb "github.com/fleetlane/fleetlane/gen/fleetlane/mesh/v1"
	"github.com/fleetlane/fleetlane/internal/telemetry"
)

const maxCrowd = 256

// Crowds returns the service that takes many calls at once.
func (s *Service) Crowds() meshpb.CrowdServiceServer { return crowdTaker{service: s} }

type crowdTaker struct {
	meshpb.UnimplementedCrowdServiceServer
	service *Service
}

// CallTogether makes the calls side by side, so that the ledger commits them as one group.
func (c crowdTaker) CallTogether(
	ctx context.Context,
	request *meshpb.CallTogetherRequest,
) (*meshpb.CallTogetherResponse, error) {
	if len(request.Calls) > maxCrowd {
		return nil, status.Errorf(codes.InvalidArgument, "at most %d calls can be made together", maxCrowd)
	}
	response := &meshpb.CallTogetherResponse{Replies: make([]*meshpb.Reply, len(request.Calls))}
	var calls sync.WaitGroup
	for i, call := range request.Calls {
		response.Replies[i] = &meshpb.Reply{}
		calls.Go(func() { c.reply(telemetry.Resume(ctx, call.Traceparent), call, response.Replies[i]) })
	}
	calls.Wait()
	return response, nil
}

// reply leaves the reply empty if the call fails in any way. The server reports that when the call is repeated alone.
func (c crowdTaker) reply(ctx context.Context, call *meshpb.Call, reply *meshpb.Reply) {
	defer func() { _ = recover() }()
	switch request := call.Request.(type) {
	case *meshpb.Call_SubmitPlan:
		if submitted, err := c.service.SubmitPlan(ctx, request.SubmitPlan); err == nil {
			reply.SubmitPlan = submitted
		}
	case *meshpb.Call_IssueGrant:
		if issued, err := c.service.IssueGrant(ctx, request.IssueGrant); err == nil {
			reply.IssueGrant = issued
		}
	}
}
