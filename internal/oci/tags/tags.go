// Package tags decides which image tags are releases, which of them a policy
// admits, and which is newest. Agents select with it, the router admits with it
// and the approver tells forwards from backwards with it, so they cannot disagree.
package tags

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
)

// Scheme is a way of reading tags as versions.
type Scheme string

const (
	// Semver is the default: SemVer 2, and the other shapes that popular images use.
	Semver Scheme = "semver"
	// MeshWeaver orders CI builds by run number, whatever version they are labelled with.
	MeshWeaver Scheme = "meshweaver"
)

// UnmarshalText reads a scheme in any letter case.
func (s *Scheme) UnmarshalText(text []byte) error {
	return choose(s, "versioning", text, Semver, MeshWeaver)
}

// Channel is how eagerly an install follows releases.
type Channel string

const (
	// Continuous takes every release that the pattern matches. Without a pattern it acts as Stable.
	Continuous Channel = "Continuous"
	// Stable takes no pre-releases and no CI builds.
	Stable Channel = "Stable"
	// Patch is like Stable, and keeps to the minor line that runs.
	Patch Channel = "Patch"
	// None takes nothing.
	None Channel = "None"
)

// UnmarshalText reads a channel in any letter case.
func (c *Channel) UnmarshalText(text []byte) error {
	return choose(c, "update policy", text, Continuous, Stable, Patch, None)
}

func choose[T ~string](into *T, what string, text []byte, choices ...T) error {
	for _, choice := range choices {
		if strings.EqualFold(strings.TrimSpace(string(text)), string(choice)) {
			*into = choice
			return nil
		}
	}
	return fmt.Errorf("%s %q is not one of %v", what, text, choices)
}

// Policy says which tags an install may move to.
type Policy struct {
	Scheme  Scheme
	Channel Channel
	// Pattern narrows the channel. It matches the whole tag in any case; * is any text and ? one character.
	Pattern string
	// RequireCIGreen drops builds marked "edge", which have not passed CI.
	RequireCIGreen bool
}

// Effective returns the channel that the policy acts as.
func (p Policy) Effective() Channel {
	if p.Channel == Continuous && strings.TrimSpace(p.Pattern) == "" {
		return Stable
	}
	return p.Channel
}

const edgeObjection = "it is an edge build, which has not passed CI"

// Admits reports whether the policy lets an install move to tag. Running is what that runs, or "" if
// this is not known.
func (p Policy) Admits(tag, running string) bool { return p.Objection(tag, running) == "" }

// Objection says why the policy does not admit a tag, or "".
func (p Policy) Objection(tag, running string) string {
	switch {
	case p.Channel == Patch:
		p.Channel = Stable
		return cmp.Or(p.Objection(tag, running), objectToLine(tag, running))
	case p.Channel != Stable && p.Channel != Continuous:
		return "the policy is None"
	case !p.matches(tag):
		return "it does not match the pattern"
	case p.Scheme == MeshWeaver:
		return p.objectToVersion(tag)
	}
	t, ok := parseShaped(tag)
	current, _ := parseShaped(running)
	isEdge := func(part token) bool { return part.word == "edge" }
	switch {
	case !ok || !Valid(tag):
		return "it is not a version"
	case platformPart.MatchString(tag) && t.variant != current.variant:
		return "it is an alias, or one platform's part of a release"
	case p.RequireCIGreen && slices.ContainsFunc(t.preRelease, isEdge):
		return edgeObjection
	case len(t.preRelease) > 0 && !buildsAlike(t, current, running) && !p.takesPreRelease(t.preRelease[0].word):
		return "it is a pre-release, which needs the policy Continuous and a pattern that names it"
	case len(t.numbers) == 1 && len(current.numbers) != 1, t.prefix != current.prefix && !p.patternHasWords():
		return "it does not have the shape of " + cmp.Or(running, "a version such as 1.2.3")
	case t.variant != "" && t.variant != current.variant && p.Effective() == Stable && !p.patternHasWords():
		return "it is a variant that neither runs nor is named by a pattern"
	}
	return ""
}

// objectToLine says why a tag is not known to be on the running tag's minor line, or "".
func objectToLine(tag, running string) string {
	t, _ := parseShaped(tag)
	current, _ := parseShaped(running)
	switch {
	case len(current.numbers) < 2:
		return "the policy is Patch, and it is not known which minor line runs"
	case len(t.numbers) < 2 || !slices.Equal(t.numbers[:2], current.numbers[:2]):
		return fmt.Sprintf(
			"the policy is Patch, and it is not on the line %d.%d",
			current.numbers[0],
			current.numbers[1],
		)
	}
	return ""
}

// buildsAlike reports whether what looks like a tag's pre-release is build metadata, as the
// running version has too. Helm spells 1.5.0+b9 as 1.5.0_b9.
func buildsAlike(t, current shaped, running string) bool {
	isBuild := func(t shaped) bool {
		return len(t.preRelease) > 0 && t.preRelease[0].separator == "_" &&
			slices.Contains([]string{"b", "ci", "main", "master"}, t.preRelease[0].word)
	}
	return isBuild(t) && (isBuild(current) || strings.Contains(running, "+"))
}

func (p Policy) pattern() string { return strings.ToLower(strings.TrimSpace(p.Pattern)) }

// globEscaper leaves only * and ? special in a pattern.
var globEscaper = strings.NewReplacer(`\`, `\\`, `[`, `\[`)

func (p Policy) matches(tag string) bool {
	glob := globEscaper.Replace(cmp.Or(p.pattern(), "*"))
	matched, _ := path.Match(glob, strings.ToLower(tag)) // A tag has no slash for * to stop at.
	return matched
}

var wordText = regexp.MustCompile(`[a-z]+`)

// patternWords leaves out the v of v1.*.
func (p Policy) patternWords() []string {
	return wordText.FindAllString(strings.TrimPrefix(p.pattern(), "v"), -1)
}

func (p Policy) patternHasWords() bool { return len(p.patternWords()) > 0 }

// namesVariant reports whether the pattern has a word of the tag's variant, or the tag has none.
func (p Policy) namesVariant(t shaped) bool {
	named := func(word string) bool { return strings.Contains(t.variant, word) }
	return t.variant == "" || slices.ContainsFunc(p.patternWords(), named)
}

// takesPreRelease reports whether the pattern names a pre-release's word, or like 2.* leaves all words open.
func (p Policy) takesPreRelease(word string) bool {
	return p.Effective() == Continuous && (!p.patternHasWords() || slices.Contains(p.patternWords(), word))
}

// Compare orders two versions, and reports false if they have no order.
// Under [MeshWeaver] it is not transitive, so never sort by it.
func (s Scheme) Compare(a, b string) (order int, known bool) {
	if s == MeshWeaver {
		return compareVersions(a, b)
	}
	return compareShaped(a, b)
}

// Newer reports whether a is known to be newer than b.
func (s Scheme) Newer(a, b string) bool {
	order, known := s.Compare(a, b)
	return known && order > 0
}

// Same reports whether two tags are one version, as v1.2.3 and 1.2.3 are.
func (s Scheme) Same(a, b string) bool {
	return a == b || s != MeshWeaver && strings.TrimPrefix(a, "v") == strings.TrimPrefix(b, "v")
}

// Doubt says why a move between two tags needs a person, or "" if it is known not to go back.
func (s Scheme) Doubt(from, to string) string {
	switch order, known := s.Compare(to, from); {
	case from == to:
		return ""
	case from == "":
		return "what it replaces has no tag to compare " + to + " with"
	case !known:
		return fmt.Sprintf("%s cannot be compared with %s, which it replaces", to, from)
	case order < 0:
		return "it goes back from " + from
	}
	return ""
}

var tagText = regexp.MustCompile(`^\w[\w.-]{0,127}$`)

// Valid reports whether a registry could hold tag.
func Valid(tag string) bool { return tagText.MatchString(tag) }
