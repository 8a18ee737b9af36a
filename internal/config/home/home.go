// Package home is the layout of a control plane's directory.
package home

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"

	"github.com/fleetlane/fleetlane/internal/change/grant"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/config/connections"
	"github.com/fleetlane/fleetlane/internal/config/keyring"
	"github.com/fleetlane/fleetlane/internal/mesh/pki"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
)

// Dir is the directory that --dir names.
type Dir string

// Path returns a path inside the directory.
func (d Dir) Path(elements ...string) string {
	return filepath.Join(string(d), filepath.Join(elements...))
}

// Fleet holds the install records.
func (d Dir) Fleet() string { return d.Path("fleet") }

// Layers is the optional file of settings for the records that selectors choose.
func (d Dir) Layers() string { return d.Path("layers.yaml") }

// Pins is the optional file that names the records' repository, for pull requests that move their pins.
func (d Dir) Pins() string { return d.Path("pins.yaml") }

// Keys holds the webhook secrets.
func (d Dir) Keys() keyring.Dir { return keyring.Dir(d.Path("keys")) }

// Commands holds the executables that records may name.
func (d Dir) Commands() string { return d.Path("commands") }

// Charts is the directory of the Helm charts that records may name.
func (d Dir) Charts() string { return d.Path("charts") }

// Git holds a directory of credentials for each name that records use.
func (d Dir) Git() string { return d.Path("git") }

// GitHub holds the credentials of a GitHub App.
func (d Dir) GitHub() string { return d.Path("github") }

// Connections holds how an operator reaches registries and Prometheus servers.
func (d Dir) Connections() connections.Dir { return connections.Dir(d.Path("connections")) }

// Access is the file of people and roles.
func (d Dir) Access() string { return d.Path("access.yaml") }

// Channels is the optional file of the repositories that are watched.
func (d Dir) Channels() string { return d.Path("channels.yaml") }

// Verify holds the public keys that records name for verifying images.
func (d Dir) Verify() string { return d.Path("verify") }

// Limits is the optional file in which a cluster's owner limits its operator.
func (d Dir) Limits() string { return d.Path("limits.yaml") }

// Hooks is the optional file of inbox targets.
func (d Dir) Hooks() string { return d.Path("inbox.yaml") }

// Notifications is the optional file of notification targets.
func (d Dir) Notifications() string { return d.Path("notifications.yaml") }

// NotifySecrets holds those targets' URLs and keys.
func (d Dir) NotifySecrets() keyring.Dir { return keyring.Dir(d.Path("notify")) }

// SignInSecrets holds the console's client-secret, if it has one.
func (d Dir) SignInSecrets() keyring.Dir { return keyring.Dir(d.Path("sign-in")) }

// AdminToken is the file with the first admin's token.
func (d Dir) AdminToken() string { return d.Path("admin.token") }

// Ledger is a service's ledger.
func (d Dir) Ledger(service string) string { return d.Path("data", service+".db") }

// PKI holds the certificate authority and the identities.
func (d Dir) PKI() pki.Dir { return pki.Dir(d.Path("pki")) }

// GrantKey is apart from [Dir.Keys], where a record could name it.
func (d Dir) GrantKey() grant.PrivateKeyFile { return grant.PrivateKeyFile(d.Path("pki", "grant.key")) }

// GrantPublicKeys is what executors verify grants with.
func (d Dir) GrantPublicKeys() grant.PublicKeysFile {
	return grant.PublicKeysFile(d.Path("pki", "grant.pub"))
}

// Init creates what is missing, and changes nothing else but certificates that are due.
func (d Dir) Init(trustDomain string) error {
	for _, dir := range []string{d.Fleet(), string(d.Keys()), d.Commands(), string(d.PKI())} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
	}
	if err := d.PKI().EnsureAuthority(trustDomain); err != nil {
		return err
	}
	if missing(d.Path("keys", keyring.Fleet)) {
		err := d.Keys().Edit(
			context.Background(),
			func(keys keyring.Keys) error { return keys.Generate(keyring.Fleet) },
		)
		if err != nil {
			return err
		}
	}
	return errors.Join(d.RenewCertificates(time.Now()), grant.Ensure(d.GrantKey(), d.GrantPublicKeys()), d.initAccess())
}

// RenewCertificates issues the services' certificates that are missing or due.
func (d Dir) RenewCertificates(now time.Time) error {
	for _, name := range service.All {
		if err := d.PKI().Renew(name, now); err != nil {
			return err
		}
	}
	return nil
}

// initAccess makes the first admin, unless there is an access file: whoever wrote that chose who gets in.
func (d Dir) initAccess() error {
	if !missing(d.Access()) {
		return nil
	}
	token := access.NewToken()
	if err := renameio.WriteFile(d.AdminToken(), []byte(token+"\n"), 0o600); err != nil {
		return err
	}
	return renameio.WriteFile(d.Access(), access.First("admin", token), 0o600)
}

func missing(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}

// Endpoints maps each service to its gRPC address, and the gateway to its URL.
type Endpoints map[string]string

// Endpoints reads endpoints.json. It is empty if there is no such file.
func (d Dir) Endpoints() (Endpoints, error) {
	endpoints := Endpoints{}
	path := d.Path("endpoints.json")
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return endpoints, nil
	}
	if err == nil {
		err = json.Unmarshal(data, &endpoints)
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", path, err)
	}
	return endpoints, nil
}

// WriteEndpoints replaces endpoints.json.
func (d Dir) WriteEndpoints(endpoints Endpoints) error {
	data, err := json.MarshalIndent(endpoints, "", "  ")
	if err != nil {
		return err
	}
	return renameio.WriteFile(d.Path("endpoints.json"), append(data, '\n'), 0o644)
}
