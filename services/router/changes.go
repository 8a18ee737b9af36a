package router

import (
	"context"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/store/audit/report"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
)

// ListChanges implements [pb.RouterServiceServer].
func (s *Service) ListChanges(
	ctx context.Context,
	request *pb.ListChangesRequest,
) (response *pb.ListChangesResponse, err error) {
	s.cfg.Fleet.Get()
	err = s.cfg.Ledger.View(ctx, func(tx *ledger.Tx) error {
		response, err = report.List(tx, request, s.env.In(tx).Labels)
		return err
	})
	return response, err
}
