// Package refusals counts the events that were refused, by install and cause, and notes when a cause is mended.
package refusals

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/store/retention"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// Config is what a log needs.
type Config struct {
	*txn.Env
	Inbox pb.InboxServiceClient
	// Keep is how long a refusal is kept after its last repeat.
	Keep time.Duration
}

// Log answers the calls that are about refusals.
type Log struct{ cfg Config }

// New returns a log.
func New(cfg Config) *Log { return &Log{cfg: cfg} }

// Run follows the inbox's failed signatures and sweeps old refusals until ctx ends.
func (s *Log) Run(ctx context.Context) error {
	var group errgroup.Group
	group.Go(func() error { return retention.Run(ctx, s.cfg.Ledger, "refusals", s.cfg.Keep, sweep) })
	retry.Until(ctx, "following failed signatures", s.watchFailedSignatures)
	return group.Wait()
}
