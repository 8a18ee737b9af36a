package releases

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/notify"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/internal/telemetry"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/services/router/internal/actions"
	"github.com/fleetlane/fleetlane/services/router/internal/calls"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
	"github.com/fleetlane/fleetlane/services/router/internal/waves"
)

// membersOf returns the actions of the waves' members.
func membersOf(t txn.Txn, waves ...*pb.Wave) (list []*pb.Action) {
	for _, m := range release.Members(&pb.Release{Waves: waves}) {
		if a := actions.Get(t.Tx, m.ActionId); a != nil {
			list = append(list, a.Action)
		}
	}
	return list
}

// anyMember reads no more actions than it must. It begins with the last, which is the last to move on.
func anyMember(t txn.Txn, r *pb.Release, is func(*stored.Action) bool) bool {
	for _, wave := range slices.Backward(r.Waves) {
		for _, m := range slices.Backward(wave.Members) {
			if a := actions.Get(t.Tx, m.ActionId); a != nil && is(a) {
				return true
			}
		}
	}
	return false
}

// advance takes the step that a release's state calls for.
func (s *Manager) advance(ctx context.Context, id string) error {
	// Members end in crowds, and a pass may read a whole wave. Pausing lets one pass serve many.
	var reading time.Duration
	defer func() { retry.Sleep(ctx, min(4*reading, time.Second)) }()
	var current *stored.Release
	var planned, legIsDue bool
	err := s.cfg.Decide(ctx, func(t txn.Txn) error {
		began := time.Now()
		defer func() { reading = time.Since(began) }()
		if lingering.Has(t.Tx, id) {
			recount(t, table.Get(t.Tx, id))
		}
		legIsDue = dueLegs.Has(t.Tx, id)
		if !live.Has(t.Tx, id) {
			return nil
		}
		settled := s.startNextInLineup(t, id)
		if !settled {
			current = table.Get(t.Tx, id)
			planned = s.decideMove(t, current)
		}
		return nil
	})
	if err == nil && legIsDue {
		err = s.openNextLeg(ctx, id)
	}
	if err != nil || current == nil {
		return err
	}
	call, cancel := context.WithTimeout(telemetry.Resume(ctx, current.Traceparent), calls.Timeout)
	defer cancel()
	switch {
	case planned:
		return s.seal(call, id)
	case release.Open(current.Release.State):
		return nil
	}
	if err := calls.CloseApproval(call, s.cfg.Approver, id, action.Cancelled, current.Release.Message); err != nil {
		return err
	}
	return s.cfg.Decide(ctx, func(t txn.Txn) error {
		live.Delete(t.Tx, id)
		if !lingering.Has(t.Tx, id) { // A customer may take longer than a release is kept.
			ended.Mark(t.Tx, id)
		}
		return nil
	})
}

// decideMove does what needs no other service, and reports whether the release is ready to be sealed.
func (s *Manager) decideMove(t txn.Txn, current *stored.Release) (planned bool) {
	switch current.Release.State {
	case release.Planning:
		planned = !settleAwayMembers(t, current.Release)
		if planned {
			s.gatherVersionNotes(t, current)
		}
	case release.Awaiting:
		isOpen := func(a *stored.Action) bool { return action.Open(a.Action.State) }
		isToBeVotedOn := func(a *stored.Action) bool { return isOpen(a) && !a.ApprovedAlone }
		switch {
		case anyMember(t, current.Release, isToBeVotedOn):
		case anyMember(t, current.Release, isOpen):
			Move(
				t,
				current,
				release.Cancelled,
				"",
				"all members that it had planned have ended; ask again for the others",
			)
		default:
			Move(t, current, release.Cancelled, "", "all of its members have ended")
		}
	case release.Running:
		s.runWave(t, current)
	case release.Paused:
		t.Schedule(txn.SoakRelease, current.Release.Id) // A soak goes on, also after a restart.
	}
	return planned
}

func (s *Manager) seal(ctx context.Context, id string) error {
	sealed, err := s.cfg.Approver.SealRelease(ctx, &pb.SealReleaseRequest{Id: id})
	if err == nil {
		return s.cfg.Decide(ctx, func(t txn.Txn) error {
			TakeApproval(t, sealed.Approval)
			return nil
		})
	}
	if !calls.Refused(err) {
		return err
	}
	return s.cfg.Decide(ctx, func(t txn.Txn) error {
		current := table.Get(t.Tx, id)
		why := calls.Message(err)
		if members := membersOf(t, current.Release.Waves...); len(members) > 0 {
			why += fmt.Sprintf("; %s: %s", members[0].Deployment, members[0].Message)
		}
		if release.KindOf(current.Release) == release.Revert && len(stillOnBlockedImage(t, current.Release)) == 0 {
			why = "no member runs " + current.Release.ImageTag + ", so there is nothing to take back: " + why
		}
		if current.Release.State == release.Planning {
			Move(t, current, release.Refused, "approver", why)
		}
		return nil
	})
}

// runWave makes a running release's next move.
func (s *Manager) runWave(t txn.Txn, current *stored.Release) {
	r := current.Release
	wave := r.Waves[r.Wave-1]
	move := waves.Next(waves.Situation{
		Release:  r,
		Members:  membersOf(t, wave),
		Accepted: current.Forgiven,
		Unreported: slices.ContainsFunc(
			wave.Members,
			func(m *pb.Member) bool { return actions.ApproverUntold(t, m.ActionId) },
		),
		SoakFailures: current.SoakFailures,
		Soaked:       current.Soaked == r.Wave,
		OverrunWave:  current.OverrunWave,
		OverrunCause: current.OverrunCause,
		GateReached:  current.GateReached == r.Wave,
		Now:          t.Now,
	})
	switch move.Kind {
	case waves.Continue:
		for _, a := range move.Start {
			actions.SetHeld(t, a.Id, false)
		}
		s.rememberLineup(t, r.Id, &lineup{
			parallelism: int(wave.Parallelism),
			started:     idsOf(slices.Concat(move.UnderWay, move.Start)),
			waiting:     idsOf(move.Later),
		})
		if r.Held {
			Move(t, current, release.Running, "", underWay(r))
		}
	case waves.Hold:
		if message := fmt.Sprintf("wave %d waits: %s", r.Wave, move.Why); !r.Held || message != r.Message {
			Move(t, current, release.Running, "", message)
			r.Held = true
			if move.Withdrawn && current.ToldWithdrawal != message {
				current.ToldWithdrawal = message
				tell(t, r, notify.Failed)
			}
			table.Put(t.Tx, r.Id, current)
		}
	case waves.Gate:
		current.GateReached = r.Wave
		Move(
			t, current,
			release.Paused,
			"",
			fmt.Sprintf("wave %d waits at its gate; `fleetlane release resume %s` opens it", r.Wave, r.Id),
		)
		r.Gated = true
		table.Put(t.Tx, r.Id, current)
		notifyOf(t, r)
	case waves.Halt:
		Move(t, current, release.Halted, "", fmt.Sprintf("halted in wave %d: %s", move.Wave, move.Why))
	case waves.Fail:
		Move(t, current, release.Failed, "", fmt.Sprintf("failed in wave %d: %s", move.Wave, move.Why))
	case waves.Finish:
		wave.EndTime = cmp.Or(wave.EndTime, timestamppb.New(t.Now))
		finish(t, current)
	case waves.EndWave:
		wave.EndTime = timestamppb.New(t.Now)
		next := move.Until.UTC().Format("2006-01-02 15:04 MST")
		message := fmt.Sprintf("wave %d has ended; the next starts at %s", r.Wave, next)
		if int(r.Wave) == len(r.Waves) {
			message = fmt.Sprintf("wave %d has ended, and soaks until %s", r.Wave, next)
		}
		Move(t, current, release.Running, "", message)
	case waves.Soak:
		if t.Now.Before(move.Until) {
			actions.WakeReleaseAt(t, r.Id, move.Until)
		}
		t.Schedule(txn.SoakRelease, r.Id)
	case waves.NextWave:
		r.Wave++
		current.Forgiven = waves.NotResumed
		current.SoakFailures = nil
		Move(t, current, release.Running, "", underWay(r))
	}
}

func underWay(r *pb.Release) string {
	return fmt.Sprintf("wave %d of %d is under way", r.Wave, len(r.Waves))
}

// finish ends a release whose last wave has ended.
func finish(t txn.Txn, current *stored.Release) {
	r := current.Release
	describeMembers(t.Tx, r)
	tally := release.Tally(r.Waves...)
	switch stranded := stillOnBlockedImage(t, r); {
	case len(stranded) > 0:
		Move(t, current, release.Failed, "", fmt.Sprintf("%s may still run the blocked %s: %s (%s)",
			text.Count(len(stranded), "member"), r.ImageTag, text.List(stranded, maxNames), tally))
	case len(release.NotRolled(r.Waves...)) == release.Size(r):
		Move(t, current, release.Failed, "", "no member was rolled: "+tally)
	default:
		Move(t, current, release.Done, "", "finished")
		if release.KindOf(r) == release.Revert {
			noteReverted(t, r)
		}
	}
}

// unseenMembers returns what a release's last message must say of members that were only committed.
func unseenMembers(t txn.Txn, r *pb.Release) string {
	unseen := slices.DeleteFunc(
		membersOf(t, r.Waves...),
		func(a *pb.Action) bool { return a.State != action.Done || !plan.EffectsOf(a.Plan).Unseen },
	)
	if len(unseen) == 0 {
		return ""
	}
	return fmt.Sprintf("; %d committed, and not seen to run", len(unseen))
}
