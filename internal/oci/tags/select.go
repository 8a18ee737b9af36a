package tags

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Standing says whether the registry lists the installed version.
type Standing string

// An installed version is Indeterminate when it does not parse or the registry lists no release.
const (
	Resolved      Standing = "Resolved"
	Withdrawn     Standing = "Withdrawn"
	Indeterminate Standing = "Indeterminate"
)

// Selection is what a policy makes of a registry's tags. Lists are newest first.
type Selection struct {
	// Eligible are the tags that the policy admits.
	Eligible []string
	// Candidates are the tags to move to.
	Candidates []string
	Installed  Standing
	// Recovery is true when the installed version was withdrawn and nothing is
	// newer, so that older tags are candidates.
	Recovery bool
}

// Select chooses among the listed tags for an install that runs installed. A
// listing may lag, so a caller confirms Withdrawn with the registry before it acts on that.
func (p Policy) Select(listed []string, installed string) Selection {
	choose := p.selectShaped
	if p.Scheme == MeshWeaver {
		choose = p.selectVersions
	}
	selection := choose(listed, installed)
	if len(selection.Candidates) == 0 && selection.Installed == Withdrawn {
		selection.Candidates = selection.Eligible
		selection.Recovery = true
	}
	return selection
}

// Spellings returns the tags that an installed version may have, the most exact first.
func Spellings(installed string) []string {
	bare, _, _ := strings.Cut(installed, "+")
	var spellings []string
	// A tag cannot hold a plus sign. Helm makes it an underscore, and others a hyphen.
	for _, tag := range []string{strings.Replace(installed, "+", "_", 1), strings.Replace(installed, "+", "-", 1), bare} {
		other, hadV := strings.CutPrefix(tag, "v")
		if !hadV {
			other = "v" + tag
		}
		spellings = append(spellings, tag, other)
	}
	seen := map[string]bool{}
	return slices.DeleteFunc(spellings, func(tag string) bool {
		repeated := seen[tag]
		seen[tag] = true
		return repeated || !Valid(tag)
	})
}

// ListedAs returns the tag under which the registry lists an installed version, or else that version.
func ListedAs(installed string, listed []string) string {
	for _, tag := range Spellings(installed) {
		if slices.Contains(listed, tag) {
			return tag
		}
	}
	return installed
}

func (p Policy) selectShaped(listed []string, installed string) Selection {
	installed = ListedAs(installed, listed)
	selection := Selection{Installed: Indeterminate}
	parsed := map[string]shaped{}
	for _, tag := range listed {
		order, ordered := compareShaped(tag, installed)
		switch {
		case ordered && order == 0:
			selection.Installed = Resolved
		case ordered && selection.Installed != Resolved:
			selection.Installed = Withdrawn
		}
		if ordered && p.Admits(tag, installed) && p.objectToShape(tag, installed) == "" {
			selection.Eligible = append(selection.Eligible, tag)
			parsed[tag], _ = parseShaped(tag)
		}
	}
	running, _ := parseShaped(installed)
	// Of two spellings of one version, the one that is more like the running tag comes first.
	unlike := func(tag string) (differences int) {
		if strings.HasPrefix(tag, "v") != strings.HasPrefix(installed, "v") {
			differences++
		}
		if parsed[tag].variant != running.variant {
			differences += 2
		}
		return differences + len(parsed[tag].numbers) - len(running.numbers)
	}
	slices.SortStableFunc(selection.Eligible, func(a, b string) int {
		order, _ := parsed[b].compare(parsed[a])
		return cmp.Or(order, cmp.Compare(unlike(a), unlike(b)))
	})
	for _, tag := range selection.Eligible {
		if Semver.Newer(tag, installed) {
			selection.Candidates = append(selection.Candidates, tag)
		}
	}
	return selection
}

var variantNumber = regexp.MustCompile(`-\d+`)

// objectToShape says why a tag does not have the running tag's shape, or "".
func (p Policy) objectToShape(tag, running string) string {
	t, _ := parseShaped(tag)
	current, _ := parseShaped(running)
	if len(t.numbers) < len(current.numbers) {
		return fmt.Sprintf("it has fewer numbers than %s, so it may be an alias that moves", running)
	}
	if t.variant == current.variant {
		return ""
	}
	// A pattern with a word in it may change a variant's numbers, or lead away from a variant that it does not match.
	sameWords := variantNumber.ReplaceAllString(t.variant, "") == variantNumber.ReplaceAllString(current.variant, "")
	if p.patternHasWords() && (sameWords || !p.matches(running) && p.namesVariant(t)) {
		return ""
	}
	return fmt.Sprintf("it is another variant than %s", running)
}

// Explain says why a listed tag is no candidate for an install that runs the installed tag, or "".
func (p Policy) Explain(tag, installed string) string {
	order, ordered := p.Scheme.Compare(tag, installed)
	objection := p.Objection(tag, installed)
	switch {
	case tag == installed, ordered && order == 0:
		return "it is what runs"
	case objection != "":
		return objection
	case !ordered && p.Scheme != MeshWeaver:
		t, _ := parseShaped(tag)
		if current, ok := parseShaped(installed); ok && t.sameKind(current) && t.variant != current.variant {
			return fmt.Sprintf("it is another variant than %s", installed)
		}
		fallthrough
	case !ordered:
		return "it cannot be compared with " + installed
	case order < 0:
		return "it is older"
	case p.Scheme != MeshWeaver:
		return p.objectToShape(tag, installed)
	}
	return ""
}
