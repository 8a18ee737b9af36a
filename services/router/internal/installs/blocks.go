package installs

import (
	"cmp"
	"context"
	"slices"
	"time"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/store/stored"
)

// blocksTimeout bounds how long a page waits for the approver.
const blocksTimeout = time.Second

// Blocks is all the approver's blocks.
type Blocks []*pb.Block

// ReadBlocks asks the approver. If that does not answer, it returns the last answer.
func (s *Inventory) ReadBlocks(ctx context.Context) Blocks {
	ctx, cancel := context.WithTimeout(ctx, blocksTimeout)
	defer cancel()
	all, err := s.FetchBlocks(ctx)
	if err != nil {
		return *cmp.Or(s.blocks.Load(), new(Blocks))
	}
	return all
}

// FetchBlocks is like [Inventory.ReadBlocks], for a decision that must not rest on an old answer.
func (s *Inventory) FetchBlocks(ctx context.Context) (all Blocks, err error) {
	request := &pb.ListBlocksRequest{PageSize: 500}
	for {
		page, err := s.cfg.Approver.ListBlocks(ctx, request)
		if err != nil {
			return nil, err
		}
		all = append(all, page.Blocks...)
		if page.NextPageToken == "" {
			s.blocks.Store(&all)
			return all, nil
		}
		request.PageToken = page.NextPageToken
	}
}

// flag reports whether any part of the install runs a blocked image, or may after a failed Roll to one.
func (blocks Blocks) flag(record *fleet.Record, state *stored.Deployment) bool {
	if len(blocks) == 0 {
		return false
	}
	running := Shown(state)
	running.Digest = state.GetRunning().GetDigest()
	running.Further = record.Further(running.Tag, nil)
	seen := LastLook(state).Images(record.Repositories())
	suspects := append(slices.Clip(seen), running)
	isSeen := len(seen) > 0 || record.FollowsProduct() && state.GetLookTime() != nil
	if !isSeen || state.GetFactsOutdated() {
		suspects = append(suspects, version.Named(state.GetFailedTag()))
	}
	return slices.ContainsFunc(suspects, func(v version.Version) bool { return blocks.Cover(record, v) })
}

// Cover reports whether a version is blocked for a record.
func (blocks Blocks) Cover(record *fleet.Record, v version.Version) bool {
	return slices.ContainsFunc(blocks, func(b *pb.Block) bool {
		return record.Matches(b.Labels) && v.In(cmp.Or(v.Repository, record.Image)).BlockedBy(b)
	})
}
