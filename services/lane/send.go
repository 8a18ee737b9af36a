package lane

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/telemetry"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/internal/web"
	"github.com/fleetlane/fleetlane/wire"
)

const (
	postTimeout = time.Minute
	// dialPatience is how long an install that does not answer is tried: about one restart.
	dialPatience = 15 * time.Second
)

// client keeps no idle connection, on which a request could be lost without anyone knowing whether it arrived.
var client = &http.Client{CheckRedirect: web.Client.CheckRedirect, Transport: &http.Transport{
	Proxy:             http.ProxyFromEnvironment,
	DialContext:       (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
	DisableKeepAlives: true,
}}

// post sends an envelope, and returns the install's answer with its HTTP status.
func (l endpoint) post(ctx context.Context, id string, body []byte) (answer wire.Answer, status int, err error) {
	ctx, cancel := context.WithTimeout(ctx, postTimeout)
	defer cancel()
	if l.mailbox != nil {
		answer, status, err = l.mailbox.post(ctx, id, body)
	} else {
		answer, status, err = l.postToURL(ctx, id, body)
	}
	answer.Verdict = wire.Verdict(text.Clip(string(answer.Verdict), 40))
	answer.Why = text.Clip(answer.Why, 500)
	return answer, status, err
}

func (l endpoint) postToURL(ctx context.Context, id string, body []byte) (answer wire.Answer, status int, err error) {
	for _, key := range l.keys {
		response, err := web.Post(ctx, client, l.url, string(key), body, nil)
		if err != nil {
			return wire.Answer{}, 0, err
		}
		status = response.Status
		answer = wire.ReadAnswer(status, response.Body, response.Header.Get(wire.SignatureHeader), string(key), id)
		if answer.Verdict != wire.SignatureInvalid {
			break
		}
	}
	return answer, status, nil
}

var remedies = map[wire.Verdict]string{
	wire.NotArmed:         "give it a ControlLane:Key of its own, and Hosting:Deployment",
	wire.SignatureInvalid: "its ControlLane:Key must be the value of the record's controlLaneKeySecret",
	"http-404":            "it has no lane at the record's url",
}

func describe(a wire.Answer) string {
	return strings.TrimSuffix(
		fmt.Sprintf("the install answered %s: %s", a.Verdict, cmp.Or(a.Why, remedies[a.Verdict])),
		": ",
	)
}

// neverSent reports whether err came before any of a request left.
func neverSent(err error) bool {
	failed, ok := errors.AsType[*net.OpError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return ok && failed.Op == "dial" || untrusted || errors.Is(err, errNotFetched)
}

// send sends an exchange's request, unless that has been answered.
func (s *Service) send(ctx context.Context, key string) error {
	var x exchange
	var sentBefore bool
	err := s.cfg.Ledger.Update(ctx, func(tx *ledger.Tx) error {
		x = s.load(tx, key)
		if len(x.GetBody()) > 0 {
			sentBefore = x.Attempted
			x.Attempted = true
			x.save()
		}
		return nil
	})
	if err != nil || len(x.GetBody()) == 0 {
		return err
	}
	ctx, span := s.cfg.Tracer.Start(telemetry.Resume(ctx, x.Traceparent), "send "+x.Request.Work.Kind)
	defer span.End()

	var answer wire.Answer
	var status int
	endpoint, failure := s.endpointOf(x.Request.Work.Deployment)
	patience := x.Patience.AsDuration() / 2
	if endpoint.mailbox == nil || !endpoint.mailbox.known() { // One that dials out may take longer to come back.
		patience = min(patience, dialPatience)
	}
	dialing, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if failure == nil {
		// An install takes an id once, so a request whose answer was lost can go again.
		retry.Until(dialing, "reaching "+x.Request.Work.Deployment, func(context.Context) error {
			failure = s.cfg.Ledger.Confirm(ctx)
			if failure != nil {
				return nil // Another replica has taken over, and the update below fails too.
			}
			answer, status, failure = endpoint.post(ctx, x.Request.Id, x.Body)
			sentBefore = sentBefore || failure != nil && !neverSent(failure)
			return failure
		})
	}
	return s.cfg.Ledger.Update(ctx, func(tx *ledger.Tx) error {
		x := s.load(tx, key)
		x.Request.Verdict = string(answer.Verdict)
		x.Body = nil
		said := describe(answer)
		if failure != nil {
			said = fmt.Sprintf("heard nothing from the install: %v", failure)
		}
		// A proxy's 5xx, like a broken connection, leaves open whether the request arrived.
		mayRun := sentBefore || x.Highest > 0 || answer.Verdict == wire.Replayed ||
			status >= 500 && status != http.StatusServiceUnavailable
		switch {
		case !x.open():
		case answer.Verdict == wire.Accepted:
			x.note(&pb.RunEvent{Message: "the install accepted request " + x.Request.Id})
		case mayRun:
			x.note(&pb.RunEvent{Message: said + "; waiting for its reports"})
		case status == http.StatusAccepted:
			x.lose("%s", said)
		default:
			x.end(&pb.RunEvent{Result: action.Refused, Message: said + "; nothing was touched"})
		}
		x.save()
		return nil
	})
}
