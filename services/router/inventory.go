package router

import (
	"cmp"
	"strings"
	"time"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/observe"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/config/keyring"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/services/router/internal/routing"
	"github.com/fleetlane/fleetlane/wire"
)

func (t txn) receiveInventory(delivery *pb.Delivery) routing.Verdict {
	report, err := wire.ParseInventory(delivery.Body)
	if err != nil {
		return routing.Refuse("", "malformed", "an inventory report cannot be read: %v", err)
	}
	record := t.records.Recent(report.Deployment)
	if record == nil && t.inGrace(report.Deployment) {
		return t.park(report.Deployment, delivery)
	}
	signer := delivery.Signer
	// A secret that exists only for reports speaks for all, since a report opens no action.
	reportSecret := record != nil && signer.Deployment == "" && signer.Key != keyring.Fleet
	if v := t.authorize(report.Deployment, record, signer); v.Decided() && !reportSecret {
		return v
	}
	t.heard(record.ID, delivery, report.PlatformVersion, "")
	return routing.Verdict{
		Disposition: pb.Disposition_DISPOSITION_ACCEPTED,
		Deployment:  record.ID,
		Message:     "noted in the inventory",
	}
}

// heard notes an authorised sign of life.
func (t txn) heard(deployment string, delivery *pb.Delivery, reported, announced string) {
	t.amendDeployment(deployment, func(state *stored.Deployment) {
		if t.unparking && delivery.ReceiveTime.AsTime().Before(state.LastHeardTime.AsTime()) {
			return // A later delivery has overtaken it.
		}
		state.LastHeardTime = delivery.ReceiveTime
		state.ReportedVersion = cmp.Or(text.Clip(reported, 200), state.ReportedVersion)
		state.AnnouncedTag = cmp.Or(announced, state.AnnouncedTag)
		state.SilenceTold = false
		if reported != "" {
			state.ReportTime = delivery.ReceiveTime
		}
	})
}

// shown returns what a deployment is shown to run. No decision rests on it.
func shown(state *stored.Deployment) version.Version {
	tag, _, _ := strings.Cut(cmp.Or(state.GetRunning().GetTag(), state.GetReportedVersion()), "+")
	return version.Named(tag)
}

// lastLook returns what the executor last saw of a deployment.
func lastLook(state *stored.Deployment) observe.Observation {
	return observe.Observation{
		At:        state.GetLookTime().AsTime(),
		Running:   version.Of(state.GetRunning()),
		Places:    state.GetFacts(),
		Readiness: state.GetReadiness(),
	}
}

// mixedTags returns the tags of the record's images in the last look, if they are not all the same.
func mixedTags(record *fleet.Record, state *stored.Deployment) []string {
	return lastLook(state).MixedTags(record.Repositories())
}

func drifted(record *fleet.Record, state *stored.Deployment) bool {
	if mixedTags(record, state) != nil {
		return true
	}
	if shown(state).Contradicts(record.Pin()) || state.GetOutsideChange() != "" {
		return true
	}
	// Without an executor that sees, only the instance can say that a Roll did not take.
	reportedSince := state.GetReportTime().AsTime().After(state.GetLastRunTime().AsTime())
	return reportedSince && !record.Executor.Abilities().Observe &&
		version.Of(state.Running).Contradicts(version.Named(state.ReportedVersion))
}

// lastHeard counts the silence of an instance that was never heard from the given start.
func lastHeard(state *stored.Deployment, started time.Time) time.Time {
	if heard := state.GetLastHeardTime(); heard != nil {
		return heard.AsTime()
	}
	return started
}

func silent(record *fleet.Record, state *stored.Deployment, started, now time.Time) bool {
	return record.SilentAfter > 0 && now.Sub(lastHeard(state, started)) > record.SilentAfter
}
