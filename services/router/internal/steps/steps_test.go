package steps

import (
	"testing"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
)

func TestAnActionsNextStep(t *testing.T) {
	in := func(state pb.ActionState) *pb.Action { return &pb.Action{Id: "own", State: state} }
	wasAway := func(state pb.ActionState) *pb.Action { return &pb.Action{Id: "own", State: state, Away: true} }
	held := &pb.Action{Id: "own", State: action.Queued, Held: true}
	another := []*pb.Action{{Id: "other", State: action.Running}}
	for name, c := range map[string]struct {
		Situation
		want Step
		slot bool
	}{
		"new":                         {Situation{Action: in(action.Planning)}, Plan, false},
		"new, beside a run":           {Situation{Action: in(action.Planning), Open: another}, Plan, false},
		"new, without a record":       {Situation{Action: in(action.Planning), RecordGone: true}, AwaitRecord, false},
		"waiting for people":          {Situation{Action: in(action.Awaiting), RecordGone: true}, Rest, false},
		"approved":                    {Situation{Action: in(action.Queued)}, Dispatch, true},
		"approved, behind a run":      {Situation{Action: in(action.Queued), Open: another}, AwaitTurn, false},
		"held for its wave":           {Situation{Action: held}, AwaitTurn, false},
		"left behind":                 {Situation{Action: held, LeftBehind: true}, CatchUp, false},
		"approved, its operator away": {Situation{Action: in(action.Queued), Away: true}, NoteAway, false},
		"approved, its operator back": {Situation{Action: wasAway(action.Queued)}, NoteBack, true},
		"running":                     {Situation{Action: in(action.Running)}, Rejoin, true},
		"running, without a record":   {Situation{Action: in(action.Running), RecordGone: true}, Rejoin, true},
		"running, its operator away":  {Situation{Action: in(action.Running), Away: true}, NoteAway, true},
		"stopping, its operator away": {Situation{Action: wasAway(action.Running), Away: true, Stopping: true}, Stop, true},
		"stopping, its operator back": {Situation{Action: wasAway(action.Running), Stopping: true}, NoteBack, true},
		"ended":                       {Situation{Action: in(action.Done), Unreported: true}, Report, false},
		"ended, and all have heard":   {Situation{Action: in(action.Failed)}, Rest, false},
	} {
		if got := Next(c.Situation); got != c.want || NeedsSlot(c.Situation) != c.slot {
			t.Errorf("%s: step %d, want %d; it needs a slot: %v", name, got, c.want, NeedsSlot(c.Situation))
		}
	}
}
