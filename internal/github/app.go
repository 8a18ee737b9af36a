// Package github runs GitHub Actions workflows as a GitHub App.
//
// It keeps to GitHub's rules for integrators: one request at a time, a second
// between writes, conditional polling, and silence for as long as a rate limit says.
package github

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/internal/web/loopback"
)

const (
	defaultAPI = "https://api.github.com"
	apiVersion = "2022-11-28"
)

var byNumber = regexp.MustCompile(`/repositories/([1-9][0-9]*)/installation$`)

// App is one GitHub App. It is safe for concurrent use.
type App struct {
	dir string
	// turn is held during a request, and guards the two times.
	turn                  chan struct{}
	quietUntil, nextWrite time.Time
	// sessions holds a *session for each [sessionKey].
	sessions sync.Map
}

// New returns the App whose files app-id, private-key and, for GitHub Enterprise
// Server, api-url are in dir. They are read when needed.
func New(dir string) *App { return &App{dir: dir, turn: make(chan struct{}, 1)} }

type sessionKey struct{ repository, permission string }

// session is a token for one repository.
type session struct {
	api, token string
	// actor is the login under which the App starts runs.
	actor   string
	expires time.Time
}

// identify returns a session with the App's own token, which only serves to get another.
func (a *App) identify() (*session, error) {
	id, idErr := text.ReadValue(filepath.Join(a.dir, "app-id"))
	pem, keyErr := text.ReadValue(filepath.Join(a.dir, "private-key"))
	api, apiErr := text.ReadValue(filepath.Join(a.dir, "api-url"))
	if errors.Is(apiErr, fs.ErrNotExist) {
		api, apiErr = defaultAPI, nil
	}
	if err := cmp.Or(idErr, keyErr, apiErr); err != nil {
		return nil, fmt.Errorf("reading the GitHub App's credentials: %w", err)
	}
	if !loopback.OrHTTPS(api) {
		return nil, errors.New("github/api-url must be an https URL without a user name")
	}
	key, err := jwt.ParseRSAPrivateKeyFromPEM([]byte(pem))
	if err != nil {
		return nil, errors.New("github/private-key is not an RSA key in PEM; use the file that GitHub made for the App")
	}
	// GitHub allows ten minutes, by its own clock.
	now := time.Now()
	token, err := jwt.NewWithClaims(jwt.SigningMethodRS256, jwt.RegisteredClaims{
		Issuer:    id,
		IssuedAt:  jwt.NewNumericDate(now.Add(-time.Minute)),
		ExpiresAt: jwt.NewNumericDate(now.Add(8 * time.Minute)),
	}).SignedString(key)
	return &session{api: strings.TrimRight(api, "/"), token: token}, err
}

// Token returns a token that has one write permission, such as contents, on one repository.
func (a *App) Token(ctx context.Context, repository, permission string) (string, error) {
	s, err := a.session(ctx, repository, permission)
	if err != nil {
		return "", err
	}
	return s.token, nil
}

// Renewing calls try, and once more with a new token if try finds that GitHub no longer takes the old.
func (a *App) Renewing(repository, permission string, try func() (unauthorized bool)) {
	if try() {
		a.sessions.Delete(sessionKey{repository, permission})
		try()
	}
}

func (a *App) session(ctx context.Context, repository, permission string) (*session, error) {
	key := sessionKey{repository, permission}
	if s, ok := a.sessions.Load(key); ok && time.Until(s.(*session).expires) > 5*time.Minute {
		return s.(*session), nil
	}
	s, err := a.identify()
	if err != nil {
		return nil, err
	}
	var installation struct {
		ID   int64  `json:"id"`
		Slug string `json:"app_slug"`
	}
	lookup := &call{method: http.MethodGet, path: "/repos/" + repository + "/installation", into: &installation}
	if err := a.send(ctx, s, lookup); err != nil {
		return nil, fmt.Errorf("finding the App's installation on %s: %w", repository, err)
	}
	permissions := map[string]string{permission: "write"}
	if permission == "pull_requests" {
		permissions["contents"] = "read" // Opening one reads its branches.
	}
	request := map[string]any{"permissions": permissions}
	// A renamed repository is redirected to its number, and its old name gets no token.
	if moved := byNumber.FindStringSubmatch(lookup.answeredBy); moved != nil {
		request["repository_ids"] = []json.Number{json.Number(moved[1])}
	} else {
		request["repositories"] = []string{path.Base(repository)}
	}
	var minted struct {
		Token   string    `json:"token"`
		Expires time.Time `json:"expires_at"`
	}
	err = a.send(ctx, s, &call{
		method: http.MethodPost,
		path:   fmt.Sprintf("/app/installations/%d/access_tokens", installation.ID),
		into:   &minted,
		body:   request,
	})
	if err != nil {
		return nil, fmt.Errorf("getting a token with the permission %s: write on %s: %w", permission, repository, err)
	}
	s = &session{s.api, minted.Token, installation.Slug + "[bot]", minted.Expires}
	a.sessions.Store(key, s)
	return s, nil
}
