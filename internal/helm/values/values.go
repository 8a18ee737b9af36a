// Package values lays a record's settings over a Helm release's values. It runs no program.
package values

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/fleetlane/fleetlane/internal/oci/image"
)

// The placeholders for the version that is being rolled. That of a further image's digest is as in {digest:worker}.
const (
	Tag    = "{tag}"
	Digest = "{digest}"
	// Chart is the version of a product's chart. Its images are as in {tag:web}, {digest:web} and {image:web}.
	Chart = "{chart}"
)

// DigestOf returns the placeholder for the digest of a further image.
func DigestOf(repository string) string { return "{digest:" + path.Base(repository) + "}" }

// Placeholders returns what fills in a version. The first image is the record's own.
func Placeholders(images []image.Ref) *strings.Replacer {
	pairs := []string{Tag, images[0].Tag, Digest, images[0].Digest}
	for _, ref := range images {
		pairs = append(pairs, DigestOf(ref.Repository), ref.Digest)
	}
	return strings.NewReplacer(pairs...)
}

var placeholder = regexp.MustCompile(`\{(tag|digest|chart|(tag|digest|image|repository):[\w.-]+)\}`)

// PlaceholdersIn returns those that a value has, or anything within it.
func PlaceholdersIn(value any) []string { return placeholder.FindAllString(fmt.Sprint(value), -1) }

// NamesVersion reports whether a value, or anything within it, has a placeholder.
func NamesVersion(value any) bool { return placeholder.MatchString(fmt.Sprint(value)) }

// Overlay is what a record does to a release's values: it takes Unset out, and lays Version, Secret, Tree and Set over the rest.
type Overlay struct {
	// Version has the values of a product version, by their paths. They leave the release with that version.
	Version map[string]string
	// Secret has the values from Secrets. No placeholder counts in them, and they leave the release with their Secret.
	Secret map[string]any
	Tree   map[string]any
	Set    map[string]string
	Unset  []string
}

// Lay returns base with the overlay. It changes none of its arguments.
//
// Helm merges maps with the chart's defaults, and replaces lists whole. So where Set reaches
// into a list that only the defaults have, all of that list is copied from there.
func (o Overlay) Lay(base, defaults map[string]any, placeholders *strings.Replacer) map[string]any {
	for _, path := range o.Unset {
		base = without(base, Names(path))
	}
	laid := assignAll(base, defaults, o.Version, placeholders)
	laid = merge(laid, o.Secret, strings.NewReplacer())
	laid = merge(laid, o.Tree, placeholders)
	return assignAll(laid, defaults, o.Set, placeholders).(map[string]any)
}

func assignAll(base, defaults any, set map[string]string, placeholders *strings.Replacer) any {
	for _, path := range slices.Sorted(maps.Keys(set)) {
		base = assign(base, defaults, Names(path), placeholders.Replace(set[path]))
	}
	return base
}

// Merge returns base with another tree over it, as Helm lays a release's values over its chart's.
func Merge(base, over map[string]any) map[string]any {
	return merge(base, over, strings.NewReplacer()).(map[string]any)
}

func merge(base, over any, placeholders *strings.Replacer) any {
	switch over := over.(type) {
	case map[string]any:
		merged := copyOf(base)
		for name, value := range over {
			merged[name] = merge(merged[name], value, placeholders)
		}
		return merged
	case []any:
		list := make([]any, len(over))
		for i, item := range over {
			list[i] = merge(nil, item, placeholders)
		}
		return list
	case string:
		return placeholders.Replace(over)
	}
	return over
}

func assign(base, defaults any, names []string, value string) any {
	if len(names) == 0 {
		return value
	}
	if index, isIndex := indexOf(names[0]); isIndex {
		old, given := base.([]any)
		if !given {
			old, _ = defaults.([]any)
		}
		list := make([]any, max(len(old), index+1))
		copy(list, old)
		list[index] = assign(list[index], nil, names[1:], value)
		return list
	}
	changed := copyOf(base)
	changed[names[0]] = assign(changed[names[0]], mapOf(defaults)[names[0]], names[1:], value)
	return changed
}

// without returns a tree that lacks a value, and the maps that held nothing else.
func without(tree map[string]any, names []string) map[string]any {
	if _, present := Find(tree, names); !present {
		return tree
	}
	rest := maps.Clone(tree)
	delete(rest, names[0])
	if len(names) == 1 {
		return rest
	}
	if inner := without(mapOf(tree[names[0]]), names[1:]); len(inner) > 0 {
		rest[names[0]] = inner
	}
	return rest
}

// mapOf returns nil for what is no map.
func mapOf(value any) map[string]any {
	members, _ := value.(map[string]any)
	return members
}

// copyOf returns a copy of a map, and an empty one for anything else.
func copyOf(value any) map[string]any {
	copied := map[string]any{}
	maps.Copy(copied, mapOf(value))
	return copied
}

// Pending reports whether the overlay would change base. A value that
// depends on the version does not count, since each Roll sets that.
func (o Overlay) Pending(base map[string]any) bool {
	before := Leaves(base)
	after := Leaves(o.Lay(base, nil, strings.NewReplacer()))
	secret := Leaves(o.Secret)
	for name, value := range after {
		if NamesVersion(value) && value != secret[name] {
			delete(before, name)
			delete(after, name)
		}
	}
	return !maps.Equal(before, after) || lacksNull(base, Merge(o.Secret, o.Tree))
}

// lacksNull reports whether tree has a null, which removes one of the chart's defaults, that base does not.
func lacksNull(base, tree map[string]any) bool {
	for name, value := range tree {
		current, present := base[name]
		inner, _ := value.(map[string]any)
		innerBase, _ := current.(map[string]any)
		if value == nil && !present || lacksNull(innerBase, inner) {
			return true
		}
	}
	return false
}
