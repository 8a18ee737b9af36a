package intake

import (
	"github.com/fleetlane/fleetlane/internal/store/consumer"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/services/router/internal/refusals"
	"github.com/fleetlane/fleetlane/services/router/internal/routing"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// Recover refuses those that waited in a restored ledger.
func Recover(t txn.Txn) {
	for key, a := range announcements.Scan(t.Tx, ledger.Range{}) {
		announcements.Delete(t.Tx, key)
		consumer.Report(t.Tx, refusals.Conclude(t, deliveryOf(a), predatesRestore(ledger.First(key))))
	}
}

func predatesRestore(deployment string) routing.Verdict {
	return routing.Refuse(deployment, "before-restore",
		"the event is from before a restore, so it may have been acted on; the install's next check announces again")
}
