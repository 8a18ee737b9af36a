package installs

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// NoteEnding takes in what the ending of a Roll or Restart says about its
// install. It does so without a record too, since the id may come back.
func NoteEnding(t txn.Txn, ended *stored.Action) {
	a := ended.Action
	ran := a.State == action.Done || a.State == action.Failed
	if a.State == action.Refused && a.StartTime != nil {
		t.Schedule(txn.ObserveInstall, a.Deployment) // Something else has changed what it was planned from.
	}
	if !kind.TraitsOf(a).ReplacesPods || !ran && a.State != action.Rejected {
		return
	}
	roll := kind.TraitsOf(a).MovesVersion
	amend(t, a.Deployment, func(state *stored.Deployment) {
		if ran {
			state.LastRunTime = a.EndTime
		}
		if kind.TraitsOf(a).ChangesLife() && a.State == action.Done {
			noteLife(t, a, state)
		}
		if ran && roll && (a.State == action.Done || mayHaveChanged(a.Plan)) {
			state.LeftFacts = nil
			state.ExpectedTag = ""
			state.OutsideChange = ""
			state.FactsOutdated = true
		}
		if roll && a.State == action.Done { // After a failure, any of them may still hold.
			state.Facts = nil
		}
		if ran && roll {
			noteRoll(t, state, ended)
		}
	})
	// After a Roll that failed, or was only partial, its ending does not say what runs.
	if ran && (plan.EffectsOf(a.Plan).Observed || !roll || a.State == action.Failed || ended.Partial) {
		t.Schedule(txn.ObserveInstall, a.Deployment)
	}
	if !roll {
		return
	}
	last := &pb.Action{Id: a.Id, State: a.State, ImageDigest: image.Parse(a.Plan.GetImage()).Digest}
	lastRolls.Put(t.Tx, ledger.Key(a.Deployment, a.ImageTag), last)
}

// Replaces returns the version that a Roll is about to move away from, or nil if that is unknown.
func Replaces(a *pb.Action, state *stored.Deployment) *pb.Version {
	if kind.TraitsOf(a).Creates {
		return nil
	}
	return cmp.Or(plan.EffectsOf(a.Plan).From.Proto(), state.GetRunning())
}

// noteRoll keeps track of what an install runs, and of where a rollback goes.
func noteRoll(t txn.Txn, state *stored.Deployment, ended *stored.Action) {
	a := ended.Action
	from := ended.Replaces
	to := &pb.Version{Tag: a.ImageTag, Digest: image.Parse(a.Plan.GetImage()).Digest}
	moved := from != nil && !version.Of(from).Equal(version.Of(to))
	// Where nothing is observed, the version before a failed Roll still counts as running.
	failed := version.Named(state.FailedTag)
	undoesFailure := failed.Known() && !failed.SameName(version.Of(to)) && !plan.EffectsOf(a.Plan).Observed
	if a.State == action.Done {
		if moved {
			state.RolledBack = goesBack(t, a, version.Of(from), state)
			state.Previous = from
		} else if undoesFailure {
			state.RolledBack = true
			state.Previous = &pb.Version{Tag: state.FailedTag}
		}
		if !ended.Partial {
			state.Running = to
			state.Mismatch = nil
			state.ExpectedTag = to.Tag
			state.RolledTag = to.Tag
			state.PinAtRoll = new(cmp.Or(t.Records.Recent(a.Deployment), &fleet.Record{}).PinnedImageTag)
			state.ObserveTime = timestamppb.New(t.Now)
		}
		state.FailedTag = ""
		return
	}
	if a.RolledBack || !mayHaveChanged(a.Plan) {
		return
	}
	// A version that itself only got there by failing is no place to go back to.
	if moved && state.FailedTag == "" {
		state.RolledBack = false
		state.Previous = from
	}
	state.FailedTag = a.ImageTag
}

// goesBack reports whether a Roll that left a version undid that, rather than succeeded it.
func goesBack(t txn.Txn, a *pb.Action, from version.Version, state *stored.Deployment) bool {
	record := cmp.Or(t.Records.Recent(a.Deployment), &fleet.Record{})
	to := version.Asked(a)
	if order, ordered := record.Order().Compare(to, from); ordered && order != 0 {
		return order < 0
	}
	if from.Revision != 0 && from.SameName(to) {
		return to.Revision != 0
	}
	return !state.RolledBack && state.Previous != nil && version.Of(state.Previous).SameName(to)
}

// WasUndone reports whether an install's last Roll went back from a version.
func WasUndone(state *stored.Deployment, v version.Version) bool {
	return state.GetRolledBack() && v.Tag != "" && v.SameName(version.Of(state.Previous))
}

// mayHaveChanged reports whether a failed run got as far as changing an image, as far as is known.
func mayHaveChanged(p *pb.Plan) bool {
	if !plan.EffectsOf(p).Observed {
		return true
	}
	return slices.ContainsFunc(plan.Forward(p), func(step *pb.Step) bool {
		return plan.EffectsOfStep(step).SetsVersion && step.Outcome != pb.StepOutcome_STEP_OUTCOME_SKIPPED
	})
}
