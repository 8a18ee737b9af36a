package simulation

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/Masterminds/semver/v3"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
)

// step is one thing that may happen next, and how often it does among the others.
type step struct {
	weight int
	take   func(*walk)
}

// steps are all that a walk chooses from. A new feature adds its own here, and its claims to [world.check].
var steps = []step{
	{30, func(w *walk) { w.wait(time.Duration(w.IntN(20)) * time.Second) }},
	{4, (*walk).pushTag},
	{5, (*walk).openRelease},
	{24, (*walk).vote},
	{1, (*walk).rejectOne},
	{1, func(w *walk) { w.withRelease(isOpen, w.pause) }},
	{5, func(w *walk) { w.withRelease(isStopped, w.resume) }},
	{2, func(w *walk) { w.withRelease(isOpen, w.cancelRelease) }},
	{3, func(w *walk) { w.withRelease(hasStarted, func(id string) { w.revert(id, w.oneIn(2)) }) }},
	{1, func(w *walk) { w.lift(w.recentTag()) }},
	{2, func(w *walk) { w.roll(w.anyInstall(), w.recentTag()) }},
	{2, func(w *walk) { w.rollBack(w.anyInstall()) }},
	{1, func(w *walk) { w.restart(w.anyInstall(), w.oneIn(2)) }},
	{1, (*walk).cancelOne},
	{2, (*walk).trespass},
	{3, (*walk).editPins},
	{1, (*walk).pinBadCandidate},
	{1, (*walk).editRecord},
	{1, (*walk).editHold},
	{8, (*walk).runTests},
	{1, (*walk).overrideOne},
	{12, (*walk).answer},
	{4, (*walk).useKubectl},
	{1, (*walk).scaleToZero},
	{2, (*walk).crashContainer},
	{2, (*walk).breakSomething},
}

// mending is a step of every walk, so that nothing stays broken for long.
var mending = step{10, (*walk).mendSomething}

// walk is a seeded way through a world.
type walk struct {
	*world
	*rand.Rand
	// deck has each step as many times as it weighs in this walk.
	deck []step
}

// newWalk leaves some steps out and favours others, since a fault often needs much of one thing and none of another.
func newWalk(w *world, random *rand.Rand) *walk {
	deck := slices.Repeat([]step{mending}, mending.weight)
	for _, s := range steps {
		factor := 1
		if rare := s.weight < 5; rare {
			factor = pick(random, 0, 1, 1, 3)
		}
		deck = append(deck, slices.Repeat([]step{s}, s.weight*factor)...)
	}
	return &walk{world: w, Rand: random, deck: deck}
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (w *walk) oneIn(n int) bool { return w.IntN(n) == 0 }

func (w *walk) anyInstall() *install { return pick(w.Rand, w.cluster.installs...) }

func (w *walk) recentTag() string { return pick(w.Rand, w.tags[max(0, len(w.tags)-3):]...) }

// randomFleet returns a few installs in two rings, and perhaps a channel for them.
func randomFleet(random *rand.Rand) (installs []*install, channels string) {
	for n, ring := range []string{"canary", "main", "main", pick(random, "canary", "main")} {
		i := newInstall(fmt.Sprint(ring, n), ring)
		i.workloads = i.workloads[:pick(random, 1, 2, 2)]
		i.remote = random.IntN(3) == 0
		i.probed = random.IntN(2) == 0
		i.autoRollback = random.IntN(2) == 0
		installs = append(installs, i)
	}
	if random.IntN(2) == 0 {
		channels = channelOf(randomWaves(random)...)
	}
	return installs, channels
}

func channelOf(waves ...string) string {
	channel := object{"name": "portal", "image": repository, "every": "30s", "followPins": true, "waves": waves}
	return string(encode(object{"channels": []object{channel}}))
}

func randomWaves(random *rand.Rand) []string {
	limits := func() string {
		catchUp := pick(random, "", "", " catch-up")
		tolerance := pick(random, "", "", " tolerate:1")
		parallelism := pick(random, "", " parallelism:1")
		return catchUp + tolerance + parallelism
	}
	canary := "ring=canary" + pick(random, "", " soak:30s", " soak:30s", " soak:1m") + limits()
	rest := "*" + pick(random, "", "", " gate") + pick(random, "", "", " soak:30s") + limits()
	return pick(random, []string{canary, rest}, []string{canary, rest}, []string{rest})
}

// pushTag publishes the next minor version, or a hotfix of a recent one.
func (w *walk) pushTag() {
	next := semver.MustParse(slices.MaxFunc(w.tags, compareTags)).IncMinor()
	if w.oneIn(4) {
		next = semver.MustParse(w.recentTag()).IncPatch()
	}
	if !slices.Contains(w.tags, next.String()) {
		w.push(
			next.String(),
			pick(w.Rand, forever, forever, forever, forever, time.Second, 4*time.Second, 25*time.Second),
		)
	}
}

func (w *walk) openRelease() {
	if w.oneIn(2) {
		w.pushTag()
	}
	w.askForRelease(pick(w.Rand, w.tags[len(w.tags)-1], w.recentTag()), randomWaves(w.Rand)...)
}

func (w *walk) waiting() *pb.Waiting {
	listed, _ := w.approver.ListWaiting(w.approving, &pb.ListWaitingRequest{})
	if len(listed.GetWaiting()) == 0 {
		return nil
	}
	return pick(w.Rand, listed.Waiting...)
}

func (w *walk) vote() {
	if waiting := w.waiting(); waiting != nil {
		w.approve(waiting.Id)
	}
}

func (w *walk) rejectOne() {
	if waiting := w.waiting(); waiting != nil {
		w.reject(waiting.Id, waiting.IsRelease)
	}
}

func isOpen(r *pb.Release) bool    { return release.Open(r.State) || r.LeftBehind > 0 || r.LegDue }
func isStopped(r *pb.Release) bool { return release.Stopped(r.State) || r.CatchUpPaused }

func hasStarted(r *pb.Release) bool { return r.Wave > 0 && r.Reverts == "" }

// withRelease acts on one of the latest releases that is fit for it.
func (w *walk) withRelease(fit func(*pb.Release) bool, act func(id string)) {
	listed, _ := w.router.ListReleases(w.requester, &pb.ListReleasesRequest{PageSize: 6})
	fitting := slices.DeleteFunc(listed.GetReleases(), func(r *pb.Release) bool { return !fit(r) })
	if len(fitting) > 0 {
		act(pick(w.Rand, fitting...).Id)
	}
}

func (w *walk) cancelOne() {
	found, _ := w.router.GetDeployment(w.requester, &pb.GetDeploymentRequest{Id: w.anyInstall().id})
	if open := found.GetDeployment().GetOpenActions(); len(open) > 0 {
		w.cancelAction(pick(w.Rand, open...))
	}
}

// editPins moves the canaries' pins, or has the other installs follow those.
func (w *walk) editPins() {
	ring, tag := "canary", w.tags[len(w.tags)-1]
	if canary := w.cluster.installs[0]; canary.pin != "" && w.oneIn(2) {
		ring, tag = "main", canary.pin
	}
	w.movePins(tag, w.ring(ring)...)
}

func (w *walk) ring(name string) []*install {
	return slices.DeleteFunc(slices.Clone(w.cluster.installs), func(i *install) bool { return i.ring != name })
}

// pinBadCandidate pins a crashing tag for the canaries, and later for the others. Single steps seldom line up like that.
func (w *walk) pinBadCandidate() {
	tag := semver.MustParse(slices.MaxFunc(w.tags, compareTags)).IncPatch().String() + "-rc.1"
	if !w.hasCanaryWave || slices.Contains(w.tags, tag) {
		return
	}
	w.push(tag, time.Second)
	w.movePins(tag, w.ring("canary")...)
	w.pass(rollTimeout + 30*time.Second)
	w.movePins(tag, w.ring("main")...)
}

func (w *walk) editRecord() {
	i := w.anyInstall()
	i.autoRollback = !i.autoRollback
	w.writeRecords()
	w.note("somebody sets rollback in %s: %v", i.id, i.autoRollback)
}

func (w *walk) editHold() {
	i := w.anyInstall()
	w.cluster.Lock()
	i.held.set(!i.held.now())
	w.cluster.Unlock()
	w.writeRecords()
	w.note("somebody sets a hold on %s: %v", i.id, i.held.now())
}

func (w *walk) useKubectl() {
	i := w.anyInstall()
	workloads := pick(w.Rand, i.workloads, i.workloads[:1], i.workloads[len(i.workloads)-1:])
	switch w.IntN(6) {
	case 0:
		w.cluster.remove(i, workloads...)
	case 1, 2:
		w.cluster.setImage(i, w.recentTag(), workloads...)
	default:
		w.cluster.undo(i, workloads...)
	}
	w.note("somebody's kubectl leaves %s on %s", i.id, w.cluster.snapshot(i).past.now())
}

func (w *walk) scaleToZero() {
	i := w.anyInstall()
	w.cluster.scale(i, true)
	w.note("somebody scales %s to zero", i.id)
}

func (w *walk) crashContainer() {
	i := w.anyInstall()
	w.cluster.crash(i, pick(w.Rand, i.workloads...))
	w.note("a container of %s exits", i.id)
}

var breakable = []string{service.Router, service.Approver, service.Operator, service.Gateway, farOperator}

func (w *walk) breakSomething() {
	if name := pick(w.Rand, breakable...); w.oneIn(3) {
		w.setCut(true)
	} else if w.runs(name) {
		w.setRunning(name, false)
	}
}

func (w *walk) mendSomething() {
	if mends := w.mends(); len(mends) > 0 {
		pick(w.Rand, mends...)()
	}
}

// mends returns a way to put right each thing that is broken.
func (w *world) mends() (mends []func()) {
	if w.cut {
		mends = append(mends, func() { w.setCut(false) })
	}
	for _, name := range breakable {
		if !w.runs(name) {
			mends = append(mends, func() { w.setRunning(name, true) })
		}
	}
	for _, i := range w.cluster.installs {
		if i.workloads[0].idle {
			mends = append(mends, func() {
				w.cluster.scale(i, false)
				w.note("somebody scales %s up again", i.id)
			})
		}
		for _, deleted := range i.workloads {
			if deleted.deleted {
				mends = append(mends, func() {
					w.cluster.setImage(i, deleted.image.Tag, deleted)
					w.note("somebody applies %s of %s again", deleted.name, i.id)
				})
			}
		}
	}
	return mends
}
