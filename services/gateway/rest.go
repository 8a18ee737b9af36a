package gateway

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	"github.com/fleetlane/fleetlane/internal/store/audit/report"
	"github.com/fleetlane/fleetlane/internal/web"
)

func newREST(ctx context.Context, peers map[string]grpc.ClientConnInterface) (http.Handler, error) {
	mux := web.NewREST()
	return mux, errors.Join(
		pb.RegisterInboxServiceHandlerClient(ctx, mux.ServeMux, pb.NewInboxServiceClient(peers[service.Inbox])),
		pb.RegisterRouterServiceHandlerClient(ctx, mux.ServeMux, pb.NewRouterServiceClient(peers[service.Router])),
		pb.RegisterApprovalServiceHandlerClient(
			ctx,
			mux.ServeMux,
			pb.NewApprovalServiceClient(peers[service.Approver]),
		),
		pb.RegisterControlLaneServiceHandlerClient(
			ctx,
			mux.ServeMux,
			pb.NewControlLaneServiceClient(peers[service.Lane]),
		),
		pb.RegisterCustomerServiceHandlerClient(ctx, mux.ServeMux, pb.NewCustomerServiceClient(peers[service.Router])),
		pb.RegisterBundleServiceHandlerClient(ctx, mux.ServeMux, pb.NewBundleServiceClient(peers[service.Router])),
		pb.RegisterRemoteServiceHandlerClient(ctx, mux.ServeMux, pb.NewRemoteServiceClient(peers[service.Router])),
		pb.RegisterAuditServiceHandlerClient(ctx, mux.ServeMux, ledgers(peers)),
		pb.RegisterBackupServiceHandlerClient(ctx, mux.ServeMux, ledgers(peers)),
	)
}

// changesAsCSV serves the whole audit report in one answer.
func changesAsCSV(router pb.RouterServiceClient) http.HandlerFunc {
	pager := report.Pager(func(ctx context.Context, request *pb.ListChangesRequest) (*pb.ListChangesResponse, error) {
		return router.ListChanges(ctx, request)
	})
	rest := web.NewREST()
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, err := runtime.AnnotateContext(r.Context(), rest.ServeMux, r, pb.RouterService_ListChanges_FullMethodName)
		if err == nil {
			err = pager.ServeCSV(ctx, w, r.URL.Query())
		}
		if err != nil {
			rest.Refuse(w, r, err)
		}
	}
}

// ledgers sends a request about a ledger to the service that it names.
type ledgers map[string]grpc.ClientConnInterface

func (l ledgers) find(ctx context.Context, name string) (grpc.ClientConnInterface, error) {
	if peer, known := l[name]; known {
		return peer, nil
	}
	// Only a caller with a token learns which services there are.
	if _, err := pb.NewRouterServiceClient(l[service.Router]).GetStatus(ctx, &pb.GetStatusRequest{}); err != nil {
		return nil, err
	}
	return nil, status.Errorf(codes.NotFound, "no service %.100q has a ledger; use one of %s", name,
		strings.Join(slices.Sorted(maps.Keys(l)), ", "))
}

func (l ledgers) ListAuditEntries(
	ctx context.Context,
	request *pb.ListAuditEntriesRequest,
	options ...grpc.CallOption,
) (*pb.ListAuditEntriesResponse, error) {
	if _, known := l[request.Service]; !known && service.Kind(request.Service) == service.Operator {
		// The router checks the token, and asks a remote operator without it.
		return pb.NewAuditServiceClient(l[service.Router]).ListAuditEntries(ctx, request, options...)
	}
	peer, err := l.find(ctx, request.Service)
	if err != nil {
		return nil, err
	}
	return pb.NewAuditServiceClient(peer).ListAuditEntries(ctx, request, options...)
}

func (l ledgers) DumpLedger(
	ctx context.Context,
	request *pb.DumpLedgerRequest,
	options ...grpc.CallOption,
) (grpc.ServerStreamingClient[pb.DumpLedgerResponse], error) {
	peer, err := l.find(ctx, request.Service)
	if err != nil {
		return nil, err
	}
	return pb.NewBackupServiceClient(peer).DumpLedger(ctx, request, options...)
}

func (l ledgers) GetAuditCheckpoint(
	ctx context.Context,
	request *pb.GetAuditCheckpointRequest,
	options ...grpc.CallOption,
) (*pb.GetAuditCheckpointResponse, error) {
	peer, err := l.find(ctx, request.Service)
	if err != nil {
		return nil, err
	}
	return pb.NewAuditServiceClient(peer).GetAuditCheckpoint(ctx, request, options...)
}
