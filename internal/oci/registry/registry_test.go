package registry

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/oci/image"
)

func TestAListingIsWholeOrAnError(t *testing.T) {
	const page = `{"tags": ["1.1.0"]}`
	for _, c := range []struct {
		name, secondPage string
		cutOff           bool
		want             string
	}{
		{name: "whole", secondPage: page, want: "[1.0.0 1.1.0] <nil>"},
		{name: "ending with no tags", secondPage: `{"tags": null}`, want: "[1.0.0] <nil>"},
		{name: "cut off", secondPage: page, cutOff: true, want: "[] the registry's answer was cut off"},
		{name: "other JSON", secondPage: `{}`, want: "[] the registry's answer is not a list of tags"},
		{name: "a proxy's page", secondPage: "<html>", want: "[] the registry's answer is not a list of tags"},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if !r.URL.Query().Has("last") {
					w.Header().Set("Link", `<?last=1.0.0>; rel="next"`)
					_, _ = fmt.Fprint(w, `{"tags": ["1.0.0"]}`)
					return
				}
				if c.cutOff {
					w.Header().Set("Content-Length", "1000")
				}
				_, _ = fmt.Fprint(w, c.secondPage)
			}))
			defer server.Close()
			tags, err := Access{Anonymous: true}.Tags(t.Context(), server.Listener.Addr().String()+"/web")
			got := fmt.Sprint(tags, err)
			if !strings.HasPrefix(got, c.want) || retry.IsTransient(err) != c.cutOff {
				t.Errorf("got %s, which is transient: %t", got, retry.IsTransient(err))
			}
		})
	}
}

func TestAManifestThatOnlyGETFindsIsResolved(t *testing.T) {
	const manifest = `{"schemaVersion": 2}`
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodHead || strings.HasSuffix(r.URL.Path, "/absent") {
			w.WriteHeader(http.StatusNotFound)
			return
		}
		_, _ = fmt.Fprint(w, manifest)
	}))
	defer server.Close()
	repository := server.Listener.Addr().String() + "/web"
	digest, err := Access{Anonymous: true}.Digest(t.Context(), image.Parse(repository+":1"))
	if want := fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(manifest))); digest != want {
		t.Errorf("got %s, %v", digest, err)
	}
	_, err = Access{Anonymous: true}.Digest(t.Context(), image.Parse(repository+":absent"))
	if !errors.Is(err, ErrNotFound) {
		t.Errorf("for a tag that is absent: %v", err)
	}
}

func TestOnlyAListedHostMaySpeakPlainHTTP(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprint(w, `{"tags": ["1.0.0"]}`)
	}))
	defer server.Close()
	toServer := func(context.Context, string, string) (net.Conn, error) {
		return new(net.Dialer).DialContext(t.Context(), "tcp", server.Listener.Addr().String())
	}
	access := Access{
		Anonymous: true,
		Transport: &http.Transport{DialContext: toServer},
		PlainHTTP: func() ([]string, error) { return []string{"registry.test:5000"}, nil },
	}
	for host, want := range map[string]bool{"registry.test:5000": true, "registry.test:5001": false, "other.test:5000": false} {
		if tags, err := access.Tags(t.Context(), host+"/web"); (len(tags) == 1) != want {
			t.Errorf("%s: %v, %v", host, tags, err)
		}
	}
}
