package releases

import (
	"cmp"
	"slices"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/services/router/internal/actions"
	"github.com/fleetlane/fleetlane/services/router/internal/installs"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
	"github.com/fleetlane/fleetlane/services/router/internal/waves"
)

// memberAt returns what is known of an install, as a member whose Roll to a tag is the given action, which may be "".
func memberAt(t txn.Txn, install, roll string, tag version.Version) waves.Member {
	state := installs.State(t.Tx, install)
	m := waves.Member{
		State:        state,
		Seen:         installs.LastLook(state),
		Repositories: cmp.Or(t.Records.Recent(install), &fleet.Record{}).Repositories(),
		LastEnding:   installs.LastRoll(t.Tx, install, tag.Tag).GetState(),
	}
	if roll != "" {
		m.Roll = actions.Get(t.Tx, roll)
	}
	return m
}

// mayRun reports whether any part of an install runs a tag, or it is not known what it runs.
func mayRun(t txn.Txn, install string, tag version.Version) bool {
	m := memberAt(t, install, "", tag)
	return m.MayRun(tag) || m.State.GetRunning() == nil && !m.Seen.Gone()
}

// waysBack returns one wave that takes each wanted member of bad that may run its image
// to what it ran before. A failure stops no other.
func waysBack(t txn.Txn, bad *pb.Release, wanted func(*fleet.Record) bool) *pb.Wave {
	wayBack := waves.WayBack
	if onlyApplied(t, bad) {
		wayBack = waves.WayBackFromValues
	}
	wave := &pb.Wave{}
	for _, m := range release.Members(bad) {
		record := t.Records.Recent(m.Deployment)
		if record == nil || !wanted(record) {
			continue
		}
		stop := stopOf(t, bad, m)
		tag := version.Named(cmp.Or(stop, bad.ImageTag))
		to, needed := wayBack(tag, memberAt(t, m.Deployment, m.ActionId, tag))
		switch {
		case !needed:
		case to == nil:
			wave.Members = append(wave.Members, &pb.Member{
				Deployment:   m.Deployment,
				RevertedStop: stop,
				State:        action.Refused,
				Message:      "no other version is known from before the release; name one with `fleetlane roll`",
			})
		default:
			back := &pb.Member{Deployment: m.Deployment, ActionId: action.NewID(), To: to, RevertedStop: stop}
			wave.Members = append(wave.Members, back)
			wave.CatchUp = wave.CatchUp || record.Executor.Operator != service.Operator // It may be remote, and away.
		}
	}
	wave.ToleratedFailures = int32(len(wave.Members))
	return wave
}

// stopOf returns the required stop that a release took a member to, unless that has gone on to the release's tag since.
func stopOf(t txn.Txn, r *pb.Release, m *pb.Member) string {
	goal := version.Tagged(r)
	if len(m.Path) == 0 || memberAt(t, m.Deployment, "", goal).MayRun(goal) {
		return ""
	}
	return m.To.GetTag()
}

// onlyApplied reports whether a release kept its members' version, and only applied their records' values.
func onlyApplied(t txn.Txn, r *pb.Release) bool {
	var plans []*pb.Plan
	for _, a := range membersOf(t, r.GetWaves()...) {
		plans = append(plans, a.Plan)
	}
	return plan.OnlyApply(plans)
}

// stillOnBlockedImage returns the members of a revert that were not taken back and have not moved on
// either, and those that were seen on the image again since.
func stillOnBlockedImage(t txn.Txn, r *pb.Release) (left []string) {
	if release.KindOf(r) != release.Revert {
		return nil
	}
	for _, m := range r.Waves[0].Members {
		bad := version.Named(cmp.Or(m.RevertedStop, r.ImageTag))
		known := memberAt(t, m.Deployment, "", bad)
		seen := known.Seen.Images(known.Repositories)
		if record := t.Records.Recent(m.Deployment); record != nil && record.FollowsProduct() {
			seen = append(seen, known.Seen.Running)
		}
		seenAgain := slices.ContainsFunc(seen, bad.SameName) && !bad.SameName(version.Of(m.To))
		if seenAgain || m.State != action.Done && mayRun(t, m.Deployment, bad) {
			left = append(left, m.Deployment)
		}
	}
	return left
}

// noteReverted tells a release whose revert is done whether that has left any of its members on its tag.
func noteReverted(t txn.Txn, revert *pb.Release) {
	bad := table.Get(t.Tx, revert.Reverts)
	if bad.GetRelease().GetRevertedBy() != revert.Id {
		return
	}
	takenBack := map[string]bool{}
	for _, m := range revert.Waves[0].Members {
		takenBack[m.Deployment] = m.State == action.Done
	}
	rest := waysBack(t, bad.Release, func(record *fleet.Record) bool { return !takenBack[record.ID] })
	bad.Release.PartlyReverted = len(rest.Members) > 0 || release.Open(bad.Release.State)
	table.Put(t.Tx, revert.Reverts, bad)
}

// RevertedTag returns the tag that a takes back as a member of a revert, or "".
func RevertedTag(t txn.Txn, a *pb.Action) string {
	if r := releaseOf(t, a); release.KindOf(r) == release.Revert {
		return cmp.Or(actions.Get(t.Tx, a.Id).GetRevertedStop(), r.ImageTag)
	}
	return ""
}

// GoesBack reports whether a is a member of a release whose very purpose is to go back.
func GoesBack(t txn.Txn, a *pb.Action) bool {
	k := release.KindOf(releaseOf(t, a))
	return k == release.Revert || k == release.Rollback
}

// releaseOf returns what kind of release a is a member of, without its waves and log, or nil.
func releaseOf(t txn.Txn, a *pb.Action) *stored.ReleaseBrief_Brief {
	if a.Release == "" {
		return nil
	}
	return briefs.Peek(t.Tx, a.Release).GetRelease()
}
