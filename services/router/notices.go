package router

import (
	"context"
	"path"

	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/notify"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/services/router/internal/actions"
	"github.com/fleetlane/fleetlane/services/router/internal/releases"
)

func (s *Service) sendNotices(ctx context.Context) error {
	return s.cfg.Outbox.Run(ctx, stale, func(tx *ledger.Tx, n *stored.Notice) {
		actions.NoteTold(s.env.In(tx), n.ActionId, n.Customer)
	})
}

// stale reports whether a notice asks for a decision that is no longer open.
func stale(tx *ledger.Tx, n *stored.Notice) bool {
	if n.Event == notify.Asked || n.Event == notify.Reminded {
		return actions.StateOf(tx, n.ActionId) != action.Queued
	}
	if n.Event != notify.Waiting || n.Subject == notify.Member { // A script may open its ticket on a member's.
		return false
	}
	id := path.Base(n.Path)
	if n.Subject == "release" {
		r := releases.Get(tx, id).GetRelease()
		return r.GetState() != release.Awaiting && !r.GetGated()
	}
	return actions.StateOf(tx, id) != action.Awaiting
}
