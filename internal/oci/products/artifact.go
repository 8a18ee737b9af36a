// Package products keeps product versions in a registry.
//
// A version is an OCI manifest with one layer of JSON. Nothing in it depends on who pushed it or when, so
// the same content always has the same digest. It names its own tag, so a copy under another tag is no version.
package products

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/product"
	"github.com/fleetlane/fleetlane/internal/helm/chart"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/oci/registry"
)

const (
	configType = "application/vnd.fleetlane.version.config.v1+json"
	layerType  = "application/vnd.fleetlane.version.v1+json"
	maxLayer   = 256 << 10
)

// document is the layer. Registries keep these for years, so a field never changes its meaning.
type document struct {
	Version      string            `json:"version"`
	Chart        string            `json:"chart,omitempty"`
	Images       map[string]string `json:"images"`
	Set          map[string]string `json:"set,omitempty"`
	UpgradeFrom  string            `json:"upgradeFrom,omitempty"`
	Irreversible bool              `json:"irreversible,omitempty"`
	Notes        string            `json:"notes,omitempty"`
}

func artifactOf(v product.Version) registry.Artifact {
	content, _ := json.Marshal(document{ // It is only text.
		Version:      v.Tag,
		Chart:        v.Chart.String(),
		Images:       v.Proto().Images,
		Set:          v.Set,
		UpgradeFrom:  v.UpgradeFrom,
		Irreversible: v.Irreversible,
		Notes:        v.Notes,
	})
	return registry.Artifact{ConfigType: configType, LayerType: layerType, Content: content}
}

// decode refuses a field that it does not know, since that may be a rule which it would fail to keep.
func decode(content []byte) (product.Version, error) {
	var d document
	decoder := json.NewDecoder(bytes.NewReader(content))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&d); err != nil {
		return product.Version{}, fmt.Errorf("this release of Fleetlane does not understand it: %.200s", err.Error())
	}
	v := product.Of(&pb.ProductVersion{
		Tag:          d.Version,
		Chart:        d.Chart,
		Images:       d.Images,
		Set:          d.Set,
		UpgradeFrom:  d.UpgradeFrom,
		Irreversible: d.Irreversible,
		Notes:        d.Notes,
	})
	return v, v.Check()
}

// ErrNoVersion means that a tag holds something else, such as an image, a signature, or the copy of another version.
var ErrNoVersion = errors.New("it is no product version")

// MalformedError is that of an artifact which is meant to be a version.
type MalformedError struct{ error }

// Fetch returns the version that a reference names.
func Fetch(ctx context.Context, access registry.Access, ref image.Ref) (product.Version, error) {
	v, err := fetch(ctx, access, ref)
	if err != nil {
		return product.Version{}, fmt.Errorf("reading %s: %w", ref, err)
	}
	return v, nil
}

func fetch(ctx context.Context, access registry.Access, ref image.Ref) (v product.Version, err error) {
	digest, manifest, err := access.Manifest(ctx, ref)
	if err != nil {
		return v, err
	}
	if manifest.Config.MediaType != configType {
		return v, fmt.Errorf("%w; `fleetlane version push` makes one", ErrNoVersion)
	}
	if len(manifest.Layers) != 1 || manifest.Layers[0].MediaType != layerType || manifest.Layers[0].Size > maxLayer {
		return v, MalformedError{fmt.Errorf("it must have one layer of %s, of at most %d KiB", layerType, maxLayer>>10)}
	}
	content, err := access.ReadLayer(ctx, ref.Repository, manifest.Layers[0])
	if err != nil {
		return v, err
	}
	if v, err = decode(content); err != nil {
		return v, MalformedError{err}
	}
	if ref.Tag != "" && ref.Tag != v.Tag {
		return v, fmt.Errorf("%w, but a copy of %s; name that", ErrNoVersion, v.Tag)
	}
	v.Digest = digest
	return v, nil
}

// Push resolves a draft's chart and images, and stores it under its tag. It never replaces other
// content, and reports whether the registry lacked it.
func Push(
	ctx context.Context,
	access registry.Access,
	repository string,
	draft product.Version,
) (v product.Version, isNew bool, err error) {
	if v, err = resolve(ctx, access, draft); err != nil {
		return v, false, err
	}
	artifact := artifactOf(v)
	if len(artifact.Content) > maxLayer {
		return v, false, fmt.Errorf("a version may have at most %d KiB", maxLayer>>10)
	}
	v.Digest = artifact.Digest()
	ref := image.Ref{Repository: repository, Tag: v.Tag}
	switch present, err := access.Digest(ctx, ref); {
	case errors.Is(err, registry.ErrNotFound):
		return v, true, access.Push(ctx, ref, artifact)
	case err == nil && present != v.Digest:
		return v, false, &ReplaceError{ref, present}
	default:
		return v, false, err
	}
}

// ReplaceError refuses to change what a tag holds.
type ReplaceError struct {
	ref     image.Ref
	present string
}

func (e *ReplaceError) Error() string {
	return fmt.Sprintf("%s exists with other content (%s), and a version is never replaced; choose a new tag",
		e.ref, e.present)
}

// resolve returns a draft with its digests. It names every artifact that is missing.
func resolve(ctx context.Context, access registry.Access, draft product.Version) (product.Version, error) {
	v := draft
	v.Images = map[string]image.Ref{}
	var problems []error
	withDigest := func(ref image.Ref) image.Ref {
		digest, err := access.Digest(ctx, ref)
		problems = append(problems, err)
		ref.Digest = digest
		return ref
	}
	for _, name := range draft.Names() {
		v.Images[name] = withDigest(draft.Images[name])
	}
	if draft.HasChart() {
		v.Chart = withDigest(draft.Chart)
	}
	if v.Chart.Digest != "" {
		_, err := access.Chart(ctx, v.Chart, chart.MaxArchive)
		problems = append(problems, err)
	}
	if err := errors.Join(problems...); err != nil {
		return v, err
	}
	return v, v.Check()
}
