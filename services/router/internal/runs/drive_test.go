package runs

import (
	"slices"
	"testing"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/services/router/internal/actions"
	"github.com/fleetlane/fleetlane/services/router/internal/installs"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
	"github.com/fleetlane/fleetlane/services/router/internal/txn/txntest"
)

func TestARecordCountsAsBackAlthoughOnlyItsActionSawItGone(t *testing.T) {
	env := txntest.Env(t, "")
	a := &stored.Action{Action: &pb.Action{Id: "waiting", Deployment: "harbour", Kind: "Restart"}}
	decide := func(decision func(txn.Txn)) {
		t.Helper()
		if err := env.Decide(t.Context(), func(tx txn.Txn) error { decision(tx); return nil }); err != nil {
			t.Fatal(err)
		}
	}
	decide(func(tx txn.Txn) { actions.Create(tx, a, "a test") })
	driver := &Driver{cfg: Config{Env: env}}
	if err := driver.awaitRecord(t.Context(), a); err != nil {
		t.Fatal(err)
	}

	env.Fleet = txntest.Env(t, "{id: harbour}").Fleet
	decide(func(tx txn.Txn) {
		if back := installs.NoteAbsences(tx, nil); !slices.Equal(back, []string{"harbour"}) {
			t.Errorf("back are %v", back)
		}
	})
}
