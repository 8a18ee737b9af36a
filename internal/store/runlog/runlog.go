// Package runlog is the protocol that the operator and the lane share with the router: how a run
// is started or joined, and how its events are kept and streamed.
package runlog

import (
	"context"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/text"
)

// events is keyed by run and sequence.
const events ledger.Table[*pb.RunEvent] = "events"

// maxBatch keeps a batch within one message.
const maxBatch = 500

// Append stores the event that follows last, and counts last up.
func Append(tx *ledger.Tx, run string, last *uint64, event *pb.RunEvent) {
	*last++
	event.Sequence = *last
	event.Time = timestamppb.Now()
	event.Message = text.Clip(event.Message, action.MaxText)
	events.Put(tx, ledger.Key(run, ledger.Number(event.Sequence)), event)
	tx.Wake(run)
}

// Last returns a run's latest event, or nil.
func Last(tx *ledger.Tx, run string) *pb.RunEvent {
	if last := events.Last(tx, ledger.Under(run), 1); len(last) > 0 {
		return last[0]
	}
	return nil
}

// Remove forgets a run's events.
func Remove(tx *ledger.Tx, run string) { events.Clear(tx, ledger.Under(run)) }

// Follow hands on a run's events after the given one, until the one with its result.
func Follow(ctx context.Context, l *ledger.Ledger, run string, after uint64, send func([]*pb.RunEvent) error) error {
	return l.Follow(ctx, run, func() (next ledger.Next, err error) {
		var batch []*pb.RunEvent
		err = l.View(ctx, func(tx *ledger.Tx) error {
			span := ledger.Under(run)
			if Last(tx, run).GetResult() != 0 {
				next = ledger.Stop
			}
			span.After = ledger.Key(run, ledger.Number(after))
			for _, event := range events.Scan(tx, span) {
				if len(batch) == maxBatch {
					next = ledger.Now
					break
				}
				batch = append(batch, event)
				after = event.Sequence
			}
			return nil
		})
		if err != nil || len(batch) == 0 {
			return next, err
		}
		return next, send(batch)
	})
}

// Rest waits for a run's end, and returns its last events after the given one.
func Rest(ctx context.Context, l *ledger.Ledger, run string, after uint64) (rest []*pb.RunEvent, err error) {
	err = Follow(ctx, l, run, after, func(batch []*pb.RunEvent) error {
		rest = append(rest, batch...)
		rest = rest[max(0, len(rest)-maxBatch):]
		return nil
	})
	return rest, err
}
