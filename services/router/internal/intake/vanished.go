package intake

import (
	"slices"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/store/consumer"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/services/router/internal/actions"
	"github.com/fleetlane/fleetlane/services/router/internal/installs"
	"github.com/fleetlane/fleetlane/services/router/internal/refusals"
	"github.com/fleetlane/fleetlane/services/router/internal/routing"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// parked is keyed by install and delivery id.
const parked ledger.Table[*pb.Delivery] = "parked-deliveries"

// knownInstalls returns the ids that the ledger has anything of. Their records may have gone while no router ran.
func knownInstalls(t txn.Txn) []string {
	return slices.Concat(actions.BusyInstalls(t.Tx), ledger.Index(announcements).FirstParts(t.Tx), installs.Known(t.Tx))
}

// FollowAbsences follows an edit to the records, and takes up the work of those that are back.
func FollowAbsences(t txn.Txn, known []string) {
	for _, id := range installs.NoteAbsences(t, known) {
		resume(t, id)
	}
}

// resume takes up the work that waited for a record.
func resume(t txn.Txn, deployment string) {
	for _, id := range actions.OpenIDs(t.Tx, deployment) {
		if a := actions.Get(t.Tx, id); a.Action.Message == installs.VanishedMessage {
			a.Action.Message = "the install's record is back"
			action.Note(a.Action, 0, a.Action.Message, t.Now)
			actions.Put(t, a)
		}
	}
	receiveParked(t, deployment)
	actions.WakeOpen(t, deployment)
	t.Schedule(txn.ObserveInstall, deployment)
}

// park keeps a delivery until its record is back or counts as removed. A router
// that started while the record was gone has no earlier reading to decide it by.
func park(t txn.Txn, deployment string, delivery *pb.Delivery) routing.Verdict {
	installs.NoteAbsence(t, deployment)
	parked.Put(t.Tx, ledger.Key(deployment, delivery.Id), delivery)
	return routing.Verdict{
		Disposition: pb.Disposition_DISPOSITION_PENDING,
		Deployment:  deployment,
		Message:     installs.VanishedMessage,
	}
}

func receiveParked(t txn.Txn, deployment string) {
	for key, delivery := range parked.Scan(t.Tx, ledger.Under(deployment)) {
		parked.Delete(t.Tx, key)
		consumer.Report(t.Tx, refusals.Conclude(t, delivery, receive(t, delivery, true)))
	}
}

// remove cancels the actions of a record whose grace has ended. Their history stays.
func remove(t txn.Txn, deployment string) {
	for _, id := range actions.OpenIDs(t.Tx, deployment) {
		actions.Stop(t, actions.Get(t.Tx, id), "", "cancelled because the install's record was removed")
	}
	receiveParked(t, deployment)
	t.Schedule(txn.ObserveInstall, deployment)
	t.Tx.Wake(txn.TopicChange)
}
