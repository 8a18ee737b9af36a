package version

import (
	"cmp"
	"slices"
	"strings"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/oci/image"
)

// Equal reports whether two versions of one record say exactly the same.
func (v Version) Equal(other Version) bool {
	return v.SameRevision(other) && v.Digest == other.Digest && slices.Equal(v.Further, other.Further)
}

// SameName reports whether two versions have the same tag, letter for letter. Pins, holds and releases go by that.
func (v Version) SameName(other Version) bool { return v.Tag == other.Tag }

// SameRevision reports whether two versions have the same name, and the same Helm revision or none.
func (v Version) SameRevision(other Version) bool {
	return v.SameName(other) && v.Revision == other.Revision
}

// Contradicts reports whether two versions both have a name, and those differ by more than their spelling.
// An install may report 1.2.0+b7 and run v1.2.0.
func (v Version) Contradicts(other Version) bool {
	bare := func(tag string) string {
		tag, _, _ = strings.Cut(tag, "+")
		return strings.TrimPrefix(tag, "v")
	}
	return v.Tag != "" && other.Tag != "" && bare(v.Tag) != bare(other.Tag)
}

// PushedAgain reports whether v, as a registry has it now, is known to be other content than it was earlier.
func (v Version) PushedAgain(earlier Version) bool {
	return v.Digest != "" && v.Digest != earlier.Digest
}

// Fulfils reports whether a planned version is the one that was asked for, with only digests filled in.
func (v Version) Fulfils(asked Version) bool {
	return slices.EqualFunc(v.Artifacts(), asked.Artifacts(), func(planned, want image.Ref) bool {
		want.Digest = cmp.Or(want.Digest, planned.Digest)
		return planned == want
	})
}

// Resembles reports whether v, which has run, has all the artifacts of another. One that
// ran by its tag alone counts by its tag, so this is too weak to act on alone: see [Version.HasRun].
func (v Version) Resembles(wanted Version) bool {
	return slices.EqualFunc(v.counterparts(wanted), wanted.Artifacts(), func(was, ref image.Ref) bool {
		if was.Digest != "" {
			return was.Digest == ref.Digest
		}
		return was.Tag == ref.Tag
	})
}

// HasRun reports whether the very content of a planned version is among those that ran, under the same tags.
//
// An artifact that ran by its tag alone has no known digest. It then counts only as the registry
// resolves that tag, never with a digest that was asked for, and never once the tag is known by a digest.
func (v Version) HasRun(ran []Version, asked Version) bool {
	wanted := v.Artifacts()
	named := asked.In(v.Repository).Artifacts()
	var earlier [][]image.Ref
	for _, was := range ran {
		earlier = append(earlier, was.counterparts(v))
	}
	knownByDigest := func(i int) bool {
		return slices.ContainsFunc(earlier, func(was []image.Ref) bool {
			return was[i].Tag == wanted[i].Tag && was[i].Digest != ""
		})
	}
	return slices.ContainsFunc(earlier, func(was []image.Ref) bool {
		for i, ref := range wanted {
			chosen, _ := ref.Find(named)
			byTagAlone := was[i].Digest == "" && chosen.Digest == "" && !knownByDigest(i)
			if was[i].Tag != ref.Tag || was[i].Digest != ref.Digest && !byTagAlone {
				return false
			}
		}
		return true
	})
}

// counterparts returns what v has in the repository of each of another's artifacts. One that it does not name has v's tag.
func (v Version) counterparts(other Version) (own []image.Ref) {
	all := v.In(other.Repository).Artifacts()
	for _, ref := range other.Artifacts() {
		was, named := ref.Find(all)
		if !named {
			was = image.Ref{Repository: ref.Repository, Tag: v.Tag}
		}
		own = append(own, was)
	}
	return own
}

// BlockedBy reports whether a block is on any of v's artifacts.
func (v Version) BlockedBy(b *pb.Block) bool {
	return slices.ContainsFunc(v.Artifacts(), func(ref image.Ref) bool {
		// A further image is often the same from one version to the next, so its digest is not blocked.
		if ref.Tag == b.ImageTag && slices.ContainsFunc(b.Images, ref.In) {
			return true
		}
		return ref.In(b.Image) && (ref.Tag == b.ImageTag || slices.Contains(b.Digests, ref.Digest))
	})
}

// Includes reports whether one image that was seen to run can be part of v. What only one of them says does not count.
// A Helm revision is restored whole, whatever its further images were.
func (v Version) Includes(part Version) bool {
	seen := part.Artifacts()[0]
	wanted, named := seen.Find(v.Artifacts())
	if !named || v.Revision != 0 && !seen.In(v.Repository) {
		return true
	}
	agree := func(a, b string) bool { return a == "" || b == "" || a == b }
	return agree(seen.Tag, wanted.Tag) && agree(seen.Digest, wanted.Digest)
}

// HasContent reports whether v is known, by their digests, to have all of another's artifacts. Their tags do not count.
func (v Version) HasContent(wanted Version) bool {
	return !slices.ContainsFunc(wanted.Artifacts(), func(ref image.Ref) bool {
		own, _ := ref.Find(v.Artifacts())
		return ref.Digest == "" || own.Digest != ref.Digest
	})
}

// TestedBy reports whether a check is of v. It names one digest, so where further images move with that, it must also name their tag.
func (v Version) TestedBy(c *pb.Check) bool {
	own := v.Artifacts()[0]
	return own.In(c.Image) && own.Digest == c.Digest && (len(v.Further) == 0 || v.Tag == c.ImageTag)
}
