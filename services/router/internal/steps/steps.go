// Package steps decides an action's next step. It is pure: the driver reads
// how the action stands, passes that in, and takes the step.
package steps

import (
	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
)

// Situation is an action, and all else that its next step depends on.
type Situation struct {
	Action *pb.Action
	// Open has the open actions of its install, oldest first.
	Open []*pb.Action
	// Unreported is true while other services have yet to hear that it has ended.
	Unreported bool
	// Stopping is true once its run must stop.
	Stopping bool
	// RecordGone is true while its install has no record, and Away while its operator has no connection.
	RecordGone, Away bool
	// LeftBehind is true if its release has gone on without it, and it may now catch up.
	LeftBehind bool
}

// Step is what an action does next.
type Step int

// The steps.
const (
	// Rest does nothing: the action has ended, or waits for people.
	Rest Step = iota
	// Report tells the other services how it ended.
	Report
	// AwaitRecord says that it waits for its record.
	AwaitRecord
	// NoteAway and NoteBack say that its operator has gone, and has come back.
	NoteAway
	NoteBack
	// CatchUp lets it start although its wave has ended.
	CatchUp
	// AwaitTurn waits behind another action, and stops that if it only waits for a merge.
	AwaitTurn
	// Plan has it planned, and hands the plan to the approver.
	Plan
	// Dispatch gets its grant, and starts it.
	Dispatch
	// Stop ends its run.
	Stop
	// AbandonBundle ends it although its bundle is out.
	AbandonBundle
	// Rejoin follows its run, after a break.
	Rejoin
)

// Next returns the step that the situation calls for.
func Next(s Situation) Step {
	switch state := s.Action.State; {
	case !action.Open(state) && s.Unreported:
		return Report
	case !action.Open(state), state == action.Awaiting:
		return Rest
	case state == action.Running:
		return whileRunning(s)
	}
	return beforeRunning(s)
}

// whileRunning needs no record. A run that must stop does not wait for its operator.
func whileRunning(s Situation) Step {
	switch {
	case s.Action.Offline && s.Stopping:
		return AbandonBundle
	case s.Action.Offline: // A receipt ends it.
		return Rest
	case s.Away && !s.Stopping:
		return NoteAway
	case s.Action.Away && !s.Away:
		return NoteBack
	case s.Stopping:
		return Stop
	}
	return Rejoin
}

func beforeRunning(s Situation) Step {
	switch {
	case s.RecordGone:
		return AwaitRecord
	case s.Away:
		return NoteAway
	case s.Action.Away:
		return NoteBack
	case s.LeftBehind:
		return CatchUp
	case !action.Turn(s.Action, s.Open):
		return AwaitTurn
	case s.Action.State == action.Planning:
		return Plan
	}
	return Dispatch
}

// NeedsSlot reports whether the action runs, or is queued and could start. Any other gives up its place among its operator's processes.
func NeedsSlot(s Situation) bool {
	hasTurn := !s.RecordGone && !s.Away && action.Turn(s.Action, s.Open)
	return s.Action.State == action.Running || s.Action.State == action.Queued && hasTurn
}
