package intake

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/config/keyring"
	"github.com/fleetlane/fleetlane/internal/mesh"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/services/router/internal/actions"
	"github.com/fleetlane/fleetlane/services/router/internal/routing"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// distrusted holds the fingerprints of revoked keys.
const distrusted ledger.Index = "distrusted-keys"

// DistrustKey implements [pb.RouterServiceServer].
func (s *Intake) DistrustKey(ctx context.Context, request *pb.DistrustKeyRequest) (*pb.DistrustKeyResponse, error) {
	if err := keyring.CheckFingerprint(request.Fingerprint); err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	response := &pb.DistrustKeyResponse{}
	return response, s.cfg.Decide(ctx, func(t txn.Txn) error {
		distrusted.Put(t.Tx, request.Fingerprint, "")
		for _, id := range actions.AllOpen(t.Tx) {
			a := actions.Get(t.Tx, id)
			if a.Signer.GetFingerprint() == request.Fingerprint && a.Action.State != action.Running {
				actions.Move(
					t, a,
					action.Cancelled,
					mesh.Caller(ctx).Name,
					"cancelled because the key that announced it was revoked",
				)
				response.Cancelled = append(response.Cancelled, id)
			}
		}
		return nil
	})
}

// authorize refuses an event unless its signer speaks for the install that it names.
func authorize(t txn.Txn, deployment string, record *fleet.Record, signer *pb.Signer) routing.Verdict {
	return routing.Authorize(deployment, record, signer, distrusted.Has(t.Tx, signer.GetFingerprint()))
}
