// Package actions owns the actions: their tables, each change of state with all that follows from it, and the
// calls by which people ask for, read and cancel them. Package runs takes them through their states.
package actions

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/retention"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// Config is what a desk needs.
type Config struct {
	*txn.Env
	Approver pb.ApprovalServiceClient
	// Keep is how long a finished action is kept.
	Keep time.Duration
}

// Desk answers the calls that are about actions.
type Desk struct{ cfg Config }

// New returns a desk.
func New(cfg Config) *Desk { return &Desk{cfg: cfg} }

// Resume counts the actions that an earlier process left, and wakes those that have a step to take.
func Resume(tx *ledger.Tx, wake func(id string)) {
	// A series that starts at zero lets an alert see its first increase.
	for state := action.Planning; state <= action.Cancelled; state++ {
		transitions.WithLabelValues(stateLabel(state))
		if !action.Open(state) {
			continue
		}
		ids := InState(tx, state)
		openActions.WithLabelValues(stateLabel(state)).Set(float64(len(ids)))
		if state == action.Awaiting {
			continue
		}
		for _, id := range ids {
			wake(id)
		}
	}
	for id := range unreported.Scan(tx, ledger.Range{}) {
		wake(id)
	}
}

// Run keeps the alarms and sweeps old actions until ctx ends.
func (s *Desk) Run(ctx context.Context) error {
	defer openActions.Reset() // Another replica may count them next.
	var group errgroup.Group
	group.Go(func() error { return retention.Run(ctx, s.cfg.Ledger, "actions", s.cfg.Keep, reported.Sweep(remove)) })
	retry.All(ctx, retry.Loops{
		"keeping alarms":      s.cfg.OnTimer(alarms, fireAlarm),
		"reminding customers": s.cfg.OnTimer(reminders, remind),
	})
	return group.Wait()
}

// OnDeadline returns a loop that calls overdue for each action that has planned or run for too long.
func OnDeadline(env *txn.Env, overdue func(t txn.Txn, id string)) func(context.Context) error {
	return env.OnTimer(deadlines, overdue)
}
