package web

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"time"
)

const (
	apiTimeout   = 30 * time.Second
	maxAPIAnswer = 16 << 20
)

// APICall is a request to the JSON API of a forge, such as GitHub.
type APICall struct {
	Method, URL string
	// Token is the bearer token.
	Token string
	// Header has further headers, and Body is encoded as JSON unless it is nil.
	Header http.Header
	Body   any
}

// Send makes the call once. The response has no status if there was no answer.
func (c APICall) Send(ctx context.Context, client *http.Client) (Response, error) {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	var body []byte
	if c.Body != nil {
		body, _ = json.Marshal(c.Body) // Callers send only text and switches, in maps.
	}
	request, err := http.NewRequestWithContext(ctx, c.Method, c.URL, bytes.NewReader(body))
	if err != nil {
		return Response{}, errors.New("its URL is not valid")
	}
	maps.Copy(request.Header, c.Header)
	request.Header.Set("Authorization", "Bearer "+c.Token)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "fleetlane")
	return send(client, request, maxAPIAnswer)
}
