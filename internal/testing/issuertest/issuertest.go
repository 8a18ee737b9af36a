// Package issuertest is an issuer of machines' tokens, as a CI system is.
package issuertest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/coreos/go-oidc/v3/oidc/oidctest"
	"github.com/go-jose/go-jose/v4"
	"github.com/golang-jwt/jwt/v5"
)

// Issuer publishes its key by OpenID Connect's discovery.
type Issuer struct {
	*httptest.Server
	// Down has it answer with 503.
	Down atomic.Bool
	t    testing.TB
	key  *ecdsa.PrivateKey
}

// Start runs an issuer until the test ends.
func Start(t testing.TB) *Issuer {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	i := &Issuer{t: t, key: key}
	discovery := &oidctest.Server{
		PublicKeys: []oidctest.PublicKey{{PublicKey: key.Public(), KeyID: "key", Algorithm: oidc.ES256}},
		Algorithms: []string{oidc.ES256},
	}
	// What is known of an issuer is kept by its URL, and a later test may get the same port.
	prefix := "/" + rand.Text()
	i.Server = httptest.NewServer(
		http.StripPrefix(prefix, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if i.Down.Load() {
				w.WriteHeader(http.StatusServiceUnavailable)
				return
			}
			discovery.ServeHTTP(w, r)
		})),
	)
	t.Cleanup(i.Close)
	i.URL += prefix
	discovery.SetIssuer(i.URL)
	return i
}

// Token returns one for the audience fleetlane that lasts five minutes, unless the claims say otherwise.
func (i *Issuer) Token(claims map[string]any) string {
	all := jwt.MapClaims{"iss": i.URL, "aud": "fleetlane", "exp": time.Now().Add(5 * time.Minute).Unix()}
	maps.Copy(all, claims)
	token := jwt.NewWithClaims(jwt.SigningMethodES256, all)
	token.Header["kid"] = "key"
	signed, err := token.SignedString(i.key)
	if err != nil {
		i.t.Fatal(err)
	}
	return signed
}

// JWKS returns its public key as a JSON Web Key Set.
func (i *Issuer) JWKS() string {
	set, err := json.Marshal(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: i.key.Public()}}})
	if err != nil {
		i.t.Fatal(err)
	}
	return string(set)
}
