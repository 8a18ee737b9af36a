package runs

import (
	"context"
	"slices"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/change/promotion"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/services/router/internal/actions"
	"github.com/fleetlane/fleetlane/services/router/internal/calls"
	"github.com/fleetlane/fleetlane/services/router/internal/releases"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// beginAwaitingMerge lets other actions pass one that now only waits for people. If its release has ended meanwhile, it stops.
func beginAwaitingMerge(t txn.Txn, a *stored.Action) {
	actions.WakeOpen(t, a.Action.Deployment)
	t.Schedule(txn.StopBlocked, "") // Its image may have been blocked since its grant.
	if e := a.Action.Evidence; e != nil {
		t.Schedule(txn.RecheckEvidence, promotion.Content(e).Digest)
	}
	if a.Action.Release == "" {
		return
	}
	if r := releases.Get(t.Tx, a.Action.Release).GetRelease(); r != nil && !release.Open(r.State) {
		actions.Stop(t, a, "", "its release ended: "+r.Message)
	}
}

// displaceProposal stops a Roll that waits for a merge, if it is in the way of one that people have approved.
func (s *Driver) displaceProposal(ctx context.Context, a *stored.Action, open []*pb.Action) error {
	waiting := slices.IndexFunc(open, (*pb.Action).GetAwaitingMerge)
	due := a.Action.State == action.Queued && !a.Action.Held && len(a.Action.ApprovedBy) > 0
	if waiting < 0 || !due || a.Action.Kind != open[waiting].Kind {
		return nil
	}
	return actions.Amend(ctx, s.cfg.Env, a, func(t txn.Txn, a *stored.Action) {
		if other := actions.Get(t.Tx, open[waiting].Id); other.Action.AwaitingMerge {
			actions.Stop(t, other, "", "action "+a.Action.Id+" takes its place")
		}
	})
}

// stopBlocked closes the pull requests that would bring a blocked image in. The approver ends only what has not started.
func (s *Driver) stopBlocked(ctx context.Context, _ string) error {
	call, cancel := context.WithTimeout(ctx, calls.Timeout)
	defer cancel()
	blocks, err := s.cfg.Inventory.FetchBlocks(call)
	if err != nil || len(blocks) == 0 {
		return err
	}
	return s.cfg.Decide(ctx, func(t txn.Txn) error {
		for _, id := range actions.InState(t.Tx, action.Running) {
			a := actions.Get(t.Tx, id)
			record := t.Records.Recent(a.Action.Deployment)
			if a.Action.AwaitingMerge && record != nil && blocks.Cover(record, plan.EffectsOf(a.Action.Plan).To) {
				actions.Stop(t, a, "", "its image has been blocked by a revert")
			}
		}
		return nil
	})
}
