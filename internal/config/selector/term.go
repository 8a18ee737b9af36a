package selector

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/fleetlane/fleetlane/internal/oci/image"
)

// The names that are no labels.
const (
	byID       = "@id"
	byVersion  = "@version"
	byFlag     = "@flag"
	byOperator = "@operator"
	byImage    = "@image"
)

// term holds if its name has any of its values, or with not, none.
type term struct {
	name string
	not  bool
	// exact has the values without a star, in lower case, and pattern matches the others. It is nil if there are none.
	exact   map[string]bool
	pattern *regexp.Regexp
	// flags are those that the values name.
	flags Flags
	// answers is by image. A fleet has few, and each has several spellings.
	answers map[string]bool
}

func newTerm(name string, values []string) (term, error) {
	t := term{name: strings.ToLower(name), exact: map[string]bool{}, answers: map[string]bool{}}
	builtIn := strings.HasPrefix(name, "@")
	if builtIn && !slices.Contains([]string{byID, byVersion, byFlag, byOperator, byImage}, t.name) {
		return t, fmt.Errorf("%.50q is not one of @id, @version, @flag, @operator and @image", name)
	}
	var patterns []string
	for _, value := range values {
		value = strings.ToLower(strings.TrimSpace(value))
		switch {
		case builtIn && (value == "" || strings.ContainsAny(value, " \t=<>~^?()|")):
			return t, fmt.Errorf("%s cannot be %.100q; give a value, in which only * stands for any text", name, value)
		case strings.Contains(value, "*"):
			patterns = append(patterns, strings.ReplaceAll(regexp.QuoteMeta(value), `\*`, ".*"))
		default:
			t.exact[value] = true
		}
	}
	if len(patterns) > maxPatterns {
		return t, fmt.Errorf("%.50s may have at most %d values with a *", name, maxPatterns)
	}
	var err error
	if len(patterns) > 0 {
		t.pattern, err = regexp.Compile(`^(?s:` + strings.Join(patterns, "|") + `)$`)
	}
	if err == nil && t.name == byFlag {
		err = t.findFlags()
	}
	return t, err
}

// otherFlagNames are those that the API has for two of the flags.
var otherFlagNames = map[string]Flags{"drifted": Drifted, "hold": Held}

func (t *term) findFlags() error {
	for i, name := range flagNames {
		if t.has(name) {
			t.flags |= 1 << i
		}
	}
	unknown := false
	for name := range t.exact {
		t.flags |= otherFlagNames[name]
		unknown = unknown || otherFlagNames[name] == 0 && !slices.Contains(flagNames, name)
	}
	if unknown || t.flags == 0 {
		return fmt.Errorf("%s must be one of %s", byFlag, strings.Join(flagNames, ", "))
	}
	return nil
}

func (t term) has(value string) bool {
	value = strings.ToLower(value)
	return t.exact[value] || t.pattern != nil && t.pattern.MatchString(value)
}

func (t term) needsSight() bool { return t.name == byVersion || t.name == byFlag || t.name == byImage }

// holdsFor answers a term that needs no sight.
func (t term) holdsFor(in Install) bool {
	switch t.name {
	case byID:
		return t.has(in.ID) != t.not
	case byOperator:
		return t.has(in.Operator) != t.not
	}
	for name, value := range in.Labels {
		if strings.EqualFold(name, t.name) && t.has(value) {
			return !t.not
		}
	}
	return t.not
}

// holdsIn answers a term that needs a sight, and reports whether that tells.
func (t term) holdsIn(sight Sight) (holds, known bool) {
	switch t.name {
	case byVersion:
		bare := strings.TrimPrefix(sight.Version, "v")
		return (t.has(bare) || t.has("v"+bare)) != t.not, sight.Version != ""
	case byImage:
		return slices.ContainsFunc(sight.Images, t.hasImage) != t.not, len(sight.Images) > 0
	}
	return sight.Flags.Has(t.flags) != t.not, true
}

func (t term) hasImage(reference string) bool {
	answer, asked := t.answers[reference]
	if !asked {
		answer = slices.ContainsFunc(spellings(image.Parse(reference)), t.has)
		t.answers[reference] = answer
	}
	return answer
}

// spellings returns the ways to name an image: with or without its tag and its digest and, on Docker Hub, its registry.
func spellings(ref image.Ref) []string {
	if ref.Digest == "" {
		ref.Tag = cmp.Or(ref.Tag, "latest")
	}
	endings := []string{""}
	if ref.Tag != "" {
		endings = append(endings, ":"+ref.Tag)
	}
	if ref.Digest != "" {
		for _, ending := range endings {
			endings = append(endings, ending+"@"+ref.Digest)
		}
	}
	repositories := image.Spellings(ref.Repository)
	all := make([]string, 0, len(repositories)*len(endings))
	for _, repository := range repositories {
		for _, ending := range endings {
			all = append(all, repository+ending)
		}
	}
	return all
}
