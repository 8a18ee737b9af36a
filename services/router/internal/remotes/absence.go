package remotes

import (
	"cmp"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// revoked keeps, by name, what is left to say of an operator until it is invited again.
const revoked ledger.Table[*pb.RemoteOperator] = "revoked-operators"

// maxMissing bounds the missing operators that a list names.
const maxMissing = 100

// NotePresence journals that an operator has gone away, or is back.
func (r *Remotes) NotePresence(t txn.Txn, name string) {
	t.Tx.Wake(txn.TopicChange)
	entry := table.Get(t.Tx, name)
	if entry.GetOperator().GetJoinTime() == nil {
		return
	}
	conn, _ := r.connection(name)
	var event string
	switch {
	case !entry.Away && r.Away(name):
		event = "away"
	case entry.Away && conn != nil:
		event = "back"
	default:
		return
	}
	entry.Away = !entry.Away
	table.Put(t.Tx, name, entry)
	auditOperator(t.Tx, event, "", entry.Operator)
}

func noteRevocation(t txn.Txn, name, actor string) {
	revoked.Put(t.Tx, name, &pb.RemoteOperator{Name: name, RevokeTime: timestamppb.New(t.Now), RevokedBy: actor})
}

// missing returns the operators that records name and that nothing leads to, and then the other revoked ones.
func (r *Remotes) missing(tx *ledger.Tx, records *fleet.Fleet) (all []*pb.RemoteOperator) {
	for _, name := range records.Operators() {
		if name == "" || table.Get(tx, name) != nil || !r.Unreachable(name) {
			continue
		}
		o := cmp.Or(revoked.Get(tx, name), &pb.RemoteOperator{Name: name})
		o.Deployments = int32(len(records.Of(name)))
		all = append(all, o)
	}
	for name, o := range revoked.Scan(tx, ledger.Range{}) {
		if len(records.Of(name)) == 0 {
			all = append(all, o)
		}
	}
	return all[:min(len(all), maxMissing)]
}
