package simulation

import (
	"slices"
	"strings"
	"testing"
	"time"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
)

func meadowIsRemote(s trio) { s.meadow.remote = true }

func TestARevertTakesBackWhatAnyWorkloadRunsAndLeavesAHotfix(t *testing.T) {
	inTrio(t, "", nil, func(s trio) {
		bad := s.awaitRelease(s.begin("1.1.0", "*"), release.Done).Id
		s.push("1.1.1", forever)
		s.cluster.undo(s.harbour, s.harbour.workloads[0])
		s.cluster.setImage(s.meadow, "1.1.1", s.meadow.workloads...)
		s.pass(lag)
		revert := s.revert(bad, false)
		if d := s.shown(s.harbour); !d.Blocked {
			s.t.Errorf("one workload runs the blocked image, and the install is shown as %v", d)
		}
		s.awaitRelease(s.approved(revert), release.Done)
		s.wantOn(firstTag, s.canary, s.harbour)
		s.wantOn("1.1.1", s.meadow)
	})
}

func TestARevertWaitsForMembersWhoseOperatorIsAway(t *testing.T) {
	inTrio(t, "", meadowIsRemote, func(s trio) {
		bad := s.awaitRelease(s.begin("1.1.0", "*"), release.Done).Id
		s.setRunning(farOperator, false)
		s.pass(10 * time.Second)
		revert := s.revert(bad, true)
		s.pass(2 * time.Minute)
		s.wantOn(firstTag, s.canary, s.harbour)
		Contains(s.t, s.release(revert).Message, "is away: meadow")
		s.setRunning(farOperator, true)
		s.awaitRelease(revert, release.Done)
		s.wantOn(firstTag, s.meadow)
	})
}

func TestAReleaseIsRevertedOnlyOnceItsRevertIsDone(t *testing.T) {
	inTrio(t, "", nil, func(s trio) {
		bad := s.awaitRelease(s.begin("1.1.0", "*"), release.Done).Id
		want := func(revert string, state pb.ReleaseState, status string) {
			s.t.Helper()
			s.awaitRelease(revert, state)
			if got := release.RevertStatus(s.release(bad)); got != status {
				s.t.Errorf("the release is shown as %q, want %q", got, status)
			}
		}
		rejected := s.revert(bad, false)
		want(rejected, release.Awaiting, "revert awaiting approval")
		s.reject(rejected, true)
		want(rejected, release.Rejected, "revert rejected")

		failed := s.awaitRelease(s.revert(bad, false), release.Awaiting).Id
		s.cluster.undo(s.harbour, s.harbour.workloads[0]) // Its plan no longer holds.
		s.approve(failed)
		want(failed, release.Failed, "revert failed")
		want(s.revert(bad, true), release.Done, "reverted")
	})
}

// leaveMeadowBehind returns a release that is done but for meadow, whose operator is away.
func leaveMeadowBehind(s trio) string {
	id := s.awaitRelease(s.askForRelease("1.1.0", "* catch-up"), release.Awaiting).Id
	s.setCut(true)
	s.pass(10 * time.Second)
	s.approve(id)
	if r := s.awaitRelease(id, release.Done); r.LeftBehind != 1 || r.NotRolled != 1 {
		s.t.Fatalf("the release is %v", r)
	}
	return id
}

func TestAReleaseEndsWhenNoMemberIsLeftToVoteOn(t *testing.T) {
	inTrio(t, "", meadowIsRemote, func(s trio) {
		s.setCut(true)
		s.pass(10 * time.Second)
		r := s.awaitRelease(s.askForRelease("1.1.0", "* catch-up"), release.Awaiting)
		for _, m := range release.Members(r) {
			if m.Deployment != s.meadow.id {
				s.cancelAction(m.ActionId)
			}
		}
		s.awaitRelease(r.Id, release.Cancelled)
		s.awaitAction(s.member(r.Id, s.meadow).ActionId, action.Cancelled)
	})
}

func TestAMemberThatWasLeftBehindObeysItsRelease(t *testing.T) {
	t.Run("it is paused, resumed, and then counted", func(t *testing.T) {
		inTrio(t, "", meadowIsRemote, func(s trio) {
			id := leaveMeadowBehind(s)
			s.pause(id)
			s.setCut(false)
			s.pass(2 * reconnection)
			s.wantOn(firstTag, s.meadow)
			s.resume(id)
			s.awaitAction(s.member(id, s.meadow).ActionId, action.Done)
			s.pass(lag)
			if r := s.release(id); release.Status(r) != "done" || strings.Contains(r.Message, "not rolled") {
				s.t.Errorf("all have caught up, and the release is %s: %s", release.Status(r), r.Message)
			}
		})
	})
	t.Run("it is cancelled", func(t *testing.T) {
		inTrio(t, "", meadowIsRemote, func(s trio) {
			id := leaveMeadowBehind(s)
			s.cancelRelease(id)
			s.awaitAction(s.member(id, s.meadow).ActionId, action.Cancelled)
		})
	})
	t.Run("all others have left the tag", func(t *testing.T) {
		inTrio(t, "", meadowIsRemote, func(s trio) {
			id := leaveMeadowBehind(s)
			s.rollBack(s.canary)
			s.cluster.undo(s.harbour, s.harbour.workloads...)
			s.pass(time.Minute)
			s.setCut(false)
			s.awaitAction(s.member(id, s.meadow).ActionId, action.Superseded)
			s.wantOn(firstTag, s.meadow)
		})
	})
}

func TestATagThatWasTurnedDownHidesNoHotfix(t *testing.T) {
	for why, turnDown := range map[string]func(s trio, id string){
		"was rejected": func(s trio, id string) { s.reject(s.awaitRelease(id, release.Awaiting).Id, true) },
		"is blocked": func(s trio, id string) {
			s.awaitRelease(s.approved(id), release.Done)
			s.awaitRelease(s.revert(id, true), release.Done)
		},
	} {
		t.Run(why, func(t *testing.T) {
			inTrio(t, channelOf("*"), nil, func(s trio) {
				s.awaitRelease(s.approved(s.offered("1.1.0")), release.Done)
				s.push("1.2.0", forever)
				turnDown(s, s.offered("1.2.0"))
				s.push("1.1.1", forever)
				s.awaitRelease(s.approved(s.offered("1.1.1")), release.Done)
				Contains(s.t, strings.Join(s.channel().PassedOver, "; "), "1.2.0 "+why)
			})
		})
	}
}

func TestAChannelNamesTheInstallsWhoseVersionItCannotCompare(t *testing.T) {
	inTrio(t, channelOf("*"), nil, func(s trio) {
		s.push("latest", forever)
		s.cluster.setImage(s.meadow, "latest", s.meadow.workloads...)
		s.await(
			"the channel names it",
			func() bool { return slices.Equal(s.channel().UnknownInstalls, []string{"meadow"}) },
		)
	})
}

func TestARevertWhoseMemberFailsHalfWayIsNotDone(t *testing.T) {
	inTrio(t, "", func(s trio) { s.harbour.probed = false }, func(s trio) {
		s.push("1.0.1", time.Second)
		s.cluster.setImage(s.harbour, "1.0.1", s.harbour.workloads...)
		s.pass(lag)
		bad := s.awaitRelease(s.begin("1.1.0", "*"), release.Done).Id
		failed := s.awaitRelease(s.revert(bad, true), release.Failed)
		Contains(s.t, failed.Message, "may still run the blocked 1.1.0: harbour")
	})
}

func TestARollFailsIfItsFirstWorkloadIsUndoneWhileItAwaitsTheNext(t *testing.T) {
	for name, restarts := range map[string]bool{"while the operator runs": false, "while it is down": true} {
		t.Run(name, func(t *testing.T) {
			mustSettle := func(s trio) { s.harbour.probed = false } // That outlasts the operator's shutdown.
			inTrio(t, "", mustSettle, func(s trio) {
				bad := s.awaitRelease(s.begin("1.1.0", "@id=harbour"), release.Done).Id
				revert := s.awaitRelease(s.revert(bad, true), release.Running).Id
				back := s.member(revert, s.harbour).ActionId
				s.await("the second workload is awaited", func() bool {
					return s.action(back).GetPlan().GetSteps()[3].Outcome == pb.StepOutcome_STEP_OUTCOME_RUNNING
				})
				if restarts {
					s.setRunning(service.Operator, false)
				}
				s.cluster.undo(s.harbour, s.harbour.workloads[0])
				if restarts {
					s.setRunning(service.Operator, true)
				}
				Contains(s.t, s.awaitAction(back, action.Failed).Message, "changed the images of deployment/web")
				Contains(s.t, s.awaitRelease(revert, release.Failed).Message, "harbour")
			})
		})
	}
}
