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
	"github.com/fleetlane/fleetlane/internal/change/product"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/oci/image"
)

// Missing is what a place holds when there is nothing there.
const Missing = "missing"

// Observation is one look at an install.
type Observation struct {
	At time.Time
	// Problem says why nothing was seen. The fields below are then empty.
	Problem string
	// Running is the oldest version of the record's images, since the install has not reached any newer.
	Running version.Version
	// Mismatch is set in its place if the install runs no version of its product.
	Mismatch *pb.Mismatch
	// Places has what only an action should change, such as each workload's images, by where it was seen.
	Places map[string]string
	// Containers has the images of all its containers.
	Containers []string
	// Restored has, for a place that was put back as it once was, what it held at that time.
	Restored map[string]string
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
	o := Observation{
		At:         at,
		Places:     seen.GetFacts(),
		Containers: containersOf(seen),
		Restored:   seen.GetRestoredFacts(),
		Readiness:  seen.GetReadiness(),
		Probe:      seen.GetProbe(),
	}
	if !o.Gone() { // An earlier release's operator names its last Roll then.
		o.Running = version.Of(seen.GetRunning())
		o.Mismatch = seen.GetMismatch()
	}
	return o
}

// containersOf falls back on the workloads' own images, which are all that an earlier release's operator tells.
func containersOf(seen *pb.ObserveResponse) (images []string) {
	if len(seen.GetImages()) > 0 {
		return seen.Images
	}
	for _, held := range seen.GetFacts() {
		if held != Missing && !strings.HasPrefix(held, "revision ") {
			images = append(images, strings.Fields(held)...)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(images)))
}

// Gone reports whether places were looked at, and all are missing.
func (o Observation) Gone() bool {
	present := func(held string) bool { return held != Missing }
	return len(o.Places) > 0 && !slices.ContainsFunc(slices.Collect(maps.Values(o.Places)), present)
}

// Down reports whether a workload has no available pod, or is missing.
func (o Observation) Down() bool {
	r := o.Readiness
	// An earlier release's operator only counts the pods.
	return len(r.GetDown()) > 0 || r != nil && r.ReadyPods == 0 && (r.WantedPods > 0 || o.Gone())
}

// Images returns each image of the repositories that a place holds, as a version of its own.
// For an install that runs no version of its product whole, it returns those that it runs a part of.
func (o Observation) Images(repositories []string) (seen []version.Version) {
	for _, tag := range product.Parts(o.Mismatch) {
		seen = append(seen, version.Named(tag))
	}
	for _, place := range slices.Sorted(maps.Keys(o.Places)) {
		for _, ref := range image.ParseAll(strings.Fields(o.Places[place])) {
			if slices.ContainsFunc(repositories, ref.In) {
				seen = append(seen, version.OfImages(ref))
			}
		}
	}
	return seen
}

// Has reports whether any part of the install runs a version, going by its name.
func (o Observation) Has(v version.Version, repositories []string) bool {
	return v.Tag != "" && slices.ContainsFunc(append(o.Images(repositories), o.Running), v.SameName)
}

// MixedTags returns the tags that were seen of the repositories, if they are not all the same.
func (o Observation) MixedTags(repositories []string) (tags []string) {
	for _, seen := range o.Images(repositories) {
		if seen.Tag != "" && !slices.Contains(tags, seen.Tag) {
			tags = append(tags, seen.Tag)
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
		was := earlier.Places[place]
		if now, ok := o.Places[place]; ok && now != was && o.Restored[place] != was {
			changes = append(changes, fmt.Sprintf("%s went from %s to %s", place, was, now))
		}
	}
	// A webhook may have taken the tag away.
	if expected.Tag != "" && o.Running.Tag != "" && !o.Running.SameName(expected) {
		changes = append(
			changes,
			fmt.Sprintf("it runs %s, and its last Roll left it on %s", o.Running.Tag, expected.Tag),
		)
	}
	if expected.Tag != "" && o.Mismatch != nil {
		changes = append(
			changes,
			fmt.Sprintf("its last Roll left it on %s, and %s", expected.Tag, product.Explain(o.Mismatch)),
		)
	}
	return strings.Join(changes, "; ")
}

// Baseline returns what later looks are held against: the earlier look's places, and those that only o has.
func (o Observation) Baseline(earlier Observation) map[string]string {
	places := maps.Clone(o.Places)
	for place, was := range earlier.Places {
		if _, ok := places[place]; ok && o.Restored[place] != was {
			places[place] = was
		}
	}
	return places
}
