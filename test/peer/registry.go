package peer

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"golang.org/x/crypto/bcrypt"

	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
)

// The one account of a [Registry].
const (
	RegistryUser     = "instance"
	RegistryPassword = "correct-horse"
)

// Registry is the CNCF's Distribution server, behind a password.
type Registry struct {
	t testing.TB
	// Outage has the registry's host. Pushes go around it.
	*Outage
	backEnd string
	// Keychain is a DOCKER_CONFIG directory that holds the password.
	Keychain string
}

// StartRegistry runs a registry until the test ends.
func StartRegistry(t testing.TB) *Registry {
	Require(t, "docker-registry")
	dir := t.TempDir()
	r := &Registry{t: t, backEnd: Address(), Keychain: dir}
	r.Outage = startOutage(t, "http://"+r.backEnd, nil)
	r.WriteKeychain(RegistryPassword)
	Check(
		t,
		os.WriteFile(
			filepath.Join(dir, "htpasswd"),
			fmt.Appendf(
				nil,
				"%s:%s\n",
				RegistryUser,
				Must(bcrypt.GenerateFromPassword([]byte(RegistryPassword), bcrypt.MinCost))(t),
			),
			0o600,
		),
	)
	Check(t, os.WriteFile(filepath.Join(dir, "config.yml"), fmt.Appendf(nil, `version: 0.1
log: {level: error, accesslog: {disabled: true}}
storage: {filesystem: {rootdirectory: %s/data}, delete: {enabled: true}}
auth: {htpasswd: {realm: test, path: %[1]s/htpasswd}}
http: {addr: %q}
`, dir, r.backEnd), 0o600))
	server := Run(t, nil, "docker-registry", "serve", filepath.Join(dir, "config.yml"))
	server.Await(t, func() bool { return Status("http://"+r.backEnd+"/v2/") != 0 })
	return r
}

// WriteKeychain puts a password in the keychain.
func (r *Registry) WriteKeychain(password string) {
	auth := base64.StdEncoding.EncodeToString([]byte(RegistryUser + ":" + password))
	Check(
		r.t,
		os.WriteFile(
			filepath.Join(r.Keychain, "config.json"),
			fmt.Appendf(nil, `{"auths":{%q:{"auth":%q}}}`, r.Host, auth),
			0o600,
		),
	)
}

func (*Registry) auth() remote.Option {
	return remote.WithAuth(&authn.Basic{Username: RegistryUser, Password: RegistryPassword})
}

// Push pushes new content as repository:tag, and returns its full reference with the digest.
func (r *Registry) Push(reference string) string {
	image := Must(random.Image(64, 1))(r.t)
	Check(r.t, remote.Write(Must(name.ParseReference(r.backEnd+"/"+reference))(r.t), image, r.auth()))
	return fmt.Sprintf("%s/%s@%s", r.Host, reference, Must(image.Digest())(r.t))
}

// Withdraw deletes what Push returned.
func (r *Registry) Withdraw(reference string) {
	Check(r.t, remote.Delete(Must(name.NewDigest(strings.Replace(reference, r.Host, r.backEnd, 1)))(r.t), r.auth()))
}

// Repositories returns the names of all that it has.
func (r *Registry) Repositories() []string {
	return Must(remote.Catalog(r.t.Context(), Must(name.NewRegistry(r.backEnd))(r.t), r.auth()))(r.t)
}

// PushPlatforms pushes an index with new content for Linux on each architecture.
func (r *Registry) PushPlatforms(reference string, architectures ...string) {
	var index v1.ImageIndex = empty.Index
	for _, architecture := range architectures {
		index = mutate.AppendManifests(index, mutate.IndexAddendum{
			Add:        Must(random.Image(64, 1))(r.t),
			Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: architecture}},
		})
	}
	Check(r.t, remote.WriteIndex(Must(name.ParseReference(r.backEnd+"/"+reference))(r.t), index, r.auth()))
}
