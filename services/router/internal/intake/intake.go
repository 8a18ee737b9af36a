// Package intake takes deliveries from the inbox, and turns announcements into actions. An announcement
// first waits for a fresh look at its install, so this package also runs the looks. Package routing decides.
package intake

import (
	"context"
	"sync"

	"golang.org/x/sync/errgroup"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/background/workers"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/services/router/internal/installs"
	"github.com/fleetlane/fleetlane/services/router/internal/remotes"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// Config is what an intake needs.
type Config struct {
	*txn.Env
	Inbox     pb.InboxServiceClient
	Operators *remotes.Directory
	Remotes   *remotes.Remotes
}

// Intake consumes the inbox.
type Intake struct {
	cfg Config
	// observers has a worker for each install that must be looked at.
	observers *workers.Pool
	// overdue has the installs whose look has waited for a run, and has not been taken since.
	overdue sync.Map
}

// New returns an intake.
func New(cfg Config) *Intake {
	s := &Intake{cfg: cfg}
	s.observers = workers.New("observing", s.observe)
	cfg.Handle(txn.ObserveInstall, txn.Handler{Wake: s.observers.Wake})
	return s
}

// Resume wakes the installs whose announcements an earlier process left.
func (s *Intake) Resume(tx *ledger.Tx) {
	for _, id := range ledger.Index(announcements).FirstParts(tx) {
		s.observers.Wake(id)
	}
}

// FindVanished notes the records that went while no router ran. Nothing may be taken or driven before it has.
func (s *Intake) FindVanished(ctx context.Context) error {
	return s.cfg.Decide(ctx, func(t txn.Txn) error {
		FollowAbsences(t, knownInstalls(t))
		return nil
	})
}

// Run consumes, looks and routes until ctx ends.
func (s *Intake) Run(ctx context.Context) error {
	var group errgroup.Group
	group.Go(func() error { return s.observers.Run(ctx) })
	retry.All(ctx, retry.Loops{
		"consuming the inbox": s.consume,
		"removing records":    installs.OnGraceEnd(s.cfg.Env, remove),
	})
	return group.Wait()
}
