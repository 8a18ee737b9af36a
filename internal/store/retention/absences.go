package retention

import (
	"iter"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/fleetlane/fleetlane/internal/store/ledger"
)

// Removed is how long what protects an install is kept after its record has gone, in case the id comes back.
const Removed = 30 * 24 * time.Hour

// Absences holds, by id, since when an install has had no record.
type Absences string

func (a Absences) table() ledger.Table[*timestamppb.Timestamp] {
	return ledger.Table[*timestamppb.Timestamp](a)
}

// Mark notes that id has no record, and reports whether that is new.
func (a Absences) Mark(tx *ledger.Tx, id string, now time.Time) (added bool) {
	if a.table().Get(tx, id) != nil {
		return false
	}
	a.table().Put(tx, id, timestamppb.New(now))
	return true
}

// Since returns since when id has had no record.
func (a Absences) Since(tx *ledger.Tx, id string) (since time.Time, absent bool) {
	marked := a.table().Get(tx, id)
	return marked.AsTime(), marked != nil
}

// Unmark takes out the ids that have a record again, and returns them.
func (a Absences) Unmark(tx *ledger.Tx, hasRecord func(string) bool) (back []string) {
	for id := range a.All(tx) {
		if hasRecord(id) {
			a.table().Delete(tx, id)
			back = append(back, id)
		}
	}
	return back
}

// Update marks the keys of a table that have no record, and unmarks the ids that have one again.
func (a Absences) Update(tx *ledger.Tx, table ledger.Index, hasRecord func(string) bool, now time.Time) {
	for id := range table.Scan(tx, ledger.Range{}) {
		if !hasRecord(id) {
			a.Mark(tx, id, now)
		}
	}
	a.Unmark(tx, hasRecord)
}

// All yields each id that has no record, and since when.
func (a Absences) All(tx *ledger.Tx) iter.Seq2[string, *timestamppb.Timestamp] {
	return a.table().Scan(tx, ledger.Range{})
}

// Sweep returns a sweep that calls forget for each id that has been absent long enough.
func (a Absences) Sweep(forget func(tx *ledger.Tx, id string)) Sweep {
	return func(tx *ledger.Tx, before time.Time) (removed int) {
		for id, since := range a.All(tx) {
			if removed < Batch && since.AsTime().Before(before) {
				a.table().Delete(tx, id)
				forget(tx, id)
				removed++
			}
		}
		return removed
	}
}
