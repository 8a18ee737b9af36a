package registry

import (
	"context"
	"errors"
	"io"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/fleetlane/fleetlane/internal/oci/image"
)

// RawManifest returns a manifest or an index byte for byte.
func (a Access) RawManifest(ctx context.Context, ref image.Ref) (v1.Descriptor, []byte, error) {
	parsed, err := name.ParseReference(ref.String())
	if err != nil {
		return v1.Descriptor{}, nil, err
	}
	found, err := remote.Get(parsed, a.options(ctx)...)
	if err != nil {
		return v1.Descriptor{}, nil, explain(err)
	}
	return v1.Descriptor{MediaType: found.MediaType, Digest: found.Digest, Size: found.Size}, found.Manifest, nil
}

// PutManifest stores a manifest or an index under ref's tag, or else under its digest.
func (a Access) PutManifest(ctx context.Context, ref image.Ref, mediaType types.MediaType, content []byte) error {
	if ref.Tag != "" {
		ref.Digest = ""
	}
	parsed, err := name.ParseReference(ref.String())
	if err != nil {
		return err
	}
	return explain(remote.Put(parsed, rawManifest{mediaType, content}, a.options(ctx)...))
}

type rawManifest struct {
	mediaType types.MediaType
	content   []byte
}

func (m rawManifest) RawManifest() ([]byte, error)        { return m.content, nil }
func (m rawManifest) MediaType() (types.MediaType, error) { return m.mediaType, nil }

// HasBlob reports whether a repository has a blob.
func (a Access) HasBlob(ctx context.Context, repository string, digest v1.Hash) (bool, error) {
	parsed, err := name.NewDigest(repository + "@" + digest.String())
	if err != nil {
		return false, err
	}
	layer, err := remote.Layer(parsed, a.options(ctx)...)
	if err == nil {
		_, err = layer.Size()
	}
	if err = explain(err); errors.Is(err, ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}

// PutBlob streams a blob into a repository, unless that has it. It may call open more than once.
func (a Access) PutBlob(ctx context.Context, repository string, blob v1.Descriptor, open func() io.Reader) error {
	parsed, err := name.NewRepository(repository)
	if err != nil {
		return err
	}
	layer, err := partial.CompressedToLayer(streamedBlob{blob, open})
	if err != nil {
		return err
	}
	return explain(remote.WriteLayer(parsed, layer, a.options(ctx)...))
}

type streamedBlob struct {
	descriptor v1.Descriptor
	open       func() io.Reader
}

func (b streamedBlob) Digest() (v1.Hash, error)            { return b.descriptor.Digest, nil }
func (b streamedBlob) Size() (int64, error)                { return b.descriptor.Size, nil }
func (b streamedBlob) MediaType() (types.MediaType, error) { return b.descriptor.MediaType, nil }
func (b streamedBlob) Compressed() (io.ReadCloser, error)  { return io.NopCloser(b.open()), nil }
