package waves

import (
	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/store/stored"
)

// Member is what is known of one member of a release that is being reverted.
type Member struct {
	// Roll is its action in that release. It is nil once past retention.
	Roll  *stored.Action
	State *stored.Deployment
	// LastEnding is how its last Roll to the release's tag ended, in whichever release.
	LastEnding pb.ActionState
}

// WayBack reports whether a member may run the bad tag, and what it ran before. That is nil if it is not known.
func WayBack(bad version.Version, m Member) (to *pb.Version, needed bool) {
	roll := m.Roll.GetAction()
	running := version.Of(m.State.GetRunning())
	failedThere := bad.SameName(version.Named(m.State.GetFailedTag()))
	underWay := roll.GetState() == action.Running
	unobserved := running.Tag == "" && roll.GetState() == action.Done
	if !running.SameName(bad) && !underWay && !unobserved && !failedThere && !failedHalfWay(m) {
		return nil, false
	}
	candidates := []*pb.Version{m.Roll.GetReplaces()}
	if m.LastEnding == action.Done || m.LastEnding == action.Failed {
		// An earlier release or Roll put the tag there.
		candidates = append(candidates, m.State.GetPrevious())
	}
	for _, candidate := range candidates {
		if earlier := version.Of(candidate); earlier.Known() && !earlier.SameName(bad) {
			return candidate, true
		}
	}
	return nil, true
}

// failedHalfWay reports whether the member's Roll failed, and nothing shows that it has moved on since.
func failedHalfWay(m Member) bool {
	roll := m.Roll.GetAction()
	if roll.GetState() != action.Failed || roll.RolledBack {
		return false
	}
	running := version.Of(m.State.GetRunning())
	return running.Tag == "" || running.SameName(version.Of(m.Roll.Replaces))
}

// MovedOn reports whether an install is known to run nothing of the bad tag.
func MovedOn(bad version.Version, state *stored.Deployment) bool {
	running := state.GetRunning()
	return running != nil && !version.Of(running).SameName(bad) && state.FailedTag == ""
}

// WayBackFromValues is like [WayBack], for a release that only applied values. A member
// goes back to its earlier revision if its Roll took effect, and it still runs that tag.
func WayBackFromValues(kept version.Version, m Member) (to *pb.Version, needed bool) {
	roll := m.Roll.GetAction()
	ran := roll.GetStartTime() != nil && roll.State != action.Refused && !roll.RolledBack
	return m.Roll.GetReplaces(), ran && version.Of(m.State.GetRunning()).SameName(kept)
}
