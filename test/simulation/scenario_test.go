package simulation

import (
	"testing"
	"time"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/release"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
)

// A scenario is a way through a world that is written out. Every claim is checked along it too.

// trio is the fleet of most scenarios.
type trio struct {
	*world
	canary, harbour, meadow *install
}

// inTrio runs a scenario in which 1.1.0 has been pushed. prepare, if set, may change the installs first.
func inTrio(t *testing.T, channels string, prepare func(trio), scenario func(trio)) {
	s := trio{canary: newInstall("canary", "canary"), harbour: newInstall("harbour", "main")}
	s.meadow = newInstall("meadow", "main")
	if prepare != nil {
		prepare(s)
	}
	inWorld(t, []*install{s.canary, s.harbour, s.meadow}, channels, func(w *world) {
		s.world = w
		w.push("1.1.0", forever)
		scenario(s)
		w.check()
	})
}

// pass lets time pass.
func (w *world) pass(d time.Duration) {
	for end := time.Now().Add(d); time.Now().Before(end); {
		w.wait(tick)
		w.check()
	}
}

func (w *world) await(what string, done func() bool) {
	w.t.Helper()
	for end := time.Now().Add(10 * time.Minute); !done(); w.pass(tick) {
		if time.Now().After(end) {
			w.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (w *world) awaitRelease(id string, state pb.ReleaseState) *pb.Release {
	w.t.Helper()
	w.await("release "+id+" is "+release.Name(state), func() bool { return w.release(id).State == state })
	return w.release(id)
}

func (w *world) awaitAction(id string, state pb.ActionState) *pb.Action {
	w.t.Helper()
	w.await("action "+id+" is "+action.Name(state), func() bool { return w.action(id).State == state })
	return w.action(id)
}

// begin asks for a release, and approves it.
func (w *world) begin(tag string, waves ...string) string {
	w.t.Helper()
	return w.approved(w.askForRelease(tag, waves...))
}

// approved votes for a release as soon as it waits for that.
func (w *world) approved(id string) string {
	w.t.Helper()
	w.approve(w.awaitRelease(id, release.Awaiting).Id)
	return id
}

// run approves an action, and waits until it is in a state.
func (w *world) run(id string, state pb.ActionState) *pb.Action {
	w.t.Helper()
	w.approve(w.awaitAction(id, action.Awaiting).Id)
	return w.awaitAction(id, state)
}

// awaitSoak waits until a release's first wave has ended.
func (w *world) awaitSoak(id string) {
	w.t.Helper()
	w.await("the soak begins", func() bool { return w.release(id).Waves[0].EndTime != nil })
}

// member returns an install's part in a release.
func (w *world) member(id string, i *install) *pb.Member {
	w.t.Helper()
	for _, m := range release.Members(w.release(id)) {
		if m.Deployment == i.id {
			return m
		}
	}
	w.t.Fatalf("%s is no member of %s", i.id, id)
	return nil
}

// shown returns what the API says of an install, once it has had time to look.
func (w *world) shown(i *install) *pb.Deployment {
	w.pass(lag)
	return Must(w.router.GetDeployment(w.requester, &pb.GetDeploymentRequest{Id: i.id}))(w.t).Deployment
}

// wantOn fails the test unless the installs really run a tag, and nothing else.
func (w *world) wantOn(tag string, installs ...*install) {
	w.t.Helper()
	for _, i := range installs {
		if now := w.cluster.snapshot(i).past.now(); !now.wholly(tag) {
			w.t.Errorf("%s is on %s, want %s", i.id, now, tag)
		}
	}
}

// offered waits until the channel has opened a release of a tag, and returns the latest.
func (w *world) offered(tag string) (id string) {
	w.t.Helper()
	w.await("the channel offers "+tag, func() bool {
		for _, r := range Must(w.router.ListReleases(w.requester, &pb.ListReleasesRequest{OnlyOpen: true}))(w.t).Releases {
			if r.Channel != "" && r.ImageTag == tag {
				id = r.Id
				break
			}
		}
		return id != ""
	})
	return id
}

func (w *world) channel() *pb.ChannelStatus {
	return Must(w.router.GetStatus(w.requester, &pb.GetStatusRequest{}))(w.t).Channels[0]
}
