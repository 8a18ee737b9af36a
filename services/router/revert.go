package router

import (
	"context"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/mesh"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/services/router/internal/waves"
)

// RevertRelease implements [pb.RouterServiceServer].
func (s *Service) RevertRelease(
	ctx context.Context,
	request *pb.RevertReleaseRequest,
) (*pb.RevertReleaseResponse, error) {
	caller := mesh.Caller(ctx)
	if action.CheckID(request.Id) != nil {
		return nil, noRelease(request.Id)
	}
	// No member may start after the way back has been chosen. This stops them
	// without storing anything, so a revert that is refused leaves the release as it was.
	if _, taken := s.reverting.LoadOrStore(request.Id, nil); taken {
		return nil, status.Errorf(codes.FailedPrecondition, "a revert of %s is being opened", request.Id)
	}
	defer s.reverting.Delete(request.Id)

	revert := &pb.Release{
		Id:          action.NewID(),
		Reverts:     request.Id,
		Reason:      request.Reason,
		RequestedBy: caller.Name,
		BreakGlass:  request.BreakGlass,
	}
	if err := s.decide(ctx, func(t txn) error { return t.planRevert(revert, caller) }); err != nil {
		return nil, err
	}
	err := s.openRelease(
		ctx,
		&stored.Release{Release: revert},
		func(t txn) error { return t.stopForRevert(revert, caller) },
	)
	if refuses(err) && revert.BreakGlass {
		_ = s.decide(context.WithoutCancel(ctx), func(t txn) error { // If this fails, one review too many opens.
			t.dropExpectedReview(revert.Id)
			return nil
		})
	}
	return &pb.RevertReleaseResponse{Release: revert}, err
}

// planRevert fills in a revert's image and members, or says why there can be none.
func (t txn) planRevert(revert *pb.Release, caller access.Principal) error {
	bad := releases.Get(t.tx, revert.Reverts).GetRelease()
	if bad == nil {
		return noRelease(revert.Reverts)
	}
	if release.KindOf(bad) == release.Revert || bad.Wave == 0 {
		return status.Errorf(codes.FailedPrecondition, "release %s is itself a revert, or never started", bad.Id)
	}
	if !release.TraitsOf(bad).Revertible {
		return status.Errorf(
			codes.FailedPrecondition,
			"release %s rolled no image, so there is nothing to revert",
			bad.Id,
		)
	}
	authority := release.AuthorityOver(bad, caller).Reverting(revert)
	if err := authority.Check(bad, t.records.Recent); err != nil {
		return err
	}
	for _, m := range release.Members(bad) {
		if t.records.Recent(m.Deployment) == nil && t.inGrace(m.Deployment) {
			return status.Errorf(
				codes.FailedPrecondition,
				"the record of %s has vanished, so a revert would leave it out; ask again when the record is back, or counts as removed",
				m.Deployment,
			)
		}
	}
	revert.Image = bad.Image
	revert.ImageTag = bad.ImageTag
	revert.Waves = []*pb.Wave{t.waysBack(bad, func(record *fleet.Record) bool {
		return authority.Covers(record.Labels) && !t.isGoingBack(record, revert, caller)
	})}
	earlier := releases.Get(t.tx, bad.RevertedBy).GetRelease()
	stands := release.Open(earlier.GetState()) || earlier.GetState() == release.Done
	takesAnyBack := slices.ContainsFunc(revert.Waves[0].Members, func(m *pb.Member) bool { return m.ActionId != "" })
	if stands && !takesAnyBack && len(t.openWithin(authority, bad)) == 0 {
		return status.Errorf(codes.FailedPrecondition,
			"release %s has already been reverted by %s, which is %s, and no install that %s covers is left to take back",
			bad.Id, earlier.Id, release.Status(earlier), caller.Name)
	}
	// The block and the stop stand whatever becomes of the members, so the review does not wait for their plans.
	if revert.BreakGlass {
		t.expectReview(t.reviewOfRevert(revert, bad, authority))
	}
	return release.Check(revert)
}

// isGoingBack reports whether an earlier revert of the same release has an install in hand. One that still
// waits for people or for a window does not keep somebody from breaking the glass.
func (t txn) isGoingBack(record *fleet.Record, revert *pb.Release, caller access.Principal) bool {
	alone := revert.BreakGlass && caller.MayBreakGlass(record.Labels) && record.Approval.AllowsBreakGlass()
	return slices.ContainsFunc(openOf(t.tx, record.ID), func(a *pb.Action) bool {
		overtaken := alone && !a.BreakGlass && a.State != action.Running
		return !overtaken && t.releaseOf(a).GetReverts() == revert.Reverts
	})
}

// stopForRevert stops the release that is being taken back, as far as the caller's authority reaches, and notes that it was.
func (t txn) stopForRevert(revert *pb.Release, caller access.Principal) error {
	bad := releases.Get(t.tx, revert.Reverts)
	if bad == nil {
		return noRelease(revert.Reverts)
	}
	authority := release.AuthorityOver(bad.Release, caller).Reverting(revert)
	why := "cancelled for the revert " + revert.Id
	bad.Release.RevertedBy = revert.Id
	release.Note(bad.Release, action.Because("revert "+revert.Id+" asked for", caller.Name, revert.Reason), t.now)
	switch {
	case !release.Open(bad.Release.State):
	case t.mayEnd(authority, bad):
		t.moveRelease(bad, release.Cancelled, caller.Name, why)
	default:
		t.withdrawFromSoak(bad, authority, "the revert "+revert.Id+" takes it back")
		t.forgiveStopped(bad, authority)
	}
	releases.Put(t.tx, revert.Reverts, bad)
	for _, a := range t.openWithin(authority, bad.Release) {
		t.stop(actions.Get(t.tx, a.Id), caller.Name, why)
	}
	t.openExpectedReview(revert.Id)
	return nil
}

// forgiveStopped keeps the running members that a revert is about to stop from failing the last wave.
// No later wave needs protecting, and a failed release would no longer watch the other members.
func (t txn) forgiveStopped(current *stored.Release, authority release.Authority) {
	r := current.Release
	if int(r.Wave) < len(r.Waves) {
		return
	}
	for _, a := range t.openWithin(authority, r) {
		if a.State == action.Running {
			current.Forgiven = max(current.Forgiven, r.Waves[r.Wave-1].ToleratedFailures) + 1
		}
	}
}

// reviewOfRevert is about all the installs on which a revert blocks the image and stops the release.
func (t txn) reviewOfRevert(revert, bad *pb.Release, authority release.Authority) *pb.Review {
	review := reviewOfRelease(revert)
	review.Deployments = nil
	for _, m := range release.Members(bad) {
		if authority.Covers(t.labels(m.Deployment)) {
			review.Deployments = append(review.Deployments, m.Deployment)
		}
	}
	return review
}

// withdrawFromSoak has the rolled members that an authority covers fail a soak that a later wave waits for.
// They are about to leave the version, so they cannot vouch for it.
func (t txn) withdrawFromSoak(current *stored.Release, authority release.Authority, why string) {
	r := current.Release
	if r.Waves[r.Wave-1].Soak.AsDuration() == 0 || current.Soaked == r.Wave || int(r.Wave) == len(r.Waves) {
		return
	}
	for _, m := range release.Members(r) {
		rolled := actions.Get(t.tx, m.ActionId).GetAction().GetState() == action.Done
		if rolled && m.SoakFailure == "" && authority.Covers(t.labels(m.Deployment)) {
			m.SoakFailure = why
			current.SoakFailures = append(current.SoakFailures, m.Deployment+": "+why)
		}
	}
	t.schedule(advanceRelease, r.Id)
}

// waysBack returns one wave that takes each wanted member of bad that may run its image
// to what it ran before. A failure stops no other.
func (t txn) waysBack(bad *pb.Release, wanted func(*fleet.Record) bool) *pb.Wave {
	wave := &pb.Wave{}
	var plans []*pb.Plan
	for _, a := range t.membersOf(bad.Waves...) {
		plans = append(plans, a.Plan)
	}
	wayBack := waves.WayBack
	if plan.OnlyApply(plans) {
		wayBack = waves.WayBackFromValues
	}
	for _, m := range release.Members(bad) {
		if record := t.records.Recent(m.Deployment); record == nil || !wanted(record) {
			continue
		}
		to, needed := wayBack(version.Tagged(bad), waves.Member{
			Roll:       actions.Get(t.tx, m.ActionId),
			State:      deployments.Get(t.tx, m.Deployment),
			LastEnding: lastRolls.Get(t.tx, ledger.Key(m.Deployment, bad.ImageTag)).GetState(),
		})
		switch {
		case !needed:
		case to == nil:
			wave.Members = append(wave.Members, &pb.Member{
				Deployment: m.Deployment,
				State:      action.Refused,
				Message:    "no other version is known from before the release; name one with `fleetlane roll`",
			})
		default:
			wave.Members = append(wave.Members, &pb.Member{Deployment: m.Deployment, ActionId: action.NewID(), To: to})
		}
	}
	wave.ToleratedFailures = int32(len(wave.Members))
	return wave
}

// stillOnBlockedImage returns the members of a revert that were not taken back, and have not moved on either.
func (t txn) stillOnBlockedImage(r *pb.Release) (left []string) {
	if release.KindOf(r) != release.Revert {
		return nil
	}
	for _, m := range r.Waves[0].Members {
		state := deployments.Get(t.tx, m.Deployment)
		if m.State != action.Done && !waves.MovedOn(version.Tagged(r), state) {
			left = append(left, m.Deployment)
		}
	}
	return left
}

// revertedTag returns the tag that a takes back as a member of a revert, or "".
func (t txn) revertedTag(a *pb.Action) string {
	if r := t.releaseOf(a); release.KindOf(r) == release.Revert {
		return r.ImageTag
	}
	return ""
}

// releaseOf returns what kind of release a is a member of, without its waves and log, or nil.
func (t txn) releaseOf(a *pb.Action) *stored.ReleaseBrief_Brief {
	if a.Release == "" {
		return nil
	}
	return ledger.Table[*stored.ReleaseBrief](releases).Peek(t.tx, a.Release).GetRelease()
}
