package releases

import (
	"context"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/mesh"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/services/router/internal/actions"
	"github.com/fleetlane/fleetlane/services/router/internal/calls"
	"github.com/fleetlane/fleetlane/services/router/internal/installs"
	"github.com/fleetlane/fleetlane/services/router/internal/reviews"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// RevertRelease implements [pb.RouterServiceServer].
func (s *Manager) RevertRelease(
	ctx context.Context,
	request *pb.RevertReleaseRequest,
) (*pb.RevertReleaseResponse, error) {
	caller := mesh.Caller(ctx)
	if action.CheckID(request.Id) != nil {
		return nil, notFound(request.Id)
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
	err := s.cfg.Decide(ctx, func(t txn.Txn) error {
		if err := planRevert(t, revert, caller); err != nil {
			return err
		}
		// The block and the stop stand whatever becomes of the members, so the review does not wait for their plans.
		if revert.BreakGlass {
			reviews.Expect(t, reviewOfRevert(t, revert, caller))
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	err = s.Open(
		ctx,
		&stored.Release{Release: revert},
		func(t txn.Txn) error { return stopForRevert(t, revert, caller) },
	)
	if calls.Refused(err) && revert.BreakGlass {
		_ = s.cfg.Decide(
			context.WithoutCancel(ctx),
			func(t txn.Txn) error { // If this fails, one review too many opens.
				reviews.DropExpected(t, revert.Id)
				return nil
			},
		)
	}
	return &pb.RevertReleaseResponse{Release: revert}, err
}

// IsBeingReverted reports whether a revert of a release is being opened, during which no member may start.
func (s *Manager) IsBeingReverted(id string) bool {
	_, reverting := s.reverting.Load(id)
	return reverting
}

// planRevert fills in a revert's image and members, or says why there can be none.
func planRevert(t txn.Txn, revert *pb.Release, caller access.Principal) error {
	current := table.Get(t.Tx, revert.Reverts)
	bad := current.GetRelease()
	if bad == nil {
		return notFound(revert.Reverts)
	}
	if release.KindOf(bad) == release.Revert || bad.Wave == 0 && !current.Restored {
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
	if err := authority.Check(bad, t.Records.Recent); err != nil {
		return err
	}
	for _, m := range release.Members(bad) {
		if t.Records.Recent(m.Deployment) == nil && installs.InGrace(t, m.Deployment) {
			return status.Errorf(
				codes.FailedPrecondition,
				"the record of %s has vanished, so a revert would leave it out; ask again when the record is back, or counts as removed",
				m.Deployment,
			)
		}
	}
	revert.Image = bad.Image
	revert.ImageTag = bad.ImageTag
	revert.Waves = []*pb.Wave{waysBack(t, bad, func(record *fleet.Record) bool {
		return authority.Covers(record.Labels) && !isGoingBack(t, record, revert, caller)
	})}
	notCovered := func(record *fleet.Record) bool { return !authority.Covers(record.Labels) }
	earlier := table.Get(t.Tx, bad.RevertedBy).GetRelease()
	stands := release.Open(earlier.GetState()) || earlier.GetState() == release.Done
	takesAnyBack := slices.ContainsFunc(revert.Waves[0].Members, func(m *pb.Member) bool { return m.ActionId != "" })
	if !takesAnyBack && len(waysBack(t, bad, notCovered).Members) > 0 && !stands {
		return status.Errorf(
			codes.PermissionDenied,
			"this release has changed no install that %s covers; `fleetlane release cancel` takes those out of it",
			caller.Name,
		)
	}
	if stands && !takesAnyBack && len(openWithin(t, authority, bad)) == 0 {
		return status.Errorf(
			codes.FailedPrecondition,
			"release %s has already been reverted by %s, which is %s, and no install that %s covers is left to take back",
			bad.Id,
			earlier.Id,
			release.Status(earlier),
			caller.Name,
		)
	}
	return release.Check(revert)
}

// forecastRevert plans the revert that a caller could ask for, with break-glass if nothing else would do.
func forecastRevert(t txn.Txn, id string, caller access.Principal) *pb.RevertForecast {
	const maxStranded = 20
	revert := &pb.Release{Id: action.NewID(), Reverts: id, Reason: "a forecast", RequestedBy: caller.Name}
	err := planRevert(t, revert, caller)
	if err != nil && caller.HasBreakGlass() {
		revert.BreakGlass = true
		err = planRevert(t, revert, caller)
	}
	if err != nil {
		return &pb.RevertForecast{Refusal: calls.Message(err)}
	}
	rolls := map[string]string{}
	for _, m := range release.Members(table.Get(t.Tx, id).Release) {
		rolls[m.Deployment] = m.ActionId
	}
	forecast := &pb.RevertForecast{}
	for _, m := range revert.Waves[0].Members {
		if m.To == nil {
			forecast.Stranded = append(forecast.Stranded, m.Deployment)
			continue
		}
		forecast.TakenBack++
		if proto.Equal(m.To, actions.Get(t.Tx, rolls[m.Deployment]).GetPresumed()) {
			forecast.Presumed++
		}
	}
	forecast.StrandedCount = int32(len(forecast.Stranded))
	forecast.Stranded = forecast.Stranded[:min(len(forecast.Stranded), maxStranded)]
	return forecast
}

// isGoingBack reports whether an earlier revert of the same release has an install in hand. One that still
// waits for people or for a window does not keep somebody from breaking the glass.
func isGoingBack(t txn.Txn, record *fleet.Record, revert *pb.Release, caller access.Principal) bool {
	alone := revert.BreakGlass && caller.MayBreakGlass(record.Labels) && record.Approval.AllowsBreakGlass()
	return slices.ContainsFunc(actions.OpenOf(t.Tx, record.ID), func(a *pb.Action) bool {
		overtaken := alone && !a.BreakGlass && a.State != action.Running
		return !overtaken && releaseOf(t, a).GetReverts() == revert.Reverts
	})
}

// stopForRevert stops the release that is being taken back, as far as the caller's authority reaches, and notes that it was.
func stopForRevert(t txn.Txn, revert *pb.Release, caller access.Principal) error {
	bad := table.Get(t.Tx, revert.Reverts)
	if bad == nil {
		return notFound(revert.Reverts)
	}
	authority := release.AuthorityOver(bad.Release, caller).Reverting(revert)
	why := "cancelled for the revert " + revert.Id
	bad.Release.RevertedBy = revert.Id
	bad.Release.PartlyReverted = false
	release.Note(bad.Release, action.Because("revert "+revert.Id+" asked for", caller.Name, revert.Reason), t.Now)
	switch {
	case !release.Open(bad.Release.State):
	case mayEnd(t, authority, bad):
		Move(t, bad, release.Cancelled, caller.Name, why)
	default:
		withdrawFromSoak(t, bad, authority, "the revert "+revert.Id+" takes it back")
		forgiveStopped(t, bad, authority)
	}
	table.Put(t.Tx, revert.Reverts, bad)
	for _, a := range openWithin(t, authority, bad.Release) {
		actions.Stop(t, actions.Get(t.Tx, a.Id), caller.Name, why)
	}
	stopNextLegs(t, bad.Release, authority, caller.Name, why)
	reviews.OpenExpected(t, revert.Id)
	t.Schedule(txn.StopBlocked, "")
	return nil
}

// forgiveStopped keeps the running members that a revert is about to stop from failing the last wave.
// No later wave needs protecting, and a failed release would no longer watch the other members.
func forgiveStopped(t txn.Txn, current *stored.Release, authority release.Authority) {
	r := current.Release
	if int(r.Wave) < len(r.Waves) {
		return
	}
	for _, a := range openWithin(t, authority, r) {
		if a.State == action.Running {
			current.Forgiven = max(current.Forgiven, r.Waves[r.Wave-1].ToleratedFailures) + 1
		}
	}
}

// reviewOfRevert is about all the installs on which a revert blocks the image and stops the release.
func reviewOfRevert(t txn.Txn, revert *pb.Release, caller access.Principal) *pb.Review {
	bad := table.Get(t.Tx, revert.Reverts).Release
	authority := release.AuthorityOver(bad, caller).Reverting(revert)
	review := reviews.OfRelease(revert)
	review.Deployments = nil
	for _, m := range release.Members(bad) {
		if authority.Covers(t.Labels(m.Deployment)) {
			review.Deployments = append(review.Deployments, m.Deployment)
		}
	}
	return review
}

// withdrawFromSoak has the rolled members that an authority covers fail a soak that a later wave waits for.
// They are about to leave the version, so they cannot vouch for it.
func withdrawFromSoak(t txn.Txn, current *stored.Release, authority release.Authority, why string) {
	r := current.Release
	if r.Wave == 0 || int(r.Wave) == len(r.Waves) {
		return
	}
	if r.Waves[r.Wave-1].Soak.AsDuration() == 0 || current.Soaked == r.Wave {
		return
	}
	for _, m := range release.Members(r) {
		if actions.StateOf(t.Tx, m.ActionId) == action.Done && authority.Covers(t.Labels(m.Deployment)) {
			failInSoak(t, current, m.ActionId, why, true)
		}
	}
	t.Schedule(txn.AdvanceRelease, r.Id)
}
