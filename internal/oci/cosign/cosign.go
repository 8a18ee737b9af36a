// Package cosign verifies that a key has signed an image, in either format that cosign writes.
// It asks only the image's registry: with a key of one's own, no transparency log is needed.
package cosign

import (
	"context"
	"crypto"
	"errors"
	"strings"

	"github.com/sigstore/sigstore/pkg/cryptoutils"
	"github.com/sigstore/sigstore/pkg/signature"
	"github.com/sigstore/sigstore/pkg/signature/options"

	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/oci/registry"
)

const (
	maxCandidates = 100
	maxSize       = 1 << 20
)

// ErrUnsigned means that the registry has no signature by the key.
var ErrUnsigned = errors.New("there is no signature by this key")

// SignatureTag is where cosign puts the signatures of a digest, unless it makes them referrers.
func SignatureTag(digest string) string { return strings.Replace(digest, ":", "-", 1) + ".sig" }

// Verify says in which format the digest of ref is signed by a public key, which is in PEM.
func Verify(ctx context.Context, access registry.Access, ref image.Ref, publicKey []byte) (format string, err error) {
	verifiers, err := verifiersOf(publicKey)
	if err != nil {
		return "", err
	}
	c := check{access, ref, verifiers}
	tagged := image.Ref{Repository: ref.Repository, Tag: SignatureTag(ref.Digest)}
	if err := c.anyLayer(ctx, tagged, layer.payloadSigns); !errors.Is(err, ErrUnsigned) {
		return "a signature tag", err
	}
	referrers, err := access.Referrers(ctx, ref)
	if err != nil {
		return "", err
	}
	for _, referrer := range referrers[:min(len(referrers), maxCandidates)] {
		manifest := image.Ref{Repository: ref.Repository, Digest: referrer.Digest.String()}
		if err := c.anyLayer(ctx, manifest, layer.bundleSigns); !errors.Is(err, ErrUnsigned) {
			return "a Sigstore bundle", err
		}
		if err := c.anyLayer(ctx, manifest, layer.payloadSigns); !errors.Is(err, ErrUnsigned) {
			return "a referrer", err
		}
	}
	return "", ErrUnsigned
}

// verifiersOf returns a verifier for each way in which cosign signs with a key: with
// SHA-256 whatever the key, as earlier releases did, or with the hash that suits its type.
func verifiersOf(publicKey []byte) ([]signature.Verifier, error) {
	key, err := cryptoutils.UnmarshalPEMToPublicKey(publicKey)
	if err != nil {
		return nil, errors.New("the key is not a public one in PEM; use cosign.pub")
	}
	plain, err := signature.LoadVerifier(key, crypto.SHA256)
	if err != nil {
		return nil, err
	}
	verifiers := []signature.Verifier{plain}
	// An RSA key of an unusual size has none that suits it.
	if suited, err := signature.LoadDefaultVerifier(key, options.WithED25519ph()); err == nil {
		verifiers = append(verifiers, suited)
	}
	return verifiers, nil
}

type check struct {
	access    registry.Access
	ref       image.Ref
	verifiers []signature.Verifier
}

// anyLayer returns nil if a layer of the manifest signs the image.
func (c check) anyLayer(
	ctx context.Context,
	manifest image.Ref,
	signs func(l layer, verifier signature.Verifier, digest string) bool,
) error {
	layers, err := c.access.Layers(ctx, manifest)
	if err != nil && !errors.Is(err, registry.ErrNotFound) {
		return err
	}
	for _, l := range layers[:min(len(layers), maxCandidates)] {
		kind := string(l.MediaType)
		if l.Size > maxSize ||
			!strings.Contains(kind, "dev.cosign.simplesigning") && !strings.Contains(kind, "dev.sigstore.bundle") {
			continue
		}
		content, err := c.access.ReadLayer(ctx, manifest.Repository, l)
		if err != nil {
			return err
		}
		for _, verifier := range c.verifiers {
			if signs(layer{l.Annotations, content}, verifier, c.ref.Digest) {
				return nil
			}
		}
	}
	return ErrUnsigned
}
