package installs

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/observe"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/notify"
	"github.com/fleetlane/fleetlane/internal/store/audit/report"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/services/router/internal/calls"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// remoteChangePause bounds how fast a remote operator can make the journal grow.
const remoteChangePause = 5 * time.Minute

// Look is what an operator said of an install, and what was going on when it was asked.
type Look struct {
	Answer *pb.ObserveResponse
	// Problem says why there is no answer.
	Problem error
	Asked   time.Time
	// Busy is true while an action runs there, and Remote if the operator dials out.
	Busy, Remote bool
}

// TakeLook takes in what an operator says that an install runs.
func TakeLook(t txn.Txn, id string, look Look) {
	noteWorkloads(t, id, look)
	running := look.Answer.GetRunning()
	state := State(t.Tx, id)
	// A Roll that finished since the question was put is the later word.
	if running == nil || version.Of(running).Equal(version.Of(state.GetRunning())) ||
		!look.Asked.After(state.GetObserveTime().AsTime()) {
		return
	}
	amend(t, id, func(state *stored.Deployment) {
		isFailed := version.Of(running).SameName(version.Named(state.FailedTag))
		if state.Running != nil && !isFailed && !look.mayShowAction(state) {
			state.FailedTag = "" // Something else has changed the install since.
		}
		state.Running = running
		state.ObserveTime = timestamppb.New(look.Asked)
	})
}

// noteWorkloads takes in what an executor saw of an install's workloads, or why it saw nothing.
func noteWorkloads(t txn.Txn, deployment string, look Look) {
	seen, problem, asked := look.Answer, look.Problem, look.Asked
	record := t.Records.Get(deployment)
	if record == nil || !record.Executor.Abilities().Observe {
		return
	}
	amend(t, deployment, func(state *stored.Deployment) {
		if problem != nil {
			state.LookProblem = text.Clip(calls.Message(problem), 400)
			return
		}
		state.LookProblem = ""
		state.LookTime = timestamppb.New(asked)
		state.Readiness = seen.Readiness
		state.ValuesPending = seen.ValuesPending
		if look.mayShowAction(state) {
			return
		}
		if change := observe.Of(
			seen,
			nil,
			asked,
		).ChangedSince(
			lastLook(state),
			version.Named(state.ExpectedTag),
		); change != "" {
			if look.Remote && t.Now.Sub(state.OutsideChangeTime.AsTime()) < remoteChangePause {
				return // A later look reports it.
			}
			state.OutsideChangeTime = timestamppb.New(t.Now)
			state.OutsideChange = text.Clip(change, action.MaxText)
			reportOutsideChange(t, record, state.OutsideChange, state.Running, seen.Running)
		}
		state.Facts = seen.Facts
		state.ExpectedTag = ""
	})
}

// mayShowAction reports whether a difference in the look may be an action's doing.
func (look Look) mayShowAction(state *stored.Deployment) bool {
	return look.Busy || !look.Asked.After(state.LastRunTime.AsTime())
}

func reportOutsideChange(t txn.Txn, record *fleet.Record, change string, from, to *pb.Version) {
	t.Tx.Audit(report.Outside(record, change, from, to))
	t.Notify(&stored.Notice{
		Subject:    "deployment",
		Event:      notify.Changed,
		Deployment: record.ID,
		Path:       "/deployments/" + record.ID,
		Title:      record.ID + " was changed by no action",
		Message:    change,
	}, record.Labels)
}
