package releases

import (
	"slices"
	"sync"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/services/router/internal/actions"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// lineups remembers, for each running release, which members start next. While members
// only finish well, that spares reading the whole wave each time that one does.
//
// It is only a shortcut. Anything else that concerns a release makes it forget, within the same
// transaction, and the next move is then decided from the ledger again.
type lineups struct{ byRelease sync.Map }

// lineup is a wave that is under way. Only transactions that write use it, and those take turns.
type lineup struct {
	parallelism int
	// started are the actions that have been let go and were not yet seen done, and waiting are the rest, in order.
	started, waiting []string
	// stored is false until the transaction that made it so is on disk.
	stored bool
}

func (ls *lineups) forget(release string) { ls.byRelease.Delete(release) }

func (s *Manager) rememberLineup(t txn.Txn, release string, l *lineup) {
	s.lineups.byRelease.Store(release, l)
	t.Tx.OnCommit(func() { l.stored = true })
}

func idsOf(list []*pb.Action) (ids []string) {
	for _, a := range list {
		ids = append(ids, a.Id)
	}
	return ids
}

// startNextInLineup starts the members that are next in a remembered lineup. It returns false if that does not settle the release's move.
func (s *Manager) startNextInLineup(t txn.Txn, release string) bool {
	remembered, _ := s.lineups.byRelease.LoadAndDelete(release)
	before, known := remembered.(*lineup)
	if !known || !before.stored {
		return false
	}
	isDone := func(id string) bool { return actions.Get(t.Tx, id).GetAction().GetState() == action.Done }
	started := before.started
	if len(before.waiting) > 0 {
		started = slices.DeleteFunc(started, isDone)
	}
	// With nothing left to start, it only matters whether any is still under way.
	for len(started) > 0 && isDone(started[0]) {
		started = started[1:]
	}
	due := before.waiting[:min(len(before.waiting), max(before.parallelism-len(started), 0))]
	if len(started)+len(due) == 0 {
		return false
	}
	for _, id := range due {
		actions.SetHeld(t, id, false)
	}
	s.rememberLineup(t, release, &lineup{
		parallelism: before.parallelism,
		started:     append(started, due...),
		waiting:     before.waiting[len(due):],
	})
	return true
}
