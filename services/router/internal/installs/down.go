package installs

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/notify"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
	"github.com/fleetlane/fleetlane/wire"
)

const (
	// downPatience is how long an install is down before that is notified. A pod that moves to another node takes less.
	downPatience = 10 * time.Second
	// downPause lies between two notices of one install, whose pods may come and go all night.
	downPause = 15 * time.Minute
)

// outages has the ids of the installs that are down, for when that is to be notified.
const outages ledger.Timers = "outages"

func down(record *fleet.Record, state *stored.Deployment) bool {
	return record.Executor.Abilities().Observe && LastLook(state).Down()
}

// noteDown starts or ends an outage.
func noteDown(t txn.Txn, id string, state *stored.Deployment, isDown bool) {
	if !isDown {
		state.DownTime = nil
	} else if state.DownTime == nil {
		state.DownTime = timestamppb.New(t.Now)
		outages.Set(t.Tx, noticeDue(state), id)
	}
}

func noticeDue(state *stored.Deployment) time.Time {
	times := []time.Time{state.DownTime.AsTime().Add(downPatience), state.DownToldTime.AsTime().Add(downPause)}
	return slices.MaxFunc(times, time.Time.Compare)
}

// tellOfOutage notifies once of an outage that has lasted.
func tellOfOutage(t txn.Txn, id string) {
	record := t.Records.Get(id)
	state := State(t.Tx, id)
	if record == nil || state.GetDownTime() == nil || state.DownToldTime.AsTime().After(state.DownTime.AsTime()) {
		return
	}
	if due := noticeDue(state); t.Now.Before(due) { // The timer is that of an earlier outage.
		outages.Set(t.Tx, due, id)
		return
	}
	amend(t, id, func(state *stored.Deployment) { state.DownToldTime = timestamppb.New(t.Now) })
	workloads := cmp.Or(text.List(state.Readiness.GetDown(), 500), "it")
	message := fmt.Sprintf("since %s, no pod is available for %s", wire.Stamp(state.DownTime.AsTime()), workloads)
	notifyOf(t, record, notify.Down, id+" is down", message)
}
