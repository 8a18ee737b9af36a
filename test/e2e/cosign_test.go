package e2e

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"errors"
	"fmt"
	"testing"

	"github.com/fleetlane/fleetlane/internal/oci/cosign"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/oci/registry"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/test/peer"
)

func TestEachKindOfKeyThatCosignImportsVerifiesInBothFormats(t *testing.T) {
	once(t)
	r := peer.StartRegistry(t)
	t.Setenv("DOCKER_CONFIG", r.Keychain)
	_, edwards, err := ed25519.GenerateKey(rand.Reader)
	Check(t, err)
	stranger := r.Cosign()
	for name, key := range map[string]any{
		"p256":    Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(t),
		"p384":    Must(ecdsa.GenerateKey(elliptic.P384(), rand.Reader))(t),
		"p521":    Must(ecdsa.GenerateKey(elliptic.P521(), rand.Reader))(t),
		"rsa":     Must(rsa.GenerateKey(rand.Reader, 2048))(t),
		"ed25519": edwards,
	} {
		signer := r.CosignWith(key)
		for want, asBundle := range map[string]bool{"a Sigstore bundle": true, "a signature tag": false} {
			pushed := r.Push(fmt.Sprintf("%s-%t:1.0.0", name, asBundle))
			signer.Sign(pushed, asBundle)
			verify := func(public string) (string, error) {
				return cosign.Verify(t.Context(), registry.Access{}, image.Parse(pushed), []byte(public))
			}
			if format, err := verify(signer.Public); format != want || err != nil {
				t.Errorf("%s, in %s: it found %q: %v", name, want, format, err)
			}
			if _, err := verify(stranger.Public); !errors.Is(err, cosign.ErrUnsigned) {
				t.Errorf("%s, in %s, with another key: %v", name, want, err)
			}
		}
	}
}

func TestTheOlderPayloadIsVerifiedAsAReferrerToo(t *testing.T) {
	once(t)
	r := peer.StartRegistry(t)
	t.Setenv("DOCKER_CONFIG", r.Keychain)
	pushed := r.Push("web:1.0.0")
	signer := r.Cosign()
	signer.Sign(pushed, false, "--registry-referrers-mode=oci-1-1")
	for public, want := range map[string]string{signer.Public: "a referrer", r.Cosign().Public: ""} {
		format, err := cosign.Verify(t.Context(), registry.Access{}, image.Parse(pushed), []byte(public))
		if format != want {
			t.Errorf("it found %q: %v", format, err)
		}
	}
}
