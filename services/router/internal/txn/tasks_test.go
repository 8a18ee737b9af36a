package txn_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/fleetlane/fleetlane/services/router/internal/txn"
	"github.com/fleetlane/fleetlane/services/router/internal/txn/txntest"
)

func TestATaskIsForgottenAtOnceAndWokenOnlyAfterACommit(t *testing.T) {
	env := txntest.Env(t, "")
	var heard []string
	env.Handle(txn.AdvanceRelease, txn.Handler{
		Wake:   func(id string) { heard = append(heard, "wake "+id) },
		Forget: func(id string) { heard = append(heard, "forget "+id) },
	})
	refused := errors.New("no")
	for _, c := range []struct {
		id     string
		ending error
	}{{"refused", refused}, {"stored", nil}} {
		err := env.Decide(t.Context(), func(tx txn.Txn) error {
			tx.Schedule(txn.AdvanceRelease, c.id)
			tx.Nudge(txn.AdvanceRelease, "nudged")
			return c.ending
		})
		if !errors.Is(err, c.ending) {
			t.Fatal(err)
		}
	}
	if got := strings.Join(heard, ", "); got != "forget refused, forget stored, wake stored, wake nudged" {
		t.Errorf("the handler heard: %s", got)
	}
}
