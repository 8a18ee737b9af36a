package manifest

import (
	"cmp"
	"strconv"
	"strings"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/text"
)

// These bound what is said of one resource.
const maxFields, maxPath, maxValue = 20, 400, 120

// Differences returns one for each resource that is created, changed or dropped.
// public has the names of further values that may be shown, in which * stands for any text.
func Differences(before, after Resources, public []string) (differences []*pb.Difference) {
	add := func(r Resource, kind pb.DifferenceKind) {
		differences = append(differences, &pb.Difference{Subject: r.Among(before, after), Kind: kind})
	}
	for _, r := range after.Sorted() {
		old, existed := before[r.ID]
		if !existed {
			add(r, pb.DifferenceKind_DIFFERENCE_KIND_CREATED)
		} else if change := changeOf(old, r, public); len(change.Fields) > 0 {
			change.Subject = r.Among(before, after)
			differences = append(differences, change)
		}
	}
	for _, r := range before.Sorted() {
		if _, stays := after[r.ID]; !stays && r.Kept() {
			add(r, pb.DifferenceKind_DIFFERENCE_KIND_KEPT)
		} else if !stays {
			add(r, pb.DifferenceKind_DIFFERENCE_KIND_DELETED)
		}
	}
	return differences
}

func changeOf(before, after Resource, public []string) *pb.Difference {
	changes := before.outline().changesTo(after.outline())
	difference := &pb.Difference{
		Kind:          pb.DifferenceKind_DIFFERENCE_KIND_CHANGED,
		OmittedFields: int32(max(len(changes)-maxFields, 0)),
	}
	for _, c := range changes[:min(len(changes), maxFields)] {
		field := &pb.FieldDifference{Path: text.Clip(text.Line(c.shown().path), maxPath)}
		field.Variable = clip(cmp.Or(after.variable(c.after.path), before.variable(c.before.path)))
		from, to := contrast(before.field(c.before, public), after.field(c.after, public))
		if c.reordered {
			from, to = "(one order)", "(another order)"
		}
		field.Hidden = from == hidden && to == hidden || after.Kind == "secret"
		if !field.Hidden {
			field.From = clip(from)
			field.To = clip(to)
		}
		difference.Fields = append(difference.Fields, field)
	}
	return difference
}

func clip(value string) string { return text.Clip(text.Line(value), maxValue) }

// contrast returns what may be shown of two values. Of texts with several lines, such as files, it leaves out the lines that both have.
func contrast(before, after field) (from, to string) {
	if strings.Contains(before.text+after.text, "\n") {
		return before.showLinesBeyond(after), after.showLinesBeyond(before)
	}
	from, to = before.show(), after.show()
	switch {
	case from != to || from == hidden || before.isText == after.isText:
	case before.isText: // Only the type differs.
		from = strconv.Quote(from)
	default:
		to = strconv.Quote(to)
	}
	return from, to
}

// Conceal hides the values of all fields but images. It is for a release with values from Secrets, which a chart may
// put anywhere and in any form. Hiding only what equals such a value would let a record try guesses at it.
func Conceal(differences []*pb.Difference) {
	for _, d := range differences {
		for _, field := range d.Fields {
			if !strings.HasSuffix(field.Path, ".image") {
				field.Hidden = true
				field.From, field.To = "", ""
			}
		}
	}
}
