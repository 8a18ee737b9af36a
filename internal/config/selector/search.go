package selector

import (
	"regexp"
	"strings"
)

var (
	versionLike = regexp.MustCompile(`^(?i)v?\d+\.(\d|\*)`)
	// unwritable matches what a value of @id or @version cannot hold.
	unwritable = regexp.MustCompile(`[\s,=<>~^?()|"';&]+`)
)

// ForVersion returns the term that selects the installs on a version, or on none that is known.
func ForVersion(tag string) string {
	if tag == "" {
		return byFlag + "=no-version"
	}
	return byVersion + "=" + unwritable.ReplaceAllString(tag, "*")
}

// ForIDs returns the term that selects these installs.
func ForIDs(ids []string) string { return byID + " in (" + strings.Join(ids, ",") + ")" }

// FromSearch returns the selector that somebody means who has typed terms, and words that are none.
// Such a word is a version if it looks like one or isVersion says so, and else a part of an id.
func FromSearch(typed string, isVersion func(word string) bool) string {
	terms, words := Split(typed)
	for _, word := range words {
		switch {
		case word == "*":
		case versionLike.MatchString(word), isVersion(word):
			terms = append(terms, ForVersion(word))
		case strings.ContainsAny(word, "@=!<>~()|&;\"'"): // It was meant as a term, and [Parse] says what is wrong.
			terms = append(terms, word)
		default:
			terms = append(terms, byID+"=*"+word+"*")
		}
	}
	return strings.Join(terms, ",")
}

// FlagTerms returns a term for each flag.
func FlagTerms() (terms []string) {
	for _, name := range flagNames {
		terms = append(terms, byFlag+"="+name)
	}
	return terms
}
