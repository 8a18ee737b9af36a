package routing

import (
	"slices"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
)

// Overtaken returns the open Rolls that the finished Roll supersedes. A Retire supersedes all. revertedTag
// gives the tag that an action takes back as a member of a revert, or "".
func Overtaken(
	finished *pb.Action,
	open []*pb.Action,
	record *fleet.Record,
	revertedTag func(*pb.Action) string,
) (older []*pb.Action) {
	if kind.TraitsOf(finished).Removes {
		return slices.DeleteFunc(slices.Clone(open), func(a *pb.Action) bool {
			return a.Id == finished.Id || a.DryRun || a.State == action.Running
		})
	}
	if !kind.TraitsOf(finished).MovesVersion {
		return nil
	}
	for _, a := range open {
		if !kind.TraitsOf(a).MovesVersion || a.DryRun || a.State == action.Running {
			continue
		}
		reverted := revertedTag(a)
		twiceReverted := reverted != "" && finished.Release != a.Release &&
			version.Named(reverted).SameName(version.Named(revertedTag(finished)))
		if twiceReverted ||
			!version.Tagged(a).SameName(version.Tagged(finished)) && overtakes(finished, a, record, reverted) {
			older = append(older, a)
		}
	}
	return older
}

func overtakes(finished, a *pb.Action, record *fleet.Record, reverted string) bool {
	if reverted != "" {
		return !version.Tagged(
			finished,
		).SameName(
			version.Named(reverted),
		) // The install has left that tag in another way.
	}
	order, ordered := record.Order().Compare(version.Tagged(finished), version.Tagged(a))
	if !ordered {
		return a.CreateTime.AsTime().Before(finished.CreateTime.AsTime())
	}
	wayBackFromIt := !action.Routed(a) && a.CreateTime.AsTime().After(finished.StartTime.AsTime())
	return order > 0 && !wayBackFromIt
}

// Outdated returns the waiting routed Rolls that a newer announcement supersedes, unless they have a vote.
func Outdated(newer *pb.Action, open []*pb.Action, record *fleet.Record) (older []*pb.Action) {
	if !action.Routed(newer) {
		return nil
	}
	for _, a := range open {
		waitsAlone := action.Routed(a) && a.Release == "" && a.State == action.Awaiting
		if waitsAlone && record.Order().Newer(version.Tagged(newer), version.Tagged(a)) {
			older = append(older, a)
		}
	}
	return older
}
