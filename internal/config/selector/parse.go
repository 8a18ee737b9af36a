package selector

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// The limits of a selector.
const (
	maxText  = 64 << 10
	maxTerms = 40
	// maxPatterns bounds the values of one term that hold a star. Each is tried on every install.
	maxPatterns = 20
)

// termText matches NAME=VALUE, NAME!=VALUE, NAME in (A,B) and NAME notin (A,B). An equals sign has
// spaces after it only if it has some before it, so that an empty value does not take the next word.
var termText = regexp.MustCompile(
	`([^\s,=!()<>~;&|"']+)(?:\s*(!=)\s*([^\s,=()]*)|(?:\s+==?\s*|==?)([^\s,]*)|\s+(?i:(in|notin))\s*\(([^()]*)\))`,
)

// foreignSyntax matches what other query languages put in a value: quotes, and further terms after their own separators.
var foreignSyntax = regexp.MustCompile(`^[=~<>"'(]|[;&|].*=`)

// Split returns the terms in a text, and the other words. Commas and white space part them.
func Split(text string) (terms, words []string) {
	isSeparator := func(r rune) bool { return r == ',' || unicode.IsSpace(r) }
	return termText.FindAllString(text, -1), strings.FieldsFunc(termText.ReplaceAllString(text, " "), isSeparator)
}

// Parse reads a selector. The empty one and * select all.
func Parse(text string) (Selector, error) {
	if len(text) > maxText {
		return Selector{}, fmt.Errorf("a selector may have at most %d KiB", maxText>>10)
	}
	terms, words := Split(text)
	for _, word := range words {
		if word != "*" {
			return Selector{}, fmt.Errorf("%.100q is no selector, because of %.50q; %w", text, word, errGrammar)
		}
	}
	return Of(nil, terms)
}

// ParseStatic is like [Parse], for a choice that must not change with how installs fare.
func ParseStatic(text string) (Selector, error) {
	s, err := Parse(text)
	if err == nil && s.NeedsSight() {
		return Selector{}, errors.New("only labels, @id and @operator can be used here, and not what installs run")
	}
	return s, err
}

var errGrammar = errors.New("write terms as in ring=canary, region!=eu, @version=1.8.* or @id in (harbour,meadow)")

// Of returns the selector for names with one value each, and further terms.
func Of(equal map[string]string, terms []string) (s Selector, err error) {
	if len(equal)+len(terms) > maxTerms {
		return s, fmt.Errorf("a selector may have at most %d terms", maxTerms)
	}
	for _, name := range slices.Sorted(maps.Keys(equal)) {
		t, err := newTerm(name, []string{equal[name]})
		if err != nil {
			return Selector{}, err
		}
		s.terms = append(s.terms, t)
	}
	given := map[string]bool{}
	for _, text := range terms {
		t, err := parseTerm(text)
		if err != nil {
			return Selector{}, err
		}
		// An install has several flags and images, but one of anything else.
		name, _, isEquality := Equality(text)
		if isEquality && given[name] {
			return Selector{}, fmt.Errorf("%.50s cannot have two values at once; write %[1]s in (A,B)", name)
		}
		given[name] = isEquality
		s.terms = append(s.terms, t)
	}
	return s, nil
}

// Equality returns the parts of a term that only gives a label one value.
func Equality(term string) (name, value string, ok bool) {
	match := termText.FindStringSubmatch(term)
	if match == nil || match[2]+match[5] != "" || strings.HasPrefix(match[1], "@") {
		return "", "", false
	}
	return match[1], match[4], true
}

// ForLabel returns the term that selects a label's value.
func ForLabel(name, value string) string {
	if strings.ContainsFunc(value, unicode.IsSpace) || foreignSyntax.MatchString(value) {
		return name + " in (" + value + ")"
	}
	return name + "=" + value
}

func parseTerm(text string) (term, error) {
	match := termText.FindStringSubmatch(text)
	if match == nil || match[0] != strings.TrimSpace(text) || len(text) > maxText ||
		foreignSyntax.MatchString(match[3]+match[4]) {
		return term{}, fmt.Errorf("%.100q is no term of a selector; %w", text, errGrammar)
	}
	values := []string{match[3] + match[4]}
	if isList := match[5] != ""; isList {
		values = strings.Split(match[6], ",")
	}
	t, err := newTerm(match[1], values)
	t.not = match[2] != "" || strings.EqualFold(match[5], "notin")
	return t, err
}
