package product

import (
	"maps"
	"slices"

	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/oci/tags"
)

// Catalog is what a registry has of one product. It never changes.
type Catalog struct {
	// Versions are by tag.
	Versions map[string]Version
	// Unreadable says by tag why an artifact that is meant to be a version is none.
	Unreadable map[string]string
}

// With returns a catalog that has v under its tag.
func (c Catalog) With(v Version) Catalog {
	if c.Versions[v.Tag].Digest == v.Digest { // So it is for a version that is not known.
		return c
	}
	versions := map[string]Version{}
	maps.Copy(versions, c.Versions)
	versions[v.Tag] = v
	c.Versions = versions
	return c
}

// Map returns a catalog in which each version is changed.
func (c Catalog) Map(change func(Version) Version) Catalog {
	versions := map[string]Version{}
	for tag, v := range c.Versions {
		versions[tag] = change(v)
	}
	c.Versions = versions
	return c
}

// inOrder returns the versions, oldest first.
func (c Catalog) inOrder(scheme tags.Scheme) (versions []Version) {
	for _, tag := range scheme.Sorted(maps.Keys(c.Versions)) {
		versions = append(versions, c.Versions[tag])
	}
	return versions
}

// Candidates returns the versions of the likely tags, and then all, oldest first.
func (c Catalog) Candidates(scheme tags.Scheme, likely ...string) (versions []Version) {
	for _, tag := range likely {
		if v := c.Versions[tag]; v.Known() {
			versions = append(versions, v)
		}
	}
	return append(versions, c.inOrder(scheme)...)
}

// Repositories returns those of all its versions' images.
func (c Catalog) Repositories() []string {
	all := map[string]bool{}
	for _, v := range c.Versions {
		for _, ref := range v.Images {
			all[ref.Repository] = true
		}
	}
	return slices.Sorted(maps.Keys(all))
}

// ChartNames returns those of all its versions' charts, as in portal.
func (c Catalog) ChartNames() []string {
	all := map[string]bool{}
	for _, v := range c.Versions {
		if v.HasChart() {
			all[v.ChartName().Repository] = true
		}
	}
	return slices.Sorted(maps.Keys(all))
}

// ChartOf returns a chart as a [Sight] has it, given its name and version.
func ChartOf(name, version string) image.Ref {
	return image.Ref{Repository: name, Tag: image.ChartTag(version)}
}

// Requirements has the upgradeFrom of each version that has one, by its tag.
type Requirements map[string]string

// Requirements returns those of the catalog.
func (c Catalog) Requirements() Requirements {
	required := Requirements{}
	for tag, v := range c.Versions {
		if v.UpgradeFrom != "" {
			required[tag] = v.UpgradeFrom
		}
	}
	return required
}

// Stops returns the versions that an install must run on its way between two, in order. What a version
// requires also holds for all after it. From the empty tag, which may be any, every stop counts.
func (r Requirements) Stops(scheme tags.Scheme, from, to string) []string {
	stops := map[string]bool{}
	for tag, stop := range r {
		if isPassed(scheme, tag, from, to) && !hasReached(scheme, from, stop) && !hasReached(scheme, stop, to) {
			stops[stop] = true
		}
	}
	return scheme.Sorted(maps.Keys(stops))
}

// hasReached reports whether an install that runs one version is known to be at another, or past it.
func hasReached(scheme tags.Scheme, runs, tag string) bool {
	return scheme.Same(runs, tag) || scheme.Newer(runs, tag)
}

// isPassed reports whether a move between two versions may reach or pass a third.
func isPassed(scheme tags.Scheme, tag, from, to string) bool {
	return !hasReached(scheme, from, tag) && hasReached(scheme, to, tag)
}
