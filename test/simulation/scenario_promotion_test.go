package simulation

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"

	. "github.com/fleetlane/fleetlane/internal/testing/planetest"

	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/promotion"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
)

func promoting(s trio) {
	for _, i := range []*install{s.canary, s.harbour, s.meadow} {
		i.promotes = true
	}
}

// awaitHeld waits until an approved action says why it does not start.
func (w *world) awaitHeld(id, why string) {
	w.t.Helper()
	w.await("action "+id+" says "+why, func() bool { return strings.Contains(w.action(id).Message, why) })
}

func (w *world) awaitOn(tag string, i *install) {
	w.t.Helper()
	w.await(i.id+" is on "+tag, func() bool { return w.cluster.snapshot(i).past.now().wholly(tag) })
}

func TestInOneChannelTheAutomaticInstallsGoAhead(t *testing.T) {
	inTrio(t, channelOf("ring=canary soak:30s", "*"), promoting, func(s trio) {
		first := s.offered("1.1.0")
		s.awaitRelease(first, release.Done)
		s.wantOn("1.1.0", s.canary)
		rest := s.approved(s.offered("1.1.0"))
		s.awaitHeld(s.member(rest, s.harbour).ActionId, "waits for evidence: the check e2e has not been reported")
		s.report("1.1.0", promotion.Passed)
		s.pass(lag)
		s.wantOn("1.1.0", s.harbour, s.meadow)

		s.push("1.2.0", 25*time.Second)
		s.awaitRelease(s.offered("1.2.0"), release.Failed)
		s.pass(time.Minute)
		Contains(s.t, fmt.Sprint(s.channel().PassedOver), "1.2.0 has not come through")
	})
}

func TestAVersionThatCrashedOnTheCanaryGoesNoFurther(t *testing.T) {
	channels := fmt.Sprintf(`channels: [{name: first, image: %q, select: ring=canary, every: 30s},
  {name: others, image: %[1]q, followPins: true, every: 30s}]`, repository)
	inTrio(t, channels, promoting, func(s trio) {
		s.awaitOn("1.1.0", s.canary)
		s.report("1.1.0", promotion.Passed)
		s.pass(2 * trialLength)
		// Its evidence is whole when it crashes, and nobody is there to see that.
		s.setRunning(service.Router, false)
		s.cluster.crash(s.canary, s.canary.workloads[1])
		s.pass(time.Minute)
		s.setRunning(service.Router, true)
		s.pass(lag)

		const withdrawn = "its evidence is withdrawn: on canary, a container was found to have crashed"
		offered := s.approved(s.offered("1.1.0"))
		s.awaitHeld(s.member(offered, s.harbour).ActionId, withdrawn)
		s.cancelRelease(offered)
		asked := s.run(s.roll(s.harbour, "1.1.0"), action.Queued)
		s.awaitHeld(asked.Id, withdrawn)
		s.movePins("1.1.0", s.meadow)
		s.awaitHeld(s.member(s.offered("1.1.0"), s.meadow).ActionId, withdrawn)
		s.pass(5 * time.Minute)
		s.wantOn(firstTag, s.harbour, s.meadow)

		s.override(asked.Id)
		s.awaitAction(asked.Id, action.Done)
		s.run(s.restart(s.canary, false), action.Done)
		s.wantOn(firstTag, s.meadow)
		s.awaitOn("1.1.0", s.meadow)
	})
}

func TestEvidenceWaitsForAnAbsentCanaryAndGoingBackDoesNot(t *testing.T) {
	inTrio(t, "", func(s trio) { promoting(s); s.canary.remote = true }, func(s trio) {
		s.report("1.1.0", promotion.Passed)
		whole := s.begin("1.1.0", "ring=canary", "@id=harbour")
		s.awaitRelease(whole, release.Done)

		s.setCut(true)
		waiting := s.run(s.roll(s.meadow, "1.1.0"), action.Queued)
		s.awaitHeld(waiting.Id, "canary cannot be seen")
		s.awaitAction(s.rollBack(s.harbour), action.Done)
		s.cluster.undo(s.canary, s.canary.workloads...)
		s.setCut(false)
		s.awaitHeld(waiting.Id, "it was taken back to 1.0.0")
		s.wantOn(firstTag, s.harbour, s.meadow)
	})
}

func TestAReleaseKeepsItsTimeAndItsGateThroughARestart(t *testing.T) {
	inTrio(t, "", nil, func(s trio) {
		start := time.Now().Add(3 * time.Minute)
		request := &pb.CreateReleaseRequest{
			Image:     repository,
			ImageTag:  "1.1.0",
			Reason:    reason,
			StartTime: timestamppb.New(start),
		}
		for _, spec := range []string{"ring=canary", "@id=harbour gate:E2E", "*"} {
			request.Waves = append(request.Waves, Must(release.ParseWave(spec))(s.t))
		}
		id := s.approved(Must(s.router.CreateRelease(s.requester, request))(s.t).Release.Id)
		s.pass(time.Minute)
		Contains(s.t, s.release(id).Message, "it was asked to start at")
		s.setRunning(service.Router, false)
		s.setRunning(service.Router, true)
		s.wait(lag)
		s.awaitHeld(s.member(id, s.harbour).ActionId, "the check e2e has not been reported")
		if began := s.action(
			s.member(id, s.canary).ActionId,
		).StartTime.AsTime(); began.Sub(start).Abs() > tick ||
			began.Before(start) {
			s.t.Errorf("it began at %s, want %s", clock(began), clock(start))
		}

		s.report("1.1.0", promotion.Passed)
		s.awaitOn("1.1.0", s.harbour)
		s.report("1.1.0", promotion.Failed)
		s.awaitHeld(s.member(id, s.meadow).ActionId, "the check e2e has failed")
		s.awaitRelease(s.approved(s.revert(id, false)), release.Done)
		s.wantOn(firstTag, s.canary, s.harbour, s.meadow)
	})
}
