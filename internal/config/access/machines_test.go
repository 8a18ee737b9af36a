package access

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/fleetlane/fleetlane/internal/testing/issuertest"
)

func load(t *testing.T, content string) (*Rules, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "access.yaml")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(path)
}

func TestAMachineNeedsAnAudienceAndAClaim(t *testing.T) {
	const known = "name: ci, role: requester, issuer: 'https://ci.test', "
	const github = "name: ci, role: viewer, issuer: 'https://token.actions.githubusercontent.com', audience: a, "
	for entry, want := range map[string]string{
		known + "audience: a, claims: {ref: main, protected: true}, checks: E2E":                   "",
		github + "claims: {repository: acme/portal, ref: refs/tags/*}":                             "",
		known + "claims: {ref: main}":                                                              "audience is missing",
		known + "audience: a":                                                                      "at least one claim",
		known + "audience: a, claims: {aud: a}":                                                    "at least one claim",
		known + "audience: a, claims: {ref: '*'}":                                                  "needs a value",
		known + "audience: a, claims: {ref: a*b}":                                                  "only end in a star",
		known + "audience: console, claims: {ref: main}":                                           "the client that people sign in to",
		known + "audience: a, claims: {a: b}, checks: [e 2]":                                       "the name of a check",
		known + "audience: a, claims: {a: b}, breakGlass: true":                                    "unknown setting",
		known + "audience: a, claims: {a: b}, jwks: '{}'":                                          "JSON Web Key Set",
		known + `audience: a, claims: {a: b}, jwks: '{"keys": [{"kty": "oct", "k": "c2VjcmV0"}]}'`: "only public keys",
		github + "claims: {sub: 'repo:*', repository: acme*}":                                      "name an owner in full",
		github + "claims: {ref: refs/heads/main}":                                                  "anybody can get a token",
		"name: ci, role: approver, issuer: 'https://ci.test', audience: a, claims: {a: b}":         "casts no vote",
		"name: ci, role: viewer, issuer: 'http://ci.test', audience: a, claims: {a: b}":            "https URL",
	} {
		_, err := load(t, "oidc: {issuer: 'https://ci.test', clientId: console}\nmachines: [{"+entry+"}]")
		if (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("{%s} gives %v, want %q", entry, err, want)
		}
	}
}

func TestAMachineIsKnownByItsIssuersToken(t *testing.T) {
	ci, down, cluster, stranger := issuertest.Start(t), issuertest.Start(t), issuertest.Start(t), issuertest.Start(t)
	down.Down.Store(true)
	rules, err := load(t, fmt.Sprintf(`
people: [{name: ci, role: admin}]
machines:
  - {name: CI, role: requester, issuer: %q, audience: fleetlane, claims: {ref: main, id: 42}, checks: [E2E]}
  - {name: tags, role: viewer, issuer: %[1]q, audience: fleetlane, claims: {ref: v*}}
  - {name: other, role: viewer, issuer: %q, audience: fleetlane, claims: {ref: main}}
  - {name: job, role: viewer, issuer: kubernetes, audience: fleetlane, claims: {sub: job}, jwks: %q}`,
		ci.URL, down.URL, cluster.JWKS()))
	if err != nil {
		t.Fatal(err)
	}
	type claims = map[string]any
	in := func(d time.Duration) int64 { return time.Now().Add(d).Unix() }
	unsigned, _ := jwt.NewWithClaims(jwt.SigningMethodNone, jwt.MapClaims{
		"iss": ci.URL, "aud": "fleetlane", "exp": in(time.Minute), "ref": "v1",
	}).SignedString(jwt.UnsafeAllowNoneSignatureType)

	for range 100 { // That uses up one issuer's pace, and must not touch another's.
		if _, err := rules.Authenticate(
			t.Context(),
			down.Token(claims{"ref": "main"}),
		); status.Code(
			err,
		) != codes.Unavailable {
			t.Fatalf("while its issuer is down: %v", err)
		}
	}
	for name, c := range map[string]struct{ token, want string }{
		"all claims hold":          {ci.Token(claims{"ref": "main", "id": 42}), "machine:ci requester"},
		"a later entry fits":       {ci.Token(claims{"ref": "v1.2"}), "machine:tags viewer"},
		"its keys are in the file": {cluster.Token(claims{"iss": "kubernetes", "sub": "job"}), "machine:job viewer"},
		"a claim is missing":       {ci.Token(claims{"ref": "main"}), "claim id is not"},
		"a claim is a list":        {ci.Token(claims{"ref": []string{"v1"}, "id": 42}), "claim ref is not"},
		"another audience":         {ci.Token(claims{"ref": "v1", "aud": "vault"}), "no entry in access.yaml"},
		"an unknown issuer":        {stranger.Token(claims{"ref": "v1"}), "no entry in access.yaml"},
		"another's signature":      {stranger.Token(claims{"ref": "v1", "iss": ci.URL}), "not one that its issuer signed"},
		"another's key":            {stranger.Token(claims{"iss": "kubernetes", "sub": "job"}), "not one that its issuer signed"},
		"no signature":             {unsigned, "not one that its issuer signed"},
		"it has expired":           {ci.Token(claims{"ref": "v1", "exp": in(-time.Minute)}), "has expired"},
		"it never expires":         {ci.Token(claims{"ref": "v1", "exp": nil}), "Unauthenticated"},
		"it lasts a year":          {ci.Token(claims{"ref": "v1", "exp": in(365 * 24 * time.Hour)}), "at most 24 hours"},
	} {
		p, err := rules.Authenticate(t.Context(), c.token)
		if got := fmt.Sprint(p.Name, " ", p.Role, " ", err); !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
	if machine := rules.Named(
		"machine:ci",
		nil,
	); machine.Is("ci") || !machine.HasCheck("e2e") ||
		rules.Named("ci", nil).HasCheck("e2e") {
		t.Errorf("the machine %v is taken for the person of its name", machine)
	}
	if _, err := load(t, "people: [{name: 'machine:ci', role: admin}]"); err == nil {
		t.Error("a person can have a machine's name")
	}
}
