package remotes

import (
	"crypto/sha256"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/fleetlane/fleetlane/internal/change/bundle"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// Offline reports whether only files reach an operator. Such a one is never away, since nothing waits for its connection.
func (r *Remotes) Offline(name string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	o := r.known[name]
	return o != nil && o.offline
}

// Addressee returns how a plan names an operator that only files reach.
func Addressee(tx *ledger.Tx, name string) (string, error) {
	switch entry := table.Get(tx, name); {
	case !entry.GetOperator().GetOffline():
		return "", status.Errorf(codes.FailedPrecondition, "%s has not been invited with --offline", name)
	case entry.Operator.AwaitsReadmission:
		return "", status.Error(codes.FailedPrecondition, readmissionProblem(name))
	default:
		return bundle.Addressee(name, entry.SiteId), nil
	}
}

// AcceptReceipt fails unless a receipt is the latest word of its operator. The first one spends the invitation.
func AcceptReceipt(t txn.Txn, receipt bundle.Signed) error {
	entry := table.Get(t.Tx, receipt.Operator)
	o := entry.GetOperator()
	key := fmt.Sprintf("%x", sha256.Sum256(receipt.Key))
	joins := receipt.WasInvited(entry.GetInvitationHash()) && t.Now.Before(o.InvitationExpireTime.AsTime())
	switch {
	case !o.GetOffline(), !joins && o.Key != key:
		return status.Errorf(codes.FailedPrecondition, "this receipt is not from %.100q as it is known here: "+
			"its invitation is used, expired or replaced, or it was revoked", receipt.Operator)
	case joins:
		entry.InvitationHash = nil
		o.InvitationExpireTime = nil
		o.AwaitsReadmission = false
		o.Key = key
		o.JoinTime = timestamppb.New(t.Now)
		auditOperator(t.Tx, "joined", o.Name, o)
	case o.AwaitsReadmission:
		return status.Error(codes.FailedPrecondition, readmissionProblem(o.Name))
	case receipt.JournalSequence <= entry.ReceiptSequence:
		return status.Error(codes.FailedPrecondition, "this receipt, or a later one, has been received already; "+
			"if the site's directory was put back from a copy, invite it again")
	}
	entry.ReceiptSequence = receipt.JournalSequence
	o.LastSeenTime = receipt.CreateTime
	table.Put(t.Tx, o.Name, entry)
	return nil
}
