// Package keyring reads webhook secrets from a directory, one to a file. Files
// are read at each use, so a change needs no restart.
package keyring

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/wire"
)

// Fleet names the secret that all installs without a key of their own share.
const Fleet = "fleet"

// previousSuffix, after a key's name, names the value that it is rotating away from.
const previousSuffix = ".previous"

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$`)

// CheckName says why name cannot name a key.
func CheckName(name string) error {
	if !validName.MatchString(name) || strings.HasSuffix(name, previousSuffix) {
		// The value is not repeated, in case someone pasted the secret itself.
		return fmt.Errorf("must name a file in the key directory: letters, digits, '.', '_' and '-', not ending in %s",
			previousSuffix)
	}
	return nil
}

// Secret is a key's value. It prints as its fingerprint.
type Secret string

// Fingerprint identifies the secret. It is a signature over fixed text, so it
// tells an observer no more than any delivery does.
func (s Secret) Fingerprint() string {
	if s == "" {
		return ""
	}
	signature := wire.Sign(string(s), []byte("fleetlane key fingerprint"))
	return signature[len(signature)-16:]
}

var validFingerprint = regexp.MustCompile(`^[0-9a-f]{16}$`)

// CheckFingerprint says why text cannot be a fingerprint.
func CheckFingerprint(text string) error {
	if !validFingerprint.MatchString(text) {
		return errors.New("a fingerprint is 16 lower-case hex digits, as `fleetlane key list` shows them")
	}
	return nil
}

// String returns the fingerprint, so that a stray log line gives nothing away.
func (s Secret) String() string { return s.Fingerprint() }

// LogValue is String for structured logs.
func (s Secret) LogValue() slog.Value { return slog.StringValue(s.String()) }

// Dir is a key directory.
type Dir string

// Get returns a key's current value, or "" if its file is missing or blank.
func (d Dir) Get(name string) (Secret, error) {
	value, err := text.ReadValue(filepath.Join(string(d), name))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return Secret(value), err
}

// Previous returns the value that a key is rotating away from, or "".
func (d Dir) Previous(name string) (Secret, error) { return d.Get(name + previousSuffix) }

// Own returns the values of a key that only one install may hold, so never the fleet secret.
func (d Dir) Own(name string) (current, previous Secret, err error) {
	var values [4]Secret
	for i, file := range []string{name, name + previousSuffix, Fleet, Fleet + previousSuffix} {
		values[i], err = d.Get(file)
		if err != nil {
			return "", "", err
		}
	}
	current = values[0]
	previous = values[1]
	switch {
	case current == "":
		return "", "", fmt.Errorf("keys/%s has no value; `fleetlane key generate %[1]s` mints one", name)
	case slices.Contains(values[2:], current):
		return "", "", fmt.Errorf("keys/%s equals the fleet secret, which every install holds; rotate it", name)
	case slices.Contains(values[2:], previous):
		previous = ""
	}
	return current, previous, nil
}

// Verifier checks signatures against one reading of the keys, each read when it is first needed.
type Verifier struct {
	dir  Dir
	read map[string]reading
}

type reading struct {
	secret      Secret
	fingerprint string
	err         error
}

// Verifier returns a verifier for deliveries that have already arrived.
func (d Dir) Verifier() Verifier { return Verifier{d, map[string]reading{}} }

func (v Verifier) get(file string) reading {
	r, ok := v.read[file]
	if !ok {
		r.secret, r.err = v.dir.Get(file)
		r.fingerprint = r.secret.Fingerprint()
		v.read[file] = r
	}
	return r
}

// Has reports whether the named key has a value.
func (v Verifier) Has(name string) bool { return v.get(name).secret != "" }

// Verify returns the fingerprint of the named key's value that made signature,
// or "". While a key rotates, both of its values count.
func (v Verifier) Verify(name string, body []byte, signature string) (fingerprint string, err error) {
	for _, file := range []string{name, name + previousSuffix} {
		r := v.get(file)
		if r.err != nil || r.secret == "" {
			return "", r.err
		}
		if wire.Verify(string(r.secret), body, signature) {
			return r.fingerprint, nil
		}
	}
	return "", nil
}
