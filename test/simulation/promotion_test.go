package simulation

import (
	"cmp"
	"slices"
	"time"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"

	. "github.com/fleetlane/fleetlane/internal/testing/planetest"

	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/promotion"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/oci/registry"
)

// trialLength is each record's promotion.for.
const trialLength = 20 * time.Second

// promotionSettings are those of each record that goes by the canaries.
var promotionSettings = object{"after": "ring=canary", "for": trialLength.String(), "checks": "e2e"}

func (i *install) isAutomatic() bool { return i.promotes && i.ring == "canary" }

func (w *world) checkOf(tag string) *timeline[pb.CheckResult] {
	if w.checks[tag] == nil {
		w.checks[tag] = &timeline[pb.CheckResult]{{}}
	}
	return w.checks[tag]
}

// report is CI's word on a tag's content.
func (w *world) report(tag string, result pb.CheckResult) {
	digest := Must(
		registry.Access{Anonymous: true}.Digest(w.t.Context(), image.Ref{Repository: w.followed(), Tag: tag}),
	)(
		w.t,
	)
	check := &pb.Check{Image: w.followed(), ImageTag: tag, Digest: digest, Name: "e2e", Result: result}
	_, err := w.approver.ReportCheck(w.tester, &pb.ReportCheckRequest{Check: check})
	if err == nil || result == promotion.Passed { // Without an answer, it may have been taken.
		w.checkOf(tag).set(result)
	}
	w.did(err, "CI reports %s of %s", result, tag)
}

func (w *world) override(id string) {
	w.overridden[id] = true
	_, err := w.approver.Override(w.as(w.Admin), &pb.OverrideRequest{Id: id, Reason: reason})
	w.did(err, "an admin overrides %s", id)
}

// runTests tests what a canary runs, knowing nothing of whether that crashes. People may then ask for it elsewhere.
func (w *walk) runTests() {
	canary := w.cluster.snapshot(w.cluster.installs[0])
	if !canary.promotes {
		return
	}
	tag := pick(w.Rand, append(canary.past.now().tags(), w.tags[len(w.tags)-1])...)
	w.report(tag, pick(w.Rand, append(slices.Repeat([]pb.CheckResult{promotion.Passed}, 5), promotion.Failed)...))
	switch other := w.anyInstall(); {
	case !w.oneIn(3):
	case other.isAutomatic():
		w.askForRelease(tag, "ring=canary")
	default:
		w.roll(other, tag)
	}
}

func (w *walk) overrideOne() {
	found, _ := w.router.GetDeployment(w.requester, &pb.GetDeploymentRequest{Id: w.anyInstall().id})
	if open := found.GetDeployment().GetOpenActions(); len(open) > 0 {
		w.override(pick(w.Rand, open...))
	}
}

// checkEvidence holds the first patch of a Roll that needs promotion against what the canaries have really shown.
func (w *world) checkEvidence(a *pb.Action, p patch) {
	hasTag := func(t truth) bool { return t.has(p.to.Tag) }
	w.checkPromoted(a, p.to.Tag, w.truthAbout(a.Deployment).past.ever(time.Time{}, a.StartTime.AsTime(), hasTag))
}

// checkPromoted is that for any Roll that has started. hasRun is true if its install had run the tag before.
func (w *world) checkPromoted(a *pb.Action, tag string, hasRun bool) {
	started := a.StartTime.AsTime()
	if promotion.Overridden(a.Evidence) {
		reviews := Must(w.router.ListReviews(w.requester, &pb.ListReviewsRequest{PageSize: 500}))(w.t).Reviews
		isReviewed := slices.ContainsFunc(reviews, func(r *pb.Review) bool { return r.Id == cmp.Or(a.Release, a.Id) })
		w.claim(
			"a Roll without evidence has an override and a review",
			w.overridden[a.Id] && isReviewed,
			"%s",
			describe(a),
		)
		return
	}
	if a.Evidence == nil {
		w.claim("only a Roll to what has run there needs no evidence", hasRun, "%s", describe(a))
		return
	}
	hasPassed := func(result pb.CheckResult) bool { return result == promotion.Passed }
	w.claim(
		"nothing is promoted without its check",
		w.checkOf(tag).ever(started.Add(-tick), started, hasPassed),
		"%s",
		describe(a),
	)
	for _, i := range w.cluster.installs {
		if i.isAutomatic() {
			w.checkTrial(w.truthAbout(i.id), tag, a)
		}
	}
}

func (w *world) checkTrial(canary *install, tag string, a *pb.Action) {
	started := a.StartTime.AsTime()
	isWell := func(t truth) bool { return t.wholly(tag) && !t.down && !t.idle }
	w.claim("nothing is promoted before each canary has been well on it", // Between two looks, some may be missed.
		canary.past.total(time.Time{}, started, isWell) >= trialLength-lag, "%s of %s", canary.id, describe(a))

	request := &pb.ListActionsRequest{Deployment: canary.id, PageSize: 500}
	actions := Must(w.router.ListActions(w.requester, request))(w.t).Actions
	// A fault is known if it was in sight and nothing hid it. It stands unless people have asked for another try.
	stands := func(at time.Time) bool {
		from, until := at.Add(-crashPause-lag), at.Add(lag)
		excuses := func(other *pb.Action) bool {
			end := other.GetEndTime().AsTime()
			hides := other.StartTime != nil && other.StartTime.AsTime().Before(until) &&
				(other.EndTime == nil || end.After(from))
			return hides || other.Origin == action.OriginRequest && other.State == action.Done && end.After(at)
		}
		return until.Before(started) && w.inSight(canary, until) && !slices.ContainsFunc(actions, excuses)
	}
	// Of a tag that somebody else has put there, nobody knows what it held.
	runsKnownContent := func(t truth) bool { return t.wholly(tag) && (canary.ofProduct || t.images[0].Digest != "") }
	for n, at := range canary.restarts {
		wasAlone := countBetween(canary.meddled, at.Add(-crashPause-lag), at.Add(lag)) == 0 &&
			canary.past.always(at.Add(-crashPause-lag), at.Add(lag), runsKnownContent)
		w.claim(
			"a version that crashed on a canary is not promoted",
			canary.crashes[n] != tag || !wasAlone || !stands(at),
			"%s crashed at %s; %s",
			canary.id,
			clock(at),
			describe(a),
		)
	}
	for _, at := range canary.meddled {
		isOlder := func(t truth) bool { return len(t.tags()) > 0 && compareTags(t.tags()[0], tag) < 0 }
		wentBack := canary.past.always(at.Add(-lag), at.Add(-time.Millisecond), isWell) &&
			canary.past.always(at, at.Add(lag), isOlder)
		w.claim("a version that was undone on a canary is not promoted", !wentBack || !stands(at),
			"%s went back at %s; %s", canary.id, clock(at), describe(a))
	}
}
