package router

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/mesh"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	"github.com/fleetlane/fleetlane/internal/store/audit"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/services/router/internal/reviews"
)

// GetStatus implements [pb.RouterServiceServer].
func (s *Service) GetStatus(ctx context.Context, _ *pb.GetStatusRequest) (*pb.GetStatusResponse, error) {
	records := s.cfg.Fleet.Get()
	caller := mesh.Caller(ctx)
	response := &pb.GetStatusResponse{
		Deployments: int32(len(records.Records)),
		FleetHash:   records.Hash(),
		AccessHash:  s.cfg.Access.Get().Hash(),
		GitRevision: audit.Revision(records, s.cfg.Access.Get()),
		Caller:      caller.Name,
		Role:        caller.Role.String(),
		Services: slices.Compact(
			slices.Sorted(slices.Values(slices.Concat(service.WithLedger, slices.Collect(maps.Keys(s.cfg.Peers))))),
		),
	}
	problem := errors.Join(
		s.cfg.Fleet.Problem(),
		s.cfg.Access.Problem(),
		s.cfg.Outbox.Problem(),
		s.cfg.Channels.Problem(),
	)
	if problem != nil {
		response.Problems = strings.Split(text.Clip(problem.Error(), 64<<10), "\n")
	}
	response.Channels = s.channels.Describe()
	response.LedgerProblems = s.ledgerProblems(ctx)
	return response, s.cfg.Ledger.View(ctx, func(tx *ledger.Tx) error {
		s.DescribeVanished(tx, response)
		s.pins.Describe(tx, response)
		response.OpenReviews, response.OverdueReviews = reviews.Count(s.env.In(tx))
		response.MayBreakGlass = caller.HasBreakGlass()
		return nil
	})
}

// healthTimeout bounds how long a status waits for the other services.
const healthTimeout = 2 * time.Second

// ledgerProblems returns what each service says against its ledger.
func (s *Service) ledgerProblems(ctx context.Context) (problems []string) {
	ctx, cancel := context.WithTimeout(ctx, healthTimeout)
	defer cancel()
	var mu sync.Mutex
	note := func(name, problem string) {
		mu.Lock()
		defer mu.Unlock()
		problems = append(problems, fmt.Sprintf("the %s cannot write to its ledger: %s", name, problem))
	}
	var checks sync.WaitGroup
	for name, peer := range s.cfg.Peers {
		checks.Go(func() {
			if _, problem := mesh.CheckHealth(ctx, peer); problem != "" {
				note(name, problem)
			}
		})
	}
	if err := s.cfg.Ledger.Check(ctx); err != nil {
		note(service.Router, err.Error())
	}
	checks.Wait()
	slices.Sort(problems)
	return problems
}
