package installs

import (
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/observe"
	"github.com/fleetlane/fleetlane/internal/config/channels"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/notify"
	"github.com/fleetlane/fleetlane/internal/store/audit/report"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// Short names for an install's life.
const (
	Installed    = pb.Life_LIFE_UNSPECIFIED
	NotInstalled = pb.Life_LIFE_NOT_INSTALLED
	Retired      = pb.Life_LIFE_RETIRED
)

// orphans has the ids of the installs whose records were removed while they ran.
const orphans ledger.Index = "orphans"

// Absent reports whether an install is known not to be there.
func Absent(state *stored.Deployment) bool { return state.GetLife() != Installed }

// PresentIn returns those of a channel's records whose installs are not known to be absent.
func PresentIn(t txn.Txn, c channels.Channel) []*fleet.Record {
	return slices.DeleteFunc(c.RecordsIn(t.Records), func(r *fleet.Record) bool { return Absent(State(t.Tx, r.ID)) })
}

// SayLife spells where an absent install stands.
func SayLife(life pb.Life) string {
	if life == Retired {
		return "it is retired"
	}
	return "it is not installed"
}

// MayInstall reports whether an install is absent, or nothing has ever shown it to be there.
func MayInstall(record *fleet.Record, state *stored.Deployment) bool {
	if record.Executor.Abilities().Observe && state.GetLookTime() != nil {
		return Absent(state) || LastLook(state).Gone()
	}
	return Absent(state) || !Shown(state).Known()
}

// WhyNot says why an action cannot be planned where an install stands, or returns "". An executor
// that observes finds that out for itself, and from a fresher look.
func WhyNot(a *pb.Action, record *fleet.Record, state *stored.Deployment) string {
	switch traits := kind.TraitsOf(a); {
	case traits.ByOperator && record.Executor.Abilities().Observe:
	case traits.Creates && !MayInstall(record, state):
		return fmt.Sprintf("%s is installed already, at %s; use `fleetlane roll`", record.ID, Shown(state).Tag)
	case state.GetLife() == Retired && !traits.Creates:
		return fmt.Sprintf("%s is retired; `fleetlane install` brings it back", record.ID)
	}
	return ""
}

// lifeAfter returns where an install stands after a look.
func lifeAfter(record *fleet.Record, state *stored.Deployment, seen observe.Observation, look Look) pb.Life {
	neverSeen := state.LookTime == nil && state.Running == nil
	isLeftover := state.FailedTag != "" && !seen.Readiness.GetReady()
	switch {
	case seen.Gone() && neverSeen && state.Life == Installed && record.Executor.Abilities().Lifecycle:
		return NotInstalled
	case seen.Gone(), look.Rolling, isLeftover:
		return state.Life
	}
	return Installed
}

// noteAbsence takes in a look at an install that is not there. Nothing that it may have left raises a flag.
func noteAbsence(state *stored.Deployment, asked time.Time) {
	forgetWorkloads(state)
	state.LookProblem = ""
	state.LookTime = timestamppb.New(asked)
	state.Running = nil
	state.ValuesPending = false
}

// noteLife takes in an Install or a Retire that is done. What the install was before counts no more.
func noteLife(t txn.Txn, a *pb.Action, state *stored.Deployment) {
	fresh := &stored.Deployment{LastRunTime: state.LastRunTime, LookTime: state.LookTime}
	if kind.TraitsOf(a).Removes {
		fresh.Life = Retired
		lastRolls.Clear(t.Tx, ledger.Under(a.Deployment))
	} else {
		fresh.LastHeardTime = state.LastHeardTime
		fresh.ReportedVersion = state.ReportedVersion
	}
	proto.Reset(state)
	proto.Merge(state, fresh)
}

// tellOfReturn audits and notifies that a retired install is there again.
func tellOfReturn(t txn.Txn, record *fleet.Record, seen observe.Observation) {
	const message = "it was retired, and is there again"
	t.Tx.Audit(report.Outside(record, message, nil, seen.Running.Proto()))
	notifyOf(t, record, notify.Changed, record.ID+" was changed by no action", message)
}

// noteOrphan warns if an install whose record counts as removed was last seen to run.
func noteOrphan(t txn.Txn, id string) {
	state := State(t.Tx, id)
	if Absent(state) || LastLook(state).Gone() || !Shown(state).Known() || orphans.Has(t.Tx, id) {
		return
	}
	orphans.Put(t.Tx, id, "")
	message := fmt.Sprintf("its record was removed while it ran %s, and nothing has stopped it; "+
		"to remove it, put the record back and use `fleetlane retire %s`", Shown(state).Tag, id)
	t.Tx.Audit(
		&pb.AuditEntry{Event: "deployment.orphaned", Deployment: id, Details: map[string]string{"message": message}},
	)
	notifyOf(t, &fleet.Record{ID: id}, notify.Changed, id+" has no record any more", message)
}
