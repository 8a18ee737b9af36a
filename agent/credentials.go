package agent

import (
	"fmt"
	"strings"

	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/oci/registry"
)

// catalogToken returns the install's token for the plugin registry on exactly this host.
func catalogToken(s Settings, host string) (token, key string, found bool) {
	for _, entry := range s.Children(keyCatalogs) {
		if declared, valid := image.Host(s.Get(entry + ":Url")); valid && declared == host {
			return s.Get(entry + ":Token"), entry + ":Token", true
		}
	}
	return "", "", false
}

// registryAccess chooses the credential for the image registry. An install
// token is used only where the settings declare it, never for a similar name.
func registryAccess(s Settings) (access registry.Access, err error) {
	host, bare := image.BareHost(s.Get(keyRegistry))
	paired, valid := image.Host(s.Get(keyValidationURL))
	switch {
	case !bare:
		return access, fmt.Errorf("%s must be a bare host or host:port, with no scheme, path or user name", keyRegistry)
	case !image.ValidRepository(host + "/" + s.Get(keyRepository)):
		return access, fmt.Errorf("%s must be a lower-case repository path, with no tag", keyRepository)
	case strings.HasSuffix(host, ".azurecr.io"):
		return access, nil // An Azure identity comes through the keychain's credential helper.
	case !valid && s.Get(keyValidationURL) != "":
		return access, fmt.Errorf("%s must be an http or https URL without a user name", keyValidationURL)
	}
	access.Hosts = []string{host}
	if valid {
		access.Hosts = append(access.Hosts, paired)
	}
	for _, declared := range access.Hosts {
		if token, key, found := catalogToken(s, declared); found {
			access.Token = token
			if token == "" {
				return access, fmt.Errorf("%s is empty, and it is the credential for %s", key, host)
			}
			return access, nil
		}
	}
	if valid {
		return access, fmt.Errorf("%s pairs %s with %s, but %s has no entry on either host", keyValidationURL, host,
			paired, keyCatalogs)
	}
	return access, nil
}
