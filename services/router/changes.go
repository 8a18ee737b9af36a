package router

import (
	"cmp"
	"context"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/config/selector"
	"github.com/fleetlane/fleetlane/internal/store/audit/report"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/services/router/internal/installs"
)

// ListChanges implements [pb.RouterServiceServer].
func (s *Service) ListChanges(
	ctx context.Context,
	request *pb.ListChangesRequest,
) (response *pb.ListChangesResponse, err error) {
	s.cfg.Fleet.Get()
	var blocks installs.Blocks
	if request.Selector != "" {
		blocks = s.ReadBlocks(ctx)
	}
	err = s.cfg.Ledger.View(ctx, func(tx *ledger.Tx) error {
		records := s.env.In(tx).Records
		lookup := s.Lookup(tx, blocks)
		response, err = report.List(tx, request, func(id string) selector.Install {
			return lookup(cmp.Or(records.Recent(id), &fleet.Record{ID: id}))
		})
		return err
	})
	return response, err
}
