package access

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/mail"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/fleetlane/fleetlane/internal/config/label"
	"github.com/fleetlane/fleetlane/internal/config/yamledit"
	"github.com/fleetlane/fleetlane/internal/text"
)

// customerPrefix begins the name of each of a customer's people. No other name can have its colon.
const customerPrefix = "customer:"

// maxLogo bounds the vendor's logo.
const maxLogo = 256 << 10

// Customer is an organisation whose people see its own installs, and nothing else. It holds no role.
type Customer struct {
	Name string `yaml:"name"`
	// Labels are those that its installs all have.
	Labels map[string]string `yaml:"labels"`
	// Groups and SignIn say who its people are at the provider.
	Groups []string `yaml:"groups"`
	SignIn []string `yaml:"signIn"`
	// Email defaults to those of SignIn that are addresses.
	Email    []string        `yaml:"email"`
	TimeZone string          `yaml:"timeZone"`
	Tokens   []customerToken `yaml:"tokens"`

	zone *time.Location
}

type customerToken struct {
	Name    string `yaml:"name"`
	SHA256  string `yaml:"sha256"`
	Expires expiry `yaml:"expires"`
}

// Zone returns the customer's, or else UTC.
func (c *Customer) Zone() *time.Location { return c.zone }

// Vendor is whose name customers see.
type Vendor struct {
	Name string `yaml:"name"`
	// Logo names a file beside access.yaml.
	Logo string `yaml:"logo"`
	// Image is that file's content, and ImageType its media type.
	Image     []byte
	ImageType string
}

var logoTypes = map[string]string{
	".png":  "image/png",
	".svg":  "image/svg+xml",
	".jpg":  "image/jpeg",
	".jpeg": "image/jpeg",
}

func (v *Vendor) load(dir string) error {
	v.Name = cmp.Or(text.Line(v.Name), "Fleetlane")
	if v.Logo == "" {
		return nil
	}
	v.ImageType = logoTypes[strings.ToLower(filepath.Ext(v.Logo))]
	if v.ImageType == "" || !filepath.IsLocal(v.Logo) {
		return errors.New("logo must name a .png, .jpg or .svg file beside this one")
	}
	file, err := os.Open(filepath.Join(dir, v.Logo))
	if err != nil {
		return err
	}
	defer file.Close()
	if v.Image, err = io.ReadAll(io.LimitReader(file, maxLogo+1)); len(v.Image) > maxLogo {
		return fmt.Errorf("logo may have at most %d KiB", maxLogo>>10)
	}
	return err
}

// addCustomer must follow the people and the groups, none of which may be a customer's too.
func (r *Rules) addCustomer(c *Customer) (err error) {
	c.Name = fold(c.Name)
	switch {
	case checkName(c.Name) != nil:
		return checkName(c.Name)
	case r.customers[c.Name] != nil:
		return fmt.Errorf("%s is listed twice; keep one entry", c.Name)
	case len(c.Labels) == 0:
		return fmt.Errorf("%s needs labels that select its own installs", c.Name)
	}
	if c.zone, err = time.LoadLocation(c.TimeZone); err != nil || c.TimeZone == "Local" {
		return fmt.Errorf("timeZone %q is not one such as Europe/Berlin", c.TimeZone)
	}
	r.customers[c.Name] = c
	var problems []error
	for _, group := range c.Groups {
		if r.groups[group] != nil || r.customerGroups[group] != nil {
			problems = append(problems, fmt.Errorf("the group %q also has a role, or is another customer's", group))
		}
		r.customerGroups[group] = c
	}
	for _, name := range c.SignIn {
		name = fold(name)
		if r.people[name] != nil || r.aliases[name] != "" || r.customerPeople[name] != nil {
			problems = append(problems, fmt.Errorf("signIn %q also has a role, or is another customer's", name))
		}
		r.customerPeople[name] = c
	}
	for _, t := range c.Tokens {
		name := cmp.Or(fold(t.Name), c.Name)
		problems = append(problems, checkName(name), r.addToken(c.qualify(name), token{t.SHA256, t.Expires}))
	}
	return errors.Join(append(problems, c.takeAddresses())...)
}

func (c *Customer) takeAddresses() error {
	isAddress := func(written string) bool {
		parsed, err := mail.ParseAddress(written)
		return err == nil && parsed.Address == written
	}
	if c.Email == nil {
		c.Email = slices.DeleteFunc(slices.Clone(c.SignIn), func(name string) bool { return !isAddress(name) })
	}
	for _, written := range c.Email {
		if !isAddress(written) {
			return fmt.Errorf("email %q is not an address such as it@example.com", written)
		}
	}
	return nil
}

// qualify returns the name of one of the customer's people as a principal.
func (c *Customer) qualify(person string) string { return customerPrefix + c.Name + ":" + person }

func (c *Customer) principal(person string) Principal {
	return Principal{Name: c.qualify(person), Customer: c}
}

// Person returns the name of one of a customer's people, as they know it.
func (p Principal) Person() string { return p.Name[strings.LastIndex(p.Name, ":")+1:] }

// tokenHolder returns whom a token's owner stands for.
func (r *Rules) tokenHolder(owner string) Principal {
	if qualified, is := strings.CutPrefix(owner, customerPrefix); is {
		customer, person, _ := strings.Cut(qualified, ":")
		return r.customers[customer].principal(person)
	}
	return principal(owner, nil, r.people[owner])
}

// employersOf returns the customers whose person somebody is by their name or their groups.
func (r *Rules) employersOf(name string, groups []string) (found []*Customer) {
	candidates := []*Customer{r.customerPeople[name]}
	for _, group := range groups {
		candidates = append(candidates, r.customerGroups[group])
	}
	for _, c := range candidates {
		if c != nil && !slices.Contains(found, c) {
			found = append(found, c)
		}
	}
	return found
}

// CustomerOf returns whose an install with these labels is. One that several customers select is nobody's,
// since each would learn of the other there.
func (r *Rules) CustomerOf(labels map[string]string) (owner *Customer) {
	for _, c := range r.customers {
		if !label.Match(c.Labels, labels) {
			continue
		}
		if owner != nil {
			return nil
		}
		owner = c
	}
	return owner
}

// Owns reports whether an install with these labels is a customer's, and only theirs.
func (r *Rules) Owns(c *Customer, labels map[string]string) bool {
	if !label.Match(c.Labels, labels) {
		return false
	}
	owner := r.CustomerOf(labels)
	return owner != nil && owner.Name == c.Name
}

// CreateCustomerToken is like [CreateToken], for a person of a customer that the file lists.
func CreateCustomerToken(path, name, customer string, life time.Duration) (string, error) {
	secret := NewToken()
	err := yamledit.Update(path, "customers:", loads, func(root yamledit.Node) error {
		for _, entry := range entriesOf(root, "customers") {
			if fold(textOf(entry, "name")) == fold(customer) {
				return entry.Append("tokens", append([]string{"name", name}, tokenFields(secret, life)...)...)
			}
		}
		return status.Errorf(
			codes.NotFound,
			"%s lists no customer %s; add it under customers, with its labels",
			path,
			customer,
		)
	})
	return secret, err
}
