package runs

import (
	"context"
	"fmt"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/services/router/internal/actions"
	"github.com/fleetlane/fleetlane/services/router/internal/calls"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// reportEnding tells the other services that a has ended.
func (s *Driver) reportEnding(ctx context.Context, a *stored.Action) error {
	ctx, cancel := context.WithTimeout(ctx, calls.Timeout)
	defer cancel()
	if err := calls.CloseApproval(ctx, s.cfg.Approver, a.Action.Id, a.Action.State, a.Action.Message); err != nil {
		return err
	}
	if e, unknown := s.performer(a.Executor); a.Abandoned && !calls.Refused(unknown) {
		// Its executor may be away for good, and its release does not wait for that.
		err := actions.Amend(ctx, s.cfg.Env, a, func(t txn.Txn, a *stored.Action) {
			if !a.ApproverTold {
				a.ApproverTold = true
				actions.Put(t, a)
				actions.WakeRelease(t, a.Action)
			}
		})
		if err != nil {
			return err
		}
		if unknown != nil {
			return unknown
		}
		if _, err := e.cancel(ctx, a.Action.Id, s.reasonFor(a, a.Action.Message), a.RunSequence); err != nil {
			return err
		}
	}
	return s.cfg.Decide(ctx, func(t txn.Txn) error {
		actions.MarkReported(t.Tx, a.Action.Id)
		actions.WakeRelease(t, a.Action)
		return nil
	})
}

// stopRun ends a running action whether or not its executor answers, so that
// nothing queues behind a stuck run.
func (s *Driver) stopRun(ctx context.Context, a *stored.Action) error {
	e, err := s.performer(a.Executor)
	var events []*pb.RunEvent
	if err == nil {
		timeout := stopTimeout
		if plan.EffectsOf(a.Action.Plan).AwaitsMerge {
			timeout = withdrawTimeout
		}
		call, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		events, err = e.cancel(call, a.Action.Id, s.reasonFor(a, a.StopReason), a.RunSequence)
	}
	if ended, err := s.takeEvents(ctx, a, events); ended || err != nil {
		return err
	}
	return actions.Amend(ctx, s.cfg.Env, a, func(t txn.Txn, a *stored.Action) {
		a.Abandoned = true
		actions.Move(
			t, a,
			action.Failed,
			"",
			fmt.Sprintf("%s; outcome unknown: the %s did not say how far it got (%s)", a.StopReason, a.Executor,
				calls.Message(err)),
		)
	})
}

// reasonFor returns what a's executor is told of why it must stop. A reason may name other installs, so a remote one gets none.
func (s *Driver) reasonFor(a *stored.Action, reason string) string {
	if s.cfg.Remotes.Has(a.Executor) {
		return "stopped by the control plane"
	}
	return reason
}
