package manifest

import (
	"maps"
	"slices"
	"strings"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/text"
)

// maxFields and maxValue bound what is said of one resource.
const maxFields, maxValue = 20, 120

// Differences returns one for each resource that is created, changed or dropped.
// public has the names of further values that may be shown, in which * stands for any text.
func Differences(before, after Resources, public []string) (differences []*pb.Difference) {
	add := func(r Resource, kind pb.DifferenceKind) {
		differences = append(differences, &pb.Difference{Subject: r.String(), Kind: kind})
	}
	for _, r := range after.Sorted() {
		old, existed := before[r.String()]
		if !existed {
			add(r, pb.DifferenceKind_DIFFERENCE_KIND_CREATED)
		} else if change := changeOf(old, r, public); len(change.Fields) > 0 {
			differences = append(differences, change)
		}
	}
	for _, r := range before.Sorted() {
		if _, stays := after[r.String()]; !stays && r.Kept() {
			add(r, pb.DifferenceKind_DIFFERENCE_KIND_KEPT)
		} else if !stays {
			add(r, pb.DifferenceKind_DIFFERENCE_KIND_DELETED)
		}
	}
	return differences
}

func changeOf(before, after Resource, public []string) *pb.Difference {
	paths := slices.Concat(slices.Collect(maps.Keys(before.fields)), slices.Collect(maps.Keys(after.fields)))
	slices.Sort(paths)
	paths = slices.DeleteFunc(
		slices.Compact(paths),
		func(path string) bool { return before.fields[path] == after.fields[path] },
	)
	change := &pb.Difference{
		Subject:       after.String(),
		Kind:          pb.DifferenceKind_DIFFERENCE_KIND_CHANGED,
		OmittedFields: int32(max(len(paths)-maxFields, 0)),
	}
	for _, path := range paths[:min(len(paths), maxFields)] {
		field := &pb.FieldDifference{Path: path, Variable: clip(after.variable(path))}
		from, to := contrast(before.field(path, public), after.field(path, public))
		field.Hidden = from == hidden && to == hidden || after.Kind == "secret"
		if !field.Hidden {
			field.From = clip(from)
			field.To = clip(to)
		}
		change.Fields = append(change.Fields, field)
	}
	return change
}

func clip(value string) string { return text.Clip(text.Line(value), maxValue) }

// contrast returns what may be shown of two values. Of texts with several lines, such as files, it leaves out the lines that both have.
func contrast(before, after field) (from, to string) {
	if !strings.Contains(before.text+after.text, "\n") {
		return before.show(), after.show()
	}
	return before.showLinesBeyond(after), after.showLinesBeyond(before)
}
