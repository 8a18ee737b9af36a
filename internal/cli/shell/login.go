package shell

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/fleetlane/fleetlane/internal/web/signin"
)

// Login is what the command line keeps of a sign-in to one server.
type Login struct {
	Settings signin.Settings `json:"settings"`
	Session  signin.Session  `json:"session"`
}

// LoginPath returns the file that keeps the login to a server.
func LoginPath(server string) (string, error) {
	dir, err := os.UserConfigDir()
	return filepath.Join(dir, "fleetlane", url.QueryEscape(strings.TrimRight(server, "/"))+".json"), err
}

// Save keeps the login for later commands.
func (l Login) Save(server string) error {
	path, err := LoginPath(server)
	data, encodeErr := json.Marshal(l)
	if err := cmp.Or(err, encodeErr); err != nil {
		return err
	}
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), renameio.WriteFile(path, data, 0o600))
}

// Flow returns the way to sign in at the login's provider.
func (l Login) Flow() signin.Flow {
	return signin.Flow{Settings: l.Settings, Secret: l.Settings.CLIClientSecret}
}

// SavedLogin is an earlier login to the server at this address.
type SavedLogin string

// Open returns the login, or an empty one. Until unlock is called, no other command can spend its refresh token.
func (server SavedLogin) Open(ctx context.Context) (l Login, unlock func() error, err error) {
	path, _ := LoginPath(string(server)) // Without a home there is no login.
	lock := flock.New(path + ".lock")
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return l, lock.Unlock, nil
	}
	if _, err := lock.TryLockContext(ctx, 50*time.Millisecond); err != nil {
		return l, lock.Unlock, err
	}
	data, err := os.ReadFile(path)
	return l, lock.Unlock, cmp.Or(err, json.Unmarshal(data, &l))
}

// Token implements [client.Login]. It returns "" if there is no login.
func (server SavedLogin) Token(ctx context.Context) (string, error) {
	l, unlock, err := server.Open(ctx)
	defer unlock() //nolint:errcheck // The lock ends with the process.
	if err == nil && l.Session.Due() {
		if !l.Session.Expired() {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, 5*time.Second) // The token will do without the provider.
			defer cancel()
		}
		l.Session, err = l.Flow().Renew(ctx, l.Session)
		if !l.Session.Expired() {
			err = nil
		}
		err = errors.Join(err, l.Save(string(server)))
	}
	switch {
	case errors.Is(err, signin.ErrUnreachable):
		return "", status.Error(codes.Unavailable, err.Error())
	case err != nil:
		return "", status.Errorf(codes.Unauthenticated, "%v; run `fleetlane login`", err)
	}
	return l.Session.Token, nil
}
