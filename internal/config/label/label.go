// Package label selects installs by their labels.
package label

import (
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
