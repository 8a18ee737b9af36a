package agent

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/internal/web"
	"github.com/fleetlane/fleetlane/wire"
)

const handoverTimeout = 30 * time.Second

// deliver sends a body along a route, and says why the inbox did not both verify and take it.
func (a *Agent) deliver(ctx context.Context, r route, key string, body []byte, verifyOnly bool) error {
	ctx, cancel := context.WithTimeout(ctx, handoverTimeout)
	defer cancel()
	client := a.client
	to := r.url
	header := http.Header{}
	if r.kind == routeLocal {
		client = &http.Client{Transport: a.cfg.LocalInbox, CheckRedirect: a.client.CheckRedirect}
		to = hookURL("http://localhost", wire.TargetBuilds)
	}
	if verifyOnly {
		header.Set(wire.VerifyOnlyHeader, "true")
	}
	response, err := web.Post(ctx, client, to, key, body, header)
	status := response.Status
	answer := wire.ReadInboxAnswer(response.Status, response.Body)
	switch {
	case err != nil:
		return fmt.Errorf("the inbox at %s cannot be reached: %w", r.destination(), err)
	case verifyOnly && answer.KeyVerified(), !verifyOnly && answer.HandedOver():
		return nil
	case status == http.StatusUnauthorized:
		return fmt.Errorf(
			"the inbox at %s answered 401: %s here must equal the control plane's key for this deployment (%s there, "+
				"or the record's own key)",
			r.destination(),
			r.secretKey,
			keyFleetSecret,
		)
	case status/100 == 2:
		return fmt.Errorf("the inbox at %s answered %d with status %q and signature %q, so it will not act on this",
			r.destination(), status, text.Clip(answer.Status, 40), text.Clip(answer.Signature, 40))
	default:
		return fmt.Errorf("the inbox at %s answered %d %s", r.destination(), status, http.StatusText(status))
	}
}

func (a *Agent) route(o options) route { return chooseRoute(o.Settings, a.cfg.LocalInbox != nil) }

// announcement returns what all of the install's events have in common.
func (o options) announcement(event string, detected time.Time) wire.Announcement {
	return wire.Announcement{
		Event: event, Deployment: o.Get(keyDeployment), Instance: o.Get("Hosting:InstanceUrl"),
		DetectedAt: wire.Stamp(detected), Reporter: "self-update",
	}
}

// TestKey says why the control plane would not accept this install's announcements. Neither side stores anything.
func (a *Agent) TestKey(ctx context.Context) error {
	o, err := a.options()
	if err != nil {
		return err
	}
	r := a.route(o)
	if r.kind == routeNone {
		return errors.New(r.missing)
	}
	return a.deliver(ctx, r, o.Get(r.secretKey), o.announcement(wire.EventKeyTest, time.Now()).Encode(), true)
}
