package installs

import (
	"strings"

	"github.com/fleetlane/fleetlane/internal/change/observe"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/store/stored"
)

// Shown returns what an install is shown to run. Its own word counts only where no workload has been seen.
func Shown(state *stored.Deployment) version.Version {
	if Absent(state) {
		return version.Version{}
	}
	tag := state.GetRunning().GetTag()
	if tag == "" && (state.GetRunning() != nil || state.GetReadiness() == nil) {
		tag = state.GetReportedVersion()
	}
	tag, _, _ = strings.Cut(tag, "+")
	return version.Named(tag)
}

// LastLook returns what the executor last saw of an install. Where it cannot see, that has only the last finished Roll.
func LastLook(state *stored.Deployment) observe.Observation {
	return observe.Observation{
		At:        state.GetLookTime().AsTime(),
		Running:   version.Of(state.GetRunning()),
		Mismatch:  state.GetMismatch(),
		Places:    state.GetFacts(),
		Readiness: state.GetReadiness(),
	}
}

// mixedTags returns the tags of the record's images in the last look, if they are not all the same.
func mixedTags(record *fleet.Record, state *stored.Deployment) []string {
	return LastLook(state).MixedTags(record.Repositories())
}

// drifted reports whether an install is not as its record and its last Roll say. A pin that is only behind counts too.
func drifted(record *fleet.Record, state *stored.Deployment) bool {
	return strayed(record, state) || Shown(state).Contradicts(record.Pin())
}

// strayed is true of an install that is not as its last Roll left it, whatever its pin.
func strayed(record *fleet.Record, state *stored.Deployment) bool {
	if mixedTags(record, state) != nil || state.GetMismatch() != nil || state.GetOutsideChange() != "" {
		return true
	}
	// Without an executor that sees, only the install can say that a Roll did not take.
	reportedSince := state.GetReportTime().AsTime().After(state.GetLastRunTime().AsTime())
	return reportedSince && !record.Executor.Abilities().Observe &&
		version.Of(state.Running).Contradicts(version.Named(state.ReportedVersion))
}

// PinBehind reports whether an install runs what its last Roll left, and its pin has not moved there since.
// A pin that somebody has moved elsewhere is ahead, and that is drift.
func PinBehind(record *fleet.Record, state *stored.Deployment) bool {
	if state == nil || state.PinAtRoll == nil || strayed(record, state) {
		return false
	}
	shown := Shown(state)
	unmoved := record.Pin().SameName(version.Named(state.GetPinAtRoll()))
	return unmoved && shown.Contradicts(record.Pin()) && shown.SameName(version.Named(state.RolledTag))
}
