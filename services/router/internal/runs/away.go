package runs

import (
	"cmp"
	"context"
	"fmt"
	"time"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/services/router/internal/actions"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

func (s *Driver) followPresence(ctx context.Context, operator string) error {
	return s.cfg.Decide(ctx, func(t txn.Txn) error {
		s.cfg.Remotes.NotePresence(t, operator)
		for _, record := range t.Records.Of(operator) {
			actions.WakeOpen(t, record.ID)
			if record.Executor.Abilities().Observe {
				t.Schedule(txn.ObserveInstall, record.ID)
			}
		}
		return nil
	})
}

// isAway reports whether a waits for nothing so much as for its operator to connect.
func (s *Driver) isAway(a *pb.Action, record *fleet.Record) bool {
	if a.State == action.Awaiting || record == nil {
		return false
	}
	return s.cfg.Remotes.Away(performerName(a, record))
}

// noteAway makes an action say that its operator is away. A member of a release gives up its turn meanwhile.
func (s *Driver) noteAway(ctx context.Context, was *stored.Action, operator string) error {
	message := fmt.Sprintf("waits for %s, which is away", operator)
	if was.Action.State == action.Running {
		message = fmt.Sprintf("%s is away; the run goes on there, and it reports when it is back", operator)
	}
	return actions.Amend(ctx, s.cfg.Env, was, func(t txn.Txn, a *stored.Action) {
		if a.Action.Away && a.Action.Message == message {
			return
		}
		a.Action.Away = true
		a.WasAway = true
		a.Action.Held = a.Action.Held || a.Action.Release != "" && a.Action.State == action.Queued
		a.Action.Message = message
		action.Note(a.Action, 0, message, t.Now)
		actions.Put(t, a)
		actions.WakeRelease(t, a.Action)
	})
}

func (s *Driver) noteBack(ctx context.Context, was *stored.Action) error {
	return actions.Amend(ctx, s.cfg.Env, was, func(t txn.Txn, a *stored.Action) {
		a.Action.Away = false
		a.Action.Message = "its operator is no longer away"
		action.Note(a.Action, 0, a.Action.Message, t.Now)
		actions.Put(t, a)
		actions.WakeOpen(t, a.Action.Deployment)
		actions.WakeRelease(t, a.Action)
	})
}

// outlastAbsence puts off the deadline of an action whose operator could not be heard, and reports whether it did.
func (s *Driver) outlastAbsence(t txn.Txn, a *stored.Action) bool {
	record := t.Records.Recent(a.Action.Deployment)
	if record == nil || !s.cfg.Remotes.MayNotHaveSpoken(performerName(a.Action, record)) {
		return false
	}
	if t.Now.Sub(cmp.Or(a.Action.StartTime, a.Action.CreateTime).AsTime()) > record.Approval.ExpiresAfter {
		return false
	}
	actions.PutOffDeadline(t, a, 5*time.Minute)
	return true
}

// StopAllOf ends the running actions of an operator that will not be heard again.
func StopAllOf(t txn.Txn, operator, actor string) {
	for _, record := range t.Records.Of(operator) {
		for _, brief := range actions.OpenOf(t.Tx, record.ID) {
			if a := actions.Get(t.Tx, brief.Id); a.Action.State == action.Running && a.Executor == operator {
				actions.Stop(t, a, actor, operator+" was revoked")
			}
		}
	}
}

func (s *Driver) overdue(t txn.Txn, id string) {
	a := actions.Get(t.Tx, id)
	if s.outlastAbsence(t, a) {
		return
	}
	if a.Action.State == action.Planning {
		actions.Move(t, a, action.Refused, "", "no plan was made in time: "+a.Action.Message)
	} else {
		actions.Stop(t, a, "", "it passed the record's executor.timeout")
	}
}
