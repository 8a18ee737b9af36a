// Package action is the life of an action, as a pure state machine:
//
//	Planning -> AwaitingApproval -> Queued -> Running -> Done | Failed | Refused
//
// An unattended action skips AwaitingApproval, and a queued one returns there
// if its approval stops holding. Before it runs, an action can also end as
// Planned, Refused, Rejected, Superseded, Expired or Cancelled.
package action

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/text"
)

// Short names for the states.
const (
	Planning   = pb.ActionState_ACTION_STATE_PLANNING
	Awaiting   = pb.ActionState_ACTION_STATE_AWAITING_APPROVAL
	Queued     = pb.ActionState_ACTION_STATE_QUEUED
	Running    = pb.ActionState_ACTION_STATE_RUNNING
	Done       = pb.ActionState_ACTION_STATE_DONE
	Failed     = pb.ActionState_ACTION_STATE_FAILED
	Refused    = pb.ActionState_ACTION_STATE_REFUSED
	Planned    = pb.ActionState_ACTION_STATE_PLANNED
	Rejected   = pb.ActionState_ACTION_STATE_REJECTED
	Superseded = pb.ActionState_ACTION_STATE_SUPERSEDED
	Expired    = pb.ActionState_ACTION_STATE_EXPIRED
	Cancelled  = pb.ActionState_ACTION_STATE_CANCELLED

	unborn = pb.ActionState_ACTION_STATE_UNSPECIFIED
)

// The origins of an action.
const (
	OriginSelfUpdate = "self-update"
	OriginRelease    = "release"
	OriginRequest    = "request"
	// OriginSoak is the way back of a Roll that failed in a soak.
	OriginSoak = "soak"
)

const (
	// MaxText is the size in bytes of the longest reason, message or log line.
	MaxText = 2000
	// maxLog bounds the lines of progress that an action keeps. Changes of state are always kept.
	maxLog = 400
)

var next = map[pb.ActionState][]pb.ActionState{
	unborn: {Planning},
	// The router may first hear of an approval when it has already been decided.
	Planning: {Awaiting, Queued, Planned, Refused, Rejected, Superseded, Expired, Cancelled},
	Awaiting: {Queued, Refused, Rejected, Superseded, Expired, Cancelled},
	Queued:   {Running, Awaiting, Refused, Rejected, Superseded, Expired, Cancelled},
	Running:  {Done, Failed, Refused},
}

// Open reports whether an action in this state has yet to end.
func Open(state pb.ActionState) bool { return state != unborn && len(next[state]) > 0 }

// Name spells a state for people: AwaitingApproval.
func Name(state pb.ActionState) string {
	var name string
	for word := range strings.SplitSeq(strings.TrimPrefix(state.String(), "ACTION_STATE_"), "_") {
		name += word[:1] + strings.ToLower(word[1:])
	}
	return name
}

// Move puts a in a new state, or leaves it alone and says why it cannot go there.
func Move(a *pb.Action, to pb.ActionState, message string, now time.Time) error {
	if !slices.Contains(next[a.State], to) {
		return fmt.Errorf("action %s is %s, so it cannot become %s", a.Id, Name(a.State), Name(to))
	}
	at := timestamppb.New(now)
	switch {
	case a.State == unborn:
		a.CreateTime = at
	case to == Running:
		a.StartTime = at
	case !Open(to):
		a.EndTime = at
		a.Held = false
		a.NotBeforeTime = nil
		a.Condition = 0
		if a.State == Running {
			settleSteps(a.Plan, to)
		}
	}
	a.State = to
	a.Message = text.Clip(message, MaxText)
	a.UpdateTime = at
	a.ExpireTime = nil
	a.Log = append(a.Log, &pb.LogEntry{Time: at, Message: a.Message, State: to})
	return nil
}

// settleSteps gives an outcome to the steps that their executor said nothing final about.
func settleSteps(p *pb.Plan, ending pb.ActionState) {
	// Without a failed step to end the run, any step may have run unreported.
	stopped := ending == Refused
	for i, step := range p.GetSteps() {
		switch {
		case ending == Done && i >= len(plan.Forward(p)):
			step.Outcome = pb.StepOutcome_STEP_OUTCOME_SKIPPED
		case ending == Done:
			step.Outcome = pb.StepOutcome_STEP_OUTCOME_DONE
		case step.Outcome == pb.StepOutcome_STEP_OUTCOME_DONE:
		case step.Outcome == pb.StepOutcome_STEP_OUTCOME_FAILED:
			stopped = true
		case stopped:
			step.Outcome = pb.StepOutcome_STEP_OUTCOME_SKIPPED
		default:
			step.Outcome = pb.StepOutcome_STEP_OUTCOME_UNKNOWN
		}
	}
}

// Settle replaces the doubt in a failed action's message by what its install has reported since. It reports whether there was any.
func Settle(a *pb.Action, outcome pb.ActionState, said string) bool {
	cause, _, doubtful := strings.Cut(a.Message, "outcome unknown")
	if !doubtful {
		return false
	}
	message := fmt.Sprintf("%sthe install has since reported it %s: %s", cause, strings.ToLower(Name(outcome)), said)
	a.Message = text.Clip(message, MaxText)
	if outcome == Done {
		settleSteps(a.Plan, Done)
	}
	return true
}

// Note adds a line to a's log. A full log gives up its middle, where least is usually said.
func Note(a *pb.Action, step int32, message string, now time.Time) {
	a.UpdateTime = timestamppb.New(now)
	a.Log = append(a.Log, &pb.LogEntry{Time: a.UpdateTime, Message: text.Clip(message, MaxText), Step: step})
	middle := maxLog / 2
	if len(a.Log) > maxLog && a.Log[middle].State == unborn && a.Log[middle+1].State == unborn {
		a.Log[middle].Message = "(lines left out here)"
		a.Log = slices.Delete(a.Log, middle+1, middle+2)
	}
}

// Progress folds an executor's event into a running action. If the event has a result, [Move] comes next.
func Progress(a *pb.Action, event *pb.RunEvent, now time.Time) {
	steps := a.Plan.GetSteps()
	if event.Step >= 1 && int(event.Step) <= len(steps) && event.StepOutcome != 0 {
		steps[event.Step-1].Outcome = event.StepOutcome
	}
	a.RolledBack = event.RolledBack
	if event.ChangedPlan != nil && event.Result == Refused {
		a.PlanDifference = plan.Difference(a.Plan, event.ChangedPlan)
	}
	if event.PullRequestUrl != "" {
		a.PullRequestUrl = text.Clip(event.PullRequestUrl, MaxText)
		a.AwaitingMerge = true
	} else if event.StepOutcome > pb.StepOutcome_STEP_OUTCOME_RUNNING {
		a.AwaitingMerge = false
	}
	if event.Result == unborn {
		Note(a, event.Step, event.Message, now)
		a.Message = text.Clip(event.Message, MaxText)
	}
}

// Turn reports whether a may take its next step, given the open actions of its
// install in order of creation. One action runs at a time, oldest first.
// Routed actions are also planned in order, so that which one supersedes which
// does not depend on a race.
func Turn(a *pb.Action, open []*pb.Action) bool {
	earlier := true
	for _, other := range open {
		switch {
		case other.Id == a.Id:
			earlier = false
		case other.AwaitingMerge && (a.Kind != other.Kind || a.State == Planning): // That can take days.
		case other.Offline && a.State == Planning: // So can a receipt.
		case a.State == Queued && (other.State == Running || earlier && other.State == Queued && !other.Held):
			return false
		case a.State == Planning && other.State == Running && a.Release != "" && other.Release != "":
			return false // A revert is planned from where the release has stopped.
		case a.State == Planning && other.State == Planning && earlier && Routed(a) && Routed(other):
			return false
		}
	}
	return a.State != Queued || !a.Held
}

// Title says in a few words what a does.
func Title(a *pb.Action) string {
	switch {
	case kind.TraitsOf(a).Creates:
		return fmt.Sprintf("%s of %s at %s", a.Kind, a.Deployment, a.ImageTag)
	case a.DeleteData:
		return fmt.Sprintf("%s of %s with its data", a.Kind, a.Deployment)
	case a.ImageTag != "":
		return fmt.Sprintf("%s of %s to %s", a.Kind, a.Deployment, a.ImageTag)
	case a.ImageDigest != "":
		return fmt.Sprintf("%s of %s to %.19s", a.Kind, a.Deployment, a.ImageDigest)
	case a.Target != "":
		return fmt.Sprintf("%s of %s in %s", a.Kind, text.Clip(a.Target, 100), a.Deployment)
	}
	return a.Kind + " of " + a.Deployment
}

// Routed reports whether an announcement opened a.
func Routed(a *pb.Action) bool { return a.Origin == OriginSelfUpdate }

// Work returns what a asks for.
func Work(a *pb.Action) *pb.Work {
	return &pb.Work{
		ActionId: a.Id, Deployment: a.Deployment, Kind: a.Kind, ImageTag: a.ImageTag, ImageDigest: a.ImageDigest,
		Images: a.Images, Revision: a.Revision, BreakGlass: a.BreakGlass, DeleteData: a.DeleteData,
		Target: a.Target, Confirmation: a.Confirmation, Reason: a.Reason, RequestedBy: a.RequestedBy,
	}
}
