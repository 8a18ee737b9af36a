package releases

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/observe"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/change/product"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/services/router/internal/actions"
	"github.com/fleetlane/fleetlane/services/router/internal/installs"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
	"github.com/fleetlane/fleetlane/services/router/internal/waves"
)

const (
	parallelProbes = 32
	// keepEvery is how much of a soak's evidence a crash may cost.
	keepEvery = 5 * time.Second
)

// soaks holds, by release, what the soak of its present wave has seen.
const soaks ledger.Table[*stored.Soak] = "soaks"

// soaked is a member under watch.
type soaked struct {
	waves.Witness
	action *pb.Action
	wave   int32
	// record is nil while it has vanished, and the soak then waits for it.
	record *fleet.Record
	// look is what is known of it. Unless it is probed, that is only Fleetlane's own history.
	look observe.Observation
	// busy is true while another action runs there, which a look would take for a fault.
	busy bool
	away bool

	verdict observe.Verdict
	// left is set if it no longer runs what its action put there, and onward if it runs something newer instead.
	left   string
	onward bool
}

// soak watches a release's members until its present wave has soaked, or the release stops.
func (s *Manager) soak(ctx context.Context, id string) error {
	var watches map[string]*observe.Watch
	var kept time.Time
	for number := int32(0); ctx.Err() == nil; {
		var r *pb.Release
		var members []*soaked
		err := s.cfg.Ledger.View(ctx, func(tx *ledger.Tx) error {
			r, members = s.soaking(s.cfg.In(tx), id)
			if watches == nil {
				watches = loadWatches(tx, r)
			}
			return nil
		})
		if err != nil || r == nil || number != 0 && number != r.Wave {
			return err
		}
		number = r.Wave
		length := r.Waves[number-1].Soak.AsDuration()
		s.lookAtAll(ctx, r, members, watches)
		if ctx.Err() != nil {
			break // The looks were cut short.
		}

		now := s.cfg.Clock()
		due := !now.Before(r.Waves[number-1].EndTime.AsTime().Add(length))
		if due || now.Sub(kept) >= keepEvery || slices.ContainsFunc(members, (*soaked).failed) {
			kept = now
			err := s.cfg.Decide(ctx, func(t txn.Txn) error {
				s.takeVerdicts(t, r, members, due)
				keepWatches(t, r, watches)
				return nil
			})
			if err != nil {
				return err
			}
		}
		retry.Sleep(ctx, observe.Interval(length))
	}
	return nil
}

func loadWatches(tx *ledger.Tx, r *pb.Release) map[string]*observe.Watch {
	watches := map[string]*observe.Watch{}
	if r == nil {
		return watches
	}
	if kept := soaks.Get(tx, r.Id); kept.GetWave() == r.Wave {
		for id, m := range kept.Members {
			watches[id] = &observe.Watch{
				Watched:  m.Watched.AsDuration(),
				Restarts: m.Restarts,
				Pods:     m.Pods,
				Looked:   m.Looked,
			}
		}
	}
	return watches
}

func keepWatches(t txn.Txn, r *pb.Release, watches map[string]*observe.Watch) {
	kept := &stored.Soak{Wave: r.Wave, Members: map[string]*stored.SoakedMember{}}
	for id, w := range watches {
		kept.Members[id] = &stored.SoakedMember{
			Watched:  durationpb.New(w.Watched),
			Restarts: w.Restarts,
			Pods:     w.Pods,
			Looked:   w.Looked,
		}
	}
	soaks.Put(t.Tx, r.Id, kept)
}

// isSoaking reports whether a release's present wave has ended, and has yet to be watched to the end of its soak.
func isSoaking(current *stored.Release) bool {
	r := current.GetRelease()
	if r.GetState() != release.Running && r.GetState() != release.Paused {
		return false
	}
	wave := r.Waves[r.Wave-1]
	return wave.Soak.AsDuration() > 0 && wave.EndTime != nil && current.Soaked != r.Wave
}

// soaking returns a release that is in a soak, and the members that are done and have not failed in one.
func (s *Manager) soaking(t txn.Txn, id string) (r *pb.Release, members []*soaked) {
	current := table.Get(t.Tx, id)
	if !isSoaking(current) {
		return nil, nil
	}
	r = current.Release
	present := r.Waves[r.Wave-1]
	for number, m := range release.Members(&pb.Release{Waves: r.Waves[:r.Wave]}) {
		record := t.Records.Recent(m.Deployment)
		a := actions.Get(t.Tx, m.ActionId).GetAction()
		removed := record == nil && !installs.InGrace(t, m.Deployment)
		if a.GetState() != action.Done || m.SoakFailure != "" || removed {
			continue
		}
		member := &soaked{
			Witness: waves.Witness{Install: m.Deployment, Own: number == r.Wave},
			action:  a,
			wave:    number,
			record:  record,
			look:    installs.LastLook(installs.State(t.Tx, m.Deployment)),
			busy:    actions.AnyRuns(t.Tx, m.Deployment),
		}
		if record != nil && (present.CatchUp || r.Waves[number-1].CatchUp) {
			member.away = s.cfg.Remotes.Away(record.Executor.Operator)
			member.Excusable = member.away || a.EndTime.AsTime().After(present.EndTime.AsTime())
		}
		if a.Offline { // Nothing can watch it.
			member.away = true
			member.Excusable = true
		}
		members = append(members, member)
	}
	return r, members
}

func (s *Manager) lookAtAll(ctx context.Context, r *pb.Release, members []*soaked, watches map[string]*observe.Watch) {
	length := r.Waves[r.Wave-1].Soak.AsDuration()
	var probes errgroup.Group
	probes.SetLimit(parallelProbes)
	for _, m := range members {
		watch := cmp.Or(watches[m.action.Id], &observe.Watch{})
		watches[m.action.Id] = watch
		probes.Go(func() error {
			s.lookAt(ctx, m, watch, length)
			return nil
		})
	}
	_ = probes.Wait() // None fails.
}

// lookAt fills in what a look makes of a member.
func (s *Manager) lookAt(ctx context.Context, m *soaked, watch *observe.Watch, length time.Duration) {
	if m.record == nil || m.busy || m.away {
		watch.Skip()
		return
	}
	if !m.record.Watchable() { // Only time, and that no other Roll has come, can speak for it.
		m.noteDeparture(m.look)
		m.Through = true
		return
	}

	look := installs.Probe(ctx, s.cfg.Operators, m.record, s.cfg.Clock)
	if m.record.Executor.Abilities().Observe {
		m.look = look
	}
	if m.noteDeparture(m.look); m.left != "" {
		return
	}
	terms := observe.Terms{
		Patience:  observe.Patience(length),
		Blindness: m.record.Executor.Timeout,
		Interval:  observe.Interval(length),
	}
	if m.Own {
		terms.Started = m.action.StartTime.AsTime()
		terms.Ended = m.action.EndTime.AsTime()
	}
	m.verdict = watch.Take(look, terms)
	m.Watched = true
	m.Through = m.verdict.Well && watch.Watched >= length
}

// noteDeparture finds out whether any part of a member has left the version that its action put there.
func (m *soaked) noteDeparture(look observe.Observation) {
	if !kind.TraitsOf(m.action).MovesVersion {
		return
	}
	wanted := plan.EffectsOf(m.action.Plan).To
	wanted.Revision = m.action.Revision
	if look.Mismatch != nil {
		m.left = fmt.Sprintf("it has left %s: %s", wanted.Tag, product.Explain(look.Mismatch))
		return
	}
	stray, found := look.Stray(wanted, m.record.Repositories())
	if !found {
		return
	}
	m.onward = m.record.Order().Newer(stray, wanted)
	m.left = fmt.Sprintf(
		"it has left %s, and runs %s",
		cmp.Or(wanted.Tag, wanted.Digest),
		cmp.Or(stray.Tag, stray.Digest),
	)
	if stray.SameName(wanted) {
		m.left = "it runs other content under the same tag: " + stray.String()
	}
}

func (m *soaked) failed() bool { return m.verdict.Evidence != "" || m.left != "" }
