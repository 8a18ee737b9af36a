package simulation

import (
	"fmt"
	"slices"
	"time"

	"github.com/Masterminds/semver/v3"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/product"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/oci/products"
	"github.com/fleetlane/fleetlane/internal/oci/registry"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
)

// productRepository has a version for each of the image's tags, which names that image.
const productRepository = registryAddress + "/product"

// followed returns the repository that the records follow.
func (w *world) followed() string {
	if w.cluster.installs[0].ofProduct {
		return productRepository
	}
	return repository
}

// stopOf returns the upgradeFrom of a tag's version: every other minor line requires the one before it.
func stopOf(tag string) string {
	if v := semver.MustParse(tag); v.Minor() > 0 && v.Minor()%2 == 0 && v.Patch() == 0 {
		return fmt.Sprintf("1.%d.0", v.Minor()-1)
	}
	return ""
}

func isIrreversible(tag string) bool {
	v := semver.MustParse(tag)
	return v.Minor()%4 == 3 && v.Patch() == 0
}

func (w *world) pushVersion(tag string) {
	draft := product.Version{
		Tag:          tag,
		Images:       map[string]image.Ref{"portal": {Repository: repository, Tag: tag}},
		UpgradeFrom:  stopOf(tag),
		Irreversible: isIrreversible(tag),
	}
	_, _, err := products.Push(w.t.Context(), registry.Access{Anonymous: true}, productRepository, draft)
	Check(w.t, err)
}

// checkStops holds a patch against the versions that the install has run.
func (w *world) checkStops(a *pb.Action, p patch) {
	i := w.truthAbout(a.Deployment)
	planned := a.StartTime.AsTime().Add(-lag)
	for _, tag := range w.tags {
		stop := stopOf(tag)
		if stop == "" || compareTags(tag, p.to.Tag) > 0 {
			continue
		}
		reached := func(t truth) bool { return len(t.tags()) > 0 && compareTags(t.tags()[0], stop) >= 0 }
		before := func(t truth) bool { return len(t.tags()) == 1 && !reached(t) }
		w.claim("no required stop is skipped",
			i.past.ever(time.Time{}, p.at, reached) && !i.past.always(planned, p.at, before),
			"%s was on %s, and needs %s; %s", i.id, p.before, stop, describe(a))
	}
}

// checkIrreversible holds a patch that goes back against the versions that it crosses, unless kubectl has had a part in that.
func (w *world) checkIrreversible(a *pb.Action, p patch) {
	from := p.before.images[p.workload].Tag
	byItself := p.wayBack || a.BreakGlass || a.Origin == action.OriginSoak
	if !byItself || from == "" || len(w.truthAbout(a.Deployment).meddled) > 0 {
		return
	}
	crosses := func(tag string) bool {
		return isIrreversible(tag) && compareTags(p.to.Tag, tag) < 0 && compareTags(tag, from) <= 0
	}
	w.claim("nothing goes back across an irreversible version by itself", !slices.ContainsFunc(w.tags, crosses),
		"%s goes from %s to %s", describe(a), from, p.to.Tag)
}

// checkLegs holds a release that is done against the members that it took to a stop.
func (w *world) checkLegs(r *pb.Release) {
	for _, m := range release.Members(r) {
		if r.State == release.Done && len(m.Path) > 0 && release.StateOf(m) == action.Done && !r.LegDue {
			w.claim("a member that has reached a stop is handed on", m.HandedOn, "%v of %s", m, r.Id)
		}
	}
}

// revertedFrom returns the tag that a revert takes an install back from.
func revertedFrom(revert *pb.Release, id string) string {
	for _, m := range revert.Waves[0].Members {
		if m.Deployment == id && m.RevertedStop != "" {
			return m.RevertedStop
		}
	}
	return revert.ImageTag
}
