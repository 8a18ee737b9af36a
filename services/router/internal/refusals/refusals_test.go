package refusals

import (
	"maps"
	"testing"
	"time"

	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/services/router/internal/routing"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
	"github.com/fleetlane/fleetlane/services/router/internal/txn/txntest"
)

func TestAnInstallCanAddOnlySoManyKindsOfRefusalADay(t *testing.T) {
	txntest.In(t, "{id: harbour}", func(tx txn.Txn) {
		refuseMany := func(day int) (kinds int) {
			for i := range 3 * maxRefusalsPerDay {
				Conclude(
					tx,
					"delivery",
					"target",
					routing.Refuse("harbour", "malformed", "mistake %d of day %d", i, day),
				)
			}
			return len(maps.Collect(table.Scan(tx.Tx, ledger.Range{})))
		}
		if kinds := refuseMany(1); kinds != maxRefusalsPerDay+1 {
			t.Errorf("the first day has %d", kinds)
		}
		tx.Now = tx.Now.Add(24 * time.Hour)
		if kinds := refuseMany(2); kinds != 2*maxRefusalsPerDay+1 {
			t.Errorf("two days have %d", kinds)
		}
	})
}
