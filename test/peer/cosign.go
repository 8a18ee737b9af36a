package peer

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
)

// Cosign is the real program, with a key of its own.
type Cosign struct {
	// Public is the content of cosign.pub.
	Public string

	t   testing.TB
	key string
	env []string
}

// Cosign returns a signer for the registry. Its proxy does not exist, so it can reach nothing but loopback.
func (r *Registry) Cosign() Cosign { return r.cosign("generate-key-pair") }

// CosignWith is like [Registry.Cosign], with a private key that was made elsewhere.
func (r *Registry) CosignWith(key any) Cosign {
	block := &pem.Block{Type: "PRIVATE KEY", Bytes: Must(x509.MarshalPKCS8PrivateKey(key))(r.t)}
	file := filepath.Join(r.t.TempDir(), "key.pem")
	Check(r.t, os.WriteFile(file, pem.EncodeToMemory(block), 0o600))
	return r.cosign("import-key-pair", "--key", file)
}

func (r *Registry) cosign(keyCommand ...string) Cosign {
	Require(r.t, "cosign")
	dir := r.t.TempDir()
	nowhere := "http://" + Address()
	c := Cosign{t: r.t, key: filepath.Join(dir, "cosign"), env: []string{
		"COSIGN_PASSWORD=",
		"HOME=" + dir,
		"DOCKER_CONFIG=" + r.Keychain,
		"HTTPS_PROXY=" + nowhere,
		"HTTP_PROXY=" + nowhere,
		"NO_PROXY=",
		"no_proxy=",
	}}
	Succeed(r.t, c.env, slices.Concat([]string{"cosign"}, keyCommand, []string{"--output-key-prefix", c.key})...)
	c.Public = ReadFile(r.t, c.key+".pub")
	return c
}

// Sign signs what Push returned, as a Sigstore bundle or with the older payload.
func (c Cosign) Sign(reference string, asBundle bool, flags ...string) {
	sign := []string{
		"cosign", "sign", "--yes", "--key", c.key + ".key", "--tlog-upload=false", "--use-signing-config=false",
		"--allow-http-registry", fmt.Sprint("--new-bundle-format=", asBundle), reference,
	}
	Succeed(c.t, append(c.env, "COSIGN_EXPERIMENTAL=1"), append(sign, flags...)...)
}
