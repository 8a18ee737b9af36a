package simulation

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"testing"
	"time"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/release"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
)

const lifeWalkLength = 150

// lifeWalk has installs in Git come and go.
type lifeWalk struct {
	*walk
	// judged has the actions whose endings have been checked, and lastDone each install's last Install or Retire that was done.
	judged   map[string]bool
	lastDone map[string]*pb.Action
}

var lifeSteps = []struct {
	weight int
	take   func(*lifeWalk)
}{
	{12, func(w *lifeWalk) { w.wait(time.Duration(w.IntN(40)) * time.Second) }},
	{20, func(w *lifeWalk) { w.vote() }},
	{1, func(w *lifeWalk) { w.pushTag() }},
	{6, func(w *lifeWalk) {
		w.ask(w.anyInstall(), &pb.CreateActionRequest{Kind: "Install", ImageTag: w.recentTag()})
	}},
	{4, func(w *lifeWalk) {
		w.ask(w.anyInstall(), &pb.CreateActionRequest{Kind: "Retire", BreakGlass: w.oneIn(8)})
	}},
	{2, (*lifeWalk).installAll},
	{2, (*lifeWalk).rollAll},
	{1, func(w *lifeWalk) { w.withRelease(hasStarted, func(id string) { w.revert(id, w.oneIn(2)) }) }},
	{1, func(w *lifeWalk) { w.lift(w.recentTag()) }},
	{1, func(w *lifeWalk) { w.cancelOne() }},
	{2, (*lifeWalk).meddle},
	{1, func(w *lifeWalk) { w.repository.setPaused(true) }},
	{4, func(w *lifeWalk) { w.repository.setPaused(false) }},
	{2, func(w *lifeWalk) { w.breakSomething() }},
	{8, (*lifeWalk).mendProcesses},
}

func walkThroughLives(t *testing.T, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 1)) //nolint:gosec // It must repeat itself.
	var installs []*install
	for n := range 3 {
		i := newInstall(fmt.Sprint("i", n), "main")
		i.inGit = true
		i.remote = n == 0
		i.autoRollback = random.IntN(2) == 0
		installs = append(installs, i)
	}
	var deck []func(*lifeWalk)
	for _, step := range lifeSteps {
		deck = append(deck, slices.Repeat([]func(*lifeWalk){step.take}, step.weight)...)
	}
	inWorld(t, installs, "", func(world *world) {
		w := &lifeWalk{walk: newWalk(world, random), judged: map[string]bool{}, lastDone: map[string]*pb.Action{}}
		for range lifeWalkLength {
			pick(random, deck...)(w)
			w.wait(pick(random, 0, tick, 3*tick))
			w.checkLives()
		}
		w.repository.setPaused(false)
		w.mendProcesses()
		w.wait(reconnection)
		for range 60 {
			if len(w.moveOn()) == 0 {
				break
			}
			w.wait(20 * time.Second)
		}
		w.claim("all work ends once nothing is broken", len(w.moveOn()) == 0, "%s", w.moveOn())
		w.checkLives()
		w.checkCommits()
	})
}

func (w *lifeWalk) installAll() {
	request := &pb.CreateReleaseRequest{
		Kind:     "Install",
		Image:    repository,
		ImageTag: w.recentTag(),
		Reason:   reason,
		Waves:    []*pb.Wave{{}},
	}
	created, err := w.router.CreateRelease(w.requester, request)
	w.did(err, "somebody asks for release %s, to install %s", created.GetRelease().GetId(), request.ImageTag)
}

func (w *lifeWalk) rollAll() {
	listed, _ := w.router.ListDeployments(w.requester, &pb.ListDeploymentsRequest{})
	id := w.askForRelease(w.recentTag(), "*")
	after, _ := w.router.ListDeployments(w.requester, &pb.ListDeploymentsRequest{})
	if id == "" || listed == nil || after == nil {
		return
	}
	for _, m := range release.Members(w.release(id)) {
		n := slices.IndexFunc(listed.Deployments, func(d *pb.Deployment) bool { return d.Id == m.Deployment })
		wasThere := listed.Deployments[n].Life == pb.Life_LIFE_UNSPECIFIED ||
			after.Deployments[n].Life == pb.Life_LIFE_UNSPECIFIED
		w.claim("a release of a tag leaves out what is not there", wasThere, "%s is in %s", m.Deployment, id)
	}
}

func (w *lifeWalk) meddle() {
	i := w.anyInstall()
	if w.oneIn(2) {
		w.cluster.remove(i, i.workloads...)
		w.note("somebody deletes all of %s", i.id)
	} else {
		w.cluster.setImage(i, firstTag, i.workloads...)
		w.note("somebody applies %s at %s", i.id, firstTag)
	}
}

func (w *lifeWalk) mendProcesses() {
	if w.cut {
		w.setCut(false)
	}
	for _, name := range breakable {
		if !w.runs(name) {
			w.setRunning(name, true)
		}
	}
}

func isGone(t truth) bool { return len(t.tags()) == 0 }

func (w *lifeWalk) checkLives() {
	if !w.routing.always(time.Now().Add(-time.Second), time.Now(), holds) {
		return
	}
	listed := Must(
		w.router.ListActions(w.requester, &pb.ListActionsRequest{State: action.Done, PageSize: 500}),
	)(
		w.t,
	).Actions
	slices.SortFunc(listed, func(a, b *pb.Action) int { return a.EndTime.AsTime().Compare(b.EndTime.AsTime()) })
	for _, a := range listed {
		if kind.TraitsOf(a).ChangesLife() && !w.judged[a.Id] {
			w.judged[a.Id] = true
			w.lastDone[a.Deployment] = a
			w.checkDone(a)
		}
	}
	for _, d := range w.installs() {
		w.checkLife(d)
	}
}

func (w *lifeWalk) checkDone(a *pb.Action) {
	i := w.truthAbout(a.Deployment)
	w.claim(
		"an Install or a Retire has a person's vote",
		!a.BreakGlass && (w.voted[a.Id] || w.voted[a.Release]),
		"%s",
		describe(a),
	)
	for n := range i.workloads {
		wanted := func(t truth) bool { return t.images[n].Tag == a.ImageTag && (t.rolledOut[n] || a.ImageTag == "") }
		w.claim(
			"a Done "+a.Kind+" was true of each workload",
			i.past.ever(a.StartTime.AsTime(), a.EndTime.AsTime(), wanted),
			"%s, and it has %s",
			describe(a),
			i.past.now(),
		)
	}
}

func (w *lifeWalk) checkLife(d *pb.Deployment) {
	now := time.Now()
	isAbsent := d.Life != pb.Life_LIFE_UNSPECIFIED
	if isAbsent {
		flagged := d.Down || d.Drifted || d.Blocked || d.Silent || d.OutsideChange != "" || d.Running != nil
		w.claim("what is not there raises no flag", !flagged, "%v", d)
	}
	i := w.truthAbout(d.Id)
	last := w.lastDone[d.Id]
	if !w.inSight(i, now) || len(d.OpenActions) > 0 || last != nil && now.Sub(last.EndTime.AsTime()) < lag {
		return
	}
	isWell := func(t truth) bool { return !t.down && t.rolledOut[0] && t.rolledOut[1] }
	switch {
	case i.past.always(now.Add(-2*lag), now, isWell):
		w.claim("what runs is not shown as retired or not installed", !isAbsent, "%v", d)
	case last.GetKind() == "Retire" && i.past.always(last.EndTime.AsTime(), now, isGone):
		w.claim("what a Retire has removed is shown as retired", d.Life == pb.Life_LIFE_RETIRED, "%v", d)
	case last.GetKind() == "Install" && i.past.always(now.Add(-2*lag), now, isGone):
		w.claim("what has vanished without a Retire is down", d.Down, "%v", d)
	}
}

var commitTrailer = regexp.MustCompile(`Fleetlane-Action: (\w+) step=\d+`)

func (w *lifeWalk) checkCommits() {
	seen := map[string]bool{}
	for _, trailer := range commitTrailer.FindAllStringSubmatch(w.repository.git("log", "main"), -1) {
		a := w.action(trailer[1])
		w.claim("no step commits twice", !seen[trailer[0]], "%s", describe(a))
		w.claim("only what was approved is committed", len(a.ApprovedBy) > 0, "%s", describe(a))
		seen[trailer[0]] = true
	}
}
