package access

import (
	"errors"
	"fmt"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/fleetlane/fleetlane/internal/config/yamledit"
)

type sshKey struct {
	// Key is a line of a .pub file.
	Key string `yaml:"key"`
}

// ParseSSHKey reads the content of a .pub file.
func ParseSSHKey(text string) (ssh.PublicKey, error) {
	key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(text))
	if err != nil {
		return nil, errors.New("an SSH key must be a public one, as in a .pub file")
	}
	return key, nil
}

func (r *Rules) addSigner(owner string, entry sshKey) error {
	key, err := ParseSSHKey(entry.Key)
	if err != nil {
		return err
	}
	if first, taken := r.signers[string(key.Marshal())]; taken && first != fold(owner) {
		return fmt.Errorf("this key already belongs to %s", first)
	}
	r.signers[string(key.Marshal())] = fold(owner)
	return nil
}

// Signer returns the name of the person whose key it is, or "".
func (r *Rules) Signer(key ssh.PublicKey) string { return r.signers[string(key.Marshal())] }

// AddSSHKey gives a person a key in the file at path, adding the person if need be.
func AddSSHKey(path, name string, role Role, key ssh.PublicKey) error {
	rules, err := Load(path)
	if err != nil {
		return err
	}
	switch owner := rules.Signer(key); owner {
	case fold(name):
		return nil
	case "":
		line := strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))
		return edit(
			path,
			"people",
			name,
			role,
			func(entry yamledit.Node) error { return entry.Append("sshKeys", "key", line) },
		)
	default:
		return fmt.Errorf("this key already belongs to %s", owner)
	}
}
