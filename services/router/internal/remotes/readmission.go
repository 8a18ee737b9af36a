package remotes

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/mesh"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/tunnel"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// A backup does not know which operators were revoked after it was made, or which invitations
// were used. So after a restore no key and no invitation opens anything until an admin says so.

var errNotReadmitted = tunnel.RefusedError(
	"the control plane was restored from a backup, and its admin has yet to readmit this operator",
)

func readmissionProblem(name string) string {
	return "the ledger was restored, and this operator may have been revoked or replaced since the backup; " +
		"if it was not, use `fleetlane operator readmit " + name + "`"
}

// Recover follows a restore.
func Recover(tx *ledger.Tx) {
	for name, entry := range table.Scan(tx, ledger.Range{}) {
		entry.InvitationHash = nil
		entry.Operator.InvitationExpireTime = nil
		entry.Operator.AwaitsReadmission = entry.Operator.Key != ""
		table.Put(tx, name, entry)
	}
}

// ReadmitOperator implements [pb.RemoteServiceServer].
func (r *Remotes) ReadmitOperator(
	ctx context.Context,
	request *pb.ReadmitOperatorRequest,
) (*pb.ReadmitOperatorResponse, error) {
	r.changing.Lock()
	defer r.changing.Unlock()
	return &pb.ReadmitOperatorResponse{}, r.cfg.Ledger.Update(ctx, func(tx *ledger.Tx) error {
		entry := table.Get(tx, request.Name)
		if entry == nil {
			return noOperator(request.Name)
		}
		if !entry.Operator.AwaitsReadmission {
			return status.Errorf(codes.FailedPrecondition, "%s does not wait to be readmitted", request.Name)
		}
		entry.Operator.AwaitsReadmission = false
		table.Put(tx, request.Name, entry)
		auditOperator(tx, "readmitted", mesh.Caller(ctx).Name, entry.Operator)
		tx.Wake(txn.TopicChange)
		return nil
	})
}
