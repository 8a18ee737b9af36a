package installs

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/observe"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/services/router/internal/calls"
	"github.com/fleetlane/fleetlane/services/router/internal/remotes"
)

const probeTimeout = 30 * time.Second

// Probe asks an install's operator what it runs and how well, with its restarts, its health URL and its query.
func Probe(
	ctx context.Context,
	operators *remotes.Directory,
	record *fleet.Record,
	clock func() time.Time,
) observe.Observation {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	client, known := operators.Lookup(record.Executor.Operator)
	if !known {
		return observe.Of(nil, fmt.Errorf("%s is not connected", record.Executor.Operator), clock())
	}
	seen, err := client.Observe(ctx, &pb.ObserveRequest{Deployment: record.ID, Probe: true})
	return observe.Of(seen, err, clock())
}

// GetLastWords implements [pb.RouterServiceServer].
func (s *Inventory) GetLastWords(
	ctx context.Context,
	request *pb.GetLastWordsRequest,
) (*pb.GetLastWordsResponse, error) {
	record := s.cfg.Fleet.Get().Get(request.Id)
	if record == nil {
		return nil, NotFound(request.Id)
	}
	if !record.Executor.Abilities().Observe {
		return nil, status.Errorf(codes.FailedPrecondition, "the executor of %s cannot see pods", record.ID)
	}
	operator := record.Executor.Operator
	client, known := s.cfg.Operators.Lookup(operator)
	if !known {
		return nil, status.Errorf(codes.FailedPrecondition, "%s is not connected", operator)
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	seen, err := client.Observe(ctx, &pb.ObserveRequest{Deployment: record.ID, LastWords: true})
	if err != nil { // Its code could make a console think that the person's session has ended.
		return nil, status.Errorf(codes.FailedPrecondition, "%s cannot tell: %s", operator, calls.Message(err))
	}
	return &pb.GetLastWordsResponse{LastWords: seen.LastWords}, nil
}
