package installs

import (
	"context"
	"time"

	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/notify"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
	"github.com/fleetlane/fleetlane/wire"
)

// lastHeard counts the silence of an install that was never heard from the given start.
func lastHeard(state *stored.Deployment, started time.Time) time.Time {
	if heard := state.GetLastHeardTime(); heard != nil {
		return heard.AsTime()
	}
	return started
}

func silent(record *fleet.Record, state *stored.Deployment, started, now time.Time) bool {
	return record.SilentAfter > 0 && !Absent(state) && now.Sub(lastHeard(state, started)) > record.SilentAfter
}

// notifySilence notifies once each time that an install stops being heard.
func notifySilence(t txn.Txn, record *fleet.Record, started time.Time) {
	amend(t, record.ID, func(state *stored.Deployment) {
		if newlySilent(record, state, started, t.Now) {
			state.SilenceTold = true
			heard := "it was last heard at " + wire.Stamp(state.LastHeardTime.AsTime())
			notifyOf(t, record, notify.Silent, record.ID+" has gone silent", heard)
		}
	})
}

// newlySilent gives installs time to be heard after the router itself was down.
func newlySilent(record *fleet.Record, state *stored.Deployment, started, now time.Time) bool {
	if state.GetLastHeardTime() == nil || state.SilenceTold {
		return false
	}
	listenedLongEnough := now.Sub(started) > record.SilentAfter
	return listenedLongEnough && silent(record, state, started, now)
}

func (s *Inventory) tellOfSilence(ctx context.Context) error {
	var quiet []*fleet.Record
	records := s.cfg.Fleet.Get().Records
	err := s.cfg.Ledger.View(ctx, func(tx *ledger.Tx) error {
		for record, state := range statesOf(tx, records) {
			if newlySilent(record, state, s.cfg.Started, s.cfg.Clock()) {
				quiet = append(quiet, record)
			}
		}
		return nil
	})
	if err != nil || len(quiet) == 0 {
		return err
	}
	return s.cfg.Decide(ctx, func(t txn.Txn) error {
		for _, record := range quiet {
			notifySilence(t, record, s.cfg.Started)
		}
		return nil
	})
}
