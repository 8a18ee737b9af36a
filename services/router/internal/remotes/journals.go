package remotes

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/store/audit"
	"github.com/fleetlane/fleetlane/services/router/internal/calls"
)

// Journals returns the router's own journal, which also relays questions to remote operators' journals.
func (r *Remotes) Journals(own audit.Server) pb.AuditServiceServer { return journals{own, r} }

type journals struct {
	audit.Server
	remotes *Remotes
}

func (j journals) ListAuditEntries(
	ctx context.Context,
	request *pb.ListAuditEntriesRequest,
) (*pb.ListAuditEntriesResponse, error) {
	conn, isRemote := j.remotes.connection(request.Service)
	if !isRemote {
		return j.Server.ListAuditEntries(ctx, request)
	}
	if conn == nil {
		return nil, status.Errorf(codes.FailedPrecondition, "%s is away, and its journal is with it", request.Service)
	}
	ctx, cancel := context.WithTimeout(ctx, calls.Timeout)
	defer cancel()
	response, err := pb.NewAuditServiceClient(conn).ListAuditEntries(ctx, request)
	if err != nil { // Its code could make a console think that the person's session has ended.
		return nil, status.Errorf(codes.FailedPrecondition, "%s says: %s", request.Service, calls.Message(err))
	}
	for _, entry := range response.Entries {
		entry.Service = request.Service // It speaks for no other.
	}
	return response, nil
}
