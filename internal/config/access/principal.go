package access

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/fleetlane/fleetlane/internal/config/label"
	"github.com/fleetlane/fleetlane/internal/web/issuer"
	"github.com/fleetlane/fleetlane/internal/web/signin"
)

// binding is a role, on the installs that have all these labels.
type binding struct {
	role       Role
	labels     map[string]string
	breakGlass bool
	// checks are those that its holder may report.
	checks []string
}

// Principal is a person, a machine, or a team's own service. Names are in lower case, so
// that one person cannot count as two.
type Principal struct {
	Name string
	// Role is the highest that they hold on any install.
	Role Role
	// Groups are those of their sign-in that have a role.
	Groups []string
	// Customer is set for one of a customer's people, who hold no role.
	Customer *Customer
	// Hint is added to a refusal, if something explains a missing role.
	Hint     string
	bindings []binding
}

// On returns their role on an install with these labels. Any role lets them see all installs.
func (p Principal) On(labels map[string]string) Role {
	role := min(p.Role, Viewer)
	for _, b := range p.bindings {
		if label.Match(b.labels, labels) {
			role = max(role, b.role)
		}
	}
	return role
}

// MayBreakGlass reports whether they may act alone on an install with these labels.
func (p Principal) MayBreakGlass(labels map[string]string) bool {
	return slices.ContainsFunc(
		p.bindings,
		func(b binding) bool { return b.breakGlass && label.Match(b.labels, labels) },
	)
}

// HasBreakGlass reports whether they may do so anywhere.
func (p Principal) HasBreakGlass() bool {
	return slices.ContainsFunc(p.bindings, func(b binding) bool { return b.breakGlass })
}

// MayReport reports whether their word on a check counts for an install with these labels.
func (p Principal) MayReport(check string, labels map[string]string) bool {
	return slices.ContainsFunc(p.bindings, func(b binding) bool {
		return slices.Contains(b.checks, check) && label.Match(b.labels, labels)
	})
}

// HasCheck reports whether it counts anywhere.
func (p Principal) HasCheck(check string) bool {
	return slices.ContainsFunc(p.bindings, func(b binding) bool { return slices.Contains(b.checks, check) })
}

// Scopes returns the selectors of the installs on which they hold a role.
func (p Principal) Scopes(role Role) (scopes []map[string]string) {
	for _, b := range p.bindings {
		if b.role >= role {
			scopes = append(scopes, b.labels)
		}
	}
	return scopes
}

// BreakGlassScopes returns the selectors of the installs on which they may act alone.
func (p Principal) BreakGlassScopes() (scopes []map[string]string) {
	for _, b := range p.bindings {
		if b.breakGlass {
			scopes = append(scopes, b.labels)
		}
	}
	return scopes
}

// Is reports whether name, in any letter case, is theirs.
func (p Principal) Is(name string) bool { return p.Name == fold(name) }

// Need returns a PERMISSION_DENIED status unless they hold a role on an install with these labels.
func (p Principal) Need(role Role, deployment string, labels map[string]string) error {
	if p.On(labels) < role {
		return status.Errorf(codes.PermissionDenied, "%s does not have the role %s on %s in access.yaml", p.Name, role,
			deployment)
	}
	return nil
}

func principal(name string, groups []string, bindings []binding) Principal {
	p := Principal{Name: name, Groups: groups, bindings: bindings}
	for _, b := range bindings {
		p.Role = max(p.Role, b.role)
	}
	return p
}

// Certificate returns the principal with this name in its certificate.
func (r *Rules) Certificate(name string) (Principal, bool) {
	return principal(name, nil, r.certificates[name]), r.certificates[name] != nil
}

// Named returns what someone who was seen in these groups may do now.
func (r *Rules) Named(name string, groups []string) Principal {
	if machine, is := strings.CutPrefix(name, machinePrefix); is {
		return principal(name, nil, r.machineRoles[machine])
	}
	return r.withGroups(name, groups, slices.Concat(r.people[name], r.certificates[name]))
}

func (r *Rules) withGroups(name string, groups []string, bindings []binding) Principal {
	var known []string
	for _, group := range groups {
		if r.groups[group] != nil {
			known = append(known, group)
			bindings = slices.Concat(bindings, r.groups[group])
		}
	}
	return principal(name, known, bindings)
}

// Authenticate returns whom an API token, an ID token or a machine's token belongs to, or a status.
func (r *Rules) Authenticate(ctx context.Context, token string) (Principal, error) {
	if t, known := r.tokens[hash([]byte(token))]; known {
		if !t.Expires.IsZero() && time.Now().After(t.Expires) {
			return Principal{}, status.Errorf(codes.Unauthenticated,
				"this token expired at %s; `fleetlane token create` makes another", t.Expires.Format(time.RFC3339))
		}
		return r.tokenHolder(t.Owner), nil
	}
	if candidates := r.machinesFor(token); len(candidates) > 0 {
		return r.authenticateMachine(ctx, candidates, token)
	}
	if r.isStray(token) {
		return Principal{}, status.Error(codes.Unauthenticated,
			"no entry in access.yaml has this token's issuer and audience")
	}
	if r.SignIn == nil || strings.Count(token, ".") != 2 {
		return Principal{}, status.Error(codes.Unauthenticated,
			"this needs a valid bearer token; `fleetlane login` or `fleetlane token create` gets one")
	}
	person, err := r.SignIn.Identify(ctx, token)
	if errors.Is(err, signin.ErrUnreachable) {
		return Principal{}, status.Error(codes.Unavailable, err.Error())
	}
	name := cmp.Or(r.aliases[fold(person.Name)], fold(person.Name))
	if err == nil {
		err = checkName(name)
	}
	if err != nil {
		return Principal{}, status.Errorf(codes.Unauthenticated, "%v; sign in again", err)
	}
	// A group that the provider gives to everybody must not open the fleet to a customer. An entry of one's own does.
	if employers := r.employersOf(name, person.Groups); len(employers) > 0 && r.people[name] == nil {
		if len(employers) > 1 {
			return Principal{}, status.Error(
				codes.PermissionDenied,
				"this sign-in is ambiguous; ask the vendor for one of its own",
			)
		}
		return employers[0].principal(name), nil
	}
	p := r.withGroups(name, person.Groups, r.people[name])
	if person.GroupsOmitted {
		p.Hint = "; the provider left the groups out of the token because there are too many, " +
			"so have it send only those assigned to the application, or app roles"
	}
	return p, nil
}

// isStray reports whether a token is of an issuer that people do not sign in with. Their provider need not be asked about it.
func (r *Rules) isStray(token string) bool {
	claimed := issuer.Claimed(token).Issuer // Google may leave out its scheme.
	return len(r.machines) > 0 && claimed != "" && (r.SignIn == nil || !strings.HasSuffix(r.SignIn.Issuer, claimed))
}

// fold lowers ASCII only. Unicode would make the Kelvin sign a k, and one person another.
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if r > unicode.MaxASCII {
			return r
		}
		return unicode.ToLower(r)
	}, name)
}

// Holders returns the names that have an entry of their own, whatever its role.
func (r *Rules) Holders() []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(r.people)), maps.Keys(r.certificates))
	for name := range r.machineRoles {
		names = append(names, machinePrefix+name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// InAllGroups returns what someone may do at the most, since only their sign-in tells their groups.
func (r *Rules) InAllGroups(name string) Principal {
	return r.Named(fold(name), slices.Collect(maps.Keys(r.groups)))
}
