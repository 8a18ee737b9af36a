package simulation

import (
	"testing"
	"time"

	"github.com/fleetlane/fleetlane/internal/change/release"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
)

// No policy admits a candidate, so only pins lead to it. 1.2.0 lies before it, and requires the stop.
const requiredStop, badCandidate = "1.1.0", "1.2.1-rc.1"

// beforeStop runs a scenario in which one install has reached the stop, and then a bad candidate is pushed.
func beforeStop(t *testing.T, ahead string, scenario func(trio)) {
	ofProduct := func(s trio) {
		for _, i := range []*install{s.canary, s.harbour, s.meadow} {
			i.ofProduct = true
		}
	}
	inTrio(t, channelOf("ring=canary", "*"), ofProduct, func(s trio) {
		s.awaitRelease(s.begin(requiredStop, "@id="+ahead), release.Done)
		s.push("1.2.0", forever)
		s.push(badCandidate, time.Second)
		scenario(s)
	})
}

// nextLeg waits until a release has opened one, and returns its id.
func (w *world) nextLeg(id string) string {
	w.t.Helper()
	w.await("the next leg of "+id+" is opened", func() bool { return len(w.release(id).NextLegs) > 0 })
	return w.release(id).NextLegs[0]
}

// wantDoubt fails the test unless a release leaves harbour alone, and waits for a person for a reason.
func (s trio) wantDoubt(id, doubt string) {
	s.t.Helper()
	s.pass(time.Minute)
	s.wantOn(requiredStop, s.harbour)
	Contains(s.t, s.awaitRelease(id, release.Awaiting).Reason, doubt)
}

func TestAPinWaitsForAllLegsOfACanarysRelease(t *testing.T) {
	beforeStop(t, "harbour", func(s trio) {
		s.movePins(badCandidate, s.canary)
		second := s.nextLeg(s.approved(s.offered(badCandidate)))
		s.movePins(badCandidate, s.harbour)
		s.await("the pin waits", func() bool { return len(s.channel().WaitingPins) > 0 })
		s.awaitRelease(second, release.Failed)
		s.wantDoubt(s.offered(badCandidate), second+", which was to try it first, is failed")
	})
}

func TestAVoteForTheLegToAStopDoesNotLetTheNextRunToADoubtedPin(t *testing.T) {
	beforeStop(t, "canary", func(s trio) {
		s.movePins(badCandidate, s.canary)
		tried := s.awaitRelease(s.offered(badCandidate), release.Running).Id
		s.awaitRelease(tried, release.Failed)
		s.movePins(badCandidate, s.harbour)
		s.wantDoubt(s.nextLeg(s.approved(s.offered(badCandidate))), "which was to try it first, is failed")
	})
}

func TestALegToAPinHeedsWhatHasFailedSinceTheLegBefore(t *testing.T) {
	beforeStop(t, "canary", func(s trio) {
		s.movePins(badCandidate, s.harbour)
		first := s.offered(badCandidate)
		s.movePins(badCandidate, s.canary)
		s.await("the canary has a release", func() bool { return s.offered(badCandidate) != first })
		s.awaitRelease(s.offered(badCandidate), release.Failed)
		s.wantDoubt(s.nextLeg(s.approved(first)), "the Roll of canary to it has failed")
	})
}
