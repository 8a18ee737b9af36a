package product

import (
	"fmt"
	"maps"
	"strings"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/oci/tags"
	"github.com/fleetlane/fleetlane/internal/text"
)

// How many bytes of notes are kept in each place. `fleetlane version show` has each version's whole.
const (
	planNotes    = 32 << 10
	releaseNotes = 64 << 10
	// shortestNote is the least that is worth showing of one version's.
	shortestNote = 80
)

// FitNotes shortens the longest notes until all fit about size bytes. If that is not enough, it keeps the newest.
func FitNotes(notes []*pb.VersionNotes, size int) (fitted []*pb.VersionNotes) {
	if surplus := len(notes) - size/shortestNote; surplus > 0 {
		omitted := fmt.Sprintf("The notes of this and %s are left out.", text.Count(surplus, "earlier version"))
		fitted = append(fitted, &pb.VersionNotes{Tag: notes[surplus].Tag, Text: omitted})
		notes = notes[surplus+1:]
	}
	longest := size
	for longest > shortestNote && sizeWithin(notes, longest) > size {
		longest = max(longest*3/4, shortestNote)
	}
	for _, n := range notes {
		fitted = append(fitted, &pb.VersionNotes{Tag: n.Tag, Text: text.Clip(n.Text, longest)})
	}
	return fitted
}

func sizeWithin(notes []*pb.VersionNotes, longest int) (size int) {
	for _, n := range notes {
		size += min(len(n.Text), longest)
	}
	return size
}

// MergeNotes returns those of several plans, oldest first. Where plans differ on a version, as
// those of a remote operator may, the first that has it counts.
func MergeNotes(scheme tags.Scheme, changes []*pb.ProductChange) (merged []*pb.VersionNotes) {
	byTag := map[string]*pb.VersionNotes{}
	for _, change := range changes {
		for _, n := range change.GetNotes() {
			if byTag[n.Tag] == nil {
				byTag[n.Tag] = n
			}
		}
	}
	for _, tag := range scheme.Sorted(maps.Keys(byTag)) {
		merged = append(merged, byTag[tag])
	}
	return FitNotes(merged, releaseNotes)
}

// JoinNotes returns notes as one text of about size bytes at most, each after its tag.
func JoinNotes(notes []*pb.VersionNotes, size int) string {
	var parts []string
	for _, n := range FitNotes(notes, size) {
		parts = append(parts, n.Tag+": "+strings.TrimSpace(n.Text))
	}
	return strings.Join(parts, "\n")
}
