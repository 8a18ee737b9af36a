package web

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"

	"go.opentelemetry.io/otel/propagation"

	"github.com/fleetlane/fleetlane/wire"
)

const maxAnswer = 64 << 10

// Response is a peer's answer, with as much of its body as was asked for.
type Response struct {
	Status int
	Header http.Header
	Body   []byte
	// Path is that of the URL which answered, after any redirect.
	Path string
}

// Post sends JSON within the current trace, signed with key unless that is
// empty. Its errors leave out the URL, which may hold a credential.
func Post(ctx context.Context, client *http.Client, to, key string, body []byte, header http.Header) (Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, to, bytes.NewReader(body))
	if err != nil {
		return Response{}, errors.New("its URL is not valid")
	}
	maps.Copy(request.Header, header)
	request.Header.Set("Content-Type", "application/json")
	if key != "" {
		request.Header.Set(wire.SignatureHeader, wire.Sign(key, body))
	}
	return send(client, traced(request), maxAnswer)
}

// Get is like [Post], for reading.
func Get(ctx context.Context, client *http.Client, from string) (Response, error) {
	return GetWith(ctx, client, from, nil)
}

// GetWith is like [Get], with further headers.
func GetWith(ctx context.Context, client *http.Client, from string, header http.Header) (Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, from, nil)
	if err != nil {
		return Response{}, errors.New("its URL is not valid")
	}
	maps.Copy(request.Header, header)
	return send(client, traced(request), maxAnswer)
}

func traced(request *http.Request) *http.Request {
	propagation.TraceContext{}.Inject(request.Context(), propagation.HeaderCarrier(request.Header))
	return request
}

func send(client *http.Client, request *http.Request, limit int64) (Response, error) {
	response, err := client.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return Response{}, failed.Err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(response.Body, limit))
	return Response{response.StatusCode, response.Header, answer, response.Request.URL.Path}, err
}
