// Package registry reads tags, digests and blobs from OCI registries, and pushes small artifacts.
package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/tomnomnom/linkheader"

	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/oci/image"
)

// Limits of a listing.
const (
	pageSize     = 500
	maxPages     = 1000
	maxPageBytes = 16 << 20
)

// ErrNotFound is the registry's own word that it has no such image.
var ErrNotFound = errors.New("the registry has no such image")

// ambient has credentials for the registries that the Docker keychain does not list.
var ambient = authn.NewMultiKeychain()

// SetAmbient gives all calls a keychain to fall back on. A program calls it once, as it starts.
func SetAmbient(keychain authn.Keychain) { ambient = keychain }

// Access is how a registry is called. The zero Access uses the Docker keychain, read afresh each time.
type Access struct {
	// Token is an install token. It is sent to Hosts and nowhere else.
	Token string
	// Hosts are in the form of [image.Host].
	Hosts []string
	// Anonymous leaves the keychain out.
	Anonymous bool
	// Transport defaults to [remote.DefaultTransport].
	Transport http.RoundTripper
	// RateLimits, if set, lets a 429 hold for later calls too.
	RateLimits *RateLimits
	// PlainHTTP, if set, returns further hosts that speak no TLS. Those on loopback need not be among them.
	PlainHTTP func() ([]string, error)
}

// Resolve implements [authn.Keychain].
func (a Access) Resolve(target authn.Resource) (authn.Authenticator, error) {
	switch {
	case a.Token != "":
		return &authn.Basic{Username: "instance", Password: a.Token}, nil
	case a.Anonymous:
		return authn.Anonymous, nil
	}
	return authn.NewMultiKeychain(authn.DefaultKeychain, ambient).Resolve(target)
}

// Digest returns the digest that ref has now. If ref has a digest, it checks that this still exists.
func (a Access) Digest(ctx context.Context, ref image.Ref) (string, error) {
	parsed, err := name.ParseReference(ref.String())
	if err != nil {
		return "", err
	}
	options := a.options(ctx)
	head, err := remote.Head(parsed, options...)
	if err == nil {
		return head.Digest.String(), nil
	}
	if err = explain(err); retry.IsTransient(err) {
		return "", fmt.Errorf("resolving %s: %w", ref, err)
	}
	// Some registries take no HEAD, answer it with 404, or leave out the digest or the length. The manifest's bytes always tell.
	manifest, err := remote.Get(parsed, options...)
	if err != nil {
		return "", fmt.Errorf("resolving %s: %w", ref, explain(err))
	}
	return manifest.Digest.String(), nil
}

// Blob streams the blob repository@digest, and fails at its end if the digest
// differs. Registries keep blobs elsewhere, so it follows redirects, without the token.
func (a Access) Blob(ctx context.Context, reference string) (io.ReadCloser, error) {
	digest, err := name.NewDigest(reference)
	if err != nil {
		return nil, err
	}
	layer, err := remote.Layer(
		digest,
		remote.WithContext(ctx),
		remote.WithAuthFromKeychain(a),
		remote.WithTransport(a.guard(true)),
	)
	if err != nil {
		return nil, explain(err)
	}
	blob, err := layer.Compressed()
	return blob, explain(err)
}

// Get streams the file at a URL, with the token as a bearer. It follows redirects, without the token.
func (a Access) Get(ctx context.Context, location string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, location, nil)
	if err != nil {
		return nil, err
	}
	if a.Token != "" {
		request.Header.Set("Authorization", "Bearer "+a.Token)
	}
	return fetch(&http.Client{Transport: a.guard(true)}, request)
}

func fetch(client *http.Client, request *http.Request) (*http.Response, error) {
	response, err := client.Do(request)
	if err == nil && response.StatusCode != http.StatusOK {
		_ = response.Body.Close()
		err = &transport.Error{StatusCode: response.StatusCode}
	}
	if err != nil {
		return nil, explain(err)
	}
	return response, nil
}

// Tags lists all of a repository's tags, or fails. It never returns part of the list.
func (a Access) Tags(ctx context.Context, repository string) (tags []string, err error) {
	repo, err := name.NewRepository(repository)
	if err != nil {
		return nil, err
	}
	auth, err := a.Resolve(repo)
	if err != nil {
		return nil, fmt.Errorf("finding credentials for the registry: %w", err)
	}
	authorized, err := transport.NewWithContext(
		ctx,
		repo.Registry,
		auth,
		a.guard(false),
		[]string{repo.Scope(transport.PullScope)},
	)
	if err != nil {
		return nil, explain(err)
	}
	// remote.List would follow a Link of any relation, and take any JSON for an empty list.
	client := &http.Client{Transport: authorized}
	next := &url.URL{
		Scheme:   repo.Scheme(),
		Host:     repo.RegistryStr(),
		Path:     "/v2/" + repo.RepositoryStr() + "/tags/list",
		RawQuery: fmt.Sprint("n=", pageSize),
	}
	for range maxPages {
		var page []string
		page, next, err = listPage(ctx, client, next)
		if err != nil {
			return nil, err
		}
		tags = append(tags, page...)
		if next == nil {
			return tags, nil
		}
	}
	return nil, fmt.Errorf("the listing has more than %d pages", maxPages)
}

func listPage(ctx context.Context, client *http.Client, location *url.URL) (tags []string, next *url.URL, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, location.String(), nil)
	if err != nil {
		return nil, nil, err
	}
	response, err := fetch(client, request)
	if err != nil {
		return nil, nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxPageBytes))
	if err != nil {
		return nil, nil, retry.Transient(fmt.Errorf("the registry's answer was cut off: %w", err))
	}
	var page struct{ Tags json.RawMessage }
	if json.Unmarshal(body, &page) != nil || json.Unmarshal(page.Tags, &tags) != nil {
		return nil, nil, errors.New("the registry's answer is not a list of tags")
	}
	for _, link := range linkheader.ParseMultiple(response.Header.Values("Link")) {
		if strings.EqualFold(link.Rel, "next") {
			next, err = location.Parse(link.URL)
			if err != nil || !strings.EqualFold(next.Host, location.Host) {
				return nil, nil, errors.New("the registry's link to the next page is not a URL on the registry")
			}
		}
	}
	return tags, next, nil
}

// explain leaves out a registry's response body and URLs, which may repeat a credential.
func explain(err error) error {
	// On loopback the library tries HTTPS and HTTP, and reports both failures.
	if transient, ok := errors.AsType[*retry.TransientError](err); ok {
		return transient
	}
	answer, answered := errors.AsType[*transport.Error](err)
	if !answered {
		if failed, ok := errors.AsType[*url.Error](err); ok && !errors.Is(failed, http.ErrSchemeMismatch) {
			return failed.Err
		}
		return err
	}
	switch answer.StatusCode {
	case http.StatusNotFound:
		return ErrNotFound
	case http.StatusUnauthorized, http.StatusForbidden:
		return fmt.Errorf("the registry answered %d; check the credentials for it", answer.StatusCode)
	}
	return fmt.Errorf("the registry answered %d %s", answer.StatusCode, http.StatusText(answer.StatusCode))
}
