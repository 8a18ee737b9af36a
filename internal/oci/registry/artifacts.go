package registry

import (
	"bytes"
	"context"
	"io"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/oci/image"
)

// Manifest returns the manifest that a reference names, with its digest. That of an index has no layers.
func (a Access) Manifest(ctx context.Context, ref image.Ref) (digest string, _ *v1.Manifest, err error) {
	found, content, err := a.RawManifest(ctx, ref)
	if err != nil {
		return "", nil, err
	}
	manifest, err := v1.ParseManifest(bytes.NewReader(content))
	return found.Digest.String(), manifest, err
}

// Layers returns the layers of a manifest, such as that of a signature.
func (a Access) Layers(ctx context.Context, ref image.Ref) ([]v1.Descriptor, error) {
	_, manifest, err := a.Manifest(ctx, ref)
	if err != nil {
		return nil, err
	}
	return manifest.Layers, nil
}

// Referrers returns the manifests that name a digest as their subject, also where the registry keeps them under a tag.
func (a Access) Referrers(ctx context.Context, ref image.Ref) ([]v1.Descriptor, error) {
	subject, err := name.NewDigest(ref.Repository + "@" + ref.Digest)
	if err != nil {
		return nil, err
	}
	index, err := remote.Referrers(subject, a.options(ctx)...)
	if err != nil {
		return nil, explain(err)
	}
	manifest, err := index.IndexManifest()
	if err != nil {
		return nil, explain(err)
	}
	return manifest.Manifests, nil
}

// ReadLayer returns a layer's content. The caller has checked its size.
func (a Access) ReadLayer(ctx context.Context, repository string, layer v1.Descriptor) ([]byte, error) {
	blob, err := a.Blob(ctx, repository+"@"+layer.Digest.String())
	if err != nil {
		return nil, err
	}
	defer blob.Close()
	content, err := io.ReadAll(io.LimitReader(blob, layer.Size+1))
	return content, retry.Transient(err)
}
