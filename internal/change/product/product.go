// Package product is a product's versions, each a chart and images that move together. It is pure.
//
// A version is an artifact in a registry, so to all rules it is one tag with one digest. This package knows what is
// inside: which version an install runs, and what lies between two.
package product

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/helm/values"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/oci/tags"
)

// The limits of one version.
const (
	maxImages = 50
	maxValues = 200
	// maxText bounds a reference, and a value with its path.
	maxText  = 500
	maxNotes = 16 << 10
)

// Version is one version of a product. The zero value is one that is not known.
type Version struct {
	// Tag is its name, and Digest that of its artifact.
	Tag, Digest string
	// Chart is zero if it has none.
	Chart image.Ref
	// Images are by the names that Set has for them.
	Images map[string]image.Ref
	// Set has Helm values by their paths, with placeholders.
	Set          map[string]string
	UpgradeFrom  string
	Irreversible bool
	Notes        string
}

// Of returns the version that the API or a ledger carries, which may be nil.
func Of(v *pb.ProductVersion) Version {
	images := map[string]image.Ref{}
	for name, reference := range v.GetImages() {
		images[name] = image.Parse(reference)
	}
	return Version{
		Tag:          v.GetTag(),
		Digest:       v.GetDigest(),
		Chart:        image.Parse(v.GetChart()),
		Images:       images,
		Set:          v.GetSet(),
		UpgradeFrom:  v.GetUpgradeFrom(),
		Irreversible: v.GetIrreversible(),
		Notes:        v.GetNotes(),
	}
}

// Proto undoes [Of].
func (v Version) Proto() *pb.ProductVersion {
	images := map[string]string{}
	for name, ref := range v.Images {
		images[name] = ref.String()
	}
	return &pb.ProductVersion{
		Tag:          v.Tag,
		Digest:       v.Digest,
		Chart:        v.Chart.String(),
		Images:       images,
		Set:          v.Set,
		UpgradeFrom:  v.UpgradeFrom,
		Irreversible: v.Irreversible,
		Notes:        v.Notes,
	}
}

// Known reports whether v is a version at all.
func (v Version) Known() bool { return v.Tag != "" }

// HasChart reports whether v names a chart.
func (v Version) HasChart() bool { return v.Chart.Repository != "" }

// ChartName returns v's chart as an install tells it, by its name and version alone, as in portal:6.2.0.
func (v Version) ChartName() image.Ref {
	if !v.HasChart() {
		return image.Ref{}
	}
	return image.Ref{Repository: path.Base(v.Chart.Repository), Tag: v.Chart.Tag}
}

// Names returns those of its images, in order.
func (v Version) Names() []string { return slices.Sorted(maps.Keys(v.Images)) }

// Containers returns its images in the order of their names, each once.
func (v Version) Containers() (refs []image.Ref) {
	for _, name := range v.Names() {
		if !slices.Contains(refs, v.Images[name]) {
			refs = append(refs, v.Images[name])
		}
	}
	return refs
}

// Artifacts returns its images, and then its chart.
func (v Version) Artifacts() []image.Ref {
	if v.HasChart() {
		return append(v.Containers(), v.Chart)
	}
	return v.Containers()
}

// Relocated returns v with its chart and images in other places.
func (v Version) Relocated(relocate func(image.Ref) image.Ref) Version {
	images := map[string]image.Ref{}
	for name, ref := range v.Images {
		images[name] = relocate(ref)
	}
	v.Images = images
	if v.HasChart() {
		v.Chart = relocate(v.Chart)
	}
	return v
}

// placeholders returns what each one stands for.
func (v Version) placeholders() map[string]string {
	all := map[string]string{values.Tag: v.Tag, values.Digest: v.Digest}
	if v.HasChart() {
		all[values.Chart] = image.ChartVersion(v.Chart.Tag)
	}
	for name, ref := range v.Images {
		all["{tag:"+name+"}"] = ref.Tag
		all["{digest:"+name+"}"] = ref.Digest
		all["{image:"+name+"}"] = ref.String()
		all["{repository:"+name+"}"] = ref.Repository
	}
	return all
}

// Placeholders returns what fills v into a value.
func (v Version) Placeholders() *strings.Replacer {
	var pairs []string
	for placeholder, meaning := range v.placeholders() {
		pairs = append(pairs, placeholder, meaning)
	}
	return strings.NewReplacer(pairs...)
}

// Filled returns v as a script needs it: with its values filled in, and without its notes.
func (v Version) Filled() Version {
	set := map[string]string{}
	for at, template := range v.Set {
		set[at] = v.Placeholders().Replace(template)
	}
	v.Set = set
	v.Notes = ""
	return v
}

// CheckPlaceholders fails if a value, or anything within it, has a placeholder that v cannot fill in.
func (v Version) CheckPlaceholders(value any) error {
	known := v.placeholders()
	for _, placeholder := range values.PlaceholdersIn(value) {
		if _, ok := known[placeholder]; !ok {
			return fmt.Errorf("%s stands for nothing in %s, whose images are %s", placeholder, v.Tag,
				strings.Join(v.Names(), ", "))
		}
	}
	return nil
}

var validName = regexp.MustCompile(`^\w[\w.-]{0,62}$`)

// CheckDraft says what is wrong with a version whose digests may have yet to be filled in.
func (v Version) CheckDraft() error {
	switch {
	case !tags.Valid(v.Tag):
		return errors.New("its tag must be up to 128 letters, digits, '.', '_' and '-'")
	case len(v.Images) == 0 || len(v.Images) > maxImages:
		return fmt.Errorf("images must name 1 to %d, as in {web: registry.example.com/web:1.0.0}", maxImages)
	case len(v.Set) > maxValues:
		return fmt.Errorf("set may have at most %d values", maxValues)
	case len(v.Notes) > maxNotes || !utf8.ValidString(v.Notes):
		return fmt.Errorf("notes must be text of at most %d KiB", maxNotes>>10)
	case v.Chart != image.Ref{} && !validArtifact(v.Chart):
		return errors.New("chart must be oci://REGISTRY/PATH:VERSION")
	case v.UpgradeFrom != "" && !tags.Valid(v.UpgradeFrom):
		return errors.New("upgradeFrom must be the tag of one earlier version, and no range")
	case tags.Semver.Same(v.UpgradeFrom, v.Tag), tags.Semver.Newer(v.UpgradeFrom, v.Tag):
		return fmt.Errorf("upgradeFrom is %s, which is not older than %s", v.UpgradeFrom, v.Tag)
	}
	return cmp.Or(v.checkImages(), v.checkSet())
}

// Check says why v is no version. One from a registry or from another service is outside input.
func (v Version) Check() error {
	if err := v.CheckDraft(); err != nil {
		return err
	}
	for _, ref := range v.Artifacts() {
		if ref.Digest == "" {
			return fmt.Errorf("%s lacks its digest", ref)
		}
	}
	return nil
}

func validArtifact(ref image.Ref) bool {
	return image.ValidRepository(ref.Repository) && tags.Valid(ref.Tag) && len(ref.String()) <= maxText &&
		(ref.Digest == "" || image.ValidDigest(ref.Digest))
}

func (v Version) checkImages() error {
	names := v.Names()
	for i, name := range names {
		ref := v.Images[name]
		if !validName.MatchString(name) {
			return fmt.Errorf("images has the name %.70q; use up to 63 letters, digits, '.', '_' and '-'", name)
		}
		if !validArtifact(ref) {
			return fmt.Errorf("images.%s must be a lower-case REPOSITORY:TAG, with no scheme", name)
		}
		for _, earlier := range names[:i] {
			if other := v.Images[earlier]; other != ref && other.In(ref.Repository) {
				return fmt.Errorf("images.%s and images.%s differ within one repository, and a container is told "+
					"by its repository; give each its own", earlier, name)
			}
		}
	}
	return nil
}

func (v Version) checkSet() error {
	for _, at := range slices.Sorted(maps.Keys(v.Set)) {
		if !values.ValidPath(at) {
			return fmt.Errorf("set has the name %.100q; write names as in image.tag or hosts[0].name", at)
		}
		if len(at)+len(v.Set[at]) > maxText || !utf8.ValidString(v.Set[at]) {
			return fmt.Errorf("set.%.100s must be text of at most %d bytes, with its name", at, maxText)
		}
		if err := v.CheckPlaceholders(v.Set[at]); err != nil {
			return fmt.Errorf("set.%s: %w", at, err)
		}
	}
	return nil
}
