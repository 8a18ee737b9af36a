package plan

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/product"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/text"
)

// Note is something that an approver should know.
type Note struct {
	Text string
	// Difference is set if the text is only the sentence for that.
	Difference *pb.Difference
}

// Warns reports whether the note is of something that may do harm.
func (n Note) Warns() bool { return isWarning(n.Text) }

func isWarning(note string) bool { return strings.HasPrefix(note, "Warning:") }

// WarningsFirst orders notes.
func WarningsFirst(a, b Note) int {
	switch {
	case a.Warns() == b.Warns():
		return 0
	case a.Warns():
		return -1
	}
	return 1
}

// NotesOf pairs each text with the difference that it is the sentence for, if there is one.
func NotesOf(texts []string, differences []*pb.Difference) (notes []Note) {
	bySentence := map[string]*pb.Difference{}
	for _, d := range differences {
		bySentence[Sentence(d)] = d
	}
	for _, sentence := range texts {
		notes = append(notes, Note{Text: sentence, Difference: bySentence[sentence]})
	}
	return notes
}

// AddDifference gives a plan a difference, and its sentence as a note.
func AddDifference(p *pb.Plan, d *pb.Difference) {
	p.Differences = append(p.Differences, d)
	p.Notes = append(p.Notes, Sentence(d))
}

// Sentence says a difference in words. Remote operators of other releases write these too, so the wording stays.
func Sentence(d *pb.Difference) string {
	var changes []string
	for _, field := range d.Fields {
		if field.Hidden {
			changes = append(changes, Label(field)+" (hidden)")
		} else {
			changes = append(changes, Label(field)+" "+field.From+" -> "+field.To)
		}
	}
	if d.OmittedFields > 0 {
		changes = append(changes, fmt.Sprintf("and %d more", d.OmittedFields))
	}
	switch d.Kind {
	case pb.DifferenceKind_DIFFERENCE_KIND_CREATED:
		return fmt.Sprintf("Helm creates %s.", d.Subject)
	case pb.DifferenceKind_DIFFERENCE_KIND_DELETED:
		return fmt.Sprintf("Warning: Helm deletes %s.", d.Subject)
	case pb.DifferenceKind_DIFFERENCE_KIND_KEPT:
		return fmt.Sprintf("The chart drops %s, and Helm keeps it.", d.Subject)
	case pb.DifferenceKind_DIFFERENCE_KIND_COMMITTED:
		if len(d.Fields) == 1 {
			return fmt.Sprintf("The commit changes %s: %s -> %s.", d.Fields[0].Path, d.Fields[0].From, d.Fields[0].To)
		}
	}
	return fmt.Sprintf("Helm changes %s: %s.", d.Subject, strings.Join(changes, "; "))
}

// Label returns a field's path and, for an environment variable, its name.
func Label(field *pb.FieldDifference) string {
	if field.Variable == "" {
		return field.Path
	}
	return field.Path + " (" + field.Variable + ")"
}

// Remarks returns what the approver of a release should know of a member's plan: what it commits, its migration, and its notes.
func Remarks(p *pb.Plan) (remarks []Note) {
	for _, step := range Forward(p) {
		remarks = append(remarks, committed(step.GetCommitValues())...)
		switch job := step.GetRunJob(); {
		case job == nil:
		case kind.Of(p) == kind.Job:
			remarks = append(remarks, Note{Text: "It runs a copy of " + job.Template + "."})
		case kind.Of(p) == kind.Retire:
			remarks = append(
				remarks,
				Note{Text: "It first runs a copy of " + job.Template + ", and stops if that fails."},
			)
		case step.Destructive:
			remarks = append(
				remarks,
				Note{Text: "It first runs the migration " + job.Template + ", which is irreversible."},
			)
		default:
			remarks = append(remarks, Note{Text: "It first runs the migration " + job.Template + "."})
		}
	}
	return append(remarks, NotesOf(p.GetNotes(), p.GetDifferences())...)
}

// committed returns a note for each value that a commit changes. The commit may be nil.
func committed(commit *pb.CommitValues) (notes []Note) {
	for _, value := range commit.GetValues() {
		if value.From == value.To {
			continue
		}
		d := &pb.Difference{
			Subject: commit.File,
			Kind:    pb.DifferenceKind_DIFFERENCE_KIND_COMMITTED,
			Fields:  []*pb.FieldDifference{{Path: value.Path, From: value.From, To: value.To}},
		}
		notes = append(notes, Note{Text: Sentence(d), Difference: d})
	}
	return notes
}

// Downgrade returns the note for a Roll that leaves a newer version.
func Downgrade(from version.Version) string { return "This is a downgrade, from " + from.Tag + "." }

// Summarize shortens a plan's notes so that it has at most size bytes, if its steps leave room. Warnings come first.
func Summarize(p *pb.Plan, size int) {
	const shortest, overhead = 120, 16
	warnings := slices.DeleteFunc(slices.Clone(p.Notes), func(note string) bool { return !isWarning(note) })
	notes := append(warnings, slices.DeleteFunc(p.Notes, isWarning)...)
	p.Notes = nil
	p.Differences = nil
	if p.Product != nil {
		p.Product.Notes = product.FitNotes(p.Product.Notes, size/16)
	}
	room := max(size-proto.Size(p)-4*shortest, 0)
	kept := min(len(notes), room/(shortest+overhead))
	shortened := 0
	for i, note := range notes[:kept] {
		summary := text.Clip(note, room/(kept-i)-overhead)
		room -= len(summary) + overhead
		p.Notes = append(p.Notes, summary)
		if summary != note {
			shortened++
		}
	}
	p.Notes = slices.Insert(p.Notes, 0, fmt.Sprintf("Warning: the plan is too large to show whole. Of its %d notes, "+
		"%d are cut short and %d are left out. Its steps, with every deletion, are complete.",
		len(notes), shortened, len(notes)-kept))
}
