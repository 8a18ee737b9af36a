package lane

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"
	"unicode/utf8"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/store/consumer"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/internal/telemetry"
	"github.com/fleetlane/fleetlane/wire"
)

const (
	// forwardings is keyed by delivery id.
	forwardings ledger.Table[*stored.Forwarding] = "forwardings"
	// forwards is each install's queue, keyed by install, delivery id and target.
	forwards ledger.Table[*stored.Forward] = "forwards"
)

// forwardWindow is how long an event is offered. Instances remember its id for as long.
const forwardWindow = 24 * time.Hour

// queueForwards puts a delivery in the queue of each install that a rule sends it to.
func (s *Service) queueForwards(tx *ledger.Tx, delivery *pb.Delivery) *pb.Outcome {
	rules := s.cfg.Hooks.Current().Forwards(delivery.Target, delivery.Event)
	switch {
	case len(rules) == 0 || delivery.Signer == nil:
		return &pb.Outcome{}
	case !wire.ValidEventName(delivery.Event) || !utf8.Valid(delivery.Body):
		return refuse(tx, "", "malformed", "only a UTF-8 body with its event's name in %s is forwarded",
			wire.GitHubEventHeader)
	}
	// GitHub keeps its id when it delivers again, so the install then stores nothing new.
	id := sha256.Sum256(
		fmt.Appendf(
			nil,
			"%s %s %s",
			delivery.Target,
			cmp.Or(delivery.Headers["X-Github-Delivery"], delivery.Id),
			delivery.Body,
		),
	)
	for _, rule := range rules {
		forward := &stored.Forward{
			DeliveryId: delivery.Id,
			EventId:    fmt.Sprintf("%x", id[:16]),
			Source:     rule.Source,
			Target:     rule.Target,
		}
		forwards.Put(tx, ledger.Key(rule.Deployment, delivery.Id, rule.Target), forward)
		tx.OnCommit(func() { s.forwarders.Wake(rule.Deployment) })
	}
	forwardings.Put(tx, delivery.Id, &stored.Forwarding{
		Delivery:  delivery,
		Remaining: int32(len(rules)),
		Outcome:   &pb.Outcome{DeliveryId: delivery.Id, Disposition: pb.Disposition_DISPOSITION_ACCEPTED},
	})
	return &pb.Outcome{Disposition: pb.Disposition_DISPOSITION_PENDING, Message: "being forwarded"}
}

// forward empties an install's queue, in order.
func (s *Service) forward(ctx context.Context, deployment string) error {
	for {
		key, next, err := forwards.First(ctx, s.cfg.Ledger, ledger.Under(deployment))
		if err != nil || next == nil {
			return err
		}
		whole, err := forwardings.Read(ctx, s.cfg.Ledger, next.DeliveryId)
		if err != nil {
			return err
		}
		again, failure := s.offer(ctx, deployment, next, whole.Delivery)
		if again {
			return failure
		}
		if err := s.cfg.Ledger.Update(ctx, func(tx *ledger.Tx) error {
			forwards.Delete(tx, key)
			settle(tx, deployment, next, failure)
			return nil
		}); err != nil {
			return err
		}
	}
}

// offer says why the install does not have the event, and whether another attempt could change that.
func (s *Service) offer(
	ctx context.Context,
	deployment string,
	forward *stored.Forward,
	delivery *pb.Delivery,
) (again bool, failure error) {
	now := s.cfg.Clock().UTC().Truncate(time.Millisecond)
	if now.Sub(delivery.ReceiveTime.AsTime()) > forwardWindow {
		return false, fmt.Errorf("the install did not take it within %s", forwardWindow)
	}
	endpoint, err := s.endpointOf(deployment)
	if err != nil {
		return retry.IsTransient(err), err
	}
	body := wire.Event{
		ID:         forward.EventId,
		Deployment: deployment,
		Source:     forward.Source,
		Name:       delivery.Event,
		Target:     forward.Target,
		Payload:    string(delivery.Body),
		IssuedAt:   now,
		ExpiresAt:  now.Add(lifetime),
	}.Encode()
	if len(body) > wire.MaxBody {
		return false, fmt.Errorf("in its envelope it has more than %d bytes", wire.MaxBody)
	}
	answer, status, err := endpoint.post(telemetry.Resume(ctx, delivery.Traceparent), forward.EventId, body)
	if err != nil || answer.Verdict == wire.Accepted || answer.Verdict == wire.Replayed {
		return err != nil, err
	}
	again = status >= 500 || status == http.StatusUnauthorized || status == http.StatusTooManyRequests
	return again, errors.New(describe(answer))
}

// settle adds one install's result to its delivery's outcome.
func settle(tx *ledger.Tx, deployment string, forward *stored.Forward, failure error) {
	whole := forwardings.Get(tx, forward.DeliveryId)
	outcome := whole.Outcome
	message := fmt.Sprintf("forwarded to %s at %s", deployment, forward.Target)
	if failure != nil {
		refused := refuse(tx, deployment, "not-forwarded", "not %s: %v", message, failure)
		outcome.Disposition = refused.Disposition
		message = refused.Message
	}
	outcome.Message = strings.TrimPrefix(outcome.Message+"; "+message, "; ")
	consumer.Report(tx, outcome)
	whole.Remaining--
	if whole.Remaining == 0 {
		forwardings.Delete(tx, forward.DeliveryId)
	} else {
		forwardings.Put(tx, forward.DeliveryId, whole)
	}
}
