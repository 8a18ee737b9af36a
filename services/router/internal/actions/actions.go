package actions

import (
	"context"
	"slices"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// ApproverUntold reports whether the action has ended, and the approver has yet to hear of it.
func ApproverUntold(t txn.Txn, id string) bool {
	return IsUnreported(t.Tx, id) && !Get(t.Tx, id).GetApproverTold()
}

// AnyRuns reports whether an action runs on an install.
func AnyRuns(tx *ledger.Tx, deployment string) bool { return RunningOn(tx, deployment) != "" }

// RunningOn returns the id of an action that runs on an install, or "".
func RunningOn(tx *ledger.Tx, deployment string) string {
	for _, a := range BriefsOf(tx, deployment) {
		if a.State == action.Running {
			return a.Id
		}
	}
	return ""
}

// Replacing reports whether a running action is replacing an install's pods.
func Replacing(tx *ledger.Tx, deployment string) bool {
	return slices.ContainsFunc(BriefsOf(tx, deployment), func(a *stored.ActionBrief_Brief) bool {
		return a.State == action.Running && kind.TraitsOf(a).ReplacesPods && !a.AwaitingMerge
	})
}

const (
	// table is keyed by id. The four indexes lead to it, each ending in the action's sequence.
	table        ledger.Table[*stored.Action] = "actions"
	byAge        ledger.Index                 = "actions-by-age"
	byDeployment ledger.Index                 = "actions-by-deployment"
	byState      ledger.Index                 = "actions-by-state"
	// open is byDeployment for the actions that have not ended.
	open ledger.Index = "open-actions"
	// unreported holds the ids of ended actions that other services have yet to hear of.
	unreported ledger.Index = "unreleased-actions"
	// deadlines ends planning and running. The approver keeps the deadline for a decision.
	deadlines ledger.Timers = "deadlines"
)

// OpenOf returns an install's open actions, oldest first.
func OpenOf(tx *ledger.Tx, deployment string) (list []*pb.Action) {
	for _, id := range open.Scan(tx, ledger.Under(deployment)) {
		list = append(list, table.Get(tx, id).GetAction())
	}
	return list
}

// BriefsOf is like openOf, without the cost of plans and logs.
func BriefsOf(tx *ledger.Tx, deployment string) (list []*stored.ActionBrief_Brief) {
	for _, id := range open.Scan(tx, ledger.Under(deployment)) {
		list = append(list, ledger.Table[*stored.ActionBrief](table).Peek(tx, id).GetAction())
	}
	return list
}

// Get returns an action, or nil.
func Get(tx *ledger.Tx, id string) *stored.Action { return table.Get(tx, id) }

// OpenIDs returns the ids of an install's open actions, oldest first.
func OpenIDs(tx *ledger.Tx, deployment string) []string {
	return idsIn(tx, open, ledger.Under(deployment))
}

// AllOpen returns the ids of all open actions.
func AllOpen(tx *ledger.Tx) []string { return idsIn(tx, open, ledger.Range{}) }

// InState returns the ids of the actions in a state, oldest first.
func InState(tx *ledger.Tx, state pb.ActionState) []string {
	return idsIn(tx, byState, ledger.Under(stateLabel(state)))
}

func idsIn(tx *ledger.Tx, index ledger.Index, span ledger.Range) (ids []string) {
	for _, id := range index.Scan(tx, span) {
		ids = append(ids, id)
	}
	return ids
}

// BusyInstalls returns the ids of the installs that have an open action. One may be there several times.
func BusyInstalls(tx *ledger.Tx) []string { return open.FirstParts(tx) }

// StateOf returns an action's state, without the cost of its plan and log.
func StateOf(tx *ledger.Tx, id string) pb.ActionState {
	return ledger.Table[*stored.ActionBrief](table).Peek(tx, id).GetAction().GetState()
}

// IsUnreported reports whether an action has ended, and other services have yet to hear of that.
func IsUnreported(tx *ledger.Tx, id string) bool { return unreported.Has(tx, id) }

// MarkReported notes that all services have heard of an action's ending, which starts its retention.
func MarkReported(tx *ledger.Tx, id string) {
	unreported.Delete(tx, id)
	reported.Mark(tx, id)
}

// Amend changes an action, unless it has left the state in which the change was decided.
func Amend(ctx context.Context, env *txn.Env, was *stored.Action, change func(txn.Txn, *stored.Action)) error {
	return env.Decide(ctx, func(t txn.Txn) error {
		if a := table.Get(t.Tx, was.Action.Id); a.GetAction().GetState() == was.Action.State {
			change(t, a)
		}
		return nil
	})
}
