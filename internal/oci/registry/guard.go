package registry

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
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
	// The library would fall back to plain HTTP for any private address.
	if request.URL.Scheme != "https" && !loopback.Host(request.URL.Hostname()) {
		return nil, errors.New("only a registry on loopback may speak plain HTTP")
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
