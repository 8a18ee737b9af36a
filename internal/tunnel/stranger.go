package tunnel

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"net"
	"slices"
	"strings"

	"github.com/hashicorp/yamux"
	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/change/product"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/oci/tags"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/wire"
)

// What one remote operator may send. Past a rate it waits, and past a size its call fails.
const (
	maxMessage   = 4 << 20
	maxHeaders   = 16 << 10
	byteRate     = 512 << 10
	byteBurst    = 8 << 20
	messageRate  = 50
	messageBurst = 2000
	maxFacts     = 200
	maxFactBytes = 64 << 10
	maxStops     = 5000
	maxSteps     = 500
	maxEvents    = 5000
	maxClaim     = 64
	maxPlan      = 256 << 10
)

// Limits are the rates of one operator, each for a second. They outlast its connections.
type Limits struct{ bytes, messages *rate.Limiter }

// NewLimits returns full ones.
func NewLimits() Limits {
	return Limits{rate.NewLimiter(byteRate, byteBurst), rate.NewLimiter(messageRate, messageBurst)}
}

// WaitBytes waits until n more bytes may come.
func (l Limits) WaitBytes(ctx context.Context, n int) error { return l.bytes.WaitN(ctx, n) }

// Client returns the router's way to a remote operator. It sends none of the caller's metadata, so no
// token can reach the operator, and it lets through only answers that are well-formed and within the limits.
func Client(session *yamux.Session, limits Limits, tracing trace.TracerProvider) (*grpc.ClientConn, error) {
	unary := func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
		if err := limits.messages.Wait(ctx); err != nil {
			return status.Error(codes.Unavailable, "it is past its rate of messages")
		}
		if err := invoke(metadata.NewOutgoingContext(ctx, nil), method, request, reply, conn, options...); err != nil {
			return plain(err)
		}
		return checkAnswer(reply)
	}
	streaming := func(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
		stream, err := open(metadata.NewOutgoingContext(ctx, nil), desc, conn, method, options...)
		return checkedStream{stream, ctx, limits}, err
	}
	return grpc.NewClient("passthrough:///operator",
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) { return session.Open() }),
		grpc.WithTransportCredentials(insecure.NewCredentials()), // The session is inside TLS.
		grpc.WithUnaryInterceptor(unary),
		grpc.WithStreamInterceptor(streaming),
		grpc.WithStatsHandler(otelgrpc.NewClientHandler(otelgrpc.WithTracerProvider(tracing))),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxMessage), grpc.ForceCodec(countingCodec{})),
		grpc.WithMaxHeaderListSize(maxHeaders),
		grpc.WithStaticStreamWindowSize(64<<10),
		grpc.WithReadBufferSize(0),
		grpc.WithWriteBufferSize(4<<10),
		grpc.WithDisableServiceConfig(),
	)
}

type checkedStream struct {
	grpc.ClientStream
	ctx    context.Context
	limits Limits
}

func (s checkedStream) RecvMsg(message any) error {
	if err := s.limits.messages.Wait(s.ctx); err != nil {
		return status.Error(codes.Unavailable, "it is past its rate of messages")
	}
	if err := s.ClientStream.RecvMsg(message); err != nil {
		return plain(err)
	}
	return checkAnswer(message)
}

// plain makes the message of a status short and valid text. Unlike a message's fields, it may hold any bytes.
func plain(err error) error {
	answer, ok := status.FromError(err)
	if !ok {
		return err
	}
	clipped := answer.Proto()
	clipped.Message = text.Clip(strings.ToValidUTF8(clipped.Message, "?"), action.MaxText)
	return status.ErrorProto(clipped)
}

func checkAnswer(answer any) error {
	var problem string
	switch answer := answer.(type) {
	case *pb.PlanRunResponse:
		problem = checkPlan(answer.Plan)
	case *pb.ExecuteRunResponse:
		answer.Events = checkEvents(answer.Events)
	case *pb.CancelRunResponse:
		answer.Events = checkEvents(answer.Events)
	case *pb.ObserveResponse:
		problem = checkObservation(answer)
	case *pb.ListTagsResponse:
		problem = checkStops(answer.UpgradeFrom)
	}
	if problem != "" {
		return status.Error(codes.FailedPrecondition, malformed+problem)
	}
	return nil
}

func checkPlan(p *pb.Plan) string {
	if p == nil || len(p.Steps) > maxSteps {
		return fmt.Sprintf("it needs a plan, of at most %d steps", maxSteps)
	}
	if proto.Size(p) > maxPlan {
		p.Differences = nil // The notes say the same.
	}
	if proto.Size(p) > maxPlan {
		plan.Summarize(p, maxPlan)
	}
	if size := proto.Size(p); size > maxPlan {
		return fmt.Sprintf("its plan has %d bytes, and may have %d", size, maxPlan)
	}
	// A release that holds this install stores both, and a revert asks for the first.
	effects := plan.EffectsOf(p)
	if p.Product != nil && plan.Check(p) != nil {
		return "its plan does not say what becomes of the product's version"
	}
	from := effects.From.Proto()
	for _, ref := range append(effects.To.Artifacts(), effects.From.Further...) {
		if !validVersion(ref.Tag, ref.Digest) || ref.Repository != "" && !image.ValidRepository(ref.Repository) {
			return "its plan names something that is no image"
		}
	}
	back := &pb.Work{
		ActionId:    "back",
		Deployment:  "back",
		Kind:        kind.Roll.Word(),
		ImageTag:    cmp.Or(from.GetTag(), "none"),
		ImageDigest: from.GetDigest(),
		Images:      from.GetImages(),
		Revision:    from.GetRevision(),
	}
	if action.CheckWork(back) != nil {
		return "its plan replaces something that is no version"
	}
	return ""
}

func validVersion(tag, digest string) bool {
	return (tag == "" || tags.Valid(tag)) && (digest == "" || image.ValidDigest(digest))
}

const malformed = "the operator's answer is malformed: "

// checkEvents ends a run at an event that is malformed. That is no refusal, since the run may have begun.
func checkEvents(events []*pb.RunEvent) []*pb.RunEvent {
	for i, event := range events {
		event.Message = text.Clip(event.Message, action.MaxText)
		event.Claim = text.Clip(event.Claim, maxClaim)
		known := slices.Contains([]pb.ActionState{0, action.Done, action.Failed, action.Refused}, event.Result)
		if !known || event.PullRequestUrl != "" && !wire.ValidURL(event.PullRequestUrl) || i == maxEvents {
			last := &pb.RunEvent{
				Sequence: math.MaxUint64,
				Result:   action.Failed,
				Message:  malformed + "outcome unknown",
			}
			return append(events[:i], last)
		}
	}
	return events
}

// CheckObservation holds one that has come by another way against the same limits. It may be nil.
func CheckObservation(seen *pb.ObserveResponse) error {
	if seen == nil {
		return nil
	}
	return checkAnswer(seen)
}

func checkObservation(seen *pb.ObserveResponse) string {
	running := seen.Running
	if !validVersion(running.GetTag(), running.GetDigest()) || len(running.GetImages()) > 0 ||
		running.GetRevision() != 0 {
		return "what runs is no version"
	}
	for tag, digest := range seen.Digests {
		if !validVersion(tag, digest) {
			return "a tag resolves to something that is no digest"
		}
	}
	for _, tag := range product.Parts(seen.Mismatch) {
		if !validVersion(tag, "") {
			return "what it runs in part is no version"
		}
	}
	if len(seen.Facts) > maxFacts || proto.Size(seen) > maxFactBytes {
		return "it says too much of the workloads"
	}
	return ""
}

func checkStops(required map[string]string) string {
	for tag, stop := range required {
		if !tags.Valid(tag) || !tags.Valid(stop) || len(required) > maxStops {
			return fmt.Sprintf("its required stops must be at most %d tags", maxStops)
		}
	}
	return ""
}
