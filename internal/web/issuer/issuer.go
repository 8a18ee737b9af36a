// Package issuer verifies JSON Web Tokens against the keys that their issuer publishes. Each issuer has its own
// cache and its own pace, so one that is slow or down delays only those who bring its tokens.
package issuer

import (
	"context"
	"crypto"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"
	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/time/rate"
)

// Why a token was not verified.
var (
	// ErrUnreachable means that nothing is known about the token.
	ErrUnreachable = errors.New("the sign-in provider does not answer")
	ErrExpired     = errors.New("the token has expired")
	ErrForged      = errors.New("the token is not one that its issuer signed")
)

// providers holds an *oidc.Provider, with its cache of keys, and clients an *http.Client, for each issuer's URL.
var providers, clients sync.Map

// paced keeps forged tokens, each of which makes the keys look stale, from flooding the issuer.
type paced struct{ *rate.Limiter }

func (p paced) RoundTrip(r *http.Request) (*http.Response, error) {
	if !p.Allow() {
		return nil, errors.New("it was asked a moment ago")
	}
	return http.DefaultTransport.RoundTrip(r)
}

// Discover returns what an issuer says of itself. The URL must come from a setting, and never from a token.
func Discover(ctx context.Context, url string) (*oidc.Provider, error) {
	if known, ok := providers.Load(url); ok {
		return known.(*oidc.Provider), nil
	}
	client, _ := clients.LoadOrStore(
		url,
		&http.Client{Transport: paced{rate.NewLimiter(1, 30)}, Timeout: 10 * time.Second},
	)
	provider, err := oidc.NewProvider(oidc.ClientContext(ctx, client.(*http.Client)), url)
	if err != nil {
		return nil, fmt.Errorf("%w: %.300v", ErrUnreachable, err) //nolint:errorlint // It may quote a whole page.
	}
	providers.Store(url, provider)
	return provider, nil
}

// Keys are an issuer's public keys, for one that cannot be asked for them.
type Keys []crypto.PublicKey

// UnmarshalText reads a JSON Web Key Set.
func (k *Keys) UnmarshalText(text []byte) error {
	var set jose.JSONWebKeySet
	if json.Unmarshal(text, &set) != nil || len(set.Keys) == 0 {
		return errors.New(`jwks must be a JSON Web Key Set, as in '{"keys": [...]}'`)
	}
	for _, key := range set.Keys {
		if !key.IsPublic() {
			return errors.New("jwks must hold only public keys")
		}
		*k = append(*k, key.Key)
	}
	return nil
}

var algorithms = []string{
	oidc.RS256,
	oidc.RS384,
	oidc.RS512,
	oidc.PS256,
	oidc.PS384,
	oidc.PS512,
	oidc.ES256,
	oidc.ES384,
	oidc.ES512,
	oidc.EdDSA,
}

// Verify checks a token's signature, issuer and times, and leaves its audience to the caller.
// Without keys, it asks the issuer for them.
func Verify(ctx context.Context, url string, keys Keys, raw string) (*oidc.IDToken, error) {
	config := &oidc.Config{SkipClientIDCheck: true, SupportedSigningAlgs: algorithms}
	verifier := oidc.NewVerifier(url, &oidc.StaticKeySet{PublicKeys: keys}, config)
	if len(keys) == 0 {
		provider, err := Discover(ctx, url)
		if err != nil {
			return nil, err
		}
		verifier = provider.Verifier(&oidc.Config{SkipClientIDCheck: true})
	}
	token, err := verifier.Verify(ctx, raw)
	_, expired := errors.AsType[*oidc.TokenExpiredError](err)
	switch {
	case err == nil:
		return token, nil
	case expired:
		return nil, ErrExpired
	case strings.Contains(err.Error(), "fetching keys"): // The library keeps only the text.
		return nil, fmt.Errorf("%w: its signing keys cannot be fetched", ErrUnreachable)
	}
	return nil, ErrForged
}

// Claimed returns what a token says of itself, or nothing if it is none. That is good only for
// choosing the keys to verify it with, and for knowing when to get a new one.
func Claimed(raw string) (claims jwt.RegisteredClaims) {
	if _, _, err := jwt.NewParser().ParseUnverified(raw, &claims); err != nil {
		return jwt.RegisteredClaims{}
	}
	return claims
}
