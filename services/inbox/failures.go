package inbox

import (
	"cmp"
	"context"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/retention"
)

// A wrong key value would leave no trace, since nothing unverified is stored. So
// such deliveries are counted, by the install that they name. Strangers can cause no more than
// one row for each record and each key, [maxUnknownNames] further rows, and one write a second.

const (
	failedSignatures ledger.Table[*pb.FailedSignatures] = "failed-signatures"
	// unknownNames has those of its rows that neither a record nor a key had the name of.
	unknownNames ledger.Index = "unknown-names"
)

const (
	maxUnknownNames = 100
	// otherNames is the row of the names past that limit. No install can have it.
	otherNames = "*"

	topicFailure  = "failure"
	flushInterval = time.Second
	// maxFailures keeps a batch within one message.
	maxFailures = 1000
)

// claim is the name in a delivery that no key verifies, and what the inbox has of that name.
type claim struct {
	name              string
	hasRecord, hasKey bool
}

func (c claim) isStray() bool { return !c.hasRecord && !c.hasKey }

// failureCounts holds the failed signatures that have yet to be stored.
type failureCounts struct {
	mu     sync.Mutex
	counts map[claim]uint64
}

func (f *failureCounts) add(c claim) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.counts == nil {
		f.counts = map[claim]uint64{}
	}
	if c.isStray() && f.counts[c] == 0 && len(f.counts) >= maxUnknownNames {
		c.name = otherNames
	}
	f.counts[c]++
}

func (f *failureCounts) take() map[claim]uint64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	counts := f.counts
	f.counts = nil
	return counts
}

// storeFailures adds the counts to the ledger at intervals, until ctx ends.
func (s *Service) storeFailures(ctx context.Context) error {
	for retry.Sleep(ctx, flushInterval) {
		counts := s.failures.take()
		if len(counts) == 0 {
			continue
		}
		retry.Until(ctx, "counting failed signatures", func(ctx context.Context) error {
			return s.cfg.Ledger.Update(ctx, func(tx *ledger.Tx) error {
				addFailures(tx, counts, timestamppb.New(s.cfg.Clock()))
				return nil
			})
		})
	}
	return nil
}

func addFailures(tx *ledger.Tx, counts map[claim]uint64, now *timestamppb.Timestamp) {
	room := maxUnknownNames - len(unknownNames.FirstParts(tx))
	for c, count := range counts {
		switch isNew := c.isStray() && c.name != otherNames && !unknownNames.Has(tx, c.name); {
		case isNew && room > 0:
			room--
			unknownNames.Put(tx, c.name, "")
		case isNew:
			c.name = otherNames
		}
		row := cmp.Or(failedSignatures.Get(tx, c.name), &pb.FailedSignatures{Deployment: c.name, FirstTime: now})
		row.Count += count
		row.LastTime = now
		row.Unknown = !c.hasRecord
		failedSignatures.Put(tx, c.name, row)
	}
	tx.Wake(topicFailure)
}

func sweepFailures(tx *ledger.Tx, before time.Time) (removed int) {
	for deployment, row := range failedSignatures.Scan(tx, ledger.Range{}) {
		if removed < retention.Batch && row.LastTime.AsTime().Before(before) {
			failedSignatures.Delete(tx, deployment)
			unknownNames.Delete(tx, deployment)
			removed++
		}
	}
	return removed
}

// WatchFailedSignatures implements [pb.InboxServiceServer].
func (s *Service) WatchFailedSignatures(
	_ *pb.WatchFailedSignaturesRequest,
	stream grpc.ServerStreamingServer[pb.WatchFailedSignaturesResponse],
) error {
	sent := map[string]uint64{}
	return s.cfg.Ledger.Follow(stream.Context(), topicFailure, func() (next ledger.Next, err error) {
		batch := &pb.WatchFailedSignaturesResponse{}
		err = s.cfg.Ledger.View(stream.Context(), func(tx *ledger.Tx) error {
			for deployment, row := range failedSignatures.Scan(tx, ledger.Range{}) {
				if len(batch.Failures) == maxFailures {
					next = ledger.Now
					break
				}
				if sent[deployment] != row.Count {
					sent[deployment] = row.Count
					batch.Failures = append(batch.Failures, row)
				}
			}
			return nil
		})
		if err != nil || len(batch.Failures) == 0 {
			return next, err
		}
		return next, stream.Send(batch)
	})
}
