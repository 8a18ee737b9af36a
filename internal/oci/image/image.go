// Package image takes container image references apart, keeping their spelling.
package image

import (
	"path"
	"regexp"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
)

// MaxFurther is how many images may move with a record's first.
const MaxFurther = 20

// Ref is repository[:tag][@digest].
type Ref struct{ Repository, Tag, Digest string }

// Parse splits a reference. It does not check the parts. A separator with nothing after it
// stays in the part before, so that what a template has rendered wrongly is not taken for an image.
func Parse(reference string) Ref {
	r := Ref{Repository: reference}
	if rest, digest, _ := strings.Cut(reference, "@"); digest != "" {
		r.Repository, r.Digest = rest, digest
	}
	colon := strings.LastIndex(r.Repository, ":")
	if colon > strings.LastIndex(r.Repository, "/") && colon < len(r.Repository)-1 {
		r.Repository, r.Tag = r.Repository[:colon], r.Repository[colon+1:]
	}
	return r
}

// ParseAll splits each reference.
func ParseAll(references []string) (refs []Ref) {
	for _, reference := range references {
		refs = append(refs, Parse(reference))
	}
	return refs
}

// Strings undoes [ParseAll].
func Strings(refs []Ref) (references []string) {
	for _, ref := range refs {
		references = append(references, ref.String())
	}
	return references
}

// Find returns the one of refs that is in r's repository.
func (r Ref) Find(refs []Ref) (found Ref, ok bool) {
	for _, ref := range refs {
		if r.In(ref.Repository) {
			return ref, true
		}
	}
	return Ref{}, false
}

func (r Ref) String() string {
	reference := r.Repository
	if r.Tag != "" {
		reference += ":" + r.Tag
	}
	if r.Digest != "" {
		reference += "@" + r.Digest
	}
	return reference
}

// In reports whether r is in the given repository, however either is spelled:
// nginx is in docker.io/library/nginx.
func (r Ref) In(repository string) bool {
	if r.Repository == repository {
		return true
	}
	if path.Base(r.Repository) != path.Base(repository) { // That is all that most comparisons cost.
		return false
	}
	a, errA := name.NewRepository(r.Repository)
	b, errB := name.NewRepository(repository)
	return errA == nil && errB == nil && a.RepositoryStr() == b.RepositoryStr() &&
		strings.EqualFold(a.RegistryStr(), b.RegistryStr())
}

// ChartTag returns a chart's version as Helm spells it in a registry, where a tag holds no plus sign.
func ChartTag(version string) string { return strings.ReplaceAll(version, "+", "_") }

// ChartVersion undoes [ChartTag].
func ChartVersion(tag string) string { return strings.ReplaceAll(tag, "_", "+") }

// Valid reports whether a container runtime could pull r.
func (r Ref) Valid() bool {
	_, err := name.ParseReference(r.String())
	return err == nil && !strings.HasSuffix(r.Repository, ":")
}

// ValidRepository reports whether text names a repository, with no scheme, tag or digest.
func ValidRepository(text string) bool {
	_, err := name.NewRepository(text)
	return err == nil && Parse(text).Repository == text && !strings.Contains(text, "//") &&
		strings.Trim(text, "/") == text
}

var validDigest = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)

// ValidDigest reports whether text is "sha256:" and 64 lower-case hex digits.
func ValidDigest(text string) bool { return validDigest.MatchString(text) }
