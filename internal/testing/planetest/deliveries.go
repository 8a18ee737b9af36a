package planetest

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"time"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/config/keyring"
	"github.com/fleetlane/fleetlane/internal/web"
	"github.com/fleetlane/fleetlane/internal/web/client"
	"github.com/fleetlane/fleetlane/wire"
)

// Post sends a body with the given headers, as names and values in turn. A status of 0 means no answer.
func Post(
	ctx context.Context,
	url string,
	body []byte,
	headers ...string,
) (status int, answer []byte, header http.Header) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return 0, nil, nil
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Add(headers[i], headers[i+1])
	}
	response, err := web.Client.Do(request)
	if err != nil {
		return 0, nil, nil
	}
	defer response.Body.Close()
	answer, _ = io.ReadAll(response.Body)
	return response.StatusCode, answer, response.Header
}

// Hook posts a body to a target, signed with the named key.
func (p *Plane) Hook(target, key string, body []byte, headers ...string) (status int, answer []byte) {
	signature := wire.Sign(string(Must(p.Dir.Keys().Get(key))(p.T)), body)
	status, answer, _ = Post(
		p.T.Context(),
		p.Admin.Server+wire.HookPath+target,
		body,
		append(headers, wire.SignatureHeader, signature)...)
	return status, answer
}

// Deliver hands a body over, and waits for what its consumer makes of it.
func (p *Plane) Deliver(target, key string, body []byte, headers ...string) (outcome *pb.Outcome) {
	p.T.Helper()
	if status, answer := p.Hook(target, key, body, headers...); status != http.StatusOK {
		p.T.Fatalf("the inbox answered %d %s", status, answer)
	}
	id := p.Deliveries()[0].Id
	Eventually(p.T, "the delivery has an outcome", func() bool {
		found := &pb.GetDeliveryResponse{}
		_ = p.Admin.Get(p.T.Context(), client.Path("/v1/deliveries", id), nil, found)
		for _, o := range found.Delivery.GetOutcomes() {
			if o.Disposition != pb.Disposition_DISPOSITION_PENDING {
				outcome = o
			}
		}
		return outcome != nil
	})
	return outcome
}

// Available returns an install's announcement of a tag.
func Available(deployment, tag string) wire.Announcement {
	return wire.Announcement{
		Event:      wire.EventUpdateAvailable,
		Deployment: deployment,
		NewVersion: tag,
		DetectedAt: wire.Stamp(time.Now()),
		Reporter:   "self-update",
	}
}

// Announce announces a tag with the fleet secret.
func (p *Plane) Announce(deployment, tag string) *pb.Outcome {
	p.T.Helper()
	return p.Deliver(wire.TargetBuilds, keyring.Fleet, Available(deployment, tag).Encode())
}

// Routed announces a tag, and waits until the action that this opens is in a state.
func (p *Plane) Routed(deployment, tag string, state pb.ActionState) *pb.Action {
	p.T.Helper()
	outcome := p.Announce(deployment, tag)
	if outcome.Disposition != pb.Disposition_DISPOSITION_ACCEPTED {
		p.T.Fatalf("announcing %s opened nothing: %v", tag, outcome)
	}
	return p.Await(outcome.ActionId, state)
}

// Deliveries returns the latest deliveries.
func (p *Plane) Deliveries() []*pb.Delivery {
	list := &pb.ListDeliveriesResponse{}
	Check(p.T, p.Admin.Get(p.T.Context(), "/v1/deliveries", nil, list))
	return list.Deliveries
}
