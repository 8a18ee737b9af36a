package router

import (
	"time"

	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/store/consumer"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/retention"
	"github.com/fleetlane/fleetlane/services/router/internal/routing"
	"github.com/fleetlane/fleetlane/wire"
)

// reportedActions lists the ended actions that all services have heard of.
const reportedActions retention.Ended = "released-actions"

// removeAction leaves lastRolls and the deployment's state, by which a repeated announcement is recognised.
func removeAction(tx *ledger.Tx, id string) {
	a := actions.Get(tx, id)
	if a == nil {
		return
	}
	place := ledger.Number(a.Sequence)
	byAge.Delete(tx, place)
	byDeployment.Delete(tx, ledger.Key(a.Action.Deployment, place))
	byState.Delete(tx, ledger.Key(stateLabel(a.Action.State), place))
	awaitedRevisions.Delete(tx, ledger.Key(a.Action.Deployment, id)) // An earlier release may have ended it.
	actions.Delete(tx, id)
}

func sweepRefusals(tx *ledger.Tx, before time.Time) (removed int) {
	for place, key := range refusalsByAge.Scan(tx, ledger.Range{}) {
		if removed == retention.Batch || refusals.Get(tx, key).GetRefusal().GetLastTime().AsTime().After(before) {
			break
		}
		if unmended := refusals.Get(tx, key).GetUnmendedKey(); unmended != "" {
			unmendedRefusals.Delete(tx, unmended)
		}
		refusalsByAge.Delete(tx, place)
		refusals.Delete(tx, key)
		removed++
	}
	return removed
}

// Recover ends all that was open in a restored ledger, since any of it may have finished after the backup.
func (s *Service) Recover(tx *ledger.Tx) {
	sessions.Clear(tx, ledger.Range{}) // Their people may have signed out since.
	suspendOperators(tx)
	t := s.newTxn(tx)
	for _, id := range open.Scan(tx, ledger.Range{}) {
		a := actions.Get(tx, id)
		ending := action.Cancelled
		if a.Action.State == action.Running {
			a.Abandoned = true
			ending = action.Failed
		}
		t.move(
			a,
			ending,
			"",
			"ended by a restore from a backup; "+
				"outcome unknown: it may have run since, so check the deployment before asking again",
		)
	}
	for id := range liveReleases.Scan(tx, ledger.Range{}) {
		if current := releases.Get(tx, id); release.Open(current.Release.State) {
			t.moveRelease(current, release.Cancelled, "", "ended by a restore from a backup")
		}
	}
	for key, a := range announcements.Scan(tx, ledger.Range{}) {
		announcements.Delete(tx, key)
		consumer.Report(tx, t.conclude(a.DeliveryId, wire.TargetBuilds, predatesRestore(ledger.First(key))))
	}
}

func predatesRestore(deployment string) routing.Verdict {
	return routing.Refuse(deployment, "before-restore",
		"the event is from before a restore, so it may have been acted on; the instance's next check announces again")
}
