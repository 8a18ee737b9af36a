package actions

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
	"github.com/fleetlane/fleetlane/services/router/internal/txn/txntest"
)

func created(tx txn.Txn, id string) *stored.Action {
	a := &stored.Action{Action: &pb.Action{Id: id, Deployment: "harbour", Kind: "Restart"}}
	Create(tx, a, "a test")
	return a
}

func TestTheIndexesFollowAnAction(t *testing.T) {
	txntest.In(t, "{id: harbour}", func(tx txn.Txn) {
		first := created(tx, "first")
		created(tx, "second")
		Move(tx, first, action.Queued, "", "")
		Move(tx, first, action.Running, "", "")
		if !AnyRuns(tx.Tx, "harbour") || !slices.Equal(InState(tx.Tx, action.Planning), []string{"second"}) {
			t.Errorf("these plan: %v", InState(tx.Tx, action.Planning))
		}
		Move(tx, first, action.Done, "", "")
		if open := OpenIDs(tx.Tx, "harbour"); !slices.Equal(open, []string{"second"}) || !IsUnreported(tx.Tx, "first") {
			t.Errorf("these are open: %v", open)
		}
		remove(tx.Tx, "first")
		if Get(tx.Tx, "first") != nil || len(InState(tx.Tx, action.Done)) > 0 {
			t.Error("a removed action is still there")
		}
	})
}

func TestStoppingEndsWhatWaitsAndOnlyMarksWhatRuns(t *testing.T) {
	txntest.In(t, "{id: harbour}", func(tx txn.Txn) {
		waiting := created(tx, "waiting")
		running := created(tx, "running")
		Move(tx, running, action.Queued, "", "")
		Move(tx, running, action.Running, "", "")
		Stop(tx, waiting, "", "why")
		Stop(tx, running, "", "why")
		Stop(tx, running, "", "a later reason")
		stopped := Get(tx.Tx, "running")
		if StateOf(tx.Tx, "waiting") != action.Cancelled || stopped.Action.State != action.Running ||
			stopped.StopReason != "why" {
			t.Errorf("they are %v and %v", waiting, stopped)
		}
	})
}

func TestAForbiddenMoveFailsItsTransaction(t *testing.T) {
	err := txntest.Env(t, "{id: harbour}").Decide(t.Context(), func(tx txn.Txn) error {
		Move(tx, created(tx, "new"), action.Done, "", "")
		return nil
	})
	if !strings.Contains(fmt.Sprint(err), "cannot become Done") {
		t.Errorf("got %v", err)
	}
}
