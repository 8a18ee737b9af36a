package simulation

import (
	"testing"
	"time"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
)

func TestASoakDoesNotPassWithoutItsCanary(t *testing.T) {
	for name, c := range map[string]struct {
		meddle func(trio)
		want   string
	}{
		"it is rolled back by break-glass": {func(s trio) { s.rollBack(s.canary) }, "it has left 1.1.0, and runs 1.0.0"},
		"kubectl undoes one workload": {
			func(s trio) { s.cluster.undo(s.canary, s.canary.workloads[1]) },
			"it has left 1.1.0, and runs 1.0.0",
		},
		"another release moves it on": {
			func(s trio) {
				s.push("1.2.0", forever)
				s.begin("1.2.0", "ring=canary")
			},
			"it has left 1.1.0, and runs 1.2.0",
		},
		"it restarts nine times while the router is down": {
			func(s trio) {
				s.setRunning(service.Router, false)
				for range 9 {
					s.cluster.crash(s.canary, s.canary.workloads[0])
					s.wait(2 * crashPause)
				}
				s.setRunning(service.Router, true)
			},
			"its containers restarted 9 times",
		},
	} {
		t.Run(name, func(t *testing.T) {
			inTrio(t, "", nil, func(s trio) {
				id := s.begin("1.1.0", "ring=canary soak:1m", "*")
				s.awaitSoak(id)
				c.meddle(s)
				s.wait(lag)
				Contains(s.t, s.awaitRelease(id, release.Halted).Message, "wave 1", c.want)
				s.pass(time.Minute)
				s.wantOn(firstTag, s.harbour, s.meadow)
			})
		})
	}
}

func TestASoakWaitsForACanaryThatHasGoneDark(t *testing.T) {
	inTrio(t, "", func(s trio) { s.canary.remote = true }, func(s trio) {
		id := s.begin("1.1.0", "ring=canary soak:1m catch-up", "*")
		s.awaitSoak(id)
		s.setCut(true)
		s.pass(3 * time.Minute)
		Contains(s.t, s.release(id).Message, "goes on until canary is seen to be well")
		s.setCut(false)
		s.pass(45 * time.Second)
		s.wantOn(firstTag, s.harbour, s.meadow)
		s.awaitRelease(id, release.Done)
	})
}

func TestASoakWaitsForACanaryThatHasNoPods(t *testing.T) {
	inTrio(t, "", nil, func(s trio) {
		s.cluster.scale(s.canary, true)
		id := s.begin("1.1.0", "ring=canary soak:30s", "*")
		s.awaitSoak(id)
		s.pass(time.Minute)
		s.wantOn(firstTag, s.harbour, s.meadow)
		s.cluster.scale(s.canary, false)
		s.awaitRelease(id, release.Done)
	})
}

func TestASoakFailsIfItsCanaryNeverGetsAPod(t *testing.T) {
	inTrio(t, "", nil, func(s trio) {
		s.cluster.scale(s.canary, true)
		id := s.begin("1.1.0", "ring=canary soak:30s", "*")
		s.awaitRelease(id, release.Halted)
		Contains(s.t, s.release(id).Message, "has no replicas")
		s.wantOn(firstTag, s.harbour, s.meadow)
	})
}

func TestPinsThatMoveJustAfterACanarysWaitForIt(t *testing.T) {
	for name, c := range map[string]struct {
		lifetime time.Duration
		want     pb.ReleaseState
	}{
		"it is sound": {forever, release.Done},
		"it fails":    {time.Second, release.Awaiting},
	} {
		t.Run(name, func(t *testing.T) {
			inTrio(t, channelOf("ring=canary soak:30s", "*"), nil, func(s trio) {
				// No policy admits a candidate, so only the pins lead to it.
				const tag = "1.2.0-rc.1"
				s.push(tag, c.lifetime)
				s.movePins(tag, s.canary)
				first := s.offered(tag)
				s.pass(3 * time.Second)
				s.movePins(tag, s.harbour, s.meadow)
				s.await("the pins wait", func() bool { return len(s.channel().WaitingPins) > 0 })
				s.await("the canary's release ends", func() bool { return !release.Open(s.release(first).State) })
				r := s.awaitRelease(s.offered(tag), c.want)
				if c.want == release.Done {
					s.wantOn(tag, s.harbour, s.meadow)
					return
				}
				Contains(s.t, r.Reason, "which was to try it first, is failed")
				s.pass(time.Minute)
				s.wantOn(firstTag, s.harbour, s.meadow)
			})
		})
	}
}

func TestAMemberThatFailsALaterSoakCountsOnceAndInItsOwnWave(t *testing.T) {
	inTrio(t, "", nil, func(s trio) {
		id := s.begin("1.1.0", "ring=canary", "* soak:1m tolerate:1")
		s.await("the last wave soaks", func() bool { return s.release(id).Waves[1].EndTime != nil })
		for range 2 {
			s.cluster.crash(s.canary, s.canary.workloads[0])
			s.pass(5 * time.Second)
		}
		r := s.awaitRelease(id, release.Failed)
		Contains(s.t, r.Message, "failed in wave 1", "1 failed in a soak: canary")
		if r.NotRolled != 0 || r.FailedInSoak != 1 {
			s.t.Errorf("%d are not rolled, and %d failed in a soak", r.NotRolled, r.FailedInSoak)
		}
	})
}

func TestALateCanaryMustSoakIfTheOthersHaveFailed(t *testing.T) {
	prepare := func(s trio) {
		s.harbour.ring = "canary"
		s.harbour.terms = object{"required": true}
	}
	inTrio(t, "", prepare, func(s trio) {
		id := s.begin("1.1.0", "ring=canary soak:30s tolerate:1", "*")
		s.awaitSoak(id)
		s.pass(27 * time.Second)
		s.consent(s.harbour, s.comingFor(s.harbour)[0], time.Now())
		s.pass(tick)
		s.cluster.undo(s.canary, s.canary.workloads...)
		s.awaitAction(s.member(id, s.harbour).ActionId, action.Done)
		s.pass(20 * time.Second)
		s.wantOn(firstTag, s.meadow)
		s.awaitRelease(id, release.Done)
	})
}
