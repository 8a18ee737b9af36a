package github

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/tidwall/gjson"

	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/internal/web"
)

// client follows the redirects of a renamed repository: 301 for a read and 307 for a write.
// It never takes the token to another origin, and never turns a write into a read.
var client = &http.Client{
	Transport: web.Client.Transport,
	CheckRedirect: func(next *http.Request, earlier []*http.Request) error {
		first := earlier[0]
		if len(earlier) > 3 || next.Method != first.Method || next.URL.Scheme != first.URL.Scheme ||
			next.URL.Host != first.URL.Host {
			return http.ErrUseLastResponse
		}
		return nil
	},
}

// call is a request. Sent again, a GET is conditional, and leaves `into` alone if nothing has changed.
type call struct {
	method, path string
	body, into   any
	etag         string
	// answeredBy is the path that gave the answer, after redirects.
	answeredBy string
}

// refusal is an answer by which GitHub says that it did nothing.
type refusal struct {
	status  int
	message string
}

func (r refusal) Error() string { return fmt.Sprintf("GitHub answered %d: %s", r.status, r.message) }

func refused(err error, status int) bool {
	r, ok := errors.AsType[refusal](err)
	return ok && r.status == status
}

// errUnanswered leaves open whether GitHub acted.
var errUnanswered = retry.Transient(errors.New("GitHub gave no clear answer"))

// send makes the call, and again after each rate limit.
func (a *App) send(ctx context.Context, s *session, c *call) error {
	for {
		select {
		case a.turn <- struct{}{}:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		limited, err := a.sendOnce(ctx, s, c)
		<-a.turn
		if !limited {
			return err
		}
	}
}

func (a *App) sendOnce(ctx context.Context, s *session, c *call) (limited bool, err error) {
	pause := time.Until(a.quietUntil)
	if c.method != http.MethodGet {
		pause = max(pause, time.Until(a.nextWrite))
		defer func() { a.nextWrite = time.Now().Add(time.Second) }()
	}
	if !retry.Sleep(ctx, pause) {
		return false, retry.Transient(fmt.Errorf("%w, while waiting out GitHub's rate limit", context.Cause(ctx)))
	}
	header := http.Header{"Accept": {"application/vnd.github+json"}, "X-Github-Api-Version": {apiVersion}}
	if c.etag != "" {
		header.Set("If-None-Match", c.etag)
	}
	request := web.APICall{Method: c.method, URL: s.api + c.path, Token: s.token, Header: header, Body: c.body}
	response, err := request.Send(ctx, client)
	if response.Status == 0 {
		return false, fmt.Errorf("%w: %w", errUnanswered, err)
	}
	c.answeredBy = response.Path
	answer := response.Body
	message := text.Clip(gjson.GetBytes(answer, "message").Str, 300)
	a.quietUntil, limited = rateLimit(response, message, time.Now())

	switch code := response.Status; {
	case limited, code == http.StatusNotModified:
		return limited, nil
	case err != nil, code >= 500:
		return false, fmt.Errorf("%w: %d %s", errUnanswered, code, http.StatusText(code))
	case code >= 300:
		return false, refusal{code, message}
	case c.into != nil && len(answer) > 0 && json.Unmarshal(answer, c.into) != nil:
		return false, fmt.Errorf("%w: it is not the JSON expected", errUnanswered)
	}
	if c.method == http.MethodGet {
		c.etag = response.Header.Get("ETag")
	}
	return false, nil
}

// rateLimit returns when the next request may go, and whether a limit turned this one away.
func rateLimit(response web.Response, message string, now time.Time) (until time.Time, limited bool) {
	wait, asked := retry.After(response.Header, now)
	untilReset, usedUp := retry.UntilReset(response.Header, now)
	code := response.Status
	turnedAway := code == http.StatusForbidden || code == http.StatusTooManyRequests
	switch {
	case turnedAway && asked:
		return now.Add(wait), true
	case usedUp:
		return now.Add(untilReset), turnedAway
	case code == http.StatusTooManyRequests, turnedAway && text.Finds("rate limit", message):
		return now.Add(time.Minute), true
	}
	return time.Time{}, false
}
