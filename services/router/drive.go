package router

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/mesh"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/internal/telemetry"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/services/router/internal/routing"
)

// callTimeout bounds a call that does no more than write to a peer's ledger.
const callTimeout = 15 * time.Second

// drive takes the step that an action's state calls for.
func (s *Service) drive(ctx context.Context, id string) error {
	var a *stored.Action
	var open []*pb.Action
	var reported, leftBehind bool
	err := s.cfg.Ledger.View(ctx, func(tx *ledger.Tx) error {
		a = actions.Get(tx, id)
		if a == nil || a.Action.State == action.Awaiting {
			return nil // It has no step to take.
		}
		open = openOf(tx, a.Action.Deployment)
		reported = !unreported.Has(tx, id)
		leftBehind = a.WasAway && s.newTxn(tx).isLeftBehind(a.Action)
		return nil
	})
	if err != nil || a == nil {
		return err
	}
	record := s.cfg.Fleet.Get().Get(a.Action.Deployment)
	away := s.isAway(a.Action, record)
	hasTurn := record != nil && !away && action.Turn(a.Action, open)
	if state := a.Action.State; state != action.Running && (state != action.Queued || !hasTurn) {
		s.slots.Release(id)
	}
	var name string
	var step func(context.Context) error
	switch state := a.Action.State; {
	case !action.Open(state) && !reported:
		name = "report"
		step = func(ctx context.Context) error { return s.reportEnding(ctx, a) }
	case !action.Open(state), state == action.Awaiting:
		return nil
	case state != action.Running && record == nil:
		return s.showWait(ctx, a, vanishedMessage)
	case away && a.StopReason == "":
		return s.noteAway(ctx, a, record.Executor.Operator)
	case a.Action.Away && !away:
		return s.noteBack(ctx, a)
	case leftBehind:
		return s.catchUp(ctx, a)
	case state != action.Running && !hasTurn:
		return s.displaceProposal(ctx, a, open)
	case state == action.Queued && !s.takeSlot(a.Action, record):
		return s.showWait(ctx, a, fmt.Sprintf("waits for its turn, because the %s runs %d commands at a time",
			record.Executor.Operator, s.cfg.MaxProcesses))
	case state == action.Planning:
		name = "plan"
		step = func(ctx context.Context) error { return s.plan(ctx, a, open, record) }
	case state == action.Queued:
		name = "dispatch"
		step = func(ctx context.Context) error { return s.dispatch(ctx, a, record) }
	case a.StopReason != "":
		name = "stop"
		step = func(ctx context.Context) error { return s.stopRun(ctx, a) }
	default:
		name = "rejoin"
		step = func(ctx context.Context) error { return s.rejoin(ctx, a) }
	}
	ctx, span := s.cfg.Tracer.Start(
		telemetry.Resume(ctx, a.Traceparent),
		name+" "+a.Action.Kind,
		trace.WithAttributes(
			attribute.String("fleetlane.action", id),
			attribute.String("fleetlane.deployment", a.Action.Deployment),
		),
	)
	defer span.End()
	if err := step(ctx); err != nil && ctx.Err() == nil {
		span.RecordError(err)
		return errors.Join(err, s.explainDelay(ctx, a, err))
	}
	return nil
}

// explainDelay shows on an open action why its step is being tried again.
func (s *Service) explainDelay(ctx context.Context, was *stored.Action, cause error) error {
	if !action.Open(was.Action.State) {
		return nil
	}
	return s.showWait(ctx, was, "trying again: "+messageOf(cause))
}

// showWait makes an open action say why it waits.
func (s *Service) showWait(ctx context.Context, was *stored.Action, message string) error {
	message = text.Clip(message, action.MaxText)
	return s.amend(ctx, was, func(t txn, a *stored.Action) {
		if message != a.Action.Message {
			a.Action.Message = message
			action.Note(a.Action, 0, message, t.now)
			t.put(a)
		}
	})
}

// takesProcess reports whether a's run is a process of its operator's.
func takesProcess(a *pb.Action, record *fleet.Record) bool {
	return record != nil && !kind.TraitsOf(a).OnLane && record.Executor.TakesProcess()
}

// takeSlot reports whether a may start now. If not, its driver is woken when it
// may. What a person asked for by itself, such as a rollback, goes ahead of the crowd.
func (s *Service) takeSlot(a *pb.Action, record *fleet.Record) bool {
	if !takesProcess(a, record) {
		return true
	}
	return s.slots.Take(record.Executor.Operator, a.Id, a.Origin == action.OriginRequest)
}

// refuseOr ends a as Refused if err is a considered no, and else returns err, naming the peer.
func (s *Service) refuseOr(ctx context.Context, a *stored.Action, peer string, err error) error {
	if delay := mesh.AsDelay(err); delay != nil {
		return delay
	}
	if status.Code(err) == codes.Aborted { // It has answered: not yet.
		return errors.New(messageOf(err))
	}
	if !refuses(err) {
		return fmt.Errorf("the %s does not answer: %s", peer, status.Convert(err).Message())
	}
	return s.amend(ctx, a, func(t txn, a *stored.Action) { t.move(a, action.Refused, peer, messageOf(err)) })
}

// plan has the executor plan a, and hands the plan to the approver.
func (s *Service) plan(ctx context.Context, a *stored.Action, open []*pb.Action, record *fleet.Record) error {
	name := performerName(a.Action, record)
	e, err := s.performer(name)
	if err != nil {
		return s.refuseOr(ctx, a, name, err)
	}
	work := action.Work(a.Action)
	p, err := e.plan(ctx, workFor(a.Action), record)
	if err != nil {
		return s.refuseOr(ctx, a, name, err)
	}
	state, err := deployments.Read(ctx, s.cfg.Ledger, record.ID)
	if err != nil {
		return err
	}
	warnIfUndone(p, a.Action, state)
	if a.Action.DryRun {
		return s.amend(ctx, a, func(t txn, a *stored.Action) {
			a.Action.Plan = p
			a.Action.PlanDigest = plan.Digest(p)
			t.move(a, action.Planned, "", "planned as a dry run; nothing was touched")
		})
	}

	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	// Only a tag that could be planned supersedes another, and only the approver knows of votes.
	for _, older := range routing.Outdated(a.Action, open, record) {
		request := &pb.CloseApprovalRequest{
			Id:          older.Id,
			Ending:      action.Superseded,
			Message:     supersededBy(a.Action),
			OnlyUnvoted: true,
		}
		closed, err := s.cfg.Approver.CloseApproval(ctx, request)
		if err != nil {
			return s.refuseOr(ctx, a, "approver", err)
		}
		if err := s.takeApprovals(ctx, closed.Approval); err != nil {
			return err
		}
	}
	submitted, err := s.cfg.Approver.SubmitPlan(
		ctx,
		&pb.SubmitPlanRequest{
			Work:        work,
			Plan:        p,
			NeedsPerson: a.NeedsPerson,
			Origin:      a.Action.Origin,
			Remote:      s.remotes.has(name),
			Undoes:      a.Undoes,
		},
	)
	if err != nil {
		return s.refuseOr(ctx, a, "approver", err)
	}
	return s.takeApprovals(ctx, submitted.Approval)
}

// reportEnding tells the other services that a has ended.
func (s *Service) reportEnding(ctx context.Context, a *stored.Action) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := s.closeApproval(ctx, a.Action.Id, a.Action.State, a.Action.Message); err != nil {
		return err
	}
	if e, unknown := s.performer(a.Executor); a.Abandoned && !refuses(unknown) {
		// Its executor may be away for good, and its release does not wait for that.
		err := s.amend(ctx, a, func(t txn, a *stored.Action) {
			if !a.ApproverTold {
				a.ApproverTold = true
				t.put(a)
				t.wakeRelease(a.Action)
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
	return s.decide(ctx, func(t txn) error {
		unreported.Delete(t.tx, a.Action.Id)
		reportedActions.Mark(t.tx, a.Action.Id)
		t.wakeRelease(a.Action)
		return nil
	})
}

func (s *Service) closeApproval(ctx context.Context, id string, ending pb.ActionState, message string) error {
	_, err := s.cfg.Approver.CloseApproval(ctx, &pb.CloseApprovalRequest{Id: id, Ending: ending, Message: message})
	return err
}
