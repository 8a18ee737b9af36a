package installs

import (
	"cmp"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// Word is an authorised sign of life from an install.
type Word struct {
	Delivery *pb.Delivery
	// WasParked is true if the delivery has waited for its record, so that a later one may have overtaken it.
	WasParked bool
	// Reported is the version that the install says it runs, and Announced an admitted tag that it has found.
	Reported, Announced string
}

// Heard notes a sign of life.
func Heard(t txn.Txn, id string, word Word) {
	received := word.Delivery.ReceiveTime
	amend(t, id, func(state *stored.Deployment) {
		if word.WasParked && received.AsTime().Before(state.LastHeardTime.AsTime()) {
			return
		}
		state.LastHeardTime = received
		state.ReportedVersion = cmp.Or(text.Clip(word.Reported, 200), state.ReportedVersion)
		state.AnnouncedTag = cmp.Or(word.Announced, state.AnnouncedTag)
		state.SilenceTold = false
		if word.Reported != "" {
			state.ReportTime = received
		}
	})
}

const (
	// table is keyed by id.
	table ledger.Table[*stored.Deployment] = "deployments"
	// lastRolls holds, by install and tag, the id, state and digest of the last Roll that was done,
	// failed or rejected.
	lastRolls ledger.Table[*pb.Action] = "last-rolls"
)

// LastRoll returns the last Roll of an install to a tag that was done, failed or rejected, or nil.
func LastRoll(tx *ledger.Tx, deployment, tag string) *pb.Action {
	return lastRolls.Get(tx, ledger.Key(deployment, tag))
}

// State returns what is known of an install beyond its record, or nil.
func State(tx *ledger.Tx, id string) *stored.Deployment { return table.Get(tx, id) }

// Known returns the ids of the installs of which anything is known.
func Known(tx *ledger.Tx) []string { return ledger.Index(table).FirstParts(tx) }

// amend changes what is known of an install.
func amend(t txn.Txn, id string, change func(*stored.Deployment)) {
	state := cmp.Or(State(t.Tx, id), &stored.Deployment{})
	change(state)
	table.Put(t.Tx, id, state)
	t.Schedule(txn.RecountInstall, id)
	t.Tx.Wake(txn.TopicChange)
}

// Forget lets an id that has long had no record start afresh.
func Forget(tx *ledger.Tx, id string) {
	table.Delete(tx, id)
	orphans.Delete(tx, id)
	lastRolls.Clear(tx, ledger.Under(id))
}
