package installs

import (
	"context"
	"path/filepath"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/retention"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// A record that vanishes may only be in a file that is being written. Nothing
// new starts for it, but its actions are cancelled only after the grace, and
// what is known of it is kept for much longer.

const (
	absences retention.Absences = "absences"
	// removals has the ids of vanished records, for when their grace ends.
	removals ledger.Timers = "removals"
	// maxVanished bounds the vanished records that a status names.
	maxVanished = 100
)

// VanishedMessage is what work says while it waits for its record.
const VanishedMessage = "waits, because the install's record has vanished"

// NoteAbsences follows an edit to the records. It looks at those that have just gone, and at the known ids.
// It returns the ids of the records that are back.
func NoteAbsences(t txn.Txn, known []string) (back []string) {
	t.Tx.Wake(txn.TopicChange)
	for id := range t.Records.Vanished() {
		NoteAbsence(t, id)
	}
	for _, id := range known {
		NoteAbsence(t, id)
	}
	back = absences.Unmark(t.Tx, t.Records.Has)
	for _, id := range back {
		orphans.Delete(t.Tx, id)
	}
	return back
}

// NoteAbsence marks a record that is not there. Whoever puts work aside for a record must call it, because
// only a marked record counts as back, and [NoteAbsences] may not come by before it is.
func NoteAbsence(t txn.Txn, id string) {
	if !t.Records.Has(id) && absences.Mark(t.Tx, id, t.Now) {
		removals.Set(t.Tx, t.Now.Add(t.RecordGrace), id)
	}
}

// InGrace reports whether an install's record has gone, and does not count as removed yet.
func InGrace(t txn.Txn, id string) bool {
	if t.Records.Has(id) {
		return false
	}
	if t.Records.Recent(id) != nil { // Unlike the ledger's time, this does not move when a clock jumps.
		return true
	}
	since, absent := absences.Since(t.Tx, id)
	return absent && t.Now.Before(since.Add(t.RecordGrace))
}

// countsAsRemoved reports whether the grace of a record has ended. If that is in doubt, it has the question asked again.
func countsAsRemoved(t txn.Txn, id string) bool {
	if t.Records.Has(id) {
		return false
	}
	// The record may have come and gone again, or its absence may have been noted by a replica with
	// another clock. So this router must itself have missed it for the whole grace.
	if InGrace(t, id) || t.Now.Sub(t.Started) < t.RecordGrace {
		removals.Set(t.Tx, t.Now.Add(t.RecordGrace/10), id)
		return false
	}
	return true
}

// DescribeVanished adds the records that are in their grace to a status, and the installs that have outlived theirs.
func (s *Inventory) DescribeVanished(tx *ledger.Tx, response *pb.GetStatusResponse) {
	for id := range orphans.Scan(tx, ledger.Range{}) {
		if len(response.Orphans) == maxVanished {
			break
		}
		response.Orphans = append(response.Orphans, id)
	}
	now := s.cfg.Clock()
	records := s.cfg.Fleet.Current()
	response.VanishedFrom = map[string]int32{}
	for id, since := range absences.All(tx) {
		removal := since.AsTime().Add(s.cfg.RecordGrace)
		if !now.Before(removal) {
			continue
		}
		response.VanishedRecordCount++
		var file string
		if record := records.Recent(id); record != nil {
			file = filepath.Base(record.File())
		}
		response.VanishedFrom[file]++
		if len(response.VanishedRecords) < maxVanished {
			vanished := &pb.VanishedRecord{Deployment: id, RemoveTime: timestamppb.New(removal)}
			response.VanishedRecords = append(response.VanishedRecords, vanished)
		}
	}
}

// OnGraceEnd returns a loop that calls remove for each record that counts as removed.
func OnGraceEnd(env *txn.Env, remove func(t txn.Txn, id string)) func(context.Context) error {
	return env.OnTimer(removals, func(t txn.Txn, id string) {
		if countsAsRemoved(t, id) {
			noteOrphan(t, id)
			remove(t, id)
		}
	})
}
