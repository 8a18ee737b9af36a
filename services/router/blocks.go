package router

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

// blockList is all the approver's blocks.
type blockList []*pb.Block

// readBlocks asks the approver. If that does not answer, it returns the last answer.
func (s *Service) readBlocks(ctx context.Context) blockList {
	ctx, cancel := context.WithTimeout(ctx, blocksTimeout)
	defer cancel()
	var all blockList
	request := &pb.ListBlocksRequest{PageSize: 500}
	for {
		page, err := s.cfg.Approver.ListBlocks(ctx, request)
		if err != nil {
			return *cmp.Or(s.blocks.Load(), new(blockList))
		}
		all = append(all, page.Blocks...)
		if page.NextPageToken == "" {
			s.blocks.Store(&all)
			return all
		}
		request.PageToken = page.NextPageToken
	}
}

// flag reports whether the deployment runs a blocked image, or may after a failed Roll to one.
func (blocks blockList) flag(record *fleet.Record, state *stored.Deployment) bool {
	if len(blocks) == 0 {
		return false
	}
	running := shown(state)
	running.Digest = state.GetRunning().GetDigest()
	running.Further = record.Further(running.Tag, nil)
	return blocks.cover(record, running) || blocks.cover(record, version.Named(state.GetFailedTag()))
}

// cover reports whether a version is blocked for a record.
func (blocks blockList) cover(record *fleet.Record, v version.Version) bool {
	return slices.ContainsFunc(blocks, func(b *pb.Block) bool {
		return record.Matches(b.Labels) && v.In(record.Image).BlockedBy(b)
	})
}
