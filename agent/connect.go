package agent

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"go.opentelemetry.io/otel/propagation"

	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/lanefetch"
	"github.com/fleetlane/fleetlane/wire"
)

const keyConnect = "ControlLane:Connect"

const (
	// longestFetchPause is well within how long the lane waits for an install.
	longestFetchPause = 5 * time.Second
	// emptyFetchPause slows two agents with one id, whose calls keep ending each other's.
	emptyFetchPause = 250 * time.Millisecond
)

// fetchLoop fetches the lane's envelopes for as long as the settings say so.
func (a *Agent) fetchLoop(ctx context.Context) {
	var answer *lanefetch.Answer
	for ctx.Err() == nil {
		retry.Slowly(ctx, longestFetchPause, "fetching from the control lane", func(ctx context.Context) error {
			o, err := a.options()
			if err != nil || !o.connect {
				retry.Sleep(ctx, longestFetchPause) // The check loop reports settings that cannot be read.
				return nil
			}
			next, err := a.fetch(ctx, o.Settings, answer)
			if err == nil {
				answer = next
			}
			return err
		})
	}
}

// fetch delivers the answer to the last envelope, and returns that to the next, or nil if none came.
func (a *Agent) fetch(ctx context.Context, s Settings, last *lanefetch.Answer) (next *lanefetch.Answer, err error) {
	key, err := arm(s)
	if err != nil {
		return nil, err
	}
	if !wire.ValidURL(s.Get(keyReportTo)) {
		return nil, fmt.Errorf("%s needs %s", keyConnect, keyReportTo)
	}
	deployment := s.Get(keyDeployment)
	body, err := json.Marshal(lanefetch.Call{Time: time.Now(), Nonce: rand.Text(), Answer: last})
	if err != nil {
		return nil, err
	}
	call, cancel := context.WithTimeout(ctx, lanefetch.Wait+10*time.Second)
	defer cancel()
	url := strings.TrimRight(s.Get(keyReportTo), "/") + lanefetch.Path + deployment
	request, err := http.NewRequestWithContext(call, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set(wire.SignatureHeader, lanefetch.Sign(key, deployment, body))
	response, err := a.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	envelope, err := io.ReadAll(io.LimitReader(response.Body, wire.MaxBody))
	switch {
	case err != nil:
		return nil, err
	case response.StatusCode == http.StatusNoContent:
		retry.Sleep(ctx, emptyFetchPause)
		return next, nil
	case response.StatusCode == http.StatusUnauthorized:
		return nil, fmt.Errorf(
			"the control plane refused; the record needs no url and the key in %s, and the clocks must agree",
			keyLane,
		)
	case response.StatusCode != http.StatusOK:
		return nil, fmt.Errorf("the control plane answered %d", response.StatusCode)
	}
	ctx = propagation.TraceContext{}.Extract(ctx, propagation.HeaderCarrier(response.Header))
	next = a.answer(ctx, envelope, response.Header.Get(wire.SignatureHeader))
	next.Ticket = response.Header.Get(lanefetch.TicketHeader)
	return next, nil
}
