// Package version is what an install runs, as content: a name, which is its tag, and a set of
// artifacts, each with its digest where that is known. One image under one tag is the smallest case.
//
// Only this package says whether two versions are the same, which is newer, and whether one contains
// a blocked artifact. The API and the ledgers carry versions in several shapes, which are converted here.
package version

import (
	"strings"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/oci/image"
)

// Version is content. The zero value is a version that is not known.
type Version struct {
	// Repository is that of the record's own image. It is empty in a version that was stored without it.
	Repository string
	// Tag is the version's name, and Digest that of the record's own image.
	Tag, Digest string
	// Further has the other artifacts, as far as they are known.
	Further []image.Ref
	// Revision is the Helm revision that ran it, in a version to go back to.
	Revision int32
}

// Named returns the version that a tag stands for, whatever its content is.
func Named(tag string) Version { return Version{Tag: tag} }

// Tagged returns the version that a message names by its tag, as a release does.
func Tagged(m interface{ GetImageTag() string }) Version { return Named(m.GetImageTag()) }

// Request is a message that asks for a version: an action, or its work.
type Request interface {
	GetImageTag() string
	GetImageDigest() string
	GetImages() []string
	GetRevision() int32
}

// Asked returns as much of a version as a request names.
func Asked(r Request) Version {
	return Version{
		Tag:      r.GetImageTag(),
		Digest:   r.GetImageDigest(),
		Further:  image.ParseAll(r.GetImages()),
		Revision: r.GetRevision(),
	}
}

// OfImages returns the version that consists of the images, of which the first is the record's own.
func OfImages(own image.Ref, further ...image.Ref) Version {
	return Version{Repository: own.Repository, Tag: own.Tag, Digest: own.Digest, Further: further}
}

// OfReferences is like [OfImages], for a list of full references. An empty one gives a version that is not known.
func OfReferences(references []string) Version {
	if len(references) == 0 {
		return Version{}
	}
	return OfImages(image.Parse(references[0]), image.ParseAll(references[1:])...)
}

// Of returns the version that the API or a ledger carries, which may be nil.
func Of(v *pb.Version) Version {
	return Version{
		Tag:      v.GetTag(),
		Digest:   v.GetDigest(),
		Further:  image.ParseAll(v.GetImages()),
		Revision: v.GetRevision(),
	}
}

// Proto returns v as the API and the ledgers carry it, or nil if nothing is known of it.
func (v Version) Proto() *pb.Version {
	if v.Equal(Version{}) {
		return nil
	}
	return &pb.Version{Tag: v.Tag, Digest: v.Digest, Images: image.Strings(v.Further), Revision: v.Revision}
}

// In returns v with the repository of its record's own image.
func (v Version) In(repository string) Version {
	v.Repository = repository
	return v
}

// Own returns v without its further artifacts and its revision.
func (v Version) Own() Version {
	return Version{Repository: v.Repository, Tag: v.Tag, Digest: v.Digest}
}

// Artifacts returns all that v consists of, the record's own image first.
func (v Version) Artifacts() []image.Ref {
	return append([]image.Ref{{Repository: v.Repository, Tag: v.Tag, Digest: v.Digest}}, v.Further...)
}

// String spells the tag and the digest, as in 1.2.0@sha256:….
func (v Version) String() string { return strings.TrimSuffix(v.Tag+"@"+v.Digest, "@") }

// Known reports whether v has a name or content.
func (v Version) Known() bool { return v.Tag != "" || v.Digest != "" }

// Exact reports whether v says more than a tag does, as a way back does.
func (v Version) Exact() bool { return v.Digest != "" || len(v.Further) > 0 || v.Revision != 0 }
