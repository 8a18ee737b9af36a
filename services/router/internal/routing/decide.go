package routing

import (
	"fmt"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/store/stored"
)

// Situation is what is known of an install when an announcement is routed.
type Situation struct {
	State *stored.Deployment
	Open  []*stored.ActionBrief_Brief
	// Last is the last Roll to the announced tag that was done, failed or rejected.
	Last *pb.Action
	// Withdrawn is true when the registry no longer has the running tag.
	Withdrawn bool
	// Digest is what the announced tag names now, if that was looked up.
	Digest string
}

// Decide routes an authorised announcement. If it is to open an action, the
// verdict is zero, and needsPerson says why a person must decide that action.
func Decide(a *stored.Announcement, record *fleet.Record, s Situation) (v Verdict, needsPerson string) {
	if v := Admit(a, record, s.State); v.Decided() {
		return v, ""
	}
	if v := Repeats(a, record, s.Open); v.Decided() {
		return v, ""
	}
	if a.Tag != "" {
		return decideRoll(a.Tag, record, s)
	}
	finished := s.State.GetLastRunTime()
	if finished != nil && finished.AsTime().After(a.DetectTime.AsTime()) {
		return duplicate(record.ID, "", "a Roll or Restart finished after the event's detectedAt"), ""
	}
	return Verdict{}, ""
}

func decideRoll(tag string, record *fleet.Record, s Situation) (v Verdict, needsPerson string) {
	running := s.State.GetRunning().GetTag()
	announced := version.Version{Tag: tag, Digest: s.Digest}
	backwards := record.Order().Newer(version.Named(running), announced)
	switch last := s.Last.GetState(); {
	case backwards && !s.Withdrawn:
		return Refuse(record.ID, "older-than-running",
			"%s is older than %s, which runs; only a person goes backwards", tag, running), ""
	case last == action.Rejected && announced.PushedAgain(version.Asked(s.Last)):
		return Verdict{}, fmt.Sprintf("action %s to the same tag was rejected, and the tag has been pushed again",
			s.Last.Id)
	case last == action.Rejected:
		return duplicate(record.ID, s.Last.Id, "a Roll to %s was rejected; a person may ask for it again", tag), ""
	case backwards:
		return Verdict{}, fmt.Sprintf("it goes back from %s, which the registry no longer has", running)
	case last == action.Failed:
		return Verdict{}, fmt.Sprintf("action %s to the same tag failed", s.Last.Id)
	case record.Order().Same(version.Named(running), announced), running == "" && last == action.Done:
		return duplicate(record.ID, s.Last.GetId(), "the install already runs %s", tag), ""
	case last == action.Done:
		return Verdict{}, fmt.Sprintf("action %s rolled this tag, and the install has since gone to %s", s.Last.Id,
			running)
	}
	return Verdict{}, ""
}
