package waves

import (
	"cmp"
	"slices"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/observe"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/oci/tags"
	"github.com/fleetlane/fleetlane/internal/store/stored"
)

// Member is what is known of one member of a release that is being reverted.
type Member struct {
	// Roll is its action in that release. It is nil once past retention.
	Roll  *stored.Action
	State *stored.Deployment
	// Seen is the last look at it, in which Repositories are those of its record.
	Seen         observe.Observation
	Repositories []string
	// LastEnding is how its last Roll to the release's tag ended, in whichever release.
	LastEnding pb.ActionState
}

// WayBack reports whether a member may run the bad tag, and what it ran before. That is nil if it is not known.
func WayBack(bad version.Version, m Member) (to *pb.Version, needed bool) {
	roll := m.Roll.GetAction()
	if roll.GetState() != action.Running && !m.MayRun(bad) {
		return nil, false
	}
	candidates := []*pb.Version{m.Roll.GetReplaces()}
	if m.LastEnding == action.Done || m.LastEnding == action.Failed {
		// An earlier release or Roll put the tag there. So did a later one, if this Roll never started.
		candidates = append(candidates, m.State.GetPrevious())
		ran := roll.GetState() == action.Done || roll.GetState() == action.Failed || roll.GetStartTime() != nil
		if !ran {
			slices.Reverse(candidates)
		}
	}
	for _, candidate := range append(candidates, m.Roll.GetPresumed()) {
		if earlier := version.Of(candidate); earlier.Known() && !earlier.SameName(bad) {
			return candidate, true
		}
	}
	return nil, true
}

// MayRun reports whether any part of the member runs a tag, or may for all that is known.
func (m Member) MayRun(tag version.Version) bool {
	roll := m.Roll.GetAction()
	running := version.Of(m.State.GetRunning())
	switch {
	case m.Seen.Has(tag, m.Repositories), running.SameName(tag):
		return true
	case m.Roll.GetRestored() && !m.Seen.At.After(roll.EndTime.AsTime()):
		return true // It may have been rolled after the backup, and has not been seen since.
	case m.Seen.Gone():
		return false
	}
	// Git or Helm may hold the tag after a failure, though no workload shows it.
	failedThere := tag.SameName(version.Named(m.State.GetFailedTag()))
	unnamed := running.Tag == "" && roll.GetState() == action.Done
	return failedThere || unnamed || failedHalfWay(m)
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

// WayBackFromValues is like [WayBack], for a release that only applied values. A member
// goes back to its earlier revision if its Roll took effect, and it still runs that tag.
func WayBackFromValues(kept version.Version, m Member) (to *pb.Version, needed bool) {
	roll := m.Roll.GetAction()
	ran := roll.GetStartTime() != nil && roll.State != action.Refused && !roll.RolledBack
	return m.Roll.GetReplaces(), ran && version.Of(m.State.GetRunning()).SameName(kept)
}

// Presume returns what an install that nothing has shown most likely runs before its Roll to a tag, or nil.
// That is its pin or its own report, if the two agree and name an older version. So an install can offer itself
// a way back, but none forward, and people still approve it.
func Presume(order version.Order, to, pin, reported version.Version) *pb.Version {
	if pin.SameName(to) { // It was moved ahead of the Roll.
		pin = version.Version{}
	}
	if pin.Contradicts(reported) {
		return nil
	}
	tag := cmp.Or(pin.Tag, reported.Tag)
	if !tags.Valid(tag) || !order.Newer(to, version.Named(tag)) {
		return nil
	}
	return &pb.Version{Tag: tag}
}
