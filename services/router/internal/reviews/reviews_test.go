package reviews

import (
	"testing"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
	"github.com/fleetlane/fleetlane/services/router/internal/txn/txntest"
)

func TestAnExpectedReviewOpensUnlessItsCallWasRefused(t *testing.T) {
	for name, c := range map[string]struct {
		then func(txn.Txn, string)
		open int32
	}{
		"answered":   {OpenExpected, 1},
		"refused":    {DropExpected, 0},
		"unanswered": {func(txn.Txn, string) {}, 1},
	} {
		txntest.In(t, "{id: harbour}", func(tx txn.Txn) {
			Expect(tx, &pb.Review{Id: "revert", Deployments: []string{"harbour"}})
			if open, _ := Count(tx); open != 0 {
				t.Errorf("%s: it is open before the call", name)
			}
			c.then(tx, "revert")
			remind(tx, ledger.Key("revert", expectedMark))
			if open, _ := Count(tx); open != c.open {
				t.Errorf("%s: %d are open", name, open)
			}
		})
	}
}
