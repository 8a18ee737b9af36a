package approver

import (
	"context"
	"maps"
	"slices"
	"time"

	"google.golang.org/grpc"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/mesh"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/paging"
	"github.com/fleetlane/fleetlane/internal/store/stored"
)

// ListWaiting implements [pb.ApprovalServiceServer].
func (s *Service) ListWaiting(ctx context.Context, request *pb.ListWaitingRequest) (*pb.ListWaitingResponse, error) {
	page, err := paging.Of(request)
	if err != nil {
		return nil, err
	}
	s.cfg.Fleet.Get()
	byExpiry := map[string]*pb.Waiting{}
	var unreachable int32
	counts := map[pb.Standing]int32{}
	err = s.cfg.Ledger.View(ctx, func(tx *ledger.Tx) error {
		t := s.newTxn(tx)
		voters := electorateOf(t.rules)
		for a := range t.unclosed() {
			if a.Approval.State != waiting || a.Member != nil && !a.Member.Approved {
				continue
			}
			w := describeWaiting(a.Approval)
			ballots := t.ballotsOf(a)
			w.Standing = t.standingOf(mesh.Caller(ctx), ballots)
			w.QuorumUnreachable = slices.ContainsFunc(ballots, func(a *stored.Approval) bool {
				record := t.recordOf(a)
				return record != nil && a.Approval.State == waiting && !voters.canApprove(a, record)
			})
			counts[w.Standing]++
			if w.QuorumUnreachable {
				unreachable++
			}
			if (request.Standing == 0 || request.Standing == w.Standing) &&
				(w.QuorumUnreachable || !request.OnlyUnreachable) {
				byExpiry[ledger.Key(ledger.Time(w.ExpireTime.AsTime()), w.Id)] = w
			}
		}
		return nil
	})
	rows := func(yield func(string, *pb.Waiting) bool) {
		for _, key := range slices.Sorted(maps.Keys(byExpiry)) {
			if key > page.After && !yield(key, byExpiry[key]) {
				return
			}
		}
	}
	response := &pb.ListWaitingResponse{
		Yours:       counts[pb.Standing_STANDING_YOURS],
		Voted:       counts[pb.Standing_STANDING_VOTED],
		Others:      counts[pb.Standing_STANDING_OTHERS],
		Unreachable: unreachable,
	}
	response.Waiting, response.NextPageToken = paging.Fill(page, rows, func(w *pb.Waiting) *pb.Waiting { return w })
	return response, err
}

func describeWaiting(approval *pb.Approval) *pb.Waiting {
	work := approval.Work
	w := &pb.Waiting{
		Id:          work.ActionId,
		ExpireTime:  approval.ExpireTime,
		Destructive: plan.EffectsOf(approval.Plan).Destroys,
	}
	if r := approval.Release; r != nil {
		w.IsRelease = true
		w.Title = release.Title(r)
		w.RequestedBy = r.RequestedBy
		w.Reason = r.Reason
		return w
	}
	w.Title = action.Title(&pb.Action{
		Kind:        work.Kind,
		Deployment:  work.Deployment,
		ImageTag:    work.ImageTag,
		ImageDigest: work.ImageDigest,
		Target:      work.Target,
	})
	w.RequestedBy = work.RequestedBy
	w.Reason = work.Reason
	return w
}

// ballotsOf returns the approvals that a vote for a goes to: its members, or itself.
func (t txn) ballotsOf(a *stored.Approval) []*stored.Approval {
	if a.Approval.Release != nil {
		return t.members(a.Approval.Work.ActionId)
	}
	return []*stored.Approval{a}
}

// standingOf is YOURS if the caller's vote would be new on any of the ballots.
func (t txn) standingOf(caller access.Principal, ballots []*stored.Approval) pb.Standing {
	standing := pb.Standing_STANDING_OTHERS
	for _, a := range ballots {
		record := t.recordOf(a)
		if record == nil || mayApprove(caller, a, record) != nil {
			continue
		}
		if !slices.Contains(a.Approval.Approvers, caller.Name) {
			return pb.Standing_STANDING_YOURS
		}
		standing = pb.Standing_STANDING_VOTED
	}
	return standing
}

// WatchDecisions implements [pb.ApprovalServiceServer].
func (s *Service) WatchDecisions(
	_ *pb.WatchDecisionsRequest,
	stream grpc.ServerStreamingServer[pb.WatchDecisionsResponse],
) error {
	return s.cfg.Ledger.Follow(stream.Context(), topicChange, func() (next ledger.Next, err error) {
		defer retry.Sleep(stream.Context(), 250*time.Millisecond) // Changes meanwhile count as one.
		return next, stream.Send(&pb.WatchDecisionsResponse{})
	})
}
