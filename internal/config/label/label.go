// Package label selects installs by their labels.
package label

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Match reports whether labels has every pair of selector. Letter case does not
// count, or a freeze or a wave could silently miss an install.
func Match(selector, labels map[string]string) bool {
	for name, want := range selector {
		if !has(labels, name, want) {
			return false
		}
	}
	return true
}

func has(labels map[string]string, name, want string) bool {
	for label, value := range labels {
		if strings.EqualFold(label, name) && strings.EqualFold(value, want) {
			return true
		}
	}
	return false
}

// Format spells labels as ring=canary,team=a.
func Format(labels map[string]string) string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, name+"="+labels[name])
	}
	return strings.Join(pairs, ",")
}

// Parse reads what [Format] writes.
func Parse(text string) (map[string]string, error) {
	labels := map[string]string{}
	for pair := range strings.FieldsFuncSeq(strings.TrimSpace(text), func(r rune) bool { return r == ',' }) {
		name, value, ok := strings.Cut(pair, "=")
		if _, twice := labels[strings.TrimSpace(name)]; !ok || twice {
			return nil, fmt.Errorf("%q must be NAME=VALUE, with each name once", pair)
		}
		labels[strings.TrimSpace(name)] = strings.TrimSpace(value)
	}
	return labels, nil
}
