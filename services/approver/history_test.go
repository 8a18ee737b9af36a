package approver

import (
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/internal/testing/ledgertest"
)

func approvalOfRoll(id, tag string) *pb.Approval {
	return &pb.Approval{
		Work: &pb.Work{ActionId: id, Deployment: "harbour", Kind: "Roll", ImageTag: tag},
		Plan: &pb.Plan{Kind: "Roll", Image: "registry.test/portal:" + tag + "@sha256:" + id},
	}
}

func TestARollThatTouchedNothingLeavesTheHistoryAsItWas(t *testing.T) {
	err := ledgertest.Open(t, "approver").Update(t.Context(), func(tx *ledger.Tx) error {
		run := func(approval *pb.Approval, ending pb.ActionState) *stored.History {
			txn{tx: tx}.placeHolds(approval, &fleet.Record{ID: "harbour"})
			txn{tx: tx}.remember(approval, ending)
			return histories.Get(tx, "harbour")
		}
		run(approvalOfRoll("a", "1.0.0"), action.Done)
		before := run(approvalOfRoll("b", "1.1.0"), action.Done)
		if after := run(approvalOfRoll("a", "1.0.0"), action.Refused); !proto.Equal(before, after) {
			t.Errorf("a refused Roll changed %v to %v", before, after)
		}
		if after := run(approvalOfRoll("a", "1.0.0"), action.Failed); after.LastGranted != "a" || len(after.Left) != 1 {
			t.Errorf("a failed Roll is forgotten: %v", after)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestTheAgeOfADigestThatWasNeverNotedCanBeRead(t *testing.T) {
	now := time.Now()
	record := &fleet.Record{ID: "harbour", Verify: &fleet.Verify{MinimumAge: time.Hour}}
	err := ledgertest.Open(t, "approver").View(t.Context(), func(tx *ledger.Tx) error {
		from, applies := txn{
			tx:  tx,
			now: now,
		}.oldEnough(&stored.Approval{Approval: approvalOfRoll("a", "1.0.0")}, record)
		if !applies || !from.Equal(now.Add(time.Hour)) {
			t.Errorf("it is old enough from %s", from)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}
