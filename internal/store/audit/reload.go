package audit

import (
	"context"
	"fmt"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/config/live"
	"github.com/fleetlane/fleetlane/internal/config/revision"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/text"
)

// reloads holds what was last recorded of each file, so that a restart records nothing new.
const reloads ledger.Index = "reloads"

// Follow records each reload of value, and each broken edit, until ctx ends. If
// apply is not nil, it is called at the start and in each of those transactions.
func Follow[T live.Content](
	ctx context.Context,
	l *ledger.Ledger,
	value *live.Value[T],
	apply func(*ledger.Tx, T),
) error {
	return follow(ctx, l, value, func(_ context.Context, content T) (func(*ledger.Tx), error) {
		return func(tx *ledger.Tx) {
			if apply != nil {
				apply(tx, content)
			}
		}, nil
	})
}

// follow calls prepare before each transaction, for what takes too long to do within one.
func follow[T live.Content](
	ctx context.Context,
	l *ledger.Ledger,
	value *live.Value[T],
	prepare func(context.Context, T) (apply func(*ledger.Tx), err error),
) error {
	retry.Until(ctx, "taking in "+value.Name(), func(ctx context.Context) error {
		return value.Follow(ctx, func(content T, problem error) error {
			apply, err := prepare(ctx, content)
			if err != nil {
				return err
			}
			return l.Update(ctx, func(tx *ledger.Tx) error {
				record(tx, value.Name(), content, problem)
				apply(tx)
				return nil
			})
		})
	})
	return nil
}

func record(tx *ledger.Tx, file string, content live.Content, problem error) {
	entry := &pb.AuditEntry{Event: "config.reload", Details: map[string]string{"file": file, "hash": content.Hash()}}
	if records, ok := content.(*fleet.Fleet); ok {
		entry.Details["gitRevision"] = records.Revision
	}
	if problem != nil {
		entry.Event = "config.broken"
		entry.Details["problem"] = text.Clip(problem.Error(), 4096)
	}
	if state := fmt.Sprint(entry.Details); reloads.Get(tx, file) != state {
		reloads.Put(tx, file, state)
		tx.Audit(entry)
	}
}

// Decision records entry with the hashes of the record and the access rules under which it was decided.
func Decision(tx *ledger.Tx, records *fleet.Fleet, rules *access.Rules, entry *pb.AuditEntry) {
	if entry.Details == nil {
		entry.Details = map[string]string{}
	}
	if record := records.Get(entry.Deployment); record != nil {
		entry.Details["recordHash"] = record.Hash
	}
	entry.Details["accessHash"] = rules.Hash()
	entry.Details["gitRevision"] = Revision(records, rules)
	tx.Audit(entry)
}

// Revision returns the records' commit, marked as dirty if they or the access rules have an edit that is not committed.
func Revision(records *fleet.Fleet, rules *access.Rules) string {
	if rules.Uncommitted {
		return revision.Dirty(records.Revision)
	}
	return records.Revision
}
