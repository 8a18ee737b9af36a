package shell

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/internal/web"
	"github.com/fleetlane/fleetlane/internal/web/client"
	"github.com/fleetlane/fleetlane/internal/web/issuer"
	"github.com/fleetlane/fleetlane/internal/web/signin"
)

// tokenFile is read for each call, since a kubelet replaces a service account's token before it expires.
type tokenFile string

// Token implements [client.Login].
func (path tokenFile) Token(context.Context) (string, error) {
	token, err := text.ReadValue(string(path))
	if err != nil {
		return "", status.Errorf(codes.Unauthenticated, "reading FLEETLANE_TOKEN_FILE: %v", err)
	}
	return token, nil
}

// actionsToken is the token of a GitHub Actions job that has the permission `id-token: write`.
type actionsToken struct {
	endpoint, credential, audience string
	mu                             sync.Mutex
	token                          string
}

// fromGitHubActions returns nil outside such a job.
func fromGitHubActions() client.Login {
	endpoint := os.Getenv("ACTIONS_ID_TOKEN_REQUEST_URL")
	if endpoint == "" {
		return nil
	}
	return &actionsToken{
		endpoint:   endpoint,
		credential: os.Getenv("ACTIONS_ID_TOKEN_REQUEST_TOKEN"),
		audience:   cmp.Or(strings.TrimSpace(os.Getenv("FLEETLANE_AUDIENCE")), "fleetlane"),
	}
}

// Token implements [client.Login]. GitHub's tokens last for minutes, and a command may wait for hours.
func (a *actionsToken) Token(ctx context.Context) (string, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if expiry := issuer.Claimed(a.token).ExpiresAt; expiry != nil && time.Until(expiry.Time) > time.Minute {
		return a.token, nil
	}
	address, err := url.Parse(a.endpoint)
	if err != nil {
		return "", Usage("ACTIONS_ID_TOKEN_REQUEST_URL is no URL")
	}
	query := address.Query()
	query.Set("audience", a.audience)
	address.RawQuery = query.Encode()

	ctx, cancel := context.WithTimeout(ctx, signin.Patience)
	defer cancel()
	response, err := web.GetWith(
		ctx,
		web.Client,
		address.String(),
		http.Header{"Authorization": {"Bearer " + a.credential}},
	)
	if err != nil {
		return "", status.Errorf(codes.Unavailable, "asking GitHub for this job's token: %v", err)
	}
	a.token = gjson.GetBytes(response.Body, "value").Str
	switch {
	case response.Status >= http.StatusInternalServerError, response.Status == http.StatusTooManyRequests:
		return "", status.Errorf(codes.Unavailable, "asking GitHub for this job's token: status %d", response.Status)
	case a.token == "":
		return "", status.Errorf(codes.Unauthenticated,
			"GitHub gave this job no token (status %d); it needs the permission `id-token: write`", response.Status)
	}
	return a.token, nil
}
