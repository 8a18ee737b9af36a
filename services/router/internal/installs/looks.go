package installs

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/observe"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/services/router/internal/calls"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// Look is what an operator said of an install, and what was going on when it was asked.
type Look struct {
	Answer *pb.ObserveResponse
	// Problem says why there is no answer.
	Problem error
	Asked   time.Time
	// LastRun is when a run had last ended there, by the time that the question was put.
	LastRun time.Time
	// Rolling is true while a Roll runs there, and Replacing while any action does that replaces pods.
	Rolling, Replacing bool
	// Remote is true if the operator dials out.
	Remote bool
}

// IsOvertaken reports whether a run has ended since the question was put. That is the later word, and has asked for another look.
func (look Look) IsOvertaken(state *stored.Deployment) bool {
	return !look.LastRun.Equal(state.GetLastRunTime().AsTime())
}

// TakeLook takes in what an operator says that an install runs.
func TakeLook(t txn.Txn, id string, look Look) {
	record := t.Records.Get(id)
	before := State(t.Tx, id)
	if record == nil || look.IsOvertaken(before) {
		return
	}
	if _, isWitness := t.Records.Demands()[id]; isWitness {
		t.Schedule(txn.TryInstall, id)
	}
	seen := observe.Of(look.Answer, look.Problem, look.Asked)
	observes := record.Executor.Abilities().Observe
	news := seen.Running.Known() && !seen.Running.Equal(version.Of(before.GetRunning()))
	if !observes && !news && before.GetLookTime() == nil {
		return
	}

	amend(t, id, func(state *stored.Deployment) {
		if observes && look.Problem == nil {
			life := lifeAfter(record, state, seen, look)
			if state.Life == Retired && life == Installed {
				tellOfReturn(t, record, seen)
			}
			state.Life = life
		}
		switch {
		case !observes:
			forgetWorkloads(state)
			if news || state.Life == NotInstalled { // Only a look finds an install to be that.
				state.Life = Installed
			}
		case look.Problem != nil:
			state.LookProblem = text.Clip(calls.Message(look.Problem), 400)
			return
		case Absent(state):
			noteAbsence(state, look.Asked)
			return
		default:
			state.LookProblem = ""
			state.LookTime = timestamppb.New(look.Asked)
			state.Readiness = seen.Readiness
			state.ValuesPending = look.Answer.ValuesPending
			state.Mismatch = seen.Mismatch
			state.Images = seen.Containers
			noteFacts(t, record, state, seen, look)
			noteDown(t, id, state, seen.Down() && !look.Replacing)
		}
		if observes || news {
			noteRunning(state, seen, look)
		}
	})
}

// forgetWorkloads drops what was seen by an executor that the record no longer has.
func forgetWorkloads(state *stored.Deployment) {
	state.LookTime = nil
	state.Readiness = nil
	state.Mismatch = nil
	state.Images = nil
	state.DownTime = nil
	state.Facts = nil
	state.LeftFacts = nil
}

func noteRunning(state *stored.Deployment, seen observe.Observation, look Look) {
	if seen.Running.Equal(version.Of(state.Running)) {
		return
	}
	isFailed := seen.Running.SameName(version.Named(state.FailedTag))
	if state.Running != nil && !isFailed && !look.Rolling && seen.Mismatch == nil {
		state.FailedTag = "" // Something else has changed the install since.
	}
	state.Running = seen.Running.Proto()
	state.ObserveTime = timestamppb.New(look.Asked)
}

// NoteFound takes in a version that a plan has found. Where the executor cannot observe, nothing else would show it.
func NoteFound(t txn.Txn, record *fleet.Record, found version.Version) {
	if record.Executor.Abilities().Observe {
		t.Schedule(txn.ObserveInstall, record.ID)
		return
	}
	amend(t, record.ID, func(state *stored.Deployment) {
		state.Running = found.Own().Proto()
		state.FailedTag = ""
		state.ObserveTime = timestamppb.New(t.Now)
	})
}
