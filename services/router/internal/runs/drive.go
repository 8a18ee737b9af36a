package runs

import (
	"context"
	"errors"
	"fmt"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/mesh"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/internal/telemetry"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/services/router/internal/actions"
	"github.com/fleetlane/fleetlane/services/router/internal/calls"
	"github.com/fleetlane/fleetlane/services/router/internal/installs"
	"github.com/fleetlane/fleetlane/services/router/internal/releases"
	"github.com/fleetlane/fleetlane/services/router/internal/steps"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// drive takes an action's next step.
func (s *Driver) drive(ctx context.Context, id string) error {
	var a *stored.Action
	var situation steps.Situation
	err := s.cfg.Ledger.View(ctx, func(tx *ledger.Tx) error {
		a = actions.Get(tx, id)
		if a == nil || a.Action.State == action.Awaiting {
			return nil // It has no step to take.
		}
		situation.Open = actions.OpenOf(tx, a.Action.Deployment)
		situation.Unreported = actions.IsUnreported(tx, id)
		situation.LeftBehind = (a.WasAway || a.WasAsked) && releases.IsLeftBehind(s.cfg.In(tx), a.Action)
		return nil
	})
	if err != nil || a == nil {
		return err
	}
	record := s.cfg.Fleet.Get().Get(a.Action.Deployment)
	situation.Action = a.Action
	situation.Stopping = a.StopReason != ""
	situation.RecordGone = record == nil
	situation.Away = s.isAway(a.Action, record)
	if !steps.NeedsSlot(situation) {
		s.slots.Release(id)
	}
	return s.take(ctx, steps.Next(situation), a, situation.Open, record)
}

func (s *Driver) take(
	ctx context.Context,
	step steps.Step,
	a *stored.Action,
	open []*pb.Action,
	record *fleet.Record,
) error {
	switch step {
	case steps.Rest:
	case steps.Report:
		return s.traced(ctx, "report", a, s.reportEnding)
	case steps.AwaitRecord:
		return s.awaitRecord(ctx, a)
	case steps.NoteAway:
		return s.noteAway(ctx, a, record.Executor.Operator)
	case steps.NoteBack:
		return s.noteBack(ctx, a)
	case steps.CatchUp:
		return actions.Amend(ctx, s.cfg.Env, a, releases.CatchUp)
	case steps.AwaitTurn:
		return s.displaceProposal(ctx, a, open)
	case steps.Plan:
		return s.traced(
			ctx,
			"plan",
			a,
			func(ctx context.Context, a *stored.Action) error { return s.plan(ctx, a, open, record) },
		)
	case steps.Dispatch:
		if !s.takeSlot(a.Action, record) {
			return s.showWait(ctx, a, fmt.Sprintf("waits for its turn, because the %s runs %d commands at a time",
				record.Executor.Operator, s.cfg.MaxProcesses))
		}
		return s.traced(
			ctx,
			"dispatch",
			a,
			func(ctx context.Context, a *stored.Action) error { return s.dispatch(ctx, a, record) },
		)
	case steps.AbandonBundle:
		return s.abandonBundle(ctx, a)
	case steps.Stop:
		return s.traced(ctx, "stop", a, s.stopRun)
	case steps.Rejoin:
		return s.traced(ctx, "rejoin", a, s.rejoin)
	}
	return nil
}

// traced takes a step that calls other services, in a span of the action's trace.
func (s *Driver) traced(
	ctx context.Context,
	name string,
	a *stored.Action,
	step func(context.Context, *stored.Action) error,
) error {
	ctx, span := s.cfg.Tracer.Start(
		telemetry.Resume(ctx, a.Traceparent),
		name+" "+a.Action.Kind,
		trace.WithAttributes(
			attribute.String("fleetlane.action", a.Action.Id),
			attribute.String("fleetlane.deployment", a.Action.Deployment),
		),
	)
	defer span.End()
	if err := step(ctx, a); err != nil && ctx.Err() == nil {
		span.RecordError(err)
		return errors.Join(err, s.explainDelay(ctx, a, err))
	}
	return nil
}

// explainDelay shows on an open action why its step is being tried again.
func (s *Driver) explainDelay(ctx context.Context, was *stored.Action, cause error) error {
	if !action.Open(was.Action.State) {
		return nil
	}
	return s.showWait(ctx, was, "trying again: "+calls.Message(cause))
}

// showWait makes an open action say why it waits.
func (s *Driver) showWait(ctx context.Context, was *stored.Action, message string) error {
	return actions.Amend(ctx, s.cfg.Env, was, func(t txn.Txn, a *stored.Action) { sayWait(t, a, message) })
}

func sayWait(t txn.Txn, a *stored.Action, message string) {
	message = text.Clip(message, action.MaxText)
	if message != a.Action.Message {
		a.Action.Message = message
		action.Note(a.Action, 0, message, t.Now)
		actions.Put(t, a)
	}
}

// takesProcess reports whether a's run is a process of its operator's.
func takesProcess(a *pb.Action, record *fleet.Record) bool {
	return record != nil && !a.Offline && !kind.TraitsOf(a).OnLane && record.Executor.TakesProcess()
}

// takeSlot reports whether a may start now. If not, its driver is woken when it
// may. What a person asked for by itself, such as a rollback, goes ahead of the crowd.
func (s *Driver) takeSlot(a *pb.Action, record *fleet.Record) bool {
	if !takesProcess(a, record) {
		return true
	}
	return s.slots.Take(record.Executor.Operator, a.Id, a.Origin == action.OriginRequest)
}

// refuseOr ends a as Refused if err is a considered no, and else returns err, naming the peer.
func (s *Driver) refuseOr(ctx context.Context, a *stored.Action, peer string, err error) error {
	if delay := mesh.AsDelay(err); delay != nil {
		return delay
	}
	if status.Code(err) == codes.Aborted { // It has answered: not yet.
		return errors.New(calls.Message(err))
	}
	if !calls.Refused(err) {
		return fmt.Errorf("the %s does not answer: %s", peer, calls.Message(err))
	}
	return actions.Amend(
		ctx,
		s.cfg.Env,
		a,
		func(t txn.Txn, a *stored.Action) { actions.Move(t, a, action.Refused, peer, calls.Message(err)) },
	)
}

// awaitRecord puts an action aside until its record is back, which it may be already.
func (s *Driver) awaitRecord(ctx context.Context, was *stored.Action) error {
	return actions.Amend(ctx, s.cfg.Env, was, func(t txn.Txn, a *stored.Action) {
		install := a.Action.Deployment
		if t.Records.Has(install) {
			actions.WakeOpen(t, install)
			return
		}
		installs.NoteAbsence(t, install)
		sayWait(t, a, installs.VanishedMessage)
	})
}
