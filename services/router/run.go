package router

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
)

// A stopped action waits so long for its executor's account, and longer if that has a pull request to close.
const (
	stopTimeout     = 10 * time.Second
	withdrawTimeout = 70 * time.Second
)

func (s *Service) issueGrant(ctx context.Context, a *stored.Action) (*pb.IssueGrantResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return s.cfg.Approver.IssueGrant(ctx, &pb.IssueGrantRequest{Id: a.Action.Id})
}

// dispatch starts a queued action. It is stored as Running before its executor hears of it.
func (s *Service) dispatch(ctx context.Context, queued *stored.Action, record *fleet.Record) error {
	name := performerName(queued.Action, record)
	if _, err := s.performer(name); err != nil {
		return s.refuseOr(ctx, queued, name, err)
	}
	issued, err := s.issueGrant(ctx, queued)
	if status.Code(err) == codes.NotFound {
		err = status.Error(codes.FailedPrecondition, "the approver no longer knows this action; ask again")
	}
	if err != nil {
		return s.refuseOr(ctx, queued, "approver", err)
	}
	if issued.NotBeforeTime != nil {
		return s.amend(ctx, queued, func(t txn, a *stored.Action) {
			if a.ApprovalRevision <= issued.Approval.Revision { // Or an override has just come, and woken the action.
				t.postpone(a, issued.NotBeforeTime, issued.Message)
			}
		})
	}
	if issued.Grant == nil {
		return s.takeApprovals(ctx, issued.Approval)
	}
	var running *stored.Action
	var reverting bool
	err = s.amend(ctx, queued, func(t txn, a *stored.Action) {
		record := t.records.Get(a.Action.Deployment)
		_, reverting = s.reverting.Load(a.Action.Release)
		if reverting || record == nil || !action.Turn(a.Action, openOf(t.tx, record.ID)) {
			return
		}
		a.Executor = performerName(a.Action, record)
		a.Action.ApprovedBy = issued.Grant.Approvers
		a.Signed = len(issued.Grant.Votes) > 0 && len(issued.Grant.Votes) == len(issued.Grant.Approvers)
		a.Replaces = replaces(a.Action, deployments.Get(t.tx, record.ID))
		t.move(a, action.Running, "", "handed to the "+a.Executor)
		running = a
	})
	if reverting {
		return errors.New("a revert of its release is being opened")
	}
	if err != nil || running == nil {
		return err
	}
	return s.follow(ctx, running, issued.Grant)
}

// rejoin picks up a running action after a break. If the break came before the
// executor heard of it, that takes a new grant.
func (s *Service) rejoin(ctx context.Context, a *stored.Action) error {
	if err := s.follow(ctx, a, nil); status.Code(err) != codes.NotFound {
		return err
	}
	issued, err := s.issueGrant(ctx, a)
	switch {
	case err != nil && !refuses(err):
		return err
	case issued.GetGrant() == nil:
		why := "its approval no longer holds"
		if issued.GetNotBeforeTime() != nil {
			why = "a break kept it from starting, and a new action " + issued.Message
		}
		return s.amend(ctx, a, func(t txn, a *stored.Action) { t.stop(a, "approver", why) })
	}
	return s.follow(ctx, a, issued.Grant)
}

// follow folds a run's events into its action until the action ends.
func (s *Service) follow(ctx context.Context, a *stored.Action, grant *pb.Grant) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	e, err := s.performer(a.Executor)
	if err != nil {
		return err
	}
	next, err := e.execute(ctx, a, grant)
	for ended := false; err == nil && !ended; {
		var events []*pb.RunEvent
		events, err = next()
		if err == nil {
			ended, err = s.takeEvents(ctx, a, events)
		}
		if err == nil && !ended && a.Claim == "" && slices.ContainsFunc(events, hasClaim) {
			s.wake(driveAction, a.Action.Id) // The next call confirms the claim, which is on disk now.
			return nil
		}
	}
	if isForgotten(a, err) {
		return s.amend(ctx, a, func(t txn, a *stored.Action) {
			a.Abandoned = true
			t.move(a, action.Failed, "", fmt.Sprintf(forgottenMessage, a.Executor))
		})
	}
	if grant != nil && refuses(err) {
		return s.amend(ctx, a, func(t txn, a *stored.Action) {
			a.Abandoned = true
			t.move(a, action.Refused, a.Executor, messageOf(err)+"; nothing was touched")
		})
	}
	return err
}

func hasClaim(event *pb.RunEvent) bool { return event.Claim != "" }

const forgottenMessage = "outcome unknown: the %s no longer knows how far this run got, so its disk was lost " +
	"or put back, or another process has a copy of it; it is not started again, so check the install, then ask again"

// isForgotten reports whether a performer's answer shows that it has lost what it had reported of a run. One of an
// earlier release does not say so: it does not find the run, or has no further event and no result.
func isForgotten(a *stored.Action, answer error) bool {
	reported := a.RunSequence > 0
	return status.Code(answer) == codes.DataLoss ||
		reported && (status.Code(answer) == codes.NotFound || errors.Is(answer, io.EOF))
}

func (s *Service) takeEvents(ctx context.Context, was *stored.Action, events []*pb.RunEvent) (ended bool, err error) {
	if slices.ContainsFunc(events, func(e *pb.RunEvent) bool { return e.Result == action.Done }) {
		s.closeOvertaken(ctx, was.Action)
	}
	ended = true
	err = s.amend(ctx, was, func(t txn, a *stored.Action) {
		known := a.RunSequence
		for _, event := range events {
			if event.Sequence <= a.RunSequence {
				continue
			}
			if !plan.EffectsOf(a.Action.Plan).AwaitsMerge {
				event.PullRequestUrl = ""
			}
			a.RunSequence = event.Sequence
			a.Claim = cmp.Or(a.Claim, event.Claim)
			a.Partial = event.Partial
			action.Progress(a.Action, event, t.now)
			if event.Result != 0 {
				t.move(a, event.Result, a.Executor, event.Message)
				return
			}
		}
		ended = false
		if a.RunSequence == known {
			return
		}
		t.put(a)
		if a.Action.AwaitingMerge {
			t.beginAwaitingMerge(a)
		}
	})
	return ended, err
}

// closeOvertaken tells the approver what a Roll is about to supersede, so that
// nobody who has seen it finish can still vote for those. If this fails, their
// reportEnding tells the approver a moment later, and a vote between has no effect.
func (s *Service) closeOvertaken(ctx context.Context, finished *pb.Action) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	var older []*pb.Action
	_ = s.cfg.Ledger.View(ctx, func(tx *ledger.Tx) error {
		older = s.newTxn(tx).overtaken(finished)
		return nil
	})
	for _, a := range older {
		_ = s.closeApproval(ctx, a.Id, action.Superseded, supersededBy(finished))
	}
}

// stopRun ends a running action whether or not its executor answers, so that
// nothing queues behind a stuck run.
func (s *Service) stopRun(ctx context.Context, a *stored.Action) error {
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
	return s.amend(ctx, a, func(t txn, a *stored.Action) {
		a.Abandoned = true
		t.move(
			a,
			action.Failed,
			"",
			fmt.Sprintf("%s; outcome unknown: the %s did not say how far it got (%s)", a.StopReason, a.Executor,
				messageOf(err)),
		)
	})
}

// reasonFor returns what a's executor is told of why it must stop. A reason may name other deployments, so a remote one gets none.
func (s *Service) reasonFor(a *stored.Action, reason string) string {
	if s.remotes.has(a.Executor) {
		return "stopped by the control plane"
	}
	return reason
}
