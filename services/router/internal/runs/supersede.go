package runs

import (
	"context"
	"fmt"
	"time"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/services/router/internal/actions"
	"github.com/fleetlane/fleetlane/services/router/internal/calls"
	"github.com/fleetlane/fleetlane/services/router/internal/releases"
	"github.com/fleetlane/fleetlane/services/router/internal/routing"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// supersedeOvertaken ends the open Rolls that a finished one has overtaken.
func supersedeOvertaken(t txn.Txn, finished *pb.Action) {
	for _, older := range overtaken(t, finished) {
		actions.Move(t, actions.Get(t.Tx, older.Id), action.Superseded, "", supersededBy(finished))
	}
}

// overtaken returns the open Rolls that a finished one supersedes.
func overtaken(t txn.Txn, finished *pb.Action) []*pb.Action {
	record := t.Records.Recent(finished.Deployment)
	if record == nil {
		return nil
	}
	return routing.Overtaken(
		finished,
		actions.OpenOf(t.Tx, record.ID),
		record,
		func(a *pb.Action) string { return releases.RevertedTag(t, a) },
	)
}

func supersededBy(a *pb.Action) string {
	if kind.TraitsOf(a).Removes {
		return fmt.Sprintf("superseded by action %s, which has retired the install", a.Id)
	}
	return fmt.Sprintf("superseded by action %s, to the newer %s", a.Id, a.ImageTag)
}

// closeOvertaken tells the approver what a Roll is about to supersede, so that
// nobody who has seen it finish can still vote for those. If this fails, their
// reportEnding tells the approver a moment later, and a vote between has no effect.
func (s *Driver) closeOvertaken(ctx context.Context, finished *pb.Action) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	var older []*pb.Action
	_ = s.cfg.Ledger.View(ctx, func(tx *ledger.Tx) error {
		older = overtaken(s.cfg.In(tx), finished)
		return nil
	})
	for _, a := range older {
		_ = calls.CloseApproval(ctx, s.cfg.Approver, a.Id, action.Superseded, supersededBy(finished))
	}
}
