// Package access reads access.yaml: who has which role, and how they prove who they are.
package access

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/fleetlane/fleetlane/internal/change/promotion"
	"github.com/fleetlane/fleetlane/internal/config/revision"
	"github.com/fleetlane/fleetlane/internal/config/yamlfile"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	"github.com/fleetlane/fleetlane/internal/web/signin"
)

// Role is a level of rights. Each includes those before it.
type Role int

// The zero Role has no rights.
const (
	Viewer Role = iota + 1
	Requester
	Approver
	Admin
)

var roleNames = []string{"none", "viewer", "requester", "approver", "admin"}

func (r Role) String() string { return roleNames[r] }

// UnmarshalText reads a role in any letter case.
func (r *Role) UnmarshalText(text []byte) error {
	i := slices.Index(roleNames, strings.ToLower(string(text)))
	if i < int(Viewer) {
		return fmt.Errorf("role %q is not one of %s", text, strings.Join(roleNames[Viewer:], ", "))
	}
	*r = Role(i)
	return nil
}

type document struct {
	People       []person         `yaml:"people"`
	Certificates []entry          `yaml:"certificates"`
	Groups       []entry          `yaml:"groups"`
	Machines     []machine        `yaml:"machines"`
	Customers    []*Customer      `yaml:"customers"`
	Vendor       Vendor           `yaml:"vendor"`
	OIDC         *signin.Settings `yaml:"oidc"`
}

type entry struct {
	Name       string            `yaml:"name"`
	Role       Role              `yaml:"role"`
	Labels     map[string]string `yaml:"labels"`
	BreakGlass bool              `yaml:"breakGlass"`
	Checks     []string          `yaml:"checks"`
}

type person struct {
	Name       string            `yaml:"name"`
	Role       Role              `yaml:"role"`
	Labels     map[string]string `yaml:"labels"`
	BreakGlass bool              `yaml:"breakGlass"`
	Checks     []string          `yaml:"checks"`
	// SignIn has the names that the provider knows them by, where those differ.
	SignIn []string `yaml:"signIn"`
	Tokens []token  `yaml:"tokens"`
	// SSHKeys verify their signed votes.
	SSHKeys []sshKey `yaml:"sshKeys"`
}

type token struct {
	SHA256  string `yaml:"sha256"`
	Expires expiry `yaml:"expires"`
}

// expiry is a time, or the start of a day in UTC.
type expiry time.Time

func (e *expiry) UnmarshalText(text []byte) error {
	value := strings.ToUpper(string(text))
	if len(value) == len(time.DateOnly) {
		value += "T00:00:00Z"
	}
	if (*time.Time)(e).UnmarshalText([]byte(value)) != nil {
		return errors.New("expires must be a day such as 2027-01-31, or a time such as 2027-01-31T12:00:00Z")
	}
	return nil
}

// Token describes an API token.
type Token struct {
	Owner string `json:"owner"`
	// ID is the start of its hash.
	ID      string    `json:"id"`
	Expires time.Time `json:"expires,omitzero"`
}

// Rules is one reading of the file. It never changes.
type Rules struct {
	// SignIn is nil without a provider.
	SignIn *signin.Settings
	Vendor Vendor
	// Uncommitted is true if Git tracks the file, and it differs from its last commit.
	Uncommitted bool

	people, certificates, groups map[string][]binding
	// machineRoles is by the name without its prefix.
	machineRoles map[string][]binding
	machines     []machine
	// Customers are by their own names, by their groups, and by their people's names.
	customers, customerGroups, customerPeople map[string]*Customer
	// aliases maps a sign-in name to a person's, and tokens is by hash.
	aliases map[string]string
	tokens  map[string]Token
	// signers maps a public key, in its wire form, to a person's name.
	signers    map[string]string
	hash, path string
}

// Hash covers the file.
func (r *Rules) Hash() string { return r.hash }

// Tokens lists the API tokens by owner.
func (r *Rules) Tokens() []Token {
	return slices.SortedFunc(
		maps.Values(r.tokens),
		func(a, b Token) int { return cmp.Or(cmp.Compare(a.Owner, b.Owner), cmp.Compare(a.ID, b.ID)) },
	)
}

func hash(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

var (
	validName = regexp.MustCompile(`^[\pL\pN][\pL\pN._@+'|-]*$`)
	validHash = regexp.MustCompile(`^[0-9a-f]{64}$`)
)

// Load reads the file at path. If it is wrong, Load returns all problems, one to a line.
func Load(path string) (*Rules, error) {
	file, err := yamlfile.Read(path)
	if err != nil {
		return nil, err
	}
	var doc document
	root, err := file.Decode(&doc)
	if err != nil {
		return nil, err
	}
	r := &Rules{
		SignIn:         doc.OIDC,
		path:           path,
		Uncommitted:    revision.Edited(path),
		people:         map[string][]binding{},
		certificates:   map[string][]binding{},
		groups:         map[string][]binding{},
		machineRoles:   map[string][]binding{},
		customers:      map[string]*Customer{},
		customerGroups: map[string]*Customer{},
		customerPeople: map[string]*Customer{},
		Vendor:         doc.Vendor,
		aliases:        map[string]string{},
		tokens:         map[string]Token{},
		signers:        map[string]string{},
		hash:           "sha256:" + hash(file.Data),
	}
	var problems []error
	note := func(node yamlfile.Node, err error) {
		if err != nil {
			problems = append(problems, node.Errorf("%w", err))
		}
	}
	people := root.At("people").Items()
	certificates := root.At("certificates").Items()
	for i, p := range doc.People {
		note(people[i], enrol(r.people, entry{p.Name, p.Role, p.Labels, p.BreakGlass, p.Checks}))
		for j, key := range p.SSHKeys {
			note(people[i].At("sshKeys").Items()[j], r.addSigner(p.Name, key))
		}
		for j, t := range p.Tokens {
			note(people[i].At("tokens").Items()[j], r.addToken(p.Name, t))
		}
	}
	for i, p := range doc.People {
		for _, alias := range p.SignIn {
			note(people[i], r.addAlias(fold(alias), fold(p.Name)))
		}
	}
	for i, g := range doc.Groups {
		note(root.At("groups").Items()[i], bind(r.groups, g))
	}
	if r.SignIn != nil {
		note(root.At("oidc"), r.SignIn.Check())
	}
	for i, c := range doc.Certificates {
		note(certificates[i], enrol(r.certificates, c))
		if c.BreakGlass {
			note(certificates[i], errors.New("breakGlass is for people and groups"))
		}
	}
	for i, m := range doc.Machines {
		note(root.At("machines").Items()[i], r.addMachine(m))
	}
	for i, c := range doc.Customers {
		note(root.At("customers").Items()[i], r.addCustomer(cmp.Or(c, &Customer{})))
	}
	note(root.At("vendor"), r.Vendor.load(filepath.Dir(path)))
	return r, errors.Join(problems...)
}

func checkName(name string) error {
	switch {
	case !validName.MatchString(name) || utf8.RuneCountInString(name) > 128:
		return fmt.Errorf("name %.200q must be up to 128 letters, digits and . _ @ + ' | -", name)
	case service.Kind(name) != "":
		return fmt.Errorf("the name %s is reserved for a service; choose another", name)
	}
	return nil
}

func enrol(roles map[string][]binding, e entry) error {
	e.Name = fold(e.Name)
	if roles[e.Name] != nil {
		return fmt.Errorf("%s is listed twice; keep one entry", e.Name)
	}
	return cmp.Or(checkName(e.Name), bind(roles, e))
}

func bind(roles map[string][]binding, e entry) error {
	switch {
	case e.Name == "" || e.Role == 0:
		return fmt.Errorf("%s needs a role: one of %s", cmp.Or(e.Name, "an entry needs a name, and"),
			strings.Join(roleNames[Viewer:], ", "))
	case e.BreakGlass && e.Role < Requester:
		return fmt.Errorf("%s has breakGlass, which needs the role requester or more", e.Name)
	case e.Role == Admin && len(e.Labels) > 0:
		return fmt.Errorf("%s is an admin, which labels cannot limit; use approver", e.Name)
	}
	b := binding{role: e.Role, labels: e.Labels, breakGlass: e.BreakGlass}
	for _, written := range e.Checks {
		name, err := promotion.CheckName(written)
		if err != nil {
			return err
		}
		b.checks = append(b.checks, name)
	}
	roles[e.Name] = append(roles[e.Name], b)
	return nil
}

func (r *Rules) addAlias(alias, name string) error {
	if cmp.Or(r.aliases[alias], name) != name || alias != name && r.people[alias] != nil {
		return fmt.Errorf("signIn %q also stands for another person; give one person one entry", alias)
	}
	r.aliases[alias] = name
	return nil
}

func (r *Rules) addToken(owner string, t token) error {
	sum := strings.ToLower(t.SHA256)
	if !validHash.MatchString(sum) {
		return errors.New(
			"sha256 must be the 64 hex digits of a token's hash, never the token; use `fleetlane token create`",
		)
	}
	if first, taken := r.tokens[sum]; taken {
		return fmt.Errorf("this token already belongs to %s", first.Owner)
	}
	r.tokens[sum] = Token{fold(owner), sum[:8], time.Time(t.Expires)}
	return nil
}
