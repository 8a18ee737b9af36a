package registry

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/web"
	"github.com/fleetlane/fleetlane/internal/web/loopback"
)

// guard sits below all authentication and redirects, so it sees every request that would leave.
type guard struct {
	Access
	// roam lets a request reach an undeclared host, without credentials.
	roam bool
}

func (g guard) RoundTrip(request *http.Request) (*http.Response, error) {
	request, err := g.withScheme(request)
	if err != nil {
		return nil, err
	}
	host, _ := image.Host(request.URL.Scheme + "://" + request.URL.Host)
	if g.Token != "" && !slices.Contains(g.Hosts, host) {
		if !g.roam || request.Method != http.MethodGet {
			return nil, fmt.Errorf(
				"the registry pointed to %s, which is not declared for the install token; "+
					"pair it with SelfUpdate:RegistryValidationUrl",
				host,
			)
		}
		request = request.Clone(request.Context())
		request.Header.Del("Authorization")
	}
	if err := g.RateLimits.check(request.URL.Host); err != nil {
		return nil, err
	}
	response, err := cmp.Or(g.Transport, remote.DefaultTransport).RoundTrip(request)
	switch {
	case err != nil:
		return nil, web.Classify(err)
	case response.StatusCode == http.StatusTooManyRequests:
		_ = response.Body.Close()
		return nil, g.RateLimits.note(request.URL.Host, response)
	case response.StatusCode >= 500, response.StatusCode == http.StatusRequestTimeout:
		_ = response.Body.Close()
		return nil, unavailable(response)
	}
	return response, nil
}

// withScheme decides on plain HTTP. The library would fall back to it for any private address, and for no other.
func (g guard) withScheme(request *http.Request) (*http.Request, error) {
	if g.PlainHTTP != nil {
		hosts, err := g.PlainHTTP()
		if err != nil {
			return nil, retry.Transient(err) // The file may be half written.
		}
		if slices.Contains(hosts, strings.ToLower(request.URL.Host)) {
			request = request.Clone(request.Context())
			request.URL.Scheme = "http"
			return request, nil
		}
	}
	if request.URL.Scheme != "https" && !loopback.Host(request.URL.Hostname()) {
		return nil, errors.New(
			"only a registry on loopback may speak plain HTTP, or one that an operator has under plainHTTP",
		)
	}
	return request, nil
}

// guard returns the transport for one call.
func (a Access) guard(roam bool) guard {
	a.RateLimits = cmp.Or(a.RateLimits, &RateLimits{})
	return guard{a, roam}
}

func unavailable(response *http.Response) error {
	code := response.StatusCode
	transient := &retry.TransientError{Err: fmt.Errorf("the registry answered %d %s", code, http.StatusText(code))}
	if wait, asked := retry.After(response.Header, time.Now()); asked {
		transient.NotBefore = time.Now().Add(wait)
	}
	return transient
}
