package fleet

import (
	"cmp"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fleetlane/fleetlane/internal/config/selector"
	"github.com/fleetlane/fleetlane/internal/oci/image"
)

// Demand is how long others ask a witness to be well: the shortest time that is not zero, and the longest.
type Demand struct{ Shortest, Longest time.Duration }

func (d Demand) with(other Demand) Demand {
	return Demand{
		Shortest: min(cmp.Or(d.Shortest, other.Shortest), cmp.Or(other.Shortest, d.Shortest)),
		Longest:  max(d.Longest, other.Longest),
	}
}

// witnesses are found when they are first needed, and once for all records that ask the same.
type witnesses struct {
	finding  sync.Once
	found    atomic.Bool
	selected map[witnessQuery][]*Record
	// demands is by id.
	demands map[string]Demand
}

type witnessQuery struct{ after, repository string }

// Witnesses returns the other installs of a record's repository that its promotion.after selects.
// One whose record has only just vanished is among them, so that a half-written file takes no veto away.
func (f *Fleet) Witnesses(r *Record) []*Record {
	f.witnesses.finding.Do(f.findWitnesses)
	if r.Promotion == nil {
		return nil
	}
	selected := slices.Clone(f.witnesses.selected[witnessQuery{r.Promotion.After, r.Image}])
	return slices.DeleteFunc(
		selected,
		func(other *Record) bool { return other.ID == r.ID || f.Recent(other.ID) == nil },
	)
}

// Demands returns, by id, what is asked of each install that is a witness for any other.
func (f *Fleet) Demands() map[string]Demand {
	f.witnesses.finding.Do(f.findWitnesses)
	return f.witnesses.demands
}

func (f *Fleet) findWitnesses() {
	records := slices.Clip(f.Records)
	for _, id := range slices.Sorted(f.Vanished()) {
		records = append(records, f.vanished[id].Record)
	}
	asked := map[witnessQuery]Demand{}
	for _, r := range records {
		if p := r.Promotion; p != nil && p.After != "" {
			query := witnessQuery{p.After, r.Image}
			asked[query] = asked[query].with(Demand{p.For, p.For})
		}
	}
	w := &f.witnesses
	w.selected = map[witnessQuery][]*Record{}
	w.demands = map[string]Demand{}
	for query, demand := range asked {
		after, _ := selector.Parse(query.after) // It was checked when it was read.
		for _, r := range records {
			if after.Matches(r.AsInstall()) && (image.Ref{Repository: r.Image}).In(query.repository) {
				w.selected[query] = append(w.selected[query], r)
				w.demands[r.ID] = w.demands[r.ID].with(demand)
			}
		}
	}
	w.found.Store(true)
}

// keepWitnesses takes over those that the reading before has found, unless the edit may have changed them.
// Finding them takes a pass over all records, and most edits only move a pin.
func (f *Fleet) keepWitnesses(earlier *Fleet) {
	if !earlier.witnesses.found.Load() || len(f.vanished) > 0 || len(earlier.vanished) > 0 {
		return
	}
	for id := range f.Differing(earlier) {
		_, isWitness := earlier.Demands()[id]
		if isWitness || !alikeForPromotion(earlier.Get(id), f.Get(id)) {
			return
		}
	}
	demands := earlier.Demands()
	f.witnesses.finding.Do(func() {
		f.witnesses.demands = demands
		f.witnesses.selected = earlier.witnesses.selected
		f.witnesses.found.Store(true)
	})
}

// alikeForPromotion reports whether both records exist, ask for the same witnesses, and are selected alike.
func alikeForPromotion(a, b *Record) bool {
	return a != nil && b != nil && a.Image == b.Image &&
		reflect.DeepEqual(a.Promotion, b.Promotion) && reflect.DeepEqual(a.AsInstall(), b.AsInstall())
}
