package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/oci/registry"
	"github.com/fleetlane/fleetlane/wire"
)

const maxIndex = 32 << 20

// Catalog is a plugin registry's index, and the right to download what it lists.
//
// The install's token for that registry goes to the registry's own host, and
// to the host that the index itself names as its "artifactRegistry". An entry's
// word is not enough, and the image registry has no say.
type Catalog struct {
	// Index is the index as the registry served it.
	Index json.RawMessage

	access registry.Access
}

// OpenCatalog fetches the index at a URL on one of the hosts in PluginCatalog:Registries.
func (a *Agent) OpenCatalog(ctx context.Context, indexURL string) (*Catalog, error) {
	s, err := a.cfg.Settings()
	if err != nil {
		return nil, err
	}
	host, _ := image.Host(indexURL)
	token, _, declared := catalogToken(s, host)
	if !declared || !wire.ValidURL(indexURL) {
		return nil, fmt.Errorf("the index must be an http or https URL on a host in %s", keyCatalogs)
	}
	c := &Catalog{
		access: registry.Access{Token: token, Hosts: []string{host}, Anonymous: true, Transport: a.cfg.Transport},
	}
	response, err := c.access.Get(ctx, indexURL)
	if err != nil {
		return nil, fmt.Errorf("reading the index of %s: %w", host, err)
	}
	defer response.Body.Close()
	if err := json.NewDecoder(io.LimitReader(response.Body, maxIndex)).Decode(&c.Index); err != nil {
		return nil, fmt.Errorf("the index of %s is not JSON of at most %d MiB: %w", host, maxIndex>>20, err)
	}
	var index struct{ ArtifactRegistry string }
	_ = json.Unmarshal(c.Index, &index) // An index may be a bare list, which declares nothing.
	// An index that another host served, after a redirect, is not the registry's own word.
	servedBy, _ := image.Host(response.Request.URL.String())
	if artifacts, valid := image.Host(index.ArtifactRegistry); valid && servedBy == host {
		c.access.Hosts = append(c.access.Hosts, artifacts)
	}
	return c, nil
}

// Download streams an artifact: a URL, or an OCI blob as host/repository@digest,
// whose reader fails at the end if the digest differs. Hosts that are not
// entitled to the token are asked without it.
func (c *Catalog) Download(ctx context.Context, artifact string) (io.ReadCloser, error) {
	access := c.access
	location := artifact
	blob := !strings.Contains(artifact, "://")
	if blob {
		location, _ = image.Split(image.Parse(artifact).Repository)
	}
	host, valid := image.Host(location)
	if !valid {
		return nil, errors.New(
			"an artifact must be host/repository@digest, or an http or https URL without a user name",
		)
	}
	// A stranger could name an entitled host as its token realm, and be handed a token of ours.
	if !slices.Contains(access.Hosts, host) {
		access.Token = ""
	}
	if blob {
		return access.Blob(ctx, artifact)
	}
	response, err := access.Get(ctx, artifact)
	if err != nil {
		return nil, err
	}
	return response.Body, nil
}
