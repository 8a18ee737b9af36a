package router

import (
	"context"
	"fmt"
	"slices"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/store/stored"
)

// beginAwaitingMerge lets other actions pass one that now only waits for people. If its release has ended meanwhile, it stops.
func (t txn) beginAwaitingMerge(a *stored.Action) {
	t.wakeOpen(a.Action.Deployment)
	if a.Action.Release == "" {
		return
	}
	if r := releases.Get(t.tx, a.Action.Release).GetRelease(); r != nil && !release.Open(r.State) {
		t.stop(a, "", "its release ended: "+r.Message)
	}
}

// displaceProposal stops a Roll that waits for a merge, if it is in the way of one that people have approved.
func (s *Service) displaceProposal(ctx context.Context, a *stored.Action, open []*pb.Action) error {
	waiting := slices.IndexFunc(open, (*pb.Action).GetAwaitingMerge)
	due := a.Action.State == action.Queued && !a.Action.Held && len(a.Action.ApprovedBy) > 0
	if waiting < 0 || !due || a.Action.Kind != open[waiting].Kind {
		return nil
	}
	return s.amend(ctx, a, func(t txn, a *stored.Action) {
		if other := actions.Get(t.tx, open[waiting].Id); other.Action.AwaitingMerge {
			t.stop(other, "", "action "+a.Action.Id+" takes its place")
		}
	})
}

// unseenMembers returns what a release's last message must say of members that were only committed.
func (t txn) unseenMembers(r *pb.Release) string {
	unseen := slices.DeleteFunc(
		t.membersOf(r.Waves...),
		func(a *pb.Action) bool { return a.State != action.Done || !plan.EffectsOf(a.Plan).Unseen },
	)
	if len(unseen) == 0 {
		return ""
	}
	return fmt.Sprintf("; %d committed, and not seen to run", len(unseen))
}
