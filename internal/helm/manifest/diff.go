package manifest

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fleetlane/fleetlane/internal/text"
)

// maxFields and maxValue bound what is said of one resource.
const maxFields, maxValue = 20, 120

// Difference returns a sentence for each resource that is created, changed or dropped.
// public has the names of further values that may be shown, in which * stands for any text.
func Difference(before, after Resources, public []string) (sentences []string) {
	for _, r := range after.Sorted() {
		old, existed := before[r.String()]
		if !existed {
			sentences = append(sentences, fmt.Sprintf("Helm creates %s.", r))
		} else if changes := changedFields(old, r, public); len(changes) > 0 {
			sentences = append(sentences, fmt.Sprintf("Helm changes %s: %s.", r, strings.Join(changes, "; ")))
		}
	}
	for _, r := range before.Sorted() {
		if _, stays := after[r.String()]; !stays && r.Kept() {
			sentences = append(sentences, fmt.Sprintf("The chart drops %s, and Helm keeps it.", r))
		} else if !stays {
			sentences = append(sentences, fmt.Sprintf("Warning: Helm deletes %s.", r))
		}
	}
	return sentences
}

func changedFields(before, after Resource, public []string) (changes []string) {
	paths := slices.Concat(slices.Collect(maps.Keys(before.fields)), slices.Collect(maps.Keys(after.fields)))
	slices.Sort(paths)
	paths = slices.DeleteFunc(
		slices.Compact(paths),
		func(path string) bool { return before.fields[path] == after.fields[path] },
	)
	for i, path := range paths {
		if i == maxFields {
			return append(changes, fmt.Sprintf("and %d more", len(paths)-i))
		}
		from, to := contrast(before.field(path, public), after.field(path, public))
		if from == hidden && to == hidden || after.Kind == "secret" {
			changes = append(changes, after.label(path)+" "+hidden)
		} else {
			changes = append(changes, after.label(path)+" "+clip(from)+" -> "+clip(to))
		}
	}
	return changes
}

func clip(value string) string { return text.Clip(text.Line(value), maxValue) }

// label returns a field's path and, for an environment variable, its name.
func (r Resource) label(path string) string {
	if variable := r.variable(path); variable != "" {
		return path + " (" + clip(variable) + ")"
	}
	return path
}

// contrast returns what may be shown of two values. Of texts with several lines, such as files, it leaves out the lines that both have.
func contrast(before, after field) (from, to string) {
	if !strings.Contains(before.text+after.text, "\n") {
		return before.show(), after.show()
	}
	return before.showLinesBeyond(after), after.showLinesBeyond(before)
}
