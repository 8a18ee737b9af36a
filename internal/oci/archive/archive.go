// Package archive carries artifacts from one registry to another in one file: a tar of an OCI image layout,
// with one further file that it does not look into.
//
// Both ends stream. An archive is outside input, so it is never unpacked: its files are read where they
// lie, and their names only ever serve as keys.
package archive

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/fleetlane/fleetlane/internal/oci/image"
)

// The limits of one archive.
const (
	maxSize     = 256 << 30
	maxFiles    = 20_000
	maxManifest = 4 << 20
	maxNote     = 32 << 20
	// maxEntries bounds the index. maxManifests bounds all that its entries lead to, and maxManifestBytes their size.
	maxEntries       = 2000
	maxManifests     = 5000
	maxManifestBytes = 32 << 20
	// maxDepth allows an index within an index.
	maxDepth = 2
)

// parallelism is how many blobs are hashed or pushed at a time.
const parallelism = 4

// The files of an archive.
const (
	layoutFile  = "oci-layout"
	layoutText  = `{"imageLayoutVersion":"1.0.0"}`
	indexFile   = "index.json"
	noteFile    = "bundle.json"
	blobsPrefix = "blobs/sha256/"
)

// The annotations of an entry in the index.
const (
	// nameKey has its repository, and its tag if it has one.
	nameKey = "org.opencontainers.image.ref.name"
	// narrowedKey has the digest of the index of which it is the one platform that is carried.
	narrowedKey = "dev.fleetlane.narrowed-from"
	// subjectKey has the digest that it signs, or otherwise refers to.
	subjectKey = "dev.fleetlane.subject"
)

// refOf returns what an entry stands for in the registry that it came from.
func refOf(entry v1.Descriptor) image.Ref {
	ref := image.Parse(entry.Annotations[nameKey])
	ref.Digest = entry.Digest.String()
	if whole := entry.Annotations[narrowedKey]; whole != "" {
		ref.Digest = whole
	}
	return ref
}

// A manifest is that of an image or an artifact, or an index.
type manifest struct {
	Config    *v1.Descriptor  `json:"config"`
	Layers    []v1.Descriptor `json:"layers"`
	Manifests []v1.Descriptor `json:"manifests"`
}

func parseManifest(content []byte) (m manifest, err error) {
	if json.Unmarshal(content, &m) != nil {
		return m, errors.New("a manifest is malformed")
	}
	for _, part := range slices.Concat(m.blobs(), m.Manifests) {
		if !image.ValidDigest(part.Digest.String()) || part.Size < 0 || part.Size > maxSize {
			return m, errors.New("a manifest names a part without a SHA-256 digest and a size")
		}
	}
	return m, nil
}

func (m manifest) blobs() []v1.Descriptor {
	if m.Config == nil {
		return m.Layers
	}
	return append([]v1.Descriptor{*m.Config}, m.Layers...)
}

// A tree is a manifest with all that it leads to.
type tree struct {
	v1.Descriptor
	content  []byte
	blobs    []v1.Descriptor
	children []*tree
}

// A grower reads trees, within the limits.
type grower struct{ manifests, bytes int }

func (g *grower) grow(root v1.Descriptor, depth int, read func(v1.Descriptor) ([]byte, error)) (*tree, error) {
	g.manifests++
	if depth > maxDepth || g.manifests > maxManifests || root.Size > maxManifest {
		return nil, fmt.Errorf("there may be %d manifests of up to %d MiB, and indexes %d deep",
			maxManifests, maxManifest>>20, maxDepth)
	}
	content, err := read(root)
	if err != nil {
		return nil, err
	}
	if g.bytes += len(content); g.bytes > maxManifestBytes {
		return nil, fmt.Errorf("the manifests may have %d MiB together", maxManifestBytes>>20)
	}
	parsed, err := parseManifest(content)
	if err != nil {
		return nil, err
	}
	grown := &tree{Descriptor: root, content: content, blobs: parsed.blobs()}
	for _, child := range parsed.Manifests {
		branch, err := g.grow(child, depth+1, read)
		if err != nil {
			return nil, err
		}
		grown.children = append(grown.children, branch)
	}
	return grown, nil
}

// flatten returns its manifests, each after those that it names.
func (t *tree) flatten() (all []*tree) {
	for _, child := range t.children {
		all = append(all, child.flatten()...)
	}
	return append(all, t)
}

// allBlobs returns the layers and configurations of all its manifests.
func (t *tree) allBlobs() (all []v1.Descriptor) {
	for _, m := range t.flatten() {
		all = append(all, m.blobs...)
	}
	return all
}
