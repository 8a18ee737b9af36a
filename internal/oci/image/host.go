package image

import (
	"net/url"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/fleetlane/fleetlane/wire"
)

// Host returns the host of a URL or of a bare host[:port], in the form in which
// hosts are compared: lower case, without the scheme's default port. A value
// with a user name is invalid, and callers must not echo it.
func Host(value string) (string, bool) {
	value = strings.TrimSpace(value)
	if !strings.Contains(value, "://") {
		value = "https://" + value
	}
	u, err := url.Parse(value)
	if err != nil || !wire.ValidURL(value) {
		return "", false
	}
	return strings.TrimSuffix(
		strings.ToLower(u.Host),
		map[string]string{"http": ":80", "https": ":443"}[u.Scheme],
	), true
}

// BareHost is like [Host], but admits no scheme and no path.
func BareHost(value string) (string, bool) {
	if strings.ContainsAny(value, "/?#") {
		return "", false
	}
	return Host(value)
}

// Split returns a valid repository's registry and its path there.
func Split(repository string) (registry, path string) {
	parsed, _ := name.NewRepository(repository)
	return parsed.RegistryStr(), parsed.RepositoryStr()
}

// Spellings returns the names that mean one repository. Only those on Docker Hub have several.
func Spellings(repository string) []string {
	parsed, err := name.NewRepository(repository)
	if err != nil || parsed.RegistryStr() != name.DefaultRegistry {
		return []string{repository}
	}
	full := parsed.RepositoryStr()
	short := strings.TrimPrefix(full, "library/")
	var all []string
	for _, host := range []string{"", "docker.io/", name.DefaultRegistry + "/"} {
		all = append(all, host+full, host+short)
	}
	return all
}
