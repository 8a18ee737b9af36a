// Package observe is what an install was seen to run, and how well, and when, and the verdicts that follow from that.
// It is pure. An observation can be partial, mixed, absent or old, and says so.
package observe

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/oci/image"
)

// Observation is one look at an install.
type Observation struct {
	At time.Time
	// Problem says why nothing was seen. The fields below are then empty.
	Problem string
	// Running is the oldest version of the record's images, since the install has not reached any newer.
	Running version.Version
	// Places has what only an action should change, such as each workload's images, by where it was seen.
	Places map[string]string
	// Readiness is nil where the executor cannot see pods.
	Readiness *pb.Readiness
	// Probe is nil unless a soak has asked.
	Probe *pb.Probe
}

// Of returns what an operator has answered, or that it has not.
func Of(seen *pb.ObserveResponse, problem error, at time.Time) Observation {
	if problem != nil {
		return Observation{At: at, Problem: status.Convert(problem).Message()}
	}
	return Observation{
		At:        at,
		Running:   version.Of(seen.GetRunning()),
		Places:    seen.GetFacts(),
		Readiness: seen.GetReadiness(),
		Probe:     seen.GetProbe(),
	}
}

// MixedTags returns the tags that were seen of the repositories, if they are not all the same.
func (o Observation) MixedTags(repositories []string) (tags []string) {
	for _, place := range o.Places {
		for _, ref := range image.ParseAll(strings.Fields(place)) {
			if slices.ContainsFunc(repositories, ref.In) && ref.Tag != "" && !slices.Contains(tags, ref.Tag) {
				tags = append(tags, ref.Tag)
			}
		}
	}
	if len(tags) < 2 {
		return nil
	}
	slices.Sort(tags)
	return tags
}

// ChangedSince says how o differs from an earlier look, or returns "". No action may have run between the two.
// A place that only one of them has does not count: the record has been edited. The first look after
// a Roll has no earlier one, and is held against the version that the Roll was expected to leave.
func (o Observation) ChangedSince(earlier Observation, expected version.Version) string {
	var changes []string
	for _, place := range slices.Sorted(maps.Keys(earlier.Places)) {
		if now, ok := o.Places[place]; ok && now != earlier.Places[place] {
			changes = append(changes, fmt.Sprintf("%s went from %s to %s", place, earlier.Places[place], now))
		}
	}
	// A webhook may have taken the tag away.
	if expected.Tag != "" && o.Running.Tag != "" && !o.Running.SameName(expected) {
		changes = append(
			changes,
			fmt.Sprintf("it runs %s, and its last Roll left it on %s", o.Running.Tag, expected.Tag),
		)
	}
	return strings.Join(changes, "; ")
}
