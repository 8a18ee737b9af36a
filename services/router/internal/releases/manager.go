// Package releases owns the releases: opening them, their waves and soaks, stopping them, and taking them back.
// Each member is an ordinary action, which this package only holds, lets go or ends.
package releases

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/background/workers"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/retention"
	"github.com/fleetlane/fleetlane/services/router/internal/installs"
	"github.com/fleetlane/fleetlane/services/router/internal/remotes"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// Config is what a manager needs.
type Config struct {
	*txn.Env
	Approver  pb.ApprovalServiceClient
	Operators *remotes.Directory
	Remotes   *remotes.Remotes
	Inventory *installs.Inventory
	// Keep is how long a finished release is kept.
	Keep time.Duration
}

// Manager answers the calls that are about releases, and moves each one on.
type Manager struct {
	cfg Config
	// Each release with something to do has an advancer, and each that is in a soak a soaker.
	advancers, soakers *workers.Pool
	lineups            lineups
	// keyed is held while a release with an idempotency key is opened.
	keyed sync.Mutex
	// reverting has the ids of the releases for which a revert is being opened.
	reverting sync.Map
}

// New returns a manager.
func New(cfg Config) *Manager {
	s := &Manager{cfg: cfg}
	s.advancers = workers.New("advancing release", s.advance)
	s.soakers = workers.New("watching release", s.soak)
	cfg.Handle(txn.AdvanceRelease, txn.Handler{Wake: s.advancers.Wake, Forget: s.lineups.forget})
	cfg.Handle(txn.SoakRelease, txn.Handler{Wake: s.soakers.Wake})
	return s
}

// Resume wakes the releases that an earlier process left.
func (s *Manager) Resume(tx *ledger.Tx) {
	for _, index := range []ledger.Index{live, lingering, dueLegs} {
		for id := range index.Scan(tx, ledger.Range{}) {
			s.advancers.Wake(id)
		}
	}
}

// Run moves the releases on and sweeps old ones until ctx ends.
func (s *Manager) Run(ctx context.Context) error {
	var group errgroup.Group
	group.Go(func() error { return s.advancers.Run(ctx) })
	group.Go(func() error { return s.soakers.Run(ctx) })
	group.Go(func() error { return retention.Run(ctx, s.cfg.Ledger, "releases", s.cfg.Keep, ended.Sweep(remove)) })
	return group.Wait()
}
