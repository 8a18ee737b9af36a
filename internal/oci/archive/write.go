package archive

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/fleetlane/fleetlane/internal/oci/cosign"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/oci/registry"
)

// Choice says what an archive is to carry. All references have digests.
type Choice struct {
	Artifacts []image.Ref
	// Platform, as in linux/amd64, leaves out the others. Empty keeps all.
	Platform string
	// Present are at the other end already, so their layers are left out.
	Present []image.Ref
}

// Cargo is what an archive will have. Only its manifests have been read.
type Cargo struct {
	access   registry.Access
	platform *v1.Platform
	grower   grower
	entries  []v1.Descriptor
	files    []file
	// packed has the digests of the files, and present the layers at the other end, as repository@digest.
	packed, present map[string]bool
}

// A file is a manifest with its content, or a blob in a repository.
type file struct {
	v1.Descriptor
	content    []byte
	repository string
}

// Gather reads the manifests of the chosen artifacts, and of their signatures.
func Gather(ctx context.Context, access registry.Access, choice Choice) (_ *Cargo, err error) {
	c := &Cargo{access: access, packed: map[string]bool{}, present: map[string]bool{}}
	if choice.Platform != "" {
		if c.platform, err = v1.ParsePlatform(choice.Platform); err != nil || c.platform.Architecture == "" {
			return nil, fmt.Errorf("the platform %.50q is not written as linux/amd64 is", choice.Platform)
		}
	}
	for _, ref := range choice.Present {
		whole, err := c.fetch(ctx, ref)
		if err != nil {
			return nil, fmt.Errorf("reading %s: %w", ref, err)
		}
		for _, blob := range whole.allBlobs() {
			c.present[ref.Repository+"@"+blob.Digest.String()] = true
		}
	}
	for i, ref := range choice.Artifacts {
		if slices.Contains(choice.Artifacts[:i], ref) {
			continue
		}
		if err := c.addArtifact(ctx, ref); err != nil {
			return nil, fmt.Errorf("reading %s: %w", ref, err)
		}
	}
	if len(c.entries) > maxEntries || len(c.files) > maxFiles-3 || c.Size() > maxSize-1<<30 {
		return nil, fmt.Errorf("a bundle may have %d artifacts, %d files and %d GiB", maxEntries, maxFiles, maxSize>>30)
	}
	return c, nil
}

func (c *Cargo) fetch(ctx context.Context, ref image.Ref) (*tree, error) {
	root, content, err := c.access.RawManifest(ctx, ref)
	if err != nil {
		return nil, err
	}
	return c.grower.grow(root, 0, func(part v1.Descriptor) ([]byte, error) {
		if part.Digest == root.Digest {
			return content, nil
		}
		_, content, err := c.access.RawManifest(
			ctx,
			image.Ref{Repository: ref.Repository, Digest: part.Digest.String()},
		)
		return content, err
	})
}

func (c *Cargo) addArtifact(ctx context.Context, ref image.Ref) error {
	carried, err := c.fetch(ctx, ref)
	if err != nil {
		return err
	}
	annotations := map[string]string{}
	if whole := carried; c.platform != nil && len(whole.children) > 0 {
		i := slices.IndexFunc(whole.children, func(child *tree) bool {
			return child.Platform != nil && child.Platform.Satisfies(*c.platform)
		})
		if i < 0 {
			return fmt.Errorf("it has no image for %s", c.platform)
		}
		carried = whole.children[i]
		annotations[narrowedKey] = ref.Digest
		c.pack(file{Descriptor: whole.Descriptor, content: whole.content}) // It proves that the one is part of it.
	}
	c.addEntry(ref, carried, annotations)
	return c.addSignatures(ctx, ref)
}

func (c *Cargo) addSignatures(ctx context.Context, signed image.Ref) error {
	refs := []image.Ref{{Repository: signed.Repository, Tag: cosign.SignatureTag(signed.Digest)}}
	referrers, err := c.access.Referrers(ctx, signed)
	if err != nil {
		return err
	}
	for _, referrer := range referrers {
		refs = append(refs, image.Ref{Repository: signed.Repository, Digest: referrer.Digest.String()})
	}
	for _, ref := range refs {
		signature, err := c.fetch(ctx, ref)
		if errors.Is(err, registry.ErrNotFound) {
			continue
		}
		if err != nil {
			return err
		}
		c.addEntry(ref, signature, map[string]string{subjectKey: signed.Digest})
	}
	return nil
}

func (c *Cargo) addEntry(ref image.Ref, carried *tree, annotations map[string]string) {
	annotations[nameKey] = image.Ref{Repository: ref.Repository, Tag: ref.Tag}.String()
	c.entries = append(c.entries, v1.Descriptor{
		MediaType:   carried.MediaType,
		Digest:      carried.Digest,
		Size:        carried.Size,
		Annotations: annotations,
	})
	for _, m := range carried.flatten() {
		c.pack(file{Descriptor: m.Descriptor, content: m.content})
	}
	for _, blob := range carried.allBlobs() {
		if !c.present[ref.Repository+"@"+blob.Digest.String()] {
			c.pack(file{Descriptor: blob, repository: ref.Repository})
		}
	}
}

func (c *Cargo) pack(f file) {
	if !c.packed[f.Digest.Hex] {
		c.packed[f.Digest.Hex] = true
		c.files = append(c.files, f)
	}
}

// Size returns how many bytes its manifests and blobs have.
func (c *Cargo) Size() (size int64) {
	for _, f := range c.files {
		size += f.Size
	}
	return size
}

func (c *Cargo) index() []byte {
	entries := append([]v1.Descriptor{}, c.entries...) // The list may be empty, and not null.
	index := v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex, Manifests: entries}
	content, _ := json.MarshalIndent(index, "", "  ") // It is only text and numbers.
	return content
}

// Digest returns that of the index, which stands for all of the cargo.
func (c *Cargo) Digest() string { return digestOf(c.index()) }

func digestOf(content []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(content)) }

// Write streams the archive. progress is given each byte of the cargo.
func (c *Cargo) Write(ctx context.Context, w io.Writer, note []byte, progress io.Writer) error {
	archive := tar.NewWriter(w)
	buffer := make([]byte, 256<<10)
	write := func(name string, size int64, content io.Reader) error {
		if err := archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: size}); err != nil {
			return err
		}
		_, err := io.CopyBuffer(archive, content, buffer)
		return err
	}
	names := []string{layoutFile, indexFile, noteFile}
	for i, content := range [][]byte{[]byte(layoutText), c.index(), note} {
		if err := write(names[i], int64(len(content)), bytes.NewReader(content)); err != nil {
			return err
		}
	}
	for _, f := range c.files {
		content, err := c.open(ctx, f)
		if err == nil {
			err = errors.Join(write(blobsPrefix+f.Digest.Hex, f.Size, io.TeeReader(content, progress)), content.Close())
		}
		if err != nil {
			return fmt.Errorf("copying %s: %w", f.Digest, err)
		}
	}
	return archive.Close()
}

func (c *Cargo) open(ctx context.Context, f file) (io.ReadCloser, error) {
	if f.content != nil {
		return io.NopCloser(bytes.NewReader(f.content)), nil
	}
	return c.access.Blob(ctx, f.repository+"@"+f.Digest.String())
}
