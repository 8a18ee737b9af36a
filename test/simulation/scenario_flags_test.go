package simulation

import (
	"strings"
	"testing"
	"time"

	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
)

func TestAnImageThatExitsSoonIsRolledBackThoughItHasNoProbe(t *testing.T) {
	for _, lifetime := range []time.Duration{time.Second, 4 * time.Second} {
		prepare := func(s trio) {
			s.harbour.probed = false
			s.harbour.autoRollback = true
		}
		inTrio(t, "", prepare, func(s trio) {
			s.push("1.2.0", lifetime)
			failed := s.run(s.roll(s.harbour, "1.2.0"), action.Failed)
			Contains(s.t, failed.Message, "rolled back", "exit code 3")
			Contains(s.t, failed.String(), lastWords)
			if d := s.shown(s.harbour); !failed.RolledBack || d.Down {
				s.t.Errorf("after %s, the install is shown as %v", describe(failed), d)
			}
		})
	}
}

func TestADeletedWorkloadDoesNotCountAsRunning(t *testing.T) {
	inTrio(t, "", nil, func(s trio) {
		s.run(s.roll(s.harbour, "1.1.0"), action.Done)
		s.pass(lag)
		s.cluster.remove(s.harbour, s.harbour.workloads...)
		if d := s.shown(s.harbour); d.Running != nil || !d.Down {
			s.t.Errorf("it is shown as %v", d)
		}
	})
}

func TestAnOutsideChangeDuringARestartIsFlaggedUntilItIsPutRight(t *testing.T) {
	inTrio(t, "", nil, func(s trio) {
		restart := s.restart(s.harbour, true)
		s.pass(tick)
		worker := s.harbour.workloads[1]
		s.cluster.setImage(s.harbour, "1.1.0", worker)
		s.await("the Restart ends", func() bool { return !action.Open(s.action(restart).State) })
		Contains(s.t, s.shown(s.harbour).OutsideChange, "deployment/worker went from", "1.1.0")
		s.cluster.undo(s.harbour, worker)
		if d := s.shown(s.harbour); d.OutsideChange != "" || d.Drifted {
			s.t.Errorf("it was put right, and is shown as %v", d)
		}
	})
}

func TestACancelledReleaseCountsItsMembersAsTheyEndAndKeepsWhereTheyCameFrom(t *testing.T) {
	inTrio(t, "", nil, func(s trio) {
		s.push("1.2.0", time.Second)
		id := s.begin("1.2.0", "* parallelism:2")
		s.pass(lag)
		s.cancelRelease(id)
		if r := s.release(id); r.NotRolled != 1 {
			s.t.Errorf("while two members run, it says: %s", r.Message)
		}
		s.await("both have failed", func() bool { return strings.Contains(s.release(id).Message, "3 not rolled") })
		s.awaitRelease(s.begin("1.1.0", "*"), release.Done)
		if from := s.member(id, s.meadow).From.GetTag(); from != firstTag {
			s.t.Errorf("its last member came from %s", from)
		}
	})
}

func TestTheApproverOfAReleaseIsWarnedOfADowngrade(t *testing.T) {
	inTrio(t, "", nil, func(s trio) {
		s.run(s.roll(s.harbour, "1.1.0"), action.Done)
		id := s.awaitRelease(s.askForRelease(firstTag, "*"), release.Awaiting).Id
		Contains(s.t, strings.Join(s.member(id, s.harbour).Notes, " "), plan.Downgrade(version.Named("1.1.0")))
	})
}

func TestTheInstallsOfAnOperatorThatHasStoppedAreUnobserved(t *testing.T) {
	inTrio(t, "", nil, func(s trio) {
		s.setRunning(service.Operator, false)
		s.pass(reconnection)
		if d := s.shown(s.harbour); d.ObserveProblem == "" {
			s.t.Errorf("it is shown as %v", d)
		}
	})
}

func TestRunsThatFollowEachOtherDoNotKeepAnInstallFromBeingLookedAt(t *testing.T) {
	// With one workload, a Restart takes just as long as a look waits for it.
	prepare := func(s trio) { s.harbour.workloads = s.harbour.workloads[:1] }
	inTrio(t, "", prepare, func(s trio) {
		for range 12 {
			s.restart(s.harbour, true)
		}
		for _, tag := range []string{"1.1.0", firstTag, "1.1.0", firstTag} {
			s.pass(2 * tick)
			s.cluster.setImage(s.harbour, tag, s.harbour.workloads...)
			if d := s.shown(s.harbour); d.Running.GetTag() != tag {
				s.t.Errorf("it runs %s, and is shown as %v", tag, d)
			}
		}
	})
}
