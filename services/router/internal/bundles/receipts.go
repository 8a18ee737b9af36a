package bundles

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/bundle"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/mesh"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/internal/tunnel"
	"github.com/fleetlane/fleetlane/services/router/internal/actions"
	"github.com/fleetlane/fleetlane/services/router/internal/installs"
	"github.com/fleetlane/fleetlane/services/router/internal/remotes"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
	"github.com/fleetlane/fleetlane/wire"
)

// ReceiveReceipt implements [pb.BundleServiceServer]. A site is a stranger, whose word counts only for its own installs.
func (s *Service) ReceiveReceipt(
	ctx context.Context,
	request *pb.ReceiveReceiptRequest,
) (*pb.ReceiveReceiptResponse, error) {
	receipt, err := bundle.ReadReceipt(request.Receipt)
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	for _, install := range receipt.Installs {
		if err := tunnel.CheckObservation(install.Seen); err != nil {
			return nil, err
		}
	}
	return &pb.ReceiveReceiptResponse{Receipt: receipt.Receipt}, s.cfg.Decide(ctx, func(t txn.Txn) error {
		if err := covers(ctx, t, receipt.Operator, access.Requester); err != nil {
			return err
		}
		if err := remotes.AcceptReceipt(t, receipt); err != nil {
			return err
		}
		t.Tx.Audit(&pb.AuditEntry{Event: "receipt.received", Actor: mesh.Caller(ctx).Name, Details: map[string]string{
			"operator":        receipt.Operator,
			"written":         wire.Stamp(receipt.CreateTime.AsTime()),
			"journalSequence": fmt.Sprint(receipt.JournalSequence),
			"journalHash":     text.Clip(receipt.JournalHash, 100),
		}})
		out := maps.Collect(handovers.Scan(t.Tx, ledger.Under(receipt.Operator)))
		for _, key := range slices.Sorted(maps.Keys(out)) {
			if settle(t, out[key], receipt.Receipt) {
				handovers.Delete(t.Tx, key)
			}
		}
		for _, record := range t.Records.Of(receipt.Operator) {
			isOwn := func(install *pb.SiteInstall) bool { return install.Deployment == record.ID }
			if i := slices.IndexFunc(receipt.Installs, isOwn); i >= 0 {
				takeLook(t, receipt.Installs[i], receipt.Receipt)
			}
			actions.RecheckQueued(t, record.ID)
		}
		t.Tx.Wake(txn.TopicChange)
		return nil
	})
}

// settle ends an action as a receipt says, and reports whether its bundle is accounted for.
func settle(t txn.Txn, out *pb.Handover, receipt *pb.Receipt) bool {
	written := wire.Stamp(receipt.CreateTime.AsTime())
	a := actions.Get(t.Tx, out.ActionId)
	isOwn := func(run *pb.SiteRun) bool { return run.ActionId == out.ActionId && run.Deployment == out.Deployment }
	i := slices.IndexFunc(receipt.Runs, isOwn)
	if i < 0 {
		return settleUnmentioned(t, a, out, receipt)
	}
	run := receipt.Runs[i]
	said, hasEnded := map[pb.ActionState]string{
		action.Done:    "done",
		action.Failed:  "failed",
		action.Refused: "not run",
	}[run.Result]
	if !hasEnded {
		return false
	}
	rolledBack := run.RolledBack && run.Result == action.Failed
	if rolledBack {
		said += ", and rolled back"
	}
	message := fmt.Sprintf("%s, says its site's receipt of %s", said, written)
	if run.Message != "" {
		message += ": " + text.Clip(run.Message, action.MaxText/2)
	}
	switch {
	case a == nil: // It was called off, and is past retention.
	case a.Action.State == action.Running:
		a.Partial = run.Partial
		a.Action.RolledBack = rolledBack
		actions.Move(t, a, run.Result, out.Operator, message)
	default:
		actions.Settle(t, a, run.Result, message)
	}
	return true
}

// settleUnmentioned ends an action whose bundle has expired by both clocks, and reports whether it has.
func settleUnmentioned(t txn.Txn, a *stored.Action, out *pb.Handover, receipt *pb.Receipt) bool {
	expiry := out.ExpireTime.AsTime()
	if !receipt.CreateTime.AsTime().After(expiry) || !t.Now.After(expiry) {
		return false
	}
	isSameSite := a.GetAction().GetPlan().GetOperator() == bundle.Addressee(receipt.Operator, receipt.SiteId)
	wouldKnow := isSameSite && len(receipt.Runs) < bundle.MaxRuns
	const unapplied = "its bundle expired before it was applied; nothing was touched"
	switch isRunning := a.GetAction().GetState() == action.Running; {
	case isRunning && wouldKnow:
		actions.Move(t, a, action.Refused, out.Operator, unapplied)
	case isRunning:
		actions.Move(
			t,
			a,
			action.Failed,
			"",
			"outcome unknown: its bundle has expired, and its site no longer knows of it",
		)
	case wouldKnow:
		actions.Settle(t, a, action.Refused, unapplied)
	}
	return true
}

// takeLook takes in what a site has seen, as of when it wrote the receipt.
func takeLook(t txn.Txn, install *pb.SiteInstall, receipt *pb.Receipt) {
	id := install.Deployment
	look := installs.Look{
		Answer:  install.Seen,
		Asked:   slices.MinFunc([]time.Time{receipt.CreateTime.AsTime(), t.Now}, time.Time.Compare),
		LastRun: installs.State(t.Tx, id).GetLastRunTime().AsTime(),
		Remote:  true,
	}
	look.Rolling = slices.ContainsFunc(receipt.Runs, func(run *pb.SiteRun) bool {
		return run.Deployment == id && run.Result == 0
	})
	if install.Seen == nil {
		look.Problem = errors.New(cmp.Or(install.Problem, "its site could not see it"))
	}
	installs.TakeLook(t, id, look)
	t.Schedule(txn.ObserveInstall, id) // That has it say that it is out of sight again.
}
