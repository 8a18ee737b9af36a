package runlog

import (
	"cmp"
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/grant"
	"github.com/fleetlane/fleetlane/internal/mesh"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/text"
)

// Admission is a call that starts a run, or joins it if it has started. Storing a run spends its
// grant, so a repeat of the call starts nothing, and needs no grant that still holds.
type Admission struct {
	ActionID string
	// Grant may be nil. Without one a run can only be joined, unless it is a dry run.
	Grant  *pb.Grant
	DryRun bool
	// Refusal is the status that says why a new run may not start. One that is only a delay is not recorded.
	Refusal error

	// Started reports whether the run is stored.
	Started func(*ledger.Tx) (bool, error)
	// Start stores the run, and Refuse records why it did not start.
	Start  func(*ledger.Tx)
	Refuse func(tx *ledger.Tx, why string)
}

// Admit returns nil if the run has started, now or before.
func (a Admission) Admit(ctx context.Context, l *ledger.Ledger) error {
	var refusal error
	err := l.Update(ctx, func(tx *ledger.Tx) error {
		if started, err := a.Started(tx); started || err != nil {
			return err
		}
		refusal = a.check(tx)
		switch {
		case refusal == nil:
			a.Start(tx)
		case status.Code(refusal) != codes.NotFound && mesh.AsDelay(refusal) == nil:
			a.Refuse(tx, text.Clip(status.Convert(refusal).Message(), action.MaxText))
		}
		return nil
	})
	return cmp.Or(err, refusal)
}

func (a Admission) check(tx *ledger.Tx) error {
	switch {
	case a.DryRun:
		return a.Refusal
	case a.Grant == nil:
		return status.Errorf(codes.NotFound, "action %s has not started, and starting it takes a grant", a.ActionID)
	case a.Refusal != nil:
		return a.Refusal
	}
	return Denial(grant.CheckAfter(a.Grant, tx.Restored()))
}

// Denial returns the status for a grant that does not hold, or cannot be checked yet. It is nil if err is.
func Denial(err error) error {
	switch {
	case err == nil:
		return nil
	case retry.IsTransient(err):
		return mesh.Delayed(err)
	}
	return status.Error(codes.PermissionDenied, err.Error())
}
