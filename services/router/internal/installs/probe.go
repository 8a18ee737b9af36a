package installs

import (
	"context"
	"fmt"
	"time"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"

	"github.com/fleetlane/fleetlane/internal/change/observe"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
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
