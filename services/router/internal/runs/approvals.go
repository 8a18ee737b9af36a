package runs

import (
	"context"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/services/router/internal/actions"
	"github.com/fleetlane/fleetlane/services/router/internal/releases"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// watchApprovals needs no cursor: each stream starts with all that is undecided or unclosed.
func (s *Driver) watchApprovals(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := s.cfg.Approver.WatchApprovals(ctx, &pb.WatchApprovalsRequest{})
	for err == nil {
		var batch *pb.WatchApprovalsResponse
		batch, err = stream.Recv()
		if err == nil {
			err = s.takeApprovals(ctx, batch.Approvals...)
		}
	}
	return err
}

func (s *Driver) takeApprovals(ctx context.Context, approvals ...*pb.Approval) error {
	return s.cfg.Decide(ctx, func(t txn.Txn) error {
		for _, approval := range approvals {
			if approval.GetRelease() != nil {
				releases.TakeApproval(t, approval)
			} else {
				actions.TakeApproval(t, approval)
			}
		}
		return nil
	})
}
