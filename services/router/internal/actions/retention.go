package actions

import (
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/retention"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// reported lists the ended actions that all services have heard of.
const reported retention.Ended = "released-actions"

// remove leaves lastRolls and the install's state, by which a repeated announcement is recognised.
func remove(tx *ledger.Tx, id string) {
	a := Get(tx, id)
	if a == nil {
		return
	}
	place := ledger.Number(a.Sequence)
	byAge.Delete(tx, place)
	byDeployment.Delete(tx, ledger.Key(a.Action.Deployment, place))
	byState.Delete(tx, ledger.Key(stateLabel(a.Action.State), place))
	awaitedRevisions.Delete(tx, ledger.Key(a.Action.Deployment, id)) // An earlier release may have ended it.
	table.Delete(tx, id)
}

// Recover ends all that was open in a restored ledger, since any of it may have finished after the backup.
func Recover(t txn.Txn) {
	const why = "ended by a restore from a backup; " +
		"outcome unknown: it may have run since, so check the install before asking again"
	for _, id := range AllOpen(t.Tx) {
		a := Get(t.Tx, id)
		a.Restored = true
		ending := action.Cancelled
		if a.Action.State == action.Running {
			a.Abandoned = true
			ending = action.Failed
		}
		Move(t, a, ending, "", why)
	}
}
