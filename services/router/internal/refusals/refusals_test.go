package refusals

import (
	"maps"
	"testing"
	"time"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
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
					&pb.Delivery{},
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

func TestOnlyAnEventOfItsOwnKindMendsARefusal(t *testing.T) {
	passed := routing.Verdict{Deployment: "harbour", Disposition: pb.Disposition_DISPOSITION_ACCEPTED}
	for _, c := range []struct {
		cause, then string
		want        bool
	}{{"not-admitted", "restart", false}, {"not-admitted", "update", true}, {"wrong-key", "restart", true}} {
		txntest.In(t, "{id: harbour}", func(tx txn.Txn) {
			Conclude(tx, &pb.Delivery{Event: "update"}, routing.Refuse("harbour", c.cause, "no"))
			Conclude(tx, &pb.Delivery{Event: c.then}, passed)
			if got := table.Get(tx.Tx, refusalKey("harbour", "no")).Refusal.Mended; got != c.want {
				t.Errorf("%+v: it is mended: %v", c, got)
			}
		})
	}
}
