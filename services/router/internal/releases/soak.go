package releases

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/observe"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/services/router/internal/actions"
	"github.com/fleetlane/fleetlane/services/router/internal/installs"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

const (
	probeTimeout   = 30 * time.Second
	parallelProbes = 32
	// leastWatch is how much of a soak one process watches at least, so that its own absence passes nothing.
	leastWatch = time.Minute
)

// soaked is a member under watch.
type soaked struct {
	action, deployment string
	// record is nil while it has vanished, and the soak then waits for it.
	record *fleet.Record
	// busy is true while another action runs there, which a look would take for a fault.
	busy bool
}

// soak watches a release's members until its present wave has soaked, or the release stops. What it has
// seen is only in memory: a failure is stored, and anything less is seen again.
func (s *Manager) soak(ctx context.Context, id string) error {
	began := s.cfg.Clock()
	watches := map[string]*observe.Watch{}
	for number := int32(0); ctx.Err() == nil; {
		var r *pb.Release
		var members []soaked
		err := s.cfg.Ledger.View(ctx, func(tx *ledger.Tx) error {
			r, members = s.soaking(s.cfg.In(tx), id)
			return nil
		})
		if err != nil || r == nil || number != 0 && number != r.Wave {
			return err
		}
		number = r.Wave
		wave := r.Waves[number-1]
		length := wave.Soak.AsDuration()
		now := s.cfg.Clock()
		over := !now.Before(wave.EndTime.AsTime().Add(length)) &&
			(len(members) == 0 || now.Sub(began) >= min(length, leastWatch))
		verdicts := s.probeAll(ctx, members, watches, length)
		if err := s.takeVerdicts(ctx, r, members, verdicts, over); err != nil {
			return err
		}
		retry.Sleep(ctx, observe.Interval(length))
	}
	return nil
}

// soaking returns a release that is in a soak, and the members that are done and have something to watch.
func (s *Manager) soaking(t txn.Txn, id string) (r *pb.Release, members []soaked) {
	current := table.Get(t.Tx, id)
	r = current.GetRelease()
	if r.GetState() != release.Running && r.GetState() != release.Paused || r.Waves[r.Wave-1].EndTime == nil ||
		current.Soaked == r.Wave {
		return nil, nil
	}
	for _, m := range release.Members(&pb.Release{Waves: r.Waves[:r.Wave]}) {
		record := t.Records.Recent(m.Deployment)
		a := actions.Get(t.Tx, m.ActionId).GetAction()
		if a.GetState() != action.Done || m.SoakFailure != "" || hasMovedOn(t, a) {
			continue
		}
		if record == nil && installs.InGrace(t, m.Deployment) {
			members = append(members, soaked{action: a.Id, deployment: m.Deployment})
		}
		if record == nil || !record.Watchable() {
			continue
		}
		if r.Waves[r.Wave-1].CatchUp && s.cfg.Remotes.Away(record.Executor.Operator) {
			continue
		}
		members = append(members, soaked{a.Id, record.ID, record, actions.AnyRuns(t.Tx, record.ID)})
	}
	return r, members
}

// hasMovedOn reports whether a later Roll has replaced what a did.
func hasMovedOn(t txn.Txn, a *pb.Action) bool {
	later := installs.LastRoll(t.Tx, a.Deployment, installs.State(t.Tx, a.Deployment).GetRunning().GetTag())
	return kind.TraitsOf(a).MovesVersion && later.GetState() == action.Done && later.Id != a.Id &&
		actions.Get(t.Tx, later.Id).GetAction().GetEndTime().AsTime().After(a.EndTime.AsTime())
}

func (s *Manager) probeAll(
	ctx context.Context,
	members []soaked,
	watches map[string]*observe.Watch,
	length time.Duration,
) []observe.Verdict {
	verdicts := make([]observe.Verdict, len(members))
	var probes errgroup.Group
	probes.SetLimit(parallelProbes)
	for i, m := range members {
		if watches[m.action] == nil {
			watches[m.action] = &observe.Watch{}
		}
		watch := watches[m.action]
		probes.Go(func() error {
			if m.record != nil && !m.busy {
				verdicts[i] = watch.Take(s.probe(ctx, m.record), observe.Patience(length), m.record.Executor.Timeout)
			}
			return nil
		})
	}
	_ = probes.Wait() // None fails.
	return verdicts
}

func (s *Manager) probe(ctx context.Context, record *fleet.Record) observe.Observation {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	client, known := s.cfg.Operators.Lookup(record.Executor.Operator)
	if !known {
		return observe.Of(nil, fmt.Errorf("%s is not connected", record.Executor.Operator), s.cfg.Clock())
	}
	seen, err := client.Observe(ctx, &pb.ObserveRequest{Deployment: record.ID, Probe: true})
	return observe.Of(seen, err, s.cfg.Clock())
}

// takeVerdicts stores the failures. It ends a soak whose time is over, once every other member has been seen well.
func (s *Manager) takeVerdicts(
	ctx context.Context,
	was *pb.Release,
	members []soaked,
	verdicts []observe.Verdict,
	over bool,
) error {
	failed := slices.ContainsFunc(verdicts, func(v observe.Verdict) bool { return v.Evidence != "" })
	doubtful := slices.IndexFunc(verdicts, func(v observe.Verdict) bool { return !v.Well && v.Evidence == "" })
	if !failed && !over {
		return nil
	}
	return s.cfg.Decide(ctx, func(t txn.Txn) error {
		current := table.Get(t.Tx, was.Id)
		r := current.GetRelease()
		if !release.Open(r.GetState()) || r.Wave != was.Wave {
			return nil
		}
		for i, v := range verdicts {
			if v.Evidence != "" {
				failInSoak(t, current, members[i].action, v)
			}
		}
		if over && doubtful < 0 {
			if current.Soaked != r.Wave {
				release.Note(r, soakSummary(r.Wave, verdicts), t.Now)
			}
			current.Soaked = r.Wave
		} else if over && r.State == release.Running {
			r.Message = fmt.Sprintf(
				"the soak of wave %d goes on until %s is seen to be well",
				r.Wave,
				members[doubtful].deployment,
			)
		}
		table.Put(t.Tx, r.Id, current)
		t.Tx.Wake(txn.TopicChange)
		t.Schedule(txn.AdvanceRelease, r.Id)
		return nil
	})
}

func failInSoak(t txn.Txn, current *stored.Release, id string, v observe.Verdict) {
	done := actions.Get(t.Tx, id)
	evidence := "it failed in the soak: " + text.Clip(v.Evidence, 500)
	if !v.Blind && plan.EffectsOf(done.Action.Plan).UndoesItself && done.Replaces != nil {
		back := openWayBack(t, done, evidence)
		evidence += "; action " + back + " takes it back"
	}
	for _, m := range release.Members(current.Release) {
		if m.ActionId == id {
			m.SoakFailure = evidence
		}
	}
	failure := done.Action.Deployment + ": " + evidence
	current.SoakFailures = append(current.SoakFailures, failure)
	release.Note(current.Release, failure, t.Now)
	action.Note(done.Action, 0, evidence, t.Now)
	actions.Put(t, done)
	t.Tx.Audit(
		&pb.AuditEntry{
			Event:      "action.failed_in_soak",
			Deployment: done.Action.Deployment,
			ActionId:   id,
			Details:    map[string]string{"message": evidence},
		},
	)
}

// openWayBack asks for the Roll that undoes one, which the approver grants on the strength of that one's approval.
func openWayBack(t txn.Txn, done *stored.Action, reason string) (id string) {
	back := &pb.Action{
		Id:          action.NewID(),
		Origin:      action.OriginSoak,
		Deployment:  done.Action.Deployment,
		Kind:        kind.Roll.Word(),
		ImageTag:    done.Replaces.Tag,
		ImageDigest: done.Replaces.Digest,
		Images:      done.Replaces.Images,
		Revision:    done.Replaces.Revision,
		Reason:      reason,
	}
	actions.Create(
		t, &stored.Action{Action: back, Traceparent: done.Traceparent, Undoes: done.Action.Id},
		"opened to undo action "+done.Action.Id,
	)
	return back.Id
}

// soakSummary says how much evidence a finished soak has.
func soakSummary(wave int32, verdicts []observe.Verdict) string {
	well := 0
	for _, v := range verdicts {
		if v.Well {
			well++
		}
	}
	if len(verdicts) == 0 {
		return fmt.Sprintf("the soak of wave %d is over; it had no member that can be watched", wave)
	}
	return fmt.Sprintf("the soak of wave %d is over: %d of %d watched were seen to be well", wave, well, len(verdicts))
}
