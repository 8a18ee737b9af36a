package git

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/transport"
	githttp "github.com/go-git/go-git/v5/plumbing/transport/http"
	gitssh "github.com/go-git/go-git/v5/plumbing/transport/ssh"

	"github.com/fleetlane/fleetlane/internal/github"
	"github.com/fleetlane/fleetlane/internal/text"
)

// contentsPermission lets a GitHub App fetch and push.
const contentsPermission = "contents"

// Credentials are a directory of files, which are read when needed. The zero value has none.
//
// HTTPS takes `token` and perhaps `username`, or a GitHub App's `app-id` and `private-key`.
// SSH takes `ssh-key` and `known_hosts`.
type Credentials struct {
	dir string
	app *github.App
}

// CredentialsIn returns those in a directory.
func CredentialsIn(dir string) Credentials { return Credentials{dir, github.New(dir)} }

func (c Credentials) name(file string) string {
	return "git/" + filepath.Base(c.dir) + "/" + file
}

// Value returns the content of a file, or "" if there is none.
func (c Credentials) Value(file string) (string, error) {
	if c.dir == "" {
		return "", nil
	}
	value, err := text.ReadValue(filepath.Join(c.dir, file))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return value, err
}

// IsApp reports whether they are a GitHub App's.
func (c Credentials) IsApp() bool {
	id, _ := c.Value("app-id") // Asking for a token reports the error.
	return id != ""
}

// Token returns the token for a repository, as in acme/fleet. An App's gets only the named permission.
func (c Credentials) Token(ctx context.Context, repository, permission string) (string, error) {
	if c.IsApp() {
		return c.app.Token(ctx, repository, permission)
	}
	token, err := c.Value("token")
	if err == nil && token == "" {
		err = errors.New("there is no token; name executor.git.credentials, and put `token` in that directory of git/")
	}
	return token, err
}

// Renewing is [github.App.Renewing]. Other credentials cannot get a new token, and try once.
func (c Credentials) Renewing(repository, permission string, try func() (unauthorized bool)) {
	if c.IsApp() {
		c.app.Renewing(repository, permission, try)
	} else {
		try()
	}
}

func (c Credentials) auth(ctx context.Context, endpoint *transport.Endpoint) (auth transport.AuthMethod, err error) {
	if endpoint.Protocol == "ssh" {
		return c.sshAuth(endpoint)
	}
	if c.dir == "" {
		return auth, nil
	}
	token, err := c.Token(ctx, Name(endpoint), contentsPermission)
	if err != nil {
		return nil, err
	}
	user, err := c.Value("username")
	return &githttp.BasicAuth{Username: cmp.Or(user, "x-access-token"), Password: token}, err
}

func (c Credentials) sshAuth(endpoint *transport.Endpoint) (transport.AuthMethod, error) {
	key, err := c.Value("ssh-key")
	if err != nil || key == "" {
		return nil, errors.New(
			"SSH needs executor.git.credentials, with `ssh-key` and `known_hosts` in that directory of git/",
		)
	}
	auth, err := gitssh.NewPublicKeys(cmp.Or(endpoint.User, "git"), []byte(key), "")
	if err != nil {
		return nil, fmt.Errorf("%s is not a private key without a passphrase", c.name("ssh-key"))
	}
	path := filepath.Join(c.dir, "known_hosts")
	if _, err := os.Stat(path); err != nil {
		return nil, fmt.Errorf(
			"%s is missing; put the server's keys there, as ssh-keyscan prints them",
			c.name("known_hosts"),
		)
	}
	known, err := gitssh.NewKnownHostsDb(path)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", c.name("known_hosts"), err)
	}
	auth.HostKeyCallback = known.HostKeyCallback()
	auth.HostKeyAlgorithms = known.HostKeyAlgorithms(
		net.JoinHostPort(endpoint.Host, strconv.Itoa(cmp.Or(endpoint.Port, 22))),
	)
	return auth, nil
}

// Name returns a repository's path on its server, as in acme/fleet.
func Name(endpoint *transport.Endpoint) string {
	return strings.TrimSuffix(strings.Trim(endpoint.Path, "/"), ".git")
}
