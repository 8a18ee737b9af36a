package releases

import (
	"fmt"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// lingering holds the ids of the releases that have ended while members of theirs still run, or have yet to catch up.
const lingering ledger.Index = "lingering-releases"

// count brings the counts of a release that has ended up to date, and returns its message with them.
func count(t txn.Txn, current *stored.Release, ending pb.ReleaseState) string {
	r := current.Release
	describeMembers(t.Tx, r)
	if r.Wave == 0 {
		return current.Ending
	}
	if open := setCounts(r); open > 0 {
		lingering.Put(t.Tx, r.Id, "")
	} else {
		if lingering.Has(t.Tx, r.Id) && !live.Has(t.Tx, r.Id) {
			ended.Mark(t.Tx, r.Id)
		}
		lingering.Delete(t.Tx, r.Id)
		r.CatchUpPaused = false
	}

	message := text.Clip(current.Ending, action.MaxText-2*maxNames-maxNames/2-300)
	if ending == release.Done {
		message += ": " + release.Tally(r.Waves...) + unseenMembers(t, r)
	}
	message += noteDueLeg(t, r, ending)
	if len(r.OnHold) > 0 {
		message += fmt.Sprintf("; %d left out, for being on hold or not installed", len(r.OnHold))
	}
	if waiting := release.AwaitingConsent(r.Waves...); len(waiting) > 0 {
		message += fmt.Sprintf("; %d left to their customers: %s", len(waiting), text.List(waiting, maxNames/2))
	}
	if waiting := release.AwaitingReceipt(r.Waves...); len(waiting) > 0 {
		message += fmt.Sprintf("; %d left to their sites: %s", len(waiting), text.List(waiting, maxNames/4))
	}
	if left := release.NotRolled(r.Waves...); len(left) > 0 {
		message += fmt.Sprintf("; %d not rolled: %s", len(left), text.List(left, maxNames))
	}
	if failed := release.FailedInSoak(r.Waves...); len(failed) > 0 {
		message += fmt.Sprintf("; %d failed in a soak: %s", len(failed), text.List(failed, maxNames))
	}
	return message
}

// setCounts counts the members by their states as r has them, and returns how many are open.
func setCounts(r *pb.Release) (open int) {
	r.NotRolled = int32(len(release.NotRolled(r.Waves...)))
	r.FailedInSoak = int32(len(release.FailedInSoak(r.Waves...)))
	r.AwaitingConsent = int32(len(release.AwaitingConsent(r.Waves...)))
	r.LeftBehind = 0
	for _, m := range release.Members(r) {
		if action.Open(m.State) {
			open++
		}
		if action.Open(m.State) && m.State != action.Running {
			r.LeftBehind++
		}
	}
	return open
}

// recount follows a change to a member of a release that has ended.
func recount(t txn.Txn, current *stored.Release) {
	r := current.Release
	r.Message = text.Clip(count(t, current, r.State), action.MaxText)
	table.Put(t.Tx, r.Id, current)
	t.Tx.Wake(txn.TopicChange)
}

// complete fills in what is not stored with a release, or was not by an earlier release of Fleetlane.
func complete(tx *ledger.Tx, r *pb.Release) {
	if !release.Open(r.State) && r.Wave > 0 {
		setCounts(r)
	}
	r.AwaitingConsent = int32(len(release.AwaitingConsent(r.Waves...)))
	r.LegDue = dueLegs.Has(tx, r.Id)
	if r.RevertedBy != "" {
		r.RevertState = briefs.Peek(tx, r.RevertedBy).GetRelease().GetState()
	}
}
