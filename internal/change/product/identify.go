package product

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/oci/tags"
	"github.com/fleetlane/fleetlane/internal/text"
)

// maxDifferences bounds those that a mismatch names.
const maxDifferences = 20

// Sight is what an install was seen to run.
type Sight struct {
	Images []image.Ref
	// Charts are as [Version.ChartName] has them. There are none where the chart cannot be seen.
	Charts []image.Ref
}

// fit is how a sight compares with one version.
type fit struct {
	version     Version
	differences []string
	// strays are the images that differ.
	strays []image.Ref
	// present counts the version's images whose repository some container runs, and agreeing those that it runs rightly.
	present, agreeing int
}

func (f fit) matches() bool { return f.present > 0 && len(f.differences) == 0 }

// fit passes over an image that no container runs, since only a hook may, or a part of the product that is switched off.
func (v Version) fit(seen Sight) fit {
	f := fit{version: v}
	for _, name := range v.Names() {
		wanted := v.Images[name]
		var present, differs bool
		for _, ref := range seen.Images {
			if !ref.In(wanted.Repository) {
				continue
			}
			present = true
			if !IsArtifact(ref, wanted) {
				differs = true
				f.strays = append(f.strays, ref)
				f.differences = append(f.differences, difference(name, ref, wanted))
			}
		}
		if present {
			f.present++
		}
		if present && !differs {
			f.agreeing++
		}
	}
	for _, chart := range seen.Charts {
		if v.HasChart() && chart != v.ChartName() {
			f.differences = append(f.differences, fmt.Sprintf("the chart is %s, not %s", chart, v.ChartName()))
		}
	}
	f.differences = slices.Compact(f.differences)
	return f
}

// IsArtifact reports whether a container's image is the wanted one of its repository. Its digest decides, if it has one.
func IsArtifact(ref, wanted image.Ref) bool {
	if ref.Digest != "" {
		return ref.Digest == wanted.Digest
	}
	return cmp.Or(ref.Tag, "latest") == wanted.Tag
}

func difference(name string, ref, wanted image.Ref) string {
	if ref.Digest != "" && (ref.Tag == wanted.Tag || ref.Tag == "") {
		return fmt.Sprintf("%s is at %.19s, not %.19s", name, ref.Digest, wanted.Digest)
	}
	return fmt.Sprintf("%s is at %s, not %s", name, cmp.Or(ref.Tag, "latest"), wanted.Tag)
}

// IsSeenIn reports whether an install runs v's artifacts.
func (v Version) IsSeenIn(seen Sight) bool { return v.fit(seen).matches() }

// Identify returns the version that an install runs, or else how it differs from the nearest.
//
// Several versions may have the same artifacts. Then the first of the likely tags counts, or else
// the one that explains the most, and of those the oldest, so that no stop is taken as passed.
func (c Catalog) Identify(scheme tags.Scheme, seen Sight, likely ...string) (Version, *pb.Mismatch) {
	for _, tag := range likely {
		if v := c.Versions[tag]; v.IsSeenIn(seen) {
			return v, nil
		}
	}
	var best fit
	versions := c.inOrder(scheme)
	for _, v := range versions {
		if f := v.fit(seen); f.present > 0 && (best.present == 0 || f.compare(best, likely) > 0) {
			best = f
		}
	}
	if best.matches() {
		return best.version, nil
	}
	differences := best.differences[:min(len(best.differences), maxDifferences)]
	mismatch := &pb.Mismatch{NearestTag: best.version.Tag, Differences: differences}
	for _, stray := range best.strays[:min(len(best.strays), maxDifferences)] {
		i := slices.IndexFunc(versions, func(v Version) bool { return v.IsSeenIn(Sight{Images: []image.Ref{stray}}) })
		if i >= 0 && !slices.Contains(mismatch.OtherTags, versions[i].Tag) {
			mismatch.OtherTags = append(mismatch.OtherTags, versions[i].Tag)
		}
	}
	return Version{}, mismatch
}

// compare is positive if f is the better fit.
func (f fit) compare(other fit, likely []string) int {
	rank := func(f fit) []int {
		likelihood := -len(likely)
		if i := slices.Index(likely, f.version.Tag); i >= 0 {
			likelihood = -i
		}
		absent := len(f.version.Images) - f.present
		return []int{-len(f.differences), f.agreeing, -absent, likelihood}
	}
	return slices.Compare(rank(f), rank(other))
}

// Parts returns the versions that an install with a mismatch runs a part of. The mismatch may be nil.
func Parts(m *pb.Mismatch) []string {
	if m.GetNearestTag() == "" {
		return nil
	}
	return append([]string{m.NearestTag}, m.OtherTags...)
}

// Explain says a mismatch in words, or returns "" for none.
func Explain(m *pb.Mismatch) string {
	switch {
	case m == nil:
		return ""
	case m.NearestTag == "":
		return "it runs no image of any version of its product"
	}
	return text.Clip(fmt.Sprintf("it differs from %s, the nearest version: %s", m.NearestTag,
		strings.Join(m.Differences, "; ")), 800)
}
