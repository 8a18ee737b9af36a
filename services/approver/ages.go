package approver

import (
	"cmp"
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/wire"
)

// firstSeen holds when a digest was first in a plan. It is keyed by the digest, and by the operator if that is remote.
// It is never swept, because forgetting a digest would start its minimum age anew.
const firstSeen ledger.Table[*timestamppb.Timestamp] = "first-seen"

// sightings returns the keys of a Roll's digests in [firstSeen].
func sightings(a *stored.Approval, record *fleet.Record) (keys []string) {
	if !kind.TraitsOf(a.Approval.Work).MovesVersion {
		return nil
	}
	witness := "any"
	if a.Remote {
		witness = record.Executor.Operator
	}
	for _, ref := range plan.EffectsOf(a.Approval.Plan).To.Artifacts() {
		if ref.Digest != "" {
			keys = append(keys, ledger.Key(ref.Digest, witness))
		}
	}
	return keys
}

// noteSightings starts the clock of each of a Roll's digests that is new.
func (t txn) noteSightings(a *stored.Approval, record *fleet.Record) {
	for _, key := range sightings(a, record) {
		if firstSeen.Get(t.tx, key) == nil {
			firstSeen.Put(t.tx, key, timestamppb.New(t.now))
		}
	}
}

// youngest returns when the last of a Roll's digests was first seen. The first release noted none, so a missing one counts from now.
func (t txn) youngest(a *stored.Approval, record *fleet.Record) (seen time.Time) {
	for _, key := range sightings(a, record) {
		first := cmp.Or(firstSeen.Get(t.tx, key), timestamppb.New(t.now)).AsTime()
		if first.After(seen) {
			seen = first
		}
	}
	return seen
}

// oldEnough returns from when the record's minimumAge lets a Roll start. Going back to what the install ran is exempt.
func (t txn) oldEnough(a *stored.Approval, record *fleet.Record) (from time.Time, applies bool) {
	if !kind.TraitsOf(a.Approval.Work).MovesVersion || record.Verify == nil || record.Verify.MinimumAge == 0 {
		return from, false
	}
	ran := versionsOf(histories.Get(t.tx, record.ID).GetRan())
	if plan.EffectsOf(a.Approval.Plan).To.HasRun(ran, version.Asked(a.Approval.Work)) {
		return from, false
	}
	return t.youngest(a, record).Add(record.Verify.MinimumAge), true
}

// noteAges starts the clock of a new plan's digests, and shows its approver what that means.
func (t txn) noteAges(a *stored.Approval, record *fleet.Record) {
	t.noteSightings(a, record)
	if from, applies := t.oldEnough(a, record); applies {
		age := record.Verify.MinimumAge
		a.Approval.Plan.Notes = append(
			a.Approval.Plan.Notes,
			fmt.Sprintf(
				"Its images were first seen at %s, so their minimum age of %s is reached at %s.",
				wire.Stamp(from.Add(-age)),
				age,
				wire.Stamp(from),
			),
		)
	}
}
