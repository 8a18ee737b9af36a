package signin

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/fleetlane/fleetlane/internal/web/issuer"
)

// Flow is one client's way through the provider.
type Flow struct {
	Settings
	// Secret is empty for a public client.
	Secret, RedirectURL string
}

// Attempt is what the client must remember, and keep to itself, while the person is at the provider.
type Attempt struct{ State, Nonce, Verifier string }

// Session is a finished sign-in. An API token is a session that is never renewed.
type Session struct {
	Token   string    `json:"token"`
	Refresh string    `json:"refresh,omitzero"`
	Expires time.Time `json:"expires,omitzero"`
}

// Due reports whether the session can be renewed, and should be.
func (s Session) Due() bool { return s.Refresh != "" && time.Until(s.Expires) < 30*time.Second }

// Expired reports whether the token is of no more use.
func (s Session) Expired() bool { return !s.Expires.IsZero() && time.Until(s.Expires) < time.Second }

// abilities is the part of a provider's discovery document that the OIDC library does not read.
type abilities struct {
	Scopes        []string `json:"scopes_supported"`
	RevocationURL string   `json:"revocation_endpoint"`
}

func (f Flow) config(ctx context.Context) (*oauth2.Config, abilities, error) {
	var able abilities
	provider, err := issuer.Discover(ctx, f.Issuer)
	if err != nil {
		return nil, able, err
	}
	scopes := f.Scopes
	if len(scopes) == 0 {
		scopes = []string{"email", "profile"}
	}
	err = provider.Claims(&able)
	return &oauth2.Config{
		ClientID: f.ClientID, ClientSecret: f.Secret, Endpoint: provider.Endpoint(), RedirectURL: f.RedirectURL,
		Scopes: slices.Compact(append([]string{oidc.ScopeOpenID}, scopes...)),
	}, able, err
}

// Begin returns where to send the person.
func (f Flow) Begin(ctx context.Context) (location string, a Attempt, err error) {
	config, able, err := f.config(ctx)
	if err != nil {
		return "", a, err
	}
	a = Attempt{rand.Text(), rand.Text(), oauth2.GenerateVerifier()}
	options := []oauth2.AuthCodeOption{oidc.Nonce(a.Nonce), oauth2.S256ChallengeOption(a.Verifier)}
	// Google refuses the standard scope for a refresh token, and takes two parameters instead.
	offline := slices.Index(config.Scopes, oidc.ScopeOfflineAccess)
	if offline >= 0 && len(able.Scopes) > 0 && !slices.Contains(able.Scopes, oidc.ScopeOfflineAccess) {
		config.Scopes = slices.Delete(config.Scopes, offline, offline+1)
		options = append(options, oauth2.AccessTypeOffline, oauth2.ApprovalForce)
	}
	return config.AuthCodeURL(a.State, options...), a, nil
}

// Finish takes the query that the person came back with.
func (f Flow) Finish(ctx context.Context, a Attempt, query url.Values) (Session, error) {
	if a.State == "" || query.Get("state") != a.State {
		return Session{}, errors.New("this sign-in was not started here, or took too long; start again")
	}
	if refusal := query.Get("error"); refusal != "" {
		return Session{}, fmt.Errorf("the provider refused: %.60s %.200s", refusal, query.Get("error_description"))
	}
	return f.redeem(ctx, a.Nonce, func(ctx context.Context, config *oauth2.Config) (*oauth2.Token, error) {
		return config.Exchange(ctx, query.Get("code"), oauth2.VerifierOption(a.Verifier))
	})
}

// Renew returns the session with a new ID token. Even with an error, the session is the one to keep:
// the provider may have replaced its refresh token.
func (f Flow) Renew(ctx context.Context, s Session) (Session, error) {
	renewed, err := f.redeem(ctx, "", func(ctx context.Context, config *oauth2.Config) (*oauth2.Token, error) {
		return config.TokenSource(ctx, &oauth2.Token{RefreshToken: s.Refresh}).Token()
	})
	if err != nil {
		s.Refresh = cmp.Or(renewed.Refresh, s.Refresh)
		return s, err
	}
	return renewed, nil
}

// Revoke has the provider forget the session's refresh token, if it offers that (RFC 7009).
func (f Flow) Revoke(ctx context.Context, s Session) error {
	if s.Refresh == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	_, able, err := f.config(ctx)
	if err != nil || able.RevocationURL == "" {
		return err
	}
	form := url.Values{"token": {s.Refresh}, "token_type_hint": {"refresh_token"}}
	if f.Secret == "" {
		form.Set("client_id", f.ClientID)
	}
	request, err := http.NewRequestWithContext(
		ctx,
		http.MethodPost,
		able.RevocationURL,
		strings.NewReader(form.Encode()),
	)
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if f.Secret != "" {
		request.SetBasicAuth(url.QueryEscape(f.ClientID), url.QueryEscape(f.Secret))
	}
	response, err := exchange.Do(request)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the provider answered %s", response.Status)
	}
	return nil
}

func (f Flow) redeem(
	ctx context.Context,
	nonce string,
	get func(context.Context, *oauth2.Config) (*oauth2.Token, error),
) (Session, error) {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	config, _, err := f.config(ctx)
	if err != nil {
		return Session{}, err
	}
	answer, err := get(oidc.ClientContext(ctx, exchange), config)
	if err != nil {
		return Session{}, explain(err)
	}
	unverified := Session{Refresh: answer.RefreshToken}
	raw, _ := answer.Extra("id_token").(string)
	if raw == "" {
		return unverified, errors.New("the provider's answer holds no ID token; some providers send none on renewal")
	}
	token, err := f.verify(ctx, raw)
	if err != nil {
		return unverified, err
	}
	if nonce != "" && token.Nonce != nonce {
		return Session{}, errors.New("the ID token belongs to another sign-in")
	}
	return Session{raw, answer.RefreshToken, token.Expiry}, nil
}

// explain says whose fault it is that there is no token. It leaves out the answer's text, which may repeat the secret.
func explain(err error) error {
	refusal, answered := errors.AsType[*oauth2.RetrieveError](err)
	switch {
	case !answered:
		return fmt.Errorf("%w: %w", ErrUnreachable, err)
	case refusal.Response.StatusCode >= 500, refusal.Response.StatusCode == http.StatusTooManyRequests:
		return fmt.Errorf("%w: its token endpoint said %s", ErrUnreachable, refusal.Response.Status)
	case refusal.ErrorCode == "invalid_grant":
		return errors.New("the provider has ended this sign-in (invalid_grant)")
	}
	return fmt.Errorf("the provider gave no token (%s %.60s); check the client's id, secret and redirect URL",
		refusal.Response.Status, refusal.ErrorCode)
}
