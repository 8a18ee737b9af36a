package routing

import (
	"cmp"

	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/oci/tags"
	"github.com/fleetlane/fleetlane/internal/store/stored"
)

// Installed returns the tag that a channel takes an install to run, or "".
func Installed(record *fleet.Record, state *stored.Deployment) string {
	if state.GetMismatch() != nil {
		return ""
	}
	return cmp.Or(state.GetRunning().GetTag(), state.GetReportedVersion(), record.PinnedImageTag)
}

// Candidates returns the listed tags that a record's policy would move it to, the best first. None is an older one.
// known is false if there can never be any, because the installed version gives nothing to compare with.
func Candidates(record *fleet.Record, installed string, listed []string) (newer []string, known bool) {
	selection := record.Policy().Select(listed, installed)
	from := version.Named(installed)
	for _, tag := range selection.Candidates {
		if !selection.Recovery && (installed == "" || record.Order().Newer(version.Named(tag), from)) {
			newer = append(newer, tag)
		}
	}
	_, ordered := record.Order().Compare(from, from)
	return newer, len(newer) > 0 || record.UpdatePolicy == tags.None || installed != "" && ordered
}
