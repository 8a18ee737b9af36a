package installs

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/mesh"
)

// ExplainDeployment implements [pb.RouterServiceServer]. A record's values are more than a viewer sees in any plan.
func (s *Inventory) ExplainDeployment(
	ctx context.Context,
	request *pb.ExplainDeploymentRequest,
) (*pb.ExplainDeploymentResponse, error) {
	records := s.cfg.Fleet.Fresh()
	record := records.Get(request.Id)
	if record == nil {
		return nil, NotFound(request.Id)
	}
	if err := mesh.Caller(ctx).Need(access.Requester, record.ID, record.Labels); err != nil {
		return nil, err
	}
	settings, err := records.Explain(record)
	if err != nil {
		return nil, status.Error(codes.FailedPrecondition, err.Error())
	}
	response := &pb.ExplainDeploymentResponse{}
	for _, setting := range settings {
		response.Settings = append(
			response.Settings,
			&pb.Setting{Path: setting.Path, Value: setting.Shown(), Source: setting.Source},
		)
	}
	return response, nil
}
