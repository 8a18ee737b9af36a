package registry

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/fleetlane/fleetlane/internal/oci/image"
)

// Artifact is a manifest with one layer. As with a Helm chart, the type of its configuration says what it is,
// which registries from before OCI 1.1 accept too.
type Artifact struct {
	ConfigType, LayerType types.MediaType
	Content               []byte
}

func (a Artifact) blobs() (config, layer v1.Layer) {
	return static.NewLayer([]byte("{}"), a.ConfigType), static.NewLayer(a.Content, a.LayerType)
}

// RawManifest implements [remote.Taggable].
func (a Artifact) RawManifest() ([]byte, error) {
	describe := func(blob v1.Layer) (d v1.Descriptor) {
		d.MediaType, _ = blob.MediaType() // It is in memory.
		d.Size, _ = blob.Size()
		d.Digest, _ = blob.Digest()
		return d
	}
	config, layer := a.blobs()
	return json.Marshal(v1.Manifest{
		SchemaVersion: 2,
		MediaType:     types.OCIManifestSchema1,
		Config:        describe(config),
		Layers:        []v1.Descriptor{describe(layer)},
	})
}

// MediaType returns that of the manifest.
func (Artifact) MediaType() (types.MediaType, error) { return types.OCIManifestSchema1, nil }

// Digest returns that of the manifest.
func (a Artifact) Digest() string {
	manifest, _ := a.RawManifest() // It is only text and numbers.
	digest, _ := static.NewLayer(manifest, types.OCIManifestSchema1).Digest()
	return digest.String()
}

// Push stores an artifact under a tag.
func (a Access) Push(ctx context.Context, ref image.Ref, artifact Artifact) error {
	tag, err := name.NewTag(ref.String())
	if err != nil {
		return err
	}
	config, layer := artifact.blobs()
	for _, blob := range []v1.Layer{config, layer} {
		if err := remote.WriteLayer(tag.Repository, blob, a.options(ctx)...); err != nil {
			return fmt.Errorf("pushing %s: %w", ref, explain(err))
		}
	}
	if err := remote.Put(tag, artifact, a.options(ctx)...); err != nil {
		return fmt.Errorf("pushing %s: %w", ref, explain(err))
	}
	return nil
}
