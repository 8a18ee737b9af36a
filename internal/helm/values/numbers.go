package values

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// A whole number reaches a chart as an integer if it was given with --set, and as a float if it was in a
// file. Templates tell them apart: a float of a million prints as 1e+06. A release stores both alike, so
// what it was can only be told from what was rendered.

// exponentFrom is the size from which a template prints a float with an exponent.
const exponentFrom = 1_000_000

// Number is a whole number among a release's values.
type Number struct {
	Path  string
	Value int64
}

// Numbers returns the whole numbers of a tree that --set can give, in the order of their paths.
func Numbers(tree map[string]any) (numbers []Number) {
	leaves := Leaves(tree)
	for _, path := range slices.Sorted(maps.Keys(leaves)) {
		number, _ := leaves[path].(json.Number)
		value, err := number.Int64()
		if err == nil && !unsettable.MatchString(path) {
			numbers = append(numbers, Number{path, value})
		}
	}
	return numbers
}

// unsettable matches a path with an empty name or a control character.
var unsettable = regexp.MustCompile(`""|\pC`)

// Within reports whether the number is one of some values, which are given by their paths, or is in a list among them.
func (n Number) Within(byPath map[string]any) bool {
	list, _, _ := strings.Cut(n.Path, "[")
	_, found := byPath[list]
	return found
}

// Large reports whether the number prints differently as a float.
func (n Number) Large() bool { return n.Value >= exponentFrom || n.Value <= -exponentFrom }

// Spellings reports whether a rendered text has the number as an integer prints, and as a float does.
func (n Number) Spellings(rendered string) (integer, float bool) {
	return strings.Contains(rendered, fmt.Sprint(n.Value)), strings.Contains(rendered, fmt.Sprint(float64(n.Value)))
}

// Flag returns the argument that gives Helm the number as an integer.
func (n Number) Flag() string { return fmt.Sprintf("--set=%s=%d", n.Path, n.Value) }

// notInYAML matches what JSON leaves as it is, and YAML refuses or takes for a line break.
var notInYAML = regexp.MustCompile(`[\x{7f}-\x{9f}\x{feff}\x{fffe}\x{ffff}]`)

// File returns a tree as a file of values for Helm.
func File(tree map[string]any) ([]byte, error) {
	encoded, err := json.Marshal(tree)
	return notInYAML.ReplaceAllFunc(encoded, func(character []byte) []byte {
		code, _ := utf8.DecodeRune(character)
		return fmt.Appendf(nil, `\u%04x`, code)
	}), err
}
