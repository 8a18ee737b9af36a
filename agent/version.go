package agent

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/fleetlane/fleetlane/internal/oci/tags"
	"github.com/fleetlane/fleetlane/internal/web"
)

const keyVersionURL = "SelfUpdate:CurrentVersionUrl"

// version returns the version that the install runs, or "" if no setting says.
func (a *Agent) version(ctx context.Context, s Settings) (string, error) {
	location := s.Get(keyVersionURL)
	if location == "" {
		return s.Get(keyVersion), nil
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	answer, err := web.Get(ctx, a.client, location)
	if err != nil {
		return "", fmt.Errorf("asking %s: %w", keyVersionURL, err)
	}
	version := cmp.Or(gjson.GetBytes(answer.Body, "version").Str, strings.TrimSpace(string(answer.Body)))
	if tag, _, _ := strings.Cut(version, "+"); answer.Status != http.StatusOK || !tags.Valid(tag) {
		return "", fmt.Errorf(`%s answered %d, and must answer 200 with a tag, alone or as {"version": TAG}`,
			keyVersionURL, answer.Status)
	}
	return version, nil
}
