package router

import (
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/observe"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/notify"
	"github.com/fleetlane/fleetlane/internal/store/audit/report"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/internal/text"
)

// remoteChangePause bounds how fast a remote operator can make the journal grow.
const remoteChangePause = 5 * time.Minute

// noteLook takes in what an executor saw of a deployment's workloads, or why it saw nothing.
func (t txn) noteLook(deployment string, seen *pb.ObserveResponse, problem error, asked time.Time) {
	record := t.records.Get(deployment)
	if record == nil || !record.Executor.Abilities().Observe {
		return
	}
	t.amendDeployment(deployment, func(state *stored.Deployment) {
		if problem != nil {
			state.LookProblem = text.Clip(messageOf(problem), 400)
			return
		}
		state.LookProblem = ""
		state.LookTime = timestamppb.New(asked)
		state.Readiness = seen.Readiness
		state.ValuesPending = seen.ValuesPending
		if t.mayShowAction(deployment, state, asked) {
			return
		}
		if change := observe.Of(seen, nil, asked).ChangedSince(lastLook(state), version.Named(state.ExpectedTag)); change != "" {
			remote := t.remotes.has(record.Executor.Operator)
			if remote && t.now.Sub(state.OutsideChangeTime.AsTime()) < remoteChangePause {
				return // A later look reports it.
			}
			state.OutsideChangeTime = timestamppb.New(t.now)
			state.OutsideChange = text.Clip(change, action.MaxText)
			t.reportOutsideChange(record, state.OutsideChange, state.Running, seen.Running)
		}
		state.Facts = seen.Facts
		state.ExpectedTag = ""
	})
}

// mayShowAction reports whether a difference in a look that was asked for at some time may be an action's doing.
func (t txn) mayShowAction(deployment string, state *stored.Deployment, asked time.Time) bool {
	return hasRunningAction(t.tx, deployment) || !asked.After(state.LastRunTime.AsTime())
}

func hasRunningAction(tx *ledger.Tx, deployment string) bool {
	running := func(a *stored.ActionBrief_Brief) bool { return a.State == action.Running }
	return slices.ContainsFunc(briefsOf(tx, deployment), running)
}

func (t txn) reportOutsideChange(record *fleet.Record, change string, from, to *pb.Version) {
	t.tx.Audit(report.Outside(record, change, from, to))
	t.notify(&stored.Notice{
		Subject:    "deployment",
		Event:      notify.Changed,
		Deployment: record.ID,
		Path:       "/deployments/" + record.ID,
		Title:      record.ID + " was changed by no action",
		Message:    change,
	}, record.Labels)
}
