// Package signin is OpenID Connect: the code flow with PKCE, and the check of its ID token.
//
// The ID token is the person's bearer token. Each service verifies it against
// the provider's keys, so the gateway cannot vouch for anyone.
package signin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/tidwall/gjson"

	"github.com/fleetlane/fleetlane/internal/web"
	"github.com/fleetlane/fleetlane/internal/web/issuer"
	"github.com/fleetlane/fleetlane/internal/web/loopback"
)

// Settings describe the provider and this product's clients there. None is secret.
type Settings struct {
	Issuer   string `yaml:"issuer" json:"issuer"`
	ClientID string `yaml:"clientId" json:"clientId"`
	// CLIClientID is a public client, for providers where the console's has a secret.
	CLIClientID string `yaml:"cliClientId" json:"cliClientId"`
	// CLIClientSecret is for providers that demand one of a desktop client, as Google does. Anyone can read it.
	CLIClientSecret string   `yaml:"cliClientSecret" json:"cliClientSecret,omitzero"`
	Scopes          []string `yaml:"scopes" json:"scopes"`
	NameClaim       string   `yaml:"nameClaim" json:"-"`
	GroupsClaim     string   `yaml:"groupsClaim" json:"-"`
}

// Check says what is wrong with settings.
func (s Settings) Check() error {
	switch {
	case !loopback.OrHTTPS(s.Issuer):
		return errors.New("issuer must be an https URL, spelled exactly as the provider does")
	case s.ClientID == "":
		return errors.New("clientId is missing")
	case s.CLIClientSecret != "" && (s.CLIClientID == "" || s.CLIClientID == s.ClientID):
		return errors.New("cliClientSecret is public, so it needs a cliClientId that is not the console's")
	}
	return nil
}

// ErrUnreachable means that nothing is known about a token, because its provider does not answer.
var ErrUnreachable = issuer.ErrUnreachable

// Patience is how long a provider may take to give a token.
const Patience = 25 * time.Second

var exchange = &http.Client{CheckRedirect: web.Client.CheckRedirect, Timeout: Patience}

// isClient reports whether an audience is one of this product's clients.
func (s Settings) isClient(audience string) bool {
	return audience == s.ClientID || audience == cmp.Or(s.CLIClientID, s.ClientID)
}

// Covers reports whether a token of this issuer and audience would be a person's sign-in.
func (s Settings) Covers(url, audience string) bool { return url == s.Issuer && s.isClient(audience) }

func (s Settings) verify(ctx context.Context, raw string) (*oidc.IDToken, error) {
	token, err := issuer.Verify(ctx, s.Issuer, nil, raw)
	switch {
	case errors.Is(err, ErrUnreachable):
		return nil, err
	case errors.Is(err, issuer.ErrExpired):
		return nil, errors.New("the sign-in has expired")
	case err != nil || !slices.ContainsFunc(token.Audience, s.isClient):
		return nil, errors.New("the token is not one that the provider signed for this client")
	}
	return token, nil
}

// Person is who an ID token stands for.
type Person struct {
	Name   string
	Groups []string
	// GroupsOmitted is Entra's overage: a token holds no groups at all if there are more than 200.
	GroupsOmitted bool
}

// Identify returns the person in an ID token.
func (s Settings) Identify(ctx context.Context, raw string) (Person, error) {
	token, err := s.verify(ctx, raw)
	if err != nil {
		return Person{}, err
	}
	var payload json.RawMessage
	err = token.Claims(&payload)
	claims := gjson.ParseBytes(payload).Map()
	nameClaim := cmp.Or(s.NameClaim, "email")
	switch verified := claims["email_verified"]; {
	case claims[nameClaim].Str == "":
		return Person{}, fmt.Errorf("the ID token has no claim %q; check oidc.nameClaim and oidc.scopes", nameClaim)
	case nameClaim == "email" && verified.Exists() && !verified.Bool():
		return Person{}, errors.New("the provider has not verified the email address")
	}
	groupsClaim := cmp.Or(s.GroupsClaim, "groups")
	person := Person{
		Name:          claims[nameClaim].Str,
		GroupsOmitted: claims["_claim_names"].Map()[groupsClaim].Exists() || claims["hasgroups"].Bool(),
	}
	for _, group := range claims[groupsClaim].Array() {
		person.Groups = append(person.Groups, group.String())
	}
	return person, err
}
