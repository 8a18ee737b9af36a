package console

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/plan"
)

var (
	enumPrefix = regexp.MustCompile(`^(\w+_STATE|STEP_OUTCOME|DISPOSITION)_(UNSPECIFIED)?`)
	longHash   = regexp.MustCompile(`(sha256:[0-9a-f]{16})[0-9a-f]{48}\b`)
)

// word turns ACTION_STATE_AWAITING_APPROVAL into "awaiting approval".
func word(value fmt.Stringer) string {
	return strings.ToLower(strings.ReplaceAll(enumPrefix.ReplaceAllString(value.String(), ""), "_", " "))
}

func shortenHashes(s string) string { return longHash.ReplaceAllString(s, "$1…") }

// line is a line of a difference. Its mark is "-", "+" or none.
type line struct{ Mark, Text string }

func markLines(lines []string) (marked []line) {
	for _, text := range lines {
		if mark, rest, _ := strings.Cut(text, " "); mark == "-" || mark == "+" {
			marked = append(marked, line{mark, rest})
		} else {
			marked = append(marked, line{Text: text})
		}
	}
	return marked
}

// commandLines returns a step's command, without the lines that are shown as changes of images.
func commandLines(step *pb.Step) []line {
	lines := strings.Split(step.Command, "\n")
	if step.GetCommitValues() != nil {
		return markLines(lines)
	}
	for _, change := range plan.Changes(step) {
		lines = slices.DeleteFunc(lines, func(line string) bool { return line == change.String() })
	}
	return []line{{Text: strings.Join(lines, "\n")}}
}

// note is a plan's note: its text or, for fields that change, a heading and their lines.
type note struct {
	Text  string
	Lines []line
}

// notesOf returns a plan's notes, with the warnings first.
func notesOf(p *pb.Plan) []plan.Note {
	notes := plan.NotesOf(p.Notes, p.Differences)
	slices.SortStableFunc(notes, plan.WarningsFirst)
	return notes
}

// layOut arranges a note by its data. One that has none stays text.
func layOut(n plan.Note) note {
	d := n.Difference
	if len(d.GetFields()) == 0 {
		return note{Text: n.Text}
	}
	if field := d.Fields[0]; d.Kind == pb.DifferenceKind_DIFFERENCE_KIND_COMMITTED {
		return note{Text: "The commit changes " + field.Path, Lines: []line{{"-", field.From}, {"+", field.To}}}
	}
	laid := note{Text: "Helm changes " + d.Subject}
	for _, field := range d.Fields {
		if field.Hidden {
			laid.Lines = append(laid.Lines, line{Text: plan.Label(field) + " (hidden)"})
		} else {
			laid.Lines = append(laid.Lines, line{Text: plan.Label(field)}, line{"-", field.From}, line{"+", field.To})
		}
	}
	if d.OmittedFields > 0 {
		laid.Lines = append(laid.Lines, line{Text: fmt.Sprintf("and %d more", d.OmittedFields)})
	}
	return laid
}
