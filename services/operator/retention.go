package operator

import (
	"time"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/vote"
	"github.com/fleetlane/fleetlane/internal/config/limits"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/retention"
	"github.com/fleetlane/fleetlane/internal/store/runlog"
)

// finished lists the runs that have a result.
const finished retention.Ended = "finished-runs"

// absences has the installs in rolled that have no record.
const absences retention.Absences = "absences"

func forgetInstall(tx *ledger.Tx, id string) {
	rolled.Delete(tx, id)
	productRolls.Delete(tx, id)
}

func removeRun(tx *ledger.Tx, id string) {
	runs.Delete(tx, id)
	runlog.Remove(tx, id)
}

// Recover ends the unfinished runs of a restored ledger, which may have gone further than it says.
func (s *Service) Recover(tx *ledger.Tx) {
	for _, run := range runs.Scan(tx, ledger.Range{}) {
		if run.Result == 0 {
			record(
				tx,
				run,
				&pb.RunEvent{Result: action.Failed, Message: "ended by a restore from a backup; outcome unknown"},
			)
		}
	}
}

// sweepRuns keeps a run for as long as a signature can hold, where signatures may be asked for, since the run marks those as spent.
func (s *Service) sweepRuns(tx *ledger.Tx, before time.Time) (removed int) {
	l, err := limits.Load(s.cfg.Limits)
	gone := l.Missing() && hasLimits.Has(tx, limitedKey)
	signed := err != nil || gone || l.Signers != nil || s.cfg.Remote != nil
	if expired := s.cfg.Clock().Add(-vote.MaxLife - time.Hour); signed && expired.Before(before) {
		before = expired
	}
	return finished.Sweep(removeRun)(tx, before)
}
