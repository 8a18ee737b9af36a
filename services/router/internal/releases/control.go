package releases

import (
	"context"
	"fmt"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/mesh"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/services/router/internal/actions"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
	"github.com/fleetlane/fleetlane/services/router/internal/waves"
)

// mayStop says why the caller may stop no member of r.
func mayStop(t txn.Txn, caller access.Principal, r *pb.Release) error {
	return release.AuthorityOver(r, caller).Check(r, t.Records.Recent)
}

// mayPause says why the caller may not pause r. A pause holds all that is left of it, so it takes authority over all that.
func mayPause(t txn.Txn, caller access.Principal, r *pb.Release) error {
	others := beyond(t, release.AuthorityOver(r, caller), r, action.Open)
	if len(others) > 0 {
		return status.Errorf(
			codes.PermissionDenied,
			"a pause would also hold %s, which %s does not cover; `fleetlane release cancel` takes only your own installs out",
			text.List(others, maxNames),
			caller.Name,
		)
	}
	return nil
}

// beyond returns the installs of the members that an authority does not cover, and whose state is one that matters.
func beyond(t txn.Txn, authority release.Authority, r *pb.Release, matters func(pb.ActionState) bool) (ids []string) {
	for _, m := range release.Members(r) {
		if !authority.Covers(t.Labels(m.Deployment)) && matters(actions.Get(t.Tx, m.ActionId).GetAction().GetState()) {
			ids = append(ids, m.Deployment)
		}
	}
	return ids
}

// mayEnd reports whether ending a release would concern only installs that the authority covers.
// It concerns the members that are open, and those that a soak has yet to watch.
func mayEnd(t txn.Txn, authority release.Authority, current *stored.Release) bool {
	soaks := func(wave *pb.Wave) bool { return wave.Soak.AsDuration() > 0 }
	watches := slices.ContainsFunc(current.Release.Waves[current.Soaked:], soaks)
	concerned := func(state pb.ActionState) bool { return action.Open(state) || watches && state == action.Done }
	return len(beyond(t, authority, current.Release, concerned)) == 0
}

// openWithin returns the open members that an authority covers.
func openWithin(t txn.Txn, authority release.Authority, r *pb.Release) []*pb.Action {
	return slices.DeleteFunc(membersOf(t, r.Waves...), func(a *pb.Action) bool {
		return !action.Open(a.State) || !authority.Covers(t.Labels(a.Deployment))
	})
}

// mayResume says why the caller may not let r go on.
func mayResume(t txn.Txn, caller access.Principal, r *pb.Release) error {
	for _, a := range membersOf(t, r.Waves...) {
		if !action.Open(a.State) {
			continue
		}
		if err := caller.Need(access.Approver, a.Deployment, t.Labels(a.Deployment)); err != nil {
			return err
		}
	}
	return nil
}

// control lets change act on a release that is in one of the states, and returns the release afterwards.
func (s *Manager) control(
	ctx context.Context,
	id, reason string,
	from []pb.ReleaseState,
	change func(txn.Txn, *stored.Release, access.Principal) error,
) (r *pb.Release, err error) {
	err = s.cfg.Decide(ctx, func(t txn.Txn) error {
		current := table.Get(t.Tx, id)
		r = current.GetRelease()
		if r == nil {
			return notFound(id)
		}
		describeMembers(t.Tx, r)
		complete(t.Tx, r)
		if !slices.Contains(from, controlState(r)) {
			return status.Errorf(codes.FailedPrecondition, "release %s is %s", id, release.Name(r.State))
		}
		if err := action.CheckReason(reason); err != nil {
			return err
		}
		if err := mayStop(t, mesh.Caller(ctx), r); err != nil {
			return err
		}
		if err := change(t, current, mesh.Caller(ctx)); err != nil {
			return err
		}
		describeMembers(t.Tx, r)
		complete(t.Tx, r)
		return nil
	})
	return r, err
}

// controlState is the state that says what people may do to a release. One that is done still runs for those left behind.
func controlState(r *pb.Release) pb.ReleaseState {
	switch {
	case r.State != release.Done || r.LeftBehind == 0:
		return r.State
	case r.CatchUpPaused:
		return release.Paused
	}
	return release.Running
}

// PauseRelease implements [pb.RouterServiceServer].
func (s *Manager) PauseRelease(ctx context.Context, request *pb.PauseReleaseRequest) (*pb.PauseReleaseResponse, error) {
	r, err := s.control(
		ctx,
		request.Id,
		request.Reason,
		[]pb.ReleaseState{release.Running},
		func(t txn.Txn, current *stored.Release, caller access.Principal) error {
			if err := mayPause(t, caller, current.Release); err != nil {
				return err
			}
			why := action.Because("paused", caller.Name, request.Reason)
			if current.Release.State == release.Done {
				pauseCatchUp(t, current, true, caller.Name, why)
			} else {
				Move(t, current, release.Paused, caller.Name, why)
			}
			return nil
		},
	)
	return &pb.PauseReleaseResponse{Release: r}, err
}

// ResumeRelease implements [pb.RouterServiceServer].
func (s *Manager) ResumeRelease(
	ctx context.Context,
	request *pb.ResumeReleaseRequest,
) (*pb.ResumeReleaseResponse, error) {
	resume := func(t txn.Txn, current *stored.Release, caller access.Principal) error {
		return resume(t, current, caller, request.Reason)
	}
	r, err := s.control(ctx, request.Id, request.Reason, []pb.ReleaseState{release.Paused, release.Halted}, resume)
	return &pb.ResumeReleaseResponse{Release: r}, err
}

// resume goes on past the failures so far, also those that came during a pause.
func resume(t txn.Txn, current *stored.Release, caller access.Principal, reason string) error {
	r := current.Release
	if err := mayResume(t, caller, r); err != nil {
		return err
	}
	if r.State == release.Done {
		pauseCatchUp(t, current, false, caller.Name, action.Because("resumed", caller.Name, reason))
		return nil
	}
	wave := r.Waves[r.Wave-1]
	failures := waves.Failures(wave, membersOf(t, wave)) + int32(len(current.SoakFailures))
	if failures > 0 || r.State == release.Halted {
		current.Forgiven = failures
	}
	if current.OverrunWave > 0 {
		failures++
		current.OverrunWave = 0
		current.OverrunCause = ""
	}
	what := "resumed"
	if failures > 0 {
		what = "resumed past " + text.Count(failures, "failure")
	}
	Move(t, current, release.Running, caller.Name, action.Because(what, caller.Name, reason))
	if current.Lapse != "" {
		Move(t, current, release.Awaiting, "approver", current.Lapse)
	}
	return nil
}

// CancelRelease implements [pb.RouterServiceServer].
func (s *Manager) CancelRelease(
	ctx context.Context,
	request *pb.CancelReleaseRequest,
) (*pb.CancelReleaseResponse, error) {
	open := []pb.ReleaseState{release.Planning, release.Awaiting, release.Running, release.Paused, release.Halted}
	cancel := func(t txn.Txn, current *stored.Release, caller access.Principal) error {
		return cancelRelease(t, current, caller, request.Reason)
	}
	r, err := s.control(ctx, request.Id, request.Reason, open, cancel)
	return &pb.CancelReleaseResponse{Release: r}, err
}

// cancelRelease ends a release, or only the caller's own members if it also concerns others.
func cancelRelease(t txn.Txn, current *stored.Release, caller access.Principal, reason string) error {
	r := current.Release
	authority := release.AuthorityOver(r, caller)
	why := action.Because("cancelled", caller.Name, reason)
	if r.State != release.Done && mayEnd(t, authority, current) {
		Move(t, current, release.Cancelled, caller.Name, why)
		return nil
	}
	var names []string
	for _, a := range openWithin(t, authority, r) {
		if a.State != action.Running || a.AwaitingMerge {
			actions.Stop(t, actions.Get(t.Tx, a.Id), caller.Name, why)
			names = append(names, a.Deployment)
		}
	}
	if len(names) == 0 {
		return status.Errorf(codes.PermissionDenied,
			"%s covers no member of this release that has yet to start, and ending it would change other installs",
			caller.Name)
	}
	outcome := fmt.Sprintf("%s cancelled %s; the other members stay in the release", caller.Name,
		text.List(names, maxNames))
	if r.State == release.Done {
		outcome = fmt.Sprintf("%s cancelled what was left behind: %s", caller.Name, text.List(names, maxNames))
	}
	release.Note(r, outcome, t.Now)
	table.Put(t.Tx, r.Id, current)
	r.Message = outcome // Only for the answer: the stored message says why the release is in its state.
	return nil
}
