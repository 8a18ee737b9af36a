package simulation

import (
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/release"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
)

// settle is how long a container without a probe must keep running.
const settle = 10 * time.Second

// checkEndings holds each action that has ended since the last check against what it did.
func (w *world) checkEndings() {
	request := &pb.ListActionsRequest{PageSize: 500, EndedFromTime: timestamppb.New(w.endedUntil)}
	w.endedUntil = time.Now()
	listed := Must(w.router.ListActions(w.requester, request))(w.t).Actions
	slices.SortStableFunc(listed, func(a, b *pb.Action) int { return a.EndTime.AsTime().Compare(b.EndTime.AsTime()) })
	for _, a := range listed {
		if w.ended[a.Id] != nil {
			continue
		}
		w.ended[a.Id] = a
		if a.StartTime != nil {
			w.note("  at %s, %s", clock(a.EndTime.AsTime()), describe(a))
		}
		ran := a.State == action.Done || a.State == action.Failed
		if ran && kind.Of(a) == kind.Roll {
			w.lastRoll[a.Deployment] = a
		}
		w.checkEnding(a)
	}
}

func (w *world) checkEnding(a *pb.Action) {
	i := w.truthAbout(a.Deployment)
	made := slices.DeleteFunc(slices.Clone(w.cluster.patchesMade()), func(p patch) bool { return p.action != a.Id })
	switch {
	case a.State == action.Done && kind.Of(a) == kind.Roll:
		for n := range i.workloads {
			runs := func(t truth) bool { return t.rolledOut[n] && t.images[n].Tag == a.ImageTag }
			w.claim("each workload of a Roll that is done ran its tag",
				i.past.ever(a.StartTime.AsTime(), a.EndTime.AsTime(), runs), "%s", describe(a))
		}
		wasIdle := i.past.ever(a.StartTime.AsTime(), a.EndTime.AsTime(), func(t truth) bool { return t.idle })
		if !i.probed && !wasIdle {
			w.claim(
				"an image that exits at once is never done",
				w.cluster.lifetimes[a.ImageTag] >= settle,
				"%s",
				describe(a),
			)
		}
	case a.RolledBack:
		last := map[int]patch{}
		for _, p := range made {
			last[p.workload] = p
		}
		for n, p := range last {
			left := func(t truth) bool { return t.images[n] != p.to }
			w.claim("a Roll that was rolled back has undone its patches",
				p.wayBack || i.past.ever(p.at, a.EndTime.AsTime(), left), "%s", describe(a))
		}
	case a.State != action.Done && a.State != action.Failed:
		w.claim("an action that did not run has touched nothing", len(made) == 0, "%s", describe(a))
	}
}

// checkPatches holds each patch since the last check against what was allowed.
func (w *world) checkPatches() {
	all := w.cluster.patchesMade()
	for ; w.patches < len(all); w.patches++ {
		p := all[w.patches]
		a := w.action(p.action)
		w.claim("a patch is its own install's action's", a.Deployment == p.install.id, "%s", describe(a))
		if p.install.ofProduct && kind.Of(a) == kind.Roll {
			w.checkIrreversible(a, p)
		}
		if p.wayBack || kind.Of(a) != kind.Roll {
			continue
		}
		if p.install.ofProduct {
			w.checkStops(a, p)
		}
		voted := w.voted[a.Id] || w.voted[a.Release]
		alone := !voted && !a.BreakGlass && a.Origin != action.OriginSoak
		automatic := p.install.isAutomatic() && a.Release != "" && w.release(a.Release).Channel != ""
		w.claim("a Roll has a vote, a pin, automatic approval or broken glass",
			!alone || automatic || w.pinned[[2]string{a.Deployment, p.to.Tag}], "%s", describe(a))
		started := a.StartTime.AsTime()
		w.claim("no Roll starts to a blocked tag", !w.blockOf(p.to.Tag).always(started.Add(-lag), started, holds),
			"%s", describe(a))
		first := !slices.ContainsFunc(all[:w.patches], func(earlier patch) bool { return earlier.action == a.Id })
		if first && p.install.promotes && !p.install.isAutomatic() {
			w.checkEvidence(a, p)
		}
		if first && p.install.hasCustomer() {
			w.checkConsent(a)
		}
		if a.Release != "" && first {
			w.checkMemberStart(a, p, alone && w.release(a.Release).FollowsPins)
		}
	}
}

// checkMemberStart holds the first patch of a release's member against what the other installs had shown by then.
func (w *world) checkMemberStart(a *pb.Action, p patch, unattended bool) {
	r := w.release(a.Release)
	if r.Reverts != "" {
		w.claim(
			"a revert leaves alone what has moved on",
			p.before.has(revertedFrom(r, a.Deployment)) || p.before.wholly(p.to.Tag),
			"%s was on %s; %s",
			a.Deployment,
			p.before,
			describe(a),
		)
		return
	}
	started := a.StartTime.AsTime()
	read := started.Add(-3 * lag) // Here, files are only read from time to time.
	w.claim("no member starts while it is on hold",
		!w.truthAbout(a.Deployment).held.always(read, started, holds), "%s", describe(a))
	if unattended && len(r.Waves[0].Selector) == 0 && w.hasCanaryWave {
		w.checkFollowedPin(a, r)
	}
	if r.State != release.Done || !r.EndTime.AsTime().Before(a.StartTime.AsTime()) {
		return
	}
	abandoned := true
	othersRolled := false
	for _, m := range release.Members(r) {
		if m.State == action.Done && m.Deployment != a.Deployment {
			othersRolled = true
			other := w.truthAbout(m.Deployment)
			at := a.StartTime.AsTime()
			stays := func(t truth) bool {
				wentOn := len(t.tags()) > 0 && compareTags(t.tags()[0], m.To.GetTag()) > 0
				return t.has(r.ImageTag) || t.has(m.To.GetTag()) || wentOn && p.install.hasCustomer()
			}
			abandoned = abandoned && w.inSight(other, at) && !other.past.ever(at.Add(-reconnection), at, stays)
		}
	}
	if othersRolled { // Else a person has resumed the release past a wave that rolled nobody.
		w.claim("nobody catches up with a tag that all others have left", !abandoned, "%s", describe(a))
	}
}

// checkFollowedPin holds an unattended Roll of a later wave against the canaries' own Rolls to that tag.
func (w *world) checkFollowedPin(a *pb.Action, r *pb.Release) {
	last := map[string]*pb.Action{}
	for _, earlier := range w.ended {
		ran := earlier.State == action.Done || earlier.State == action.Failed
		if !ran || earlier.ImageTag != a.ImageTag || !earlier.EndTime.AsTime().Before(r.CreateTime.AsTime()) {
			continue
		}
		if earlier.EndTime.AsTime().After(last[earlier.Deployment].GetEndTime().AsTime()) {
			last[earlier.Deployment] = earlier
		}
	}
	for id, earlier := range last {
		w.claim(
			"no pin is followed unattended after a canary's has failed",
			w.cluster.install(id).ring != "canary" ||
				earlier.State == action.Done,
			"%s, after %s",
			describe(a),
			describe(earlier),
		)
	}
}
