package git

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net/mail"
	"strings"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/hiddeco/sshsig"
	"golang.org/x/crypto/ssh"
)

// Committer is who commits are by.
type Committer struct {
	name, email string
	// signer is nil if commits are not signed.
	signer signer
}

// A signer returns the armored signature of a commit.
type signer func(commit io.Reader) ([]byte, error)

// Signs reports whether commits are signed.
func (c Committer) Signs() bool { return c.signer != nil }

// Committer reads the files `committer`, as in `Name <address>`, and `signing-key`. Either may be missing.
func (c Credentials) Committer() (Committer, error) {
	identity, identityErr := c.Value("committer")
	key, keyErr := c.Value("signing-key")
	if err := cmp.Or(identityErr, keyErr); err != nil {
		return Committer{}, err
	}
	by, err := mail.ParseAddress(cmp.Or(identity, "Fleetlane <fleetlane@noreply.invalid>"))
	if err != nil || by.Name == "" || strings.ContainsAny(by.Name+by.Address, "<>\r\n") {
		return Committer{}, fmt.Errorf("%s must be one line, as in Release Bot <bot@example.com>", c.name("committer"))
	}
	committer := Committer{name: by.Name, email: by.Address, signer: signerOf(key)}
	if key != "" && !committer.Signs() {
		return Committer{}, fmt.Errorf(
			"%s is no private SSH or armored OpenPGP key without a passphrase",
			c.name("signing-key"),
		)
	}
	return committer, nil
}

// signerOf returns nil for what is not a key.
func signerOf(key string) signer {
	if private, err := ssh.ParsePrivateKey([]byte(key)); err == nil {
		return func(commit io.Reader) ([]byte, error) {
			signature, err := sshsig.Sign(commit, private, sshsig.HashSHA512, "git")
			if err != nil {
				return nil, err
			}
			return sshsig.Armor(signature), nil
		}
	}
	ring, err := openpgp.ReadArmoredKeyRing(strings.NewReader(key))
	if err != nil || len(ring) != 1 || openpgp.DetachSign(io.Discard, ring[0], strings.NewReader(""), nil) != nil {
		return nil
	}
	return func(commit io.Reader) ([]byte, error) {
		var signature bytes.Buffer
		err := openpgp.ArmoredDetachSign(&signature, ring[0], commit, nil)
		return signature.Bytes(), err
	}
}

func (c Committer) sign(commit *object.Commit) error {
	if !c.Signs() {
		return nil
	}
	unsigned := &plumbing.MemoryObject{}
	if err := commit.EncodeWithoutSignature(unsigned); err != nil {
		return err
	}
	content, err := unsigned.Reader()
	if err != nil {
		return err
	}
	signature, err := c.signer(content)
	if err != nil {
		return fmt.Errorf("signing the commit: %w", err)
	}
	commit.PGPSignature = string(signature)
	return nil
}
