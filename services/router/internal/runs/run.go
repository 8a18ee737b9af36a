package runs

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
	"google.golang.org/protobuf/proto"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/change/promotion"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/services/router/internal/actions"
	"github.com/fleetlane/fleetlane/services/router/internal/calls"
	"github.com/fleetlane/fleetlane/services/router/internal/installs"
	"github.com/fleetlane/fleetlane/services/router/internal/releases"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
	"github.com/fleetlane/fleetlane/services/router/internal/waves"
)

// A stopped action waits so long for its executor's account, and longer if that has a pull request to close.
const (
	stopTimeout     = 10 * time.Second
	withdrawTimeout = 70 * time.Second
)

func grantRequest(a *stored.Action) *pb.IssueGrantRequest {
	return &pb.IssueGrantRequest{Id: a.Action.Id, Consent: a.Action.Consent}
}

func (s *Driver) issueGrant(ctx context.Context, a *stored.Action) (*pb.IssueGrantResponse, error) {
	return s.askForGrant(ctx, grantRequest(a))
}

// askForGrant asks twice if the approver first wants to hear of trials. So no witness delays what needs none, such as a way back.
func (s *Driver) askForGrant(ctx context.Context, request *pb.IssueGrantRequest) (*pb.IssueGrantResponse, error) {
	ask := func(trials []*pb.Trial) (*pb.IssueGrantResponse, error) {
		ctx, cancel := context.WithTimeout(ctx, calls.Timeout)
		defer cancel()
		request.Trials = trials
		return s.crowd.IssueGrant(ctx, request)
	}
	issued, err := ask(nil)
	if len(issued.GetEvidence().GetTrials()) == 0 {
		return issued, err
	}
	trials, err := s.cfg.Witnesses.Gather(ctx, issued.Evidence)
	if err != nil {
		return nil, err
	}
	return ask(trials)
}

// dispatch starts a queued action. It is stored as Running before its executor hears of it.
func (s *Driver) dispatch(ctx context.Context, queued *stored.Action, record *fleet.Record) error {
	name := performerName(queued.Action, record)
	if err := s.checkPerformer(ctx, queued.Action, record); err != nil {
		return s.refuseOr(ctx, queued, name, err)
	}
	if record.Hold != "" && queued.Action.Release != "" {
		if cancelled, err := s.cancelIfHeld(ctx, queued); cancelled || err != nil {
			return err
		}
	}
	issued, err := s.issueGrant(ctx, queued)
	if status.Code(err) == codes.NotFound {
		err = status.Error(codes.FailedPrecondition, "the approver no longer knows this action; ask again")
	}
	if err != nil {
		return s.refuseOr(ctx, queued, "approver", err)
	}
	if issued.NotBeforeTime != nil && issued.Approval.Revision > queued.ApprovalRevision &&
		issued.Approval.Consent != nil {
		defer s.cfg.Wake(txn.DriveAction, queued.Action.Id)
		return s.takeApprovals(ctx, issued.Approval) // The customer may not have been asked so far.
	}
	if issued.NotBeforeTime != nil {
		return actions.Amend(ctx, s.cfg.Env, queued, func(t txn.Txn, a *stored.Action) {
			wasTold := !proto.Equal(a.Action.Consent, queued.Action.Consent)
			if a.ApprovalRevision > issued.Approval.Revision || wasTold || isOutdated(t, issued.Evidence) {
				t.Schedule(
					txn.DriveAction,
					a.Action.Id,
				) // An override, an answer, a check or a look has come meanwhile.
			} else {
				actions.Postpone(t, a, issued)
			}
		})
	}
	if issued.Grant == nil {
		return s.takeApprovals(ctx, issued.Approval)
	}
	var running *stored.Action
	var reverting bool
	err = actions.Amend(ctx, s.cfg.Env, queued, func(t txn.Txn, a *stored.Action) {
		record := t.Records.Get(a.Action.Deployment)
		reverting = s.cfg.Releases.IsBeingReverted(a.Action.Release)
		if reverting || record == nil || !action.Turn(a.Action, actions.OpenOf(t.Tx, record.ID)) {
			return
		}
		if isOutdated(t, issued.Evidence) {
			t.Schedule(txn.DriveAction, a.Action.Id)
			return
		}
		executor := performerName(a.Action, record)
		Start(t, a, executor, issued, "handed to the "+executor)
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

// Start stores that a queued action runs, on a grant that has been issued.
func Start(t txn.Txn, a *stored.Action, executor string, issued *pb.IssueGrantResponse, message string) {
	startOn(t, a, issued.Evidence)
	actions.TakeConsent(t, a, issued.Approval.Consent)
	a.Executor = executor
	a.Action.ApprovedBy = issued.Grant.Approvers
	a.Signed = len(issued.Grant.Votes) > 0 && len(issued.Grant.Votes) == len(issued.Grant.Approvers)
	state := installs.State(t.Tx, a.Action.Deployment)
	a.Replaces = installs.Replaces(a.Action, state)
	record := t.Records.Recent(a.Action.Deployment)
	if record != nil && a.Replaces == nil && kind.Of(a.Action) == kind.Roll {
		a.Presumed = waves.Presume(record.Order(), version.Asked(a.Action), record.Pin(), installs.Shown(state))
	}
	actions.Move(t, a, action.Running, "", message)
}

// cancelIfHeld takes a member out of its release when its turn comes, if its record is on hold by then. That is no failure.
func (s *Driver) cancelIfHeld(ctx context.Context, queued *stored.Action) (cancelled bool, err error) {
	err = actions.Amend(ctx, s.cfg.Env, queued, func(t txn.Txn, a *stored.Action) {
		why := releases.HoldOn(t, a.Action)
		if cancelled = why != ""; cancelled {
			actions.Move(t, a, action.Cancelled, "", why)
		}
	})
	return cancelled, err
}

// rejoin picks up a running action after a break. If the break came before the
// executor heard of it, that takes a new grant.
func (s *Driver) rejoin(ctx context.Context, a *stored.Action) error {
	if err := s.follow(ctx, a, nil); status.Code(err) != codes.NotFound {
		return err
	}
	issued, err := s.issueGrant(ctx, a)
	switch {
	case err != nil && !calls.Refused(err):
		return err
	case issued.GetCondition() == pb.Condition_CONDITION_EVIDENCE: // A witness may be reconnecting too.
		return errors.New("it " + issued.Message)
	case issued.GetGrant() == nil:
		why := "its approval no longer holds"
		if issued.GetNotBeforeTime() != nil {
			why = "a break kept it from starting, and a new action " + issued.Message
		}
		return actions.Amend(
			ctx,
			s.cfg.Env,
			a,
			func(t txn.Txn, a *stored.Action) { actions.Stop(t, a, "approver", why) },
		)
	}
	if promotion.Overridden(issued.Evidence) {
		err := actions.Amend(ctx, s.cfg.Env, a, func(t txn.Txn, a *stored.Action) {
			startOn(t, a, issued.Evidence)
			actions.Put(t, a)
		})
		if err != nil {
			return err
		}
	}
	return s.follow(ctx, a, issued.Grant)
}

// follow folds a run's events into its action until the action ends.
func (s *Driver) follow(ctx context.Context, a *stored.Action, grant *pb.Grant) error {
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
			s.cfg.Wake(txn.DriveAction, a.Action.Id) // The next call confirms the claim, which is on disk now.
			return nil
		}
	}
	if isForgotten(a, err) {
		return actions.Amend(ctx, s.cfg.Env, a, func(t txn.Txn, a *stored.Action) {
			a.Abandoned = true
			actions.Move(t, a, action.Failed, "", fmt.Sprintf(forgottenMessage, a.Executor))
		})
	}
	if grant != nil && calls.Refused(err) {
		return actions.Amend(ctx, s.cfg.Env, a, func(t txn.Txn, a *stored.Action) {
			a.Abandoned = true
			actions.Move(t, a, action.Refused, a.Executor, calls.Message(err)+"; nothing was touched")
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

func (s *Driver) takeEvents(ctx context.Context, was *stored.Action, events []*pb.RunEvent) (ended bool, err error) {
	if slices.ContainsFunc(events, func(e *pb.RunEvent) bool { return e.Result == action.Done }) {
		s.closeOvertaken(ctx, was.Action)
	}
	ended = true
	err = actions.Amend(ctx, s.cfg.Env, was, func(t txn.Txn, a *stored.Action) {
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
			action.Progress(a.Action, event, t.Now)
			if event.Result != 0 {
				actions.Move(t, a, event.Result, a.Executor, event.Message)
				if event.Result == action.Done {
					supersedeOvertaken(t, a.Action)
				}
				return
			}
		}
		ended = false
		if a.RunSequence == known {
			return
		}
		actions.Put(t, a)
		if a.Action.AwaitingMerge {
			beginAwaitingMerge(t, a)
		}
	})
	return ended, err
}
