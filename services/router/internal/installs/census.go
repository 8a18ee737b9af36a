package installs

import (
	"context"
	"iter"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/config/selector"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
)

const (
	maxCountedLabels = 200
	// maxOutdated is how many installs are read one by one. For more, reading all in order is faster.
	maxOutdated = 2000
)

// census keeps the fleet's summary and each install's sight, so that asking for them costs only as much as has changed since.
// It counts all again when the blocks are others, or an install may have gone silent.
type census struct {
	counting sync.Mutex
	basis    censusBasis
	// summary is nil while there is no count to build on.
	summary *pb.SummarizeFleetResponse
	// labels counts every pair, also those for which the summary has no room.
	labels map[string]int32
	sights sights
	// nextSilence is the earliest that an install can go silent, or zero if none can.
	nextSilence time.Time

	// outdated has the ids of the installs that have changed since they were counted.
	outdated sync.Map
}

type censusBasis struct {
	records *fleet.Fleet
	yardstick
}

// outdate does not block.
func (c *census) outdate(deployment string) { c.outdated.Store(deployment, nil) }

// read brings the census up to date, and calls see while nothing changes it.
func (c *census) read(ctx context.Context, l *ledger.Ledger, basis censusBasis, now time.Time, see func()) error {
	c.counting.Lock()
	defer c.counting.Unlock()
	// These are taken before the view begins, so that the view has each of their changes.
	changed := map[string]bool{}
	for id := range c.outdated.Range {
		c.outdated.Delete(id)
		changed[id.(string)] = true
	}
	if c.summary != nil {
		for id := range basis.records.Differing(c.basis.records) {
			changed[id] = true
		}
	}
	err := l.View(ctx, func(tx *ledger.Tx) error {
		if len(changed) > maxOutdated || !c.holds(basis, now) {
			c.countAll(tx, basis, now)
			return nil
		}
		for id := range changed {
			if record := c.basis.records.Get(id); record != nil {
				c.leave(record)
			}
			if record := basis.records.Get(id); record != nil {
				c.enter(record, State(tx, id), now)
			}
		}
		c.basis.records = basis.records
		return nil
	})
	if err != nil {
		c.summary = nil
		return err
	}
	see()
	return nil
}

func (c *census) holds(basis censusBasis, now time.Time) bool {
	sameBlocks := slices.EqualFunc(c.basis.blocks, basis.blocks, func(a, b *pb.Block) bool { return proto.Equal(a, b) })
	noneFellSilent := c.nextSilence.IsZero() || now.Before(c.nextSilence)
	return c.summary != nil && sameBlocks && noneFellSilent
}

func (c *census) countAll(tx *ledger.Tx, basis censusBasis, now time.Time) {
	records := basis.records.Records
	c.basis = basis
	c.summary = &pb.SummarizeFleetResponse{
		Versions: map[string]int32{},
		Labels:   map[string]int32{},
		Products: map[string]int32{},
	}
	c.labels = map[string]int32{}
	c.sights = newSights(len(records))
	c.nextSilence = time.Time{}
	for record, state := range statesOf(tx, records) {
		c.enter(record, state, now)
	}
}

func (c *census) enter(record *fleet.Record, state *stored.Deployment, now time.Time) {
	sight := c.basis.sight(record, state, now)
	c.sights.put(record.ID, sight)
	c.addRecord(record, 1)
	c.addSight(sight, 1)
	if record.SilentAfter <= 0 || Absent(state) || sight.Flags.Has(selector.Silent) {
		return
	}
	from := lastHeard(state, c.basis.firstStarted).Add(record.SilentAfter)
	if c.nextSilence.IsZero() || from.Before(c.nextSilence) {
		c.nextSilence = from
	}
}

func (c *census) leave(record *fleet.Record) {
	c.addRecord(record, -1)
	c.addSight(c.sights.of(record.ID), -1)
	c.sights.remove(record.ID)
}

// addRecord counts what a record says in, or with -1 out.
func (c *census) addRecord(record *fleet.Record, n int32) {
	c.summary.Deployments += n
	if record.FollowsProduct() {
		tally(c.summary.Products, record.Product, n)
	}
	for name, value := range record.Labels {
		pair := name + "=" + value
		tally(c.labels, pair, n)
		if shown := c.summary.Labels; shown[pair] > 0 || len(shown) < maxCountedLabels {
			tally(shown, pair, c.labels[pair]-shown[pair])
		}
	}
}

// tally keeps no count of zero.
func tally(counts map[string]int32, key string, n int32) {
	counts[key] += n
	if counts[key] == 0 {
		delete(counts, key)
	}
}

// addSight is like [census.addRecord], for what an install was seen to run.
func (c *census) addSight(sight selector.Sight, n int32) {
	count := func(total *int32, applies bool) {
		if applies {
			*total += n
		}
	}
	count(&c.summary.Silent, sight.Flags.Has(selector.Silent))
	count(&c.summary.Drifted, sight.Flags.Has(selector.Drifted))
	count(&c.summary.ChangedOutside, sight.Flags.Has(selector.ChangedOutside))
	count(&c.summary.Blocked, sight.Flags.Has(selector.Blocked))
	count(&c.summary.Down, sight.Flags.Has(selector.Down))
	count(&c.summary.PinBehind, sight.Flags.Has(selector.PinBehind))
	count(&c.summary.NotInstalled, sight.Flags.Has(selector.NotInstalled))
	count(&c.summary.Retired, sight.Flags.Has(selector.Retired))
	if sight.Flags.Has(selector.NotInstalled | selector.Retired) {
		return
	}
	tally(c.summary.Versions, sight.Version, n)
}

// statesOf yields each record with what is known of it, which may be nil. The records must be in order of id.
func statesOf(tx *ledger.Tx, records []*fleet.Record) iter.Seq2[*fleet.Record, *stored.Deployment] {
	return func(yield func(*fleet.Record, *stored.Deployment) bool) {
		rest := records
		for id, state := range table.Scan(tx, ledger.Range{}) {
			for ; len(rest) > 0 && rest[0].ID <= id; rest = rest[1:] {
				own := state
				if rest[0].ID != id {
					own = nil
				}
				if !yield(rest[0], own) {
					return
				}
			}
		}
		for _, record := range rest {
			if !yield(record, nil) {
				return
			}
		}
	}
}
