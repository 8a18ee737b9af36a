package router

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/config/revision"
	"github.com/fleetlane/fleetlane/internal/store/audit"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/services/router/internal/actions"
	"github.com/fleetlane/fleetlane/services/router/internal/installs"
	"github.com/fleetlane/fleetlane/services/router/internal/intake"
	"github.com/fleetlane/fleetlane/services/router/internal/refusals"
	"github.com/fleetlane/fleetlane/services/router/internal/releases"
	"github.com/fleetlane/fleetlane/services/router/internal/remotes"
	"github.com/fleetlane/fleetlane/services/router/internal/reviews"
	"github.com/fleetlane/fleetlane/services/router/internal/sessions"
	"github.com/fleetlane/fleetlane/services/router/internal/trials"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// Open reads what the router needs before it serves.
func (s *Service) Open(ctx context.Context) error {
	return s.cfg.Ledger.Update(ctx, func(tx *ledger.Tx) error {
		s.remotes.Load(tx)
		s.Load(tx)
		return nil
	})
}

// Recover ends all that was open in a restored ledger, since any of it may have finished after the backup.
func (s *Service) Recover(tx *ledger.Tx) {
	t := s.env.In(tx)
	sessions.Recover(tx)
	remotes.Recover(tx)
	actions.Recover(t)
	releases.Recover(t)
	intake.Recover(t)
	trials.Recover(t)
}

// Run routes and drives until ctx ends.
func (s *Service) Run(ctx context.Context) error {
	if err := s.cfg.Ledger.View(ctx, s.resume); err != nil {
		return err
	}
	retry.Until(ctx, "looking for vanished records", s.FindVanished)
	var group errgroup.Group
	for _, run := range []func(context.Context) error{
		s.remotes.Run, s.Board.Run, s.runInventory, s.Log.Run, s.Desk.Run, s.Manager.Run, s.Intake.Run,
		s.Witnesses.Run, s.channels.Run, s.pins.Run, s.driver.Run, s.sendNotices, s.followRecords, s.followAccess,
	} {
		group.Go(func() error { return run(ctx) })
	}
	return group.Wait()
}

// resume wakes all work that an earlier process left.
func (s *Service) resume(tx *ledger.Tx) error {
	reviews.Count(s.env.In(tx))
	s.driver.Resume(tx)
	s.Manager.Resume(tx)
	s.Intake.Resume(tx)
	return nil
}

func (s *Service) runInventory(ctx context.Context) error {
	return s.Inventory.Run(ctx, func(tx *ledger.Tx, id string) {
		installs.Forget(tx, id)
		trials.Forget(tx, id)
		refusals.Forget(tx, id)
		actions.Forget(tx, id)
	})
}

func (s *Service) followRecords(ctx context.Context) error {
	var audited *fleet.Fleet
	return audit.FollowAuthored(
		ctx,
		s.cfg.Ledger,
		s.cfg.Fleet,
		func(tx *ledger.Tx, records *fleet.Fleet, blame revision.Blame) {
			audit.RecordChanges(tx, audited, records, blame)
			audit.FreezeChanges(tx, records, blame)
			tx.OnCommit(func() { audited = records })
			t := s.env.In(tx)
			intake.FollowAbsences(t, t.Records.Missing(audited))
			actions.RecheckWindows(t)
		},
	)
}

func (s *Service) followAccess(ctx context.Context) error {
	return audit.FollowAuthored(
		ctx,
		s.cfg.Ledger,
		s.cfg.Access,
		func(tx *ledger.Tx, rules *access.Rules, blame revision.Blame) {
			audit.AccessChanges(tx, rules, blame)
			actions.RecheckWindows(s.env.In(tx)) // Another reporter's checks may count now.
			tx.Wake(txn.TopicChange)
		},
	)
}
