package releases

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/product"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/services/router/internal/calls"
	"github.com/fleetlane/fleetlane/services/router/internal/installs"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

const (
	// firstLookPatience is how long a request waits for a look at installs whose records are new.
	firstLookPatience = 10 * time.Second
	listTimeout       = 20 * time.Second
)

// Stops has a product's required stops, as operators have listed them.
type Stops struct {
	// Shared are those of an operator that the router dials.
	Shared product.Requirements
	// byRemote are by remote operator, whose word counts only for its own installs.
	byRemote map[string]product.Requirements
}

// For returns those that hold for an install. The operator's plan has the last word.
func (s Stops) For(record *fleet.Record) product.Requirements {
	switch own, listed := s.byRemote[record.Executor.Operator]; {
	case !record.FollowsProduct():
		return nil
	case listed:
		return own
	}
	return s.Shared
}

// Path returns the stops that an install must make on its way to a tag, and then that tag.
// One whose version is not known is given none, so that its plan says why it cannot go there.
func (s Stops) Path(t txn.Txn, record *fleet.Record, tag string) []string {
	required := s.For(record)
	if len(required) == 0 {
		return []string{tag}
	}
	from := installs.State(t.Tx, record.ID).GetRunning().GetTag()
	if from == "" {
		return []string{tag}
	}
	return append(required.Stops(record.Versioning, from, tag), tag)
}

// listStops asks an operator that the router dials. If none can say, it asks each remote one for its own installs.
func (s *Manager) listStops(ctx context.Context, repository string, records []*fleet.Record) (stops Stops, err error) {
	operators := map[string]bool{}
	for _, record := range records {
		if record.FollowsProduct() {
			operators[record.Executor.Operator] = true
		}
	}
	if len(operators) == 0 {
		return stops, nil
	}
	names := slices.Sorted(maps.Keys(operators))
	dialled := slices.DeleteFunc(slices.Clone(names), s.cfg.Remotes.Has)
	if len(dialled) == 0 {
		dialled = []string{service.Operator}
	}
	for _, name := range dialled {
		if stops.Shared, err = s.askForStops(ctx, name, repository); err == nil {
			return stops, nil
		}
	}

	stops.byRemote = map[string]product.Requirements{}
	var mu sync.Mutex
	var asking sync.WaitGroup
	for _, name := range names {
		if !s.cfg.Remotes.Has(name) || s.cfg.Remotes.Offline(name) {
			continue
		}
		asking.Go(func() {
			if required, err := s.askForStops(ctx, name, repository); err == nil {
				mu.Lock()
				defer mu.Unlock()
				stops.byRemote[name] = required
			}
		})
	}
	asking.Wait()
	if len(stops.byRemote) > 0 {
		return stops, nil
	}
	code := codes.Unavailable
	if calls.Refused(err) {
		code = codes.FailedPrecondition
	}
	return stops, status.Errorf(code, "no operator can tell the product's required stops: %s", calls.Message(err))
}

func (s *Manager) askForStops(ctx context.Context, operator, repository string) (product.Requirements, error) {
	client, known := s.cfg.Operators.Lookup(operator)
	if !known {
		return nil, fmt.Errorf("%s is not connected", operator)
	}
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	listing, err := client.ListTags(ctx, &pb.ListTagsRequest{Repository: repository})
	return listing.GetUpgradeFrom(), err
}

// awaitFirstLooks gives new records a moment to be looked at, since what they run decides their paths.
func (s *Manager) awaitFirstLooks(ctx context.Context, records []*fleet.Record) {
	ctx, cancel := context.WithTimeout(ctx, firstLookPatience)
	defer cancel()
	awaited := slices.Clone(records)
	_ = s.cfg.Ledger.Follow(ctx, txn.TopicChange, func() (next ledger.Next, err error) { // The rest count as unseen.
		err = s.cfg.Ledger.View(ctx, func(tx *ledger.Tx) error {
			awaited = slices.DeleteFunc(awaited, func(r *fleet.Record) bool {
				return !r.FollowsProduct() || s.cfg.Remotes.Away(r.Executor.Operator) ||
					!installs.AwaitsFirstLook(r, installs.State(tx, r.ID))
			})
			return nil
		})
		if len(awaited) == 0 {
			next = ledger.Stop
		}
		return next, err
	})
}
