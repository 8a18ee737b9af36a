package approver

import (
	"github.com/fleetlane/fleetlane/internal/change/approval"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/retention"
	"github.com/fleetlane/fleetlane/internal/store/stored"
)

// finished lists the approvals that nothing more can happen to.
const finished retention.Ended = "finished-approvals"

func removeApproval(tx *ledger.Tx, id string) {
	approvals.Delete(tx, id)
	waveEnds.Clear(tx, ledger.Under(id))
}

// Recover closes every approval in a restored ledger, since any may have been
// used after the backup. So may each pinned tag have been rolled back from.
func (s *Service) Recover(tx *ledger.Tx) {
	t := s.newTxn(tx)
	t.forgetPassedChecks()
	consents.Clear(tx, ledger.Range{}) // Any may have been withdrawn after the backup.
	for _, a := range approvals.Scan(tx, ledger.Range{}) {
		if a.Closed {
			continue
		}
		a.Closed = true
		if a.Approval.Release != nil && a.Approval.PlanDigest != "" {
			a.Granted = true // It may have run, so it can be reverted.
		}
		if approval.Open(a.Approval.State) {
			t.end(a, withdrawn, "", "ended by a restore from a backup")
		} else {
			t.save(a)
		}
	}
	for _, record := range t.records.Records {
		if tag := record.PinnedImageTag; tag != "" {
			t.amendHistory(record.ID, func(*stored.History) {}) // Holds are forgotten with the history.
			holds.Put(
				tx,
				ledger.Key(record.ID, tag),
				"- the ledger was restored, and "+tag+" may have been rolled and undone since the backup",
			)
		}
	}
}
