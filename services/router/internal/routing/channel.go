package routing

import (
	"cmp"

	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/store/stored"
)

// Installed returns the tag that a channel takes an install to run, or "".
func Installed(record *fleet.Record, state *stored.Deployment) string {
	return cmp.Or(state.GetRunning().GetTag(), state.GetReportedVersion(), record.PinnedImageTag)
}

// Next returns the listed tag that a record's policy would move it to, or "". It is never an older one.
func Next(record *fleet.Record, installed string, listed []string) string {
	selection := record.Policy().Select(listed, installed)
	if selection.Recovery || len(selection.Candidates) == 0 {
		return ""
	}
	if next := selection.Candidates[0]; installed == "" ||
		record.Order().Newer(version.Named(next), version.Named(installed)) {
		return next
	}
	return ""
}
