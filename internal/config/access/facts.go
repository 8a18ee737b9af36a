package access

import (
	"fmt"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/fleetlane/fleetlane/internal/config/label"
	"github.com/fleetlane/fleetlane/internal/config/revision"
)

// The kinds of fact.
const (
	FactRole  = "role"
	FactToken = "token"
	FactKey   = "key"
)

// Facts spells each right that the rules give, so that two readings can be compared. A fact's name starts with its kind.
// None holds a secret.
func (r *Rules) Facts() map[string]string {
	facts := map[string]string{}
	lists := map[string]map[string][]binding{
		"person": r.people, "group": r.groups, "certificate": r.certificates, "machine": r.machineRoles,
	}
	for list, holders := range lists {
		for name, bindings := range holders {
			var rights []string
			for _, b := range bindings {
				rights = append(rights, b.String())
			}
			facts[fmt.Sprint(FactRole, " ", list, " ", name)] = strings.Join(rights, "; ")
		}
	}
	for _, m := range r.machines {
		facts[FactRole+" machine "+m.Name] += ", by " + m.String()
	}
	for alias, name := range r.aliases {
		facts[FactRole+" sign-in "+alias] = "that of " + name
	}
	for _, token := range r.tokens {
		life := "never expires"
		if !token.Expires.IsZero() {
			life = "expires at " + token.Expires.Format(time.RFC3339)
		}
		facts[fmt.Sprint(FactToken, " ", token.Owner, " ", token.ID)] = life
	}
	for encoded, owner := range r.signers {
		key, _ := ssh.ParsePublicKey([]byte(encoded)) // It was encoded from a key.
		facts[fmt.Sprint(FactKey, " ", owner, " ", ssh.FingerprintSHA256(key))] = key.Type()
	}
	return facts
}

// Files returns what it takes to learn which commits have changed the facts.
func (r *Rules) Files() revision.Files {
	return revision.Files{
		Paths:   []string{r.path},
		InForce: r.Facts,
		Read: func(paths []string) (map[string]string, error) {
			copied, err := Load(paths[0])
			if err != nil {
				return nil, err
			}
			return copied.Facts(), nil
		},
	}
}

func (b binding) String() string {
	right := b.role.String()
	if b.breakGlass {
		right += " with break-glass"
	}
	if len(b.checks) > 0 {
		right += " reporting " + strings.Join(b.checks, " and ")
	}
	if len(b.labels) > 0 {
		right += " on " + label.Format(b.labels)
	}
	return right
}
