package installs

import (
	"cmp"
	"maps"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/observe"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/notify"
	"github.com/fleetlane/fleetlane/internal/store/audit/report"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// remoteChangePause bounds how fast a remote operator can make the journal grow.
const remoteChangePause = 5 * time.Minute

// noteFacts stores what a look saw, and holds that against what the last Roll left.
func noteFacts(t txn.Txn, record *fleet.Record, state *stored.Deployment, seen observe.Observation, look Look) {
	last := LastLook(state)
	left := last
	if len(state.LeftFacts) > 0 {
		left.Places = state.LeftFacts
	}
	expected := version.Named(state.ExpectedTag)
	if expected.Known() || state.FactsOutdated {
		left.Places = nil // Until a look agrees with the last Roll, none shows what that left.
	}
	state.FactsOutdated = false
	// An earlier release kept only that there was a change, and not from what.
	knowsFromWhat := len(state.LeftFacts) > 0 || expected.Known()

	state.Facts = seen.Places
	state.LeftFacts = seen.Baseline(left)
	// The flag waits for the end of a Roll, which may be refused, and must then still know from what.
	flagWaits := look.Rolling && knowsFromWhat && state.OutsideChange != ""
	if maps.Equal(state.LeftFacts, state.Facts) && !flagWaits {
		state.LeftFacts = nil
	}
	if look.Rolling {
		return
	}

	change := text.Clip(seen.ChangedSince(left, expected), action.MaxText)
	if change == "" {
		state.ExpectedTag = ""
	}
	if change != state.OutsideChange && (change != "" || knowsFromWhat) {
		state.OutsideChange = change
		state.OutsideChangeUntold = true
	}
	tooSoon := look.Remote && t.Now.Sub(state.OutsideChangeTime.AsTime()) < remoteChangePause
	if state.OutsideChangeUntold && !tooSoon { // Or else a later look tells of it.
		tellOfChange(t, record, state, seen, seen.ChangedSince(last, version.Version{}))
	}
}

// tellOfChange audits and notifies the latest change, which may be the one that has put the install right.
func tellOfChange(t txn.Txn, record *fleet.Record, state *stored.Deployment, seen observe.Observation, latest string) {
	state.OutsideChangeUntold = false
	state.OutsideChangeTime = timestamppb.New(t.Now)
	title := record.ID + " was changed by no action"
	message := text.Clip(cmp.Or(latest, state.OutsideChange, "it was changed and changed back"), action.MaxText)
	if state.OutsideChange == "" {
		title = record.ID + " was put right by no action"
		message += "; it is again as its last Roll left it"
	}
	t.Tx.Audit(report.Outside(record, message, state.Running, seen.Running.Proto()))
	notifyOf(t, record, notify.Changed, title, message)
}

func notifyOf(t txn.Txn, record *fleet.Record, event, title, message string) {
	t.Notify(&stored.Notice{
		Subject:    "deployment",
		Event:      event,
		Deployment: record.ID,
		Path:       "/deployments/" + record.ID,
		Title:      title,
		Message:    message,
	}, record.Labels)
}
