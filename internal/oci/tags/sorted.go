package tags

import (
	"cmp"
	"iter"
	"slices"
)

// Sorted returns tags with each before those that are newer. Those that are no versions come first, by their text.
func (s Scheme) Sorted(all iter.Seq[string]) []string {
	if s == MeshWeaver {
		return sortedBy(all, parseVersion, version.rank)
	}
	return sortedBy(all, parseShaped, shaped.rank)
}

func sortedBy[T any](all iter.Seq[string], parse func(string) (T, bool), rank func(a, b T) int) []string {
	var others, versions []string
	parsed := map[string]T{}
	for _, tag := range slices.Sorted(all) {
		if t, ok := parse(tag); ok {
			parsed[tag] = t
			versions = append(versions, tag)
		} else {
			others = append(others, tag)
		}
	}
	slices.SortStableFunc(versions, func(a, b string) int { return rank(parsed[a], parsed[b]) })
	return append(others, versions...)
}

// rank is a total order that agrees with [shaped.compare] wherever that has one.
func (t shaped) rank(u shaped) int {
	return cmp.Or(
		cmp.Compare(t.prefix, u.prefix),
		compareNumbers(t.numbers, u.numbers),
		comparePreReleases(t.preRelease, u.preRelease),
		slices.Compare(t.counters, u.counters),
	)
}
