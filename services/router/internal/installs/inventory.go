// Package installs owns what is known of each install beyond its record: what it was seen to run, what it has
// reported, how its Rolls ended, and whether its record has vanished. It draws the flags and counts from that.
package installs

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/retention"
	"github.com/fleetlane/fleetlane/services/router/internal/remotes"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// Config is what an inventory needs.
type Config struct {
	*txn.Env
	Approver  pb.ApprovalServiceClient
	Operators *remotes.Directory
	Remotes   *remotes.Remotes
	// OpenActions returns the ids of an install's open actions.
	OpenActions func(tx *ledger.Tx, install string) []string
}

// Inventory answers the calls that are about installs, and has them looked at.
type Inventory struct {
	cfg Config
	// firstStarted is when the first router on this ledger started.
	firstStarted time.Time
	census       census
	// blocks are the approver's, as last read.
	blocks atomic.Pointer[Blocks]
}

// milestones holds when things happened that a restart must not forget.
const milestones ledger.Table[*timestamppb.Timestamp] = "milestones"

// New returns an inventory.
func New(cfg Config) *Inventory {
	s := &Inventory{cfg: cfg}
	cfg.Handle(txn.RecountInstall, txn.Handler{Wake: s.census.outdate})
	return s
}

// Load reads what the inventory needs before it serves.
func (s *Inventory) Load(tx *ledger.Tx) {
	const key = "first start"
	if milestones.Get(tx, key) == nil {
		milestones.Put(tx, key, timestamppb.New(s.cfg.Started))
	}
	s.firstStarted = milestones.Get(tx, key).AsTime()
}

// Run has the installs looked at and counted until ctx ends. It calls forget for each id that has long had no record.
func (s *Inventory) Run(ctx context.Context, forget func(tx *ledger.Tx, id string)) error {
	defer flagged.Reset() // Another replica may count them next.
	var group errgroup.Group
	group.Go(func() error {
		return retention.Run(ctx, s.cfg.Ledger, "removed records", retention.Removed, absences.Sweep(forget))
	})
	retry.All(ctx, retry.Loops{
		"surveying installs": s.survey,
		"watching workloads": s.watchOperators,
		"counting installs":  s.count,
		"telling of outages": s.cfg.OnTimer(outages, tellOfOutage),
	})
	return group.Wait()
}
