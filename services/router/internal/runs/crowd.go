package runs

import (
	"context"
	"sync/atomic"

	"google.golang.org/grpc"

	meshpb "github.com/fleetlane/fleetlane/gen/fleetlane/mesh/v1"
	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/background/batch"
	"github.com/fleetlane/fleetlane/internal/telemetry"
	"github.com/fleetlane/fleetlane/services/router/internal/calls"
)

// crowdSize is how many calls to the approver are under way before further ones go together.
const crowdSize = 4

// crowd is the approver, to which a burst of plans or a wave's grants take few calls. Whatever gets no answer
// that way is asked again alone. So that learns its error, and also reaches an approver of an earlier release.
type crowd struct {
	pb.ApprovalServiceClient
	queue    *batch.Queue[*meshpb.Call, meshpb.Reply]
	underWay atomic.Int32
}

func newCrowd(approver pb.ApprovalServiceClient, together meshpb.CrowdServiceClient) *crowd {
	send := func(ctx context.Context, all []*meshpb.Call) []*meshpb.Reply {
		ctx, cancel := context.WithTimeout(ctx, calls.Timeout)
		defer cancel()
		response, _ := together.CallTogether(ctx, &meshpb.CallTogetherRequest{Calls: all})
		return response.GetReplies()
	}
	return &crowd{ApprovalServiceClient: approver, queue: batch.New(send)}
}

// join counts a call as under way, and returns its reply if it went with others and got one.
func (c *crowd) join(ctx context.Context, call *meshpb.Call) *meshpb.Reply {
	if c.underWay.Add(1) <= crowdSize {
		return nil
	}
	call.Traceparent = telemetry.Suspend(ctx)
	return c.queue.Do(ctx, call)
}

func (c *crowd) SubmitPlan(
	ctx context.Context,
	request *pb.SubmitPlanRequest,
	options ...grpc.CallOption,
) (*pb.SubmitPlanResponse, error) {
	defer c.underWay.Add(-1)
	reply := c.join(ctx, &meshpb.Call{Request: &meshpb.Call_SubmitPlan{SubmitPlan: request}})
	if submitted := reply.GetSubmitPlan(); submitted != nil {
		return submitted, nil
	}
	return c.ApprovalServiceClient.SubmitPlan(ctx, request, options...)
}

func (c *crowd) IssueGrant(
	ctx context.Context,
	request *pb.IssueGrantRequest,
	options ...grpc.CallOption,
) (*pb.IssueGrantResponse, error) {
	defer c.underWay.Add(-1)
	reply := c.join(ctx, &meshpb.Call{Request: &meshpb.Call_IssueGrant{IssueGrant: request}})
	if issued := reply.GetIssueGrant(); issued != nil {
		return issued, nil
	}
	return c.ApprovalServiceClient.IssueGrant(ctx, request, options...)
}
