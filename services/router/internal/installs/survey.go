package installs

import (
	"context"
	"time"

	"golang.org/x/time/rate"

	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

const (
	// surveyInterval is how stale the inventory may be if an operator's watch misses a change.
	surveyInterval = 10 * time.Minute
	surveyRate     = 50
)

// survey is the safety net under [Inventory.watchOperators]. It has each record observed that can be, when
// it is new or edited, and all of them at intervals.
func (s *Inventory) survey(ctx context.Context) error {
	for ctx.Err() == nil {
		s.surveyRound(ctx)
	}
	return nil
}

func (s *Inventory) surveyRound(ctx context.Context) {
	round, cancel := context.WithTimeout(ctx, surveyInterval)
	defer cancel()
	pace := rate.NewLimiter(surveyRate, surveyRate)
	seen := map[string]string{}
	var surveyed *fleet.Fleet
	_ = s.cfg.Fleet.Follow(round, func(records *fleet.Fleet, _ error) error {
		for record := range records.Changed(surveyed) {
			if record.Executor.Abilities().Observe && seen[record.ID] != record.Hash && pace.Wait(ctx) == nil {
				seen[record.ID] = record.Hash
				s.cfg.Wake(txn.ObserveInstall, record.ID)
			}
		}
		surveyed = records
		return nil
	})
}
