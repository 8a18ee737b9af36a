package simulation

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/observe"
	"github.com/fleetlane/fleetlane/internal/change/release"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/internal/text"
)

// checkReleases checks those that are open or have just ended, and one of the older ones.
func (w *world) checkReleases() {
	for _, r := range Must(w.router.ListReleases(w.requester, &pb.ListReleasesRequest{PageSize: 10}))(w.t).Releases {
		if w.releases[r.Id] == nil {
			w.releases[r.Id] = &pb.Release{State: release.Planning}
			w.order = append(w.order, r.Id)
		}
	}
	w.turn++
	for n, id := range w.order {
		if isOpen(w.releases[id]) || n == w.turn%len(w.order) {
			w.checkRelease(id)
		}
	}
}

func (w *world) checkRelease(id string) {
	r := w.release(id)
	before := w.releases[id]
	w.releases[id] = r
	for _, entry := range r.Log[min(len(before.Log), len(r.Log)):] {
		at := entry.Time.AsTime()
		w.note("  at %s, release %s of %s: %s", clock(at), id, r.ImageTag, text.Clip(entry.Message, 160))
		var wave int
		if _, err := fmt.Sscanf(entry.Message, "the soak of wave %d is over", &wave); err == nil {
			w.checkSoak(r, wave, at)
		}
	}
	if r.RevertedBy != "" {
		revert := w.release(r.RevertedBy)
		w.claim("a release is only as reverted as its revert is done", r.RevertState == revert.State,
			"%s says %s, and its revert is %s", id, r.RevertState, revert.State)
	}
	if release.Open(r.State) {
		return
	}
	w.checkCounts(r)
	w.checkLegs(r)
	if !release.Open(before.State) {
		w.checkFrozen(r, before)
	} else if r.Reverts != "" && r.State == release.Done {
		w.checkRevert(r)
	}
}

// checkSoak holds a soak that is over against what its wave's members ran while they could be seen.
func (w *world) checkSoak(r *pb.Release, number int, over time.Time) {
	wave := r.Waves[number-1]
	from := wave.EndTime.AsTime()
	last := number == len(r.Waves)
	vouched := false
	for _, m := range wave.Members {
		if m.State != action.Done || failedBy(r, m, over) || w.action(m.ActionId).EndTime.AsTime().After(over) {
			continue
		}
		i := w.truthAbout(m.Deployment)
		on := func(t truth) bool { return t.wholly(m.To.GetTag()) && !t.idle }
		length := wave.Soak.AsDuration()
		lastLook := over.Add(-observe.Interval(length) - tick)
		seen := min(i.past.total(from, over, on), w.reach[i.remote].total(from, over, holds))
		through := seen >= length-lag && i.past.ever(lastLook, over, on)
		vouched = vouched || through
		cameLate := w.action(m.ActionId).EndTime.AsTime().After(from)
		away := wave.CatchUp && !w.inSight(i, over) || cameLate && (wave.CatchUp || i.hasCustomer())
		movedOn := last && i.past.ever(lastLook, over, func(t truth) bool { return !on(t) })
		if away || movedOn {
			continue
		}
		w.claim("a soak counts only time that was seen on the version", through,
			"%s in wave %d of %s was seen for %s, and is on %s", i.id, number, r.Id, seen, i.past.now())
		if w.samePods(i, from, over) {
			restarts := countBetween(i.restarts, from, lastLook)
			w.claim("a soak allows one restart", restarts <= 1, "%s in %s had %d", i.id, r.Id, restarts)
		}
	}
	wentOn := int(r.Wave) > number
	if wentOn && !w.forgiven[r.Id] {
		w.claim("no wave follows a soak that nobody came through", vouched, "wave %d of %s", number, r.Id)
	}
}

// failedBy reports whether a member had been marked as failed in a soak by some time.
func failedBy(r *pb.Release, m *pb.Member, by time.Time) bool {
	return m.SoakFailure != "" && slices.ContainsFunc(r.Log, func(entry *pb.LogEntry) bool {
		return strings.HasPrefix(entry.Message, m.Deployment+": ") && !entry.Time.AsTime().After(by)
	})
}

// samePods reports whether nothing has replaced an install's pods, and so taken their counts of restarts away.
func (w *world) samePods(i *install, from, until time.Time) bool {
	return countBetween(i.meddled, from, until) == 0 &&
		!slices.ContainsFunc(w.cluster.patchesMade(), func(p patch) bool {
			return p.install.id == i.id && p.at.After(from) && p.at.Before(until)
		})
}

// checkCounts holds the counts of a release that has ended against its members' actions.
func (w *world) checkCounts(r *pb.Release) {
	if r.Wave == 0 {
		return
	}
	var notRolled, failedInSoak int32
	var members []*pb.Member
	for _, wave := range r.Waves {
		members = append(members, wave.Members...)
	}
	for _, m := range members {
		if m.ActionId != "" {
			a := w.action(m.ActionId)
			w.claim("a member stands as its action does", m.State == a.State, "%v, and %s", m, describe(a))
		}
		switch {
		case m.State == action.Running: // It has yet to show.
		case m.State == action.Queued && m.Consent != nil: // It is counted apart.
		case m.State != action.Done:
			notRolled++
		case m.SoakFailure != "":
			failedInSoak++
		}
	}
	w.claim(
		"a release counts each member once, as it stands",
		r.NotRolled == notRolled && r.FailedInSoak == failedInSoak,
		"%s has %d not rolled and %d failed in a soak, and says: %s",
		r.Id,
		notRolled,
		failedInSoak,
		r.Message,
	)
}

// checkFrozen holds a release that had ended before against that earlier reading.
func (w *world) checkFrozen(r, before *pb.Release) {
	for n, wave := range before.Waves {
		for k, was := range wave.Members {
			if m := r.Waves[n].Members[k]; !action.Open(was.State) {
				w.claim(
					"what a member came from never changes",
					proto.Equal(m.From, was.From),
					"%v was %v in %s",
					m,
					was,
					r.Id,
				)
			}
		}
	}
}

// checkRevert holds a revert that is done against what the bad release's members ran at that time.
func (w *world) checkRevert(r *pb.Release) {
	bad := w.release(r.Reverts)
	if bad.RevertedBy != r.Id || bad.PartlyReverted {
		return
	}
	done := r.EndTime.AsTime()
	for _, m := range release.Members(bad) {
		if i := w.truthAbout(m.Deployment); w.inSight(i, done) {
			without := func(t truth) bool { return !t.has(revertedFrom(r, i.id)) }
			w.claim("no member of a release that is reverted runs its tag", i.past.ever(done.Add(-lag), done, without),
				"%s is on %s after the revert %s", i.id, i.past.now(), r.Id)
		}
	}
}
