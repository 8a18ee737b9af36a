package access

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/fleetlane/fleetlane/internal/config/yamledit"
)

// NewToken returns a token. Its prefix lets secret scanners find a leaked one.
func NewToken() string { return "flt_" + strings.ToLower(rand.Text()+rand.Text()) }

// First returns an access file with one admin.
func First(name, token string) []byte {
	return fmt.Appendf(nil, `# Roles are viewer, requester, approver and admin; each includes those before it.
# Add a person with: fleetlane token create NAME --role ROLE
people:
  - name: %s
    role: admin
    tokens:
      - sha256: %q
`, name, hash([]byte(token)))
}

// CreateToken gives a person a new token in the file at path, adding the person
// if need be. Only the token's hash is written. With a life of 0 it never expires.
func CreateToken(path, name string, role Role, life time.Duration) (string, error) {
	secret := NewToken()
	err := edit(path, "people", name, role, func(entry yamledit.Node) error {
		return entry.Append("tokens", tokenFields(secret, life)...)
	})
	return secret, err
}

func tokenFields(secret string, life time.Duration) []string {
	fields := []string{"sha256", hash([]byte(secret))}
	if life != 0 {
		fields = append(fields, "expires", time.Now().Add(life).UTC().Format(time.RFC3339))
	}
	return fields
}

func loads(path string) error {
	_, err := Load(path)
	return err
}

// RevokeTokens removes a person's tokens whose ids start with id, and returns how many.
func RevokeTokens(path, name, id string) (revoked int, err error) {
	revoke := func(root yamledit.Node) error {
		for _, entry := range slices.Concat(entriesOf(root, "people"), entriesOf(root, "customers")) {
			tokens, has := entry.Member("tokens")
			if !has {
				continue
			}
			for _, token := range tokens.Entries() {
				if ownerOf(entry, token) != fold(name) || !strings.HasPrefix(fold(textOf(token, "sha256")), fold(id)) {
					continue
				}
				if err := tokens.Remove(token); err != nil {
					return err
				}
				revoked++
			}
		}
		if revoked == 0 {
			return status.Errorf(codes.NotFound, "%s has no such token; `fleetlane token list` shows them", name)
		}
		return nil
	}
	// A token can be revoked also while something else in the file is wrong.
	err = yamledit.Update(path, "people:", func(string) error { return nil }, revoke)
	return revoked, err
}

// ownerOf returns a token's as [Rules.Tokens] names it. Only a customer has no role.
func ownerOf(entry, token yamledit.Node) string {
	name := fold(textOf(entry, "name"))
	if _, isPerson := entry.Member("role"); isPerson {
		return name
	}
	return (&Customer{Name: name}).qualify(cmp.Or(fold(textOf(token, "name")), name))
}

// AddCertificate gives the holder of a certificate a role in the file at path.
func AddCertificate(path, name string, role Role) error {
	return edit(path, "certificates", name, role, func(yamledit.Node) error { return nil })
}

// edit finds or adds a principal's entry in a list, and lets change amend it.
func edit(path, list, name string, role Role, change func(entry yamledit.Node) error) error {
	if err := enrol(map[string][]binding{}, entry{Name: name, Role: role}); err != nil {
		return err
	}
	addIfMissing := func(root yamledit.Node) error {
		if _, found := find(root, list, name); found {
			return nil
		}
		return root.Append(list, "name", name, "role", role.String())
	}
	amend := func(root yamledit.Node) error {
		entry, found := find(root, list, name)
		if !found {
			return root.Errorf("%s could not be added; write the entry by hand", name)
		}
		var has Role
		if has.UnmarshalText([]byte(textOf(entry, "role"))) != nil || has != role {
			return fmt.Errorf(
				"%s has the role %s at %s:%d; ask for that role, or change it there",
				name,
				has,
				path,
				entry.Line(),
			)
		}
		return change(entry)
	}
	return yamledit.Update(path, list+":", loads, addIfMissing, amend)
}

// find returns the entry that has a name, or lists it under signIn.
func find(root yamledit.Node, list, name string) (entry yamledit.Node, found bool) {
	isTheirs := func(n yamledit.Node) bool { return fold(strings.TrimSpace(n.Text())) == fold(name) }
	for _, entry := range entriesOf(root, list) {
		if own, has := entry.Member("name"); has && isTheirs(own) {
			return entry, true
		}
		aliases, has := entry.Member("signIn")
		if has && slices.ContainsFunc(append(aliases.Items(), aliases), isTheirs) {
			return entry, true
		}
	}
	return entry, false
}

func entriesOf(root yamledit.Node, list string) []yamledit.Node {
	if entries, has := root.Member(list); has {
		return entries.Entries()
	}
	return nil
}

func textOf(entry yamledit.Node, name string) string {
	if value, has := entry.Member(name); has {
		return strings.TrimSpace(value.Text())
	}
	return ""
}

// AllowBreakGlass lets a person break the glass in the file at path, adding the person if need be.
func AllowBreakGlass(path, name string, role Role) error {
	if role < Requester {
		return errors.New("breaking the glass needs the role requester or more")
	}
	return edit(path, "people", name, role, func(entry yamledit.Node) error {
		entry.SetTrue("breakGlass")
		return nil
	})
}
