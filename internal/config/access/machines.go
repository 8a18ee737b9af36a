package access

import (
	"cmp"
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/fleetlane/fleetlane/internal/config/label"
	"github.com/fleetlane/fleetlane/internal/web/issuer"
	"github.com/fleetlane/fleetlane/internal/web/loopback"
)

// A machine is a job that proves who it is with a short-lived token of its own issuer, so that nothing is stored
// that could be stolen. It is never a person: its name has a prefix that no person's can have, and no role that votes.

const machinePrefix = "machine:"

// maxTokenLife is the longest that a machine's token may still be valid.
const maxTokenLife = 24 * time.Hour

type machine struct {
	Name     string            `yaml:"name"`
	Role     Role              `yaml:"role"`
	Labels   map[string]string `yaml:"labels"`
	Checks   []string          `yaml:"checks"`
	Issuer   string            `yaml:"issuer"`
	Audience string            `yaml:"audience"`
	// Claims must all hold. A star at the end of a value stands for any text.
	Claims map[string]string `yaml:"claims"`
	Keys   issuer.Keys       `yaml:"jwks"`
}

// ownerClaims has, for each issuer that signs for anybody in the world, the claims that say whose job it is.
var ownerClaims = map[string][]string{
	"https://token.actions.githubusercontent.com": {
		"repository", "repository_id", "repository_owner", "repository_owner_id", "sub", "workflow_ref",
	},
	"https://gitlab.com": {"project_path", "project_id", "namespace_path", "namespace_id", "sub"},
}

func (r *Rules) addMachine(m machine) error {
	if err := enrol(r.machineRoles, entry{Name: m.Name, Role: m.Role, Labels: m.Labels, Checks: m.Checks}); err != nil {
		return err
	}
	m.Name = fold(m.Name)
	switch {
	case m.Role > Requester:
		return fmt.Errorf("%s is a machine, which casts no vote; give it the role viewer or requester", m.Name)
	case m.Issuer == "" || len(m.Keys) == 0 && !loopback.OrHTTPS(m.Issuer):
		return errors.New("issuer must be an https URL, spelled exactly as its tokens do")
	case m.Audience == "":
		return errors.New("audience is missing; without one, a token that was meant for another service would do")
	case r.SignIn != nil && r.SignIn.Covers(m.Issuer, m.Audience):
		return errors.New("audience is the client that people sign in to; give machines another")
	}
	if err := m.checkClaims(); err != nil {
		return err
	}
	r.machines = append(r.machines, m)
	return nil
}

func (m machine) checkClaims() error {
	names := slices.Sorted(maps.Keys(m.Claims))
	for _, name := range names {
		stem := strings.TrimSuffix(m.Claims[name], "*")
		if stem == "" || strings.Contains(stem, "*") {
			return fmt.Errorf("the claim %s needs a value, which may only end in a star", name)
		}
	}
	narrows := func(name string) bool { return name != "iss" && name != "aud" }
	if !slices.ContainsFunc(names, narrows) {
		return errors.New("claims needs at least one claim, such as sub, or every job of the issuer would be let in")
	}
	owners := ownerClaims[m.Issuer]
	// A star must come after the slash that ends the owner's name, or it takes in whoever registers a longer one.
	namesOwner := func(name string) bool {
		value := m.Claims[name]
		return value != "" && (!strings.HasSuffix(value, "*") || strings.Contains(value, "/"))
	}
	if owners != nil && !slices.ContainsFunc(owners, namesOwner) {
		return fmt.Errorf(
			"anybody can get a token from this issuer, so one of the claims %s must name an owner in full",
			strings.Join(owners, ", "),
		)
	}
	return nil
}

// machinesFor returns those that a token claims to be for, in the file's order.
func (r *Rules) machinesFor(token string) (candidates []machine) {
	if len(r.machines) == 0 {
		return nil
	}
	claimed := issuer.Claimed(token)
	for _, m := range r.machines {
		if m.Issuer == claimed.Issuer && slices.Contains(claimed.Audience, m.Audience) {
			candidates = append(candidates, m)
		}
	}
	return candidates
}

// authenticateMachine returns the first of the candidates that the token is good for.
func (r *Rules) authenticateMachine(ctx context.Context, candidates []machine, token string) (Principal, error) {
	var refusal error
	for _, m := range candidates {
		err := m.admit(ctx, token)
		if err == nil {
			return r.Named(machinePrefix+m.Name, nil), nil
		}
		// A later entry must not stand in for one that cannot be checked now.
		if errors.Is(err, issuer.ErrUnreachable) {
			return Principal{}, status.Errorf(
				codes.Unavailable,
				"the keys of %s cannot be fetched; try again",
				m.Issuer,
			)
		}
		refusal = cmp.Or(refusal, err)
	}
	return Principal{}, status.Error(codes.Unauthenticated, refusal.Error())
}

func (m machine) admit(ctx context.Context, raw string) error {
	token, err := issuer.Verify(ctx, m.Issuer, m.Keys, raw)
	if err != nil {
		return err
	}
	if !slices.Contains(token.Audience, m.Audience) {
		return errors.New("the token is for another audience")
	}
	if time.Until(token.Expiry) > maxTokenLife {
		return errors.New("a machine's token may be valid for at most 24 hours; ask its issuer for a shorter one")
	}
	var payload json.RawMessage
	if err := token.Claims(&payload); err != nil {
		return err
	}
	claims := gjson.ParseBytes(payload).Map()
	for _, name := range slices.Sorted(maps.Keys(m.Claims)) {
		if !holds(m.Claims[name], claims[name]) {
			// A stranger may have such a token too, so what is wanted stays unsaid.
			return fmt.Errorf("the token's claim %s is not that of a machine in access.yaml", name)
		}
	}
	return nil
}

func holds(wanted string, claim gjson.Result) bool {
	if claim.Type == gjson.JSON {
		return false
	}
	if stem, isPattern := strings.CutSuffix(wanted, "*"); isPattern {
		return strings.HasPrefix(claim.String(), stem)
	}
	return claim.String() == wanted
}

// String spells what a token must show.
func (m machine) String() string {
	proof := fmt.Sprintf("a token of %s for %s, with %s", m.Issuer, m.Audience, label.Format(m.Claims))
	for _, key := range m.Keys {
		encoded, _ := x509.MarshalPKIXPublicKey(key) // It was read as a public key.
		proof += ", key " + hash(encoded)[:8]
	}
	return proof
}
