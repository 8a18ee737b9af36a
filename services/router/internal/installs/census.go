package installs

import (
	"context"
	"iter"
	"slices"
	"strings"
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
// It counts all again when the records or the blocks are others, or an install may have gone silent.
type census struct {
	counting sync.Mutex
	basis    censusBasis
	// summary is nil while there is no count to build on.
	summary *pb.SummarizeFleetResponse
	// entries say how each install was counted. They share equal lists of images, which imageLists has by their text.
	entries    map[string]selector.Sight
	imageLists map[string][]string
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
	var changed []*fleet.Record
	for id := range c.outdated.Range {
		c.outdated.Delete(id)
		if record := basis.records.Get(id.(string)); record != nil {
			changed = append(changed, record)
		}
	}
	err := l.View(ctx, func(tx *ledger.Tx) error {
		if len(changed) > maxOutdated || len(c.imageLists) > 2*len(c.entries) || !c.holds(basis, now) {
			c.countAll(tx, basis, now)
			return nil
		}
		for _, record := range changed {
			c.add(c.entries[record.ID], -1)
			c.enter(record, State(tx, record.ID), now)
		}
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
	return c.summary != nil && c.basis.records == basis.records && sameBlocks && noneFellSilent
}

func (c *census) countAll(tx *ledger.Tx, basis censusBasis, now time.Time) {
	records := basis.records.Records
	labels := map[string]int32{}
	c.basis = basis
	c.summary = &pb.SummarizeFleetResponse{
		Deployments: int32(len(records)),
		Versions:    map[string]int32{},
		Labels:      labels,
		Products:    map[string]int32{},
	}
	c.entries = make(map[string]selector.Sight, len(records))
	c.imageLists = map[string][]string{}
	c.nextSilence = time.Time{}
	for record, state := range statesOf(tx, records) {
		c.enter(record, state, now)
		if record.FollowsProduct() {
			c.summary.Products[record.Product]++
		}
		for name, value := range record.Labels {
			if pair := name + "=" + value; labels[pair] > 0 || len(labels) < maxCountedLabels {
				labels[pair]++
			}
		}
	}
}

func (c *census) enter(record *fleet.Record, state *stored.Deployment, now time.Time) {
	entry := c.basis.sight(record, state, now)
	listed := strings.Join(entry.Images, " ")
	if _, known := c.imageLists[listed]; !known {
		c.imageLists[listed] = entry.Images
	}
	entry.Images = c.imageLists[listed]
	c.entries[record.ID] = entry
	c.add(entry, 1)
	if record.SilentAfter <= 0 || Absent(state) || entry.Flags.Has(selector.Silent) {
		return
	}
	from := lastHeard(state, c.basis.firstStarted).Add(record.SilentAfter)
	if c.nextSilence.IsZero() || from.Before(c.nextSilence) {
		c.nextSilence = from
	}
}

// add counts an entry in, or with -1 out.
func (c *census) add(entry selector.Sight, n int32) {
	count := func(total *int32, applies bool) {
		if applies {
			*total += n
		}
	}
	count(&c.summary.Silent, entry.Flags.Has(selector.Silent))
	count(&c.summary.Drifted, entry.Flags.Has(selector.Drifted))
	count(&c.summary.ChangedOutside, entry.Flags.Has(selector.ChangedOutside))
	count(&c.summary.Blocked, entry.Flags.Has(selector.Blocked))
	count(&c.summary.Down, entry.Flags.Has(selector.Down))
	count(&c.summary.PinBehind, entry.Flags.Has(selector.PinBehind))
	count(&c.summary.NotInstalled, entry.Flags.Has(selector.NotInstalled))
	count(&c.summary.Retired, entry.Flags.Has(selector.Retired))
	if entry.Flags.Has(selector.NotInstalled | selector.Retired) {
		return
	}
	c.summary.Versions[entry.Version] += n
	if c.summary.Versions[entry.Version] == 0 {
		delete(c.summary.Versions, entry.Version)
	}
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
