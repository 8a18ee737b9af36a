package lane

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/config/keyring"
	"github.com/fleetlane/fleetlane/internal/lanefetch"
	"github.com/fleetlane/fleetlane/internal/telemetry"
	"github.com/fleetlane/fleetlane/wire"
)

const (
	// fetchPatience is how long an envelope is offered in one attempt, and answerPatience how long its answer may take.
	fetchPatience  = 2 * time.Second
	answerPatience = 10 * time.Second
	// maxCalls bounds an install's calls for as long as their nonces are kept.
	maxCalls = 5000
)

var errNotFetched = errors.New("the record has no url, and the install has not fetched it; " +
	"give the record a url, or the install ControlLane:Connect=true")

// mailbox hands envelopes to one install that dials out. It stores nothing: an envelope is offered again until it is answered.
type mailbox struct {
	offers chan *offer

	mu sync.Mutex
	// out has the offers that wait for an answer, by ticket.
	out    map[string]*offer
	nonces map[string]time.Time
	// supersede ends the call that waits. Only the latest does, since the line of an earlier one may be dead.
	supersede context.CancelFunc
}

type offer struct {
	ticket, traceparent string
	envelope            []byte
	// key gets the key that signs it, and answer what the install said.
	key    chan keyring.Secret
	answer chan *lanefetch.Answer
}

func (s *Service) mailboxOf(deployment string) *mailbox {
	fresh := &mailbox{offers: make(chan *offer), out: map[string]*offer{}, nonces: map[string]time.Time{}}
	kept, _ := s.mailboxes.LoadOrStore(deployment, fresh)
	return kept.(*mailbox)
}

// known reports whether the install has ever called this process.
func (m *mailbox) known() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.supersede != nil
}

// post is like posting the envelope to the install.
func (m *mailbox) post(ctx context.Context, id string, envelope []byte) (wire.Answer, int, error) {
	o := &offer{
		rand.Text(),
		telemetry.Suspend(ctx),
		envelope,
		make(chan keyring.Secret, 1),
		make(chan *lanefetch.Answer, 1),
	}
	m.mu.Lock()
	m.out[o.ticket] = o
	m.mu.Unlock()
	defer func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.out, o.ticket)
	}()
	select {
	case m.offers <- o:
	case <-time.After(fetchPatience):
		return wire.Answer{}, 0, errNotFetched
	case <-ctx.Done():
		return wire.Answer{}, 0, errNotFetched
	}
	select {
	case a := <-o.answer:
		return wire.ReadAnswer(a.Status, a.Body, a.Signature, string(<-o.key), id), a.Status, nil
	case <-time.After(answerPatience):
	case <-ctx.Done():
	}
	return wire.Answer{}, 0, errors.New("the install fetched it, and did not answer")
}

// accept takes in a call that is new, and its answer.
func (m *mailbox) accept(call lanefetch.Call, now time.Time, end context.CancelFunc) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.nonces, func(_ string, sent time.Time) bool { return now.Sub(sent) > lanefetch.MaxSkew })
	_, replayed := m.nonces[call.Nonce]
	if replayed || len(call.Nonce) > 64 || len(m.nonces) >= maxCalls || now.Sub(call.Time).Abs() > lanefetch.MaxSkew {
		return false
	}
	m.nonces[call.Nonce] = call.Time
	if m.supersede != nil {
		m.supersede()
	}
	m.supersede = end
	if call.Answer != nil && m.out[call.Answer.Ticket] != nil {
		m.out[call.Answer.Ticket].answer <- call.Answer
		delete(m.out, call.Answer.Ticket)
	}
	return true
}

// FetchEnvelope implements [pb.ControlLaneServiceServer].
func (s *Service) FetchEnvelope(
	request *pb.FetchEnvelopeRequest,
	stream grpc.ServerStreamingServer[pb.FetchEnvelopeResponse],
) error {
	refused := status.Error(codes.NotFound, "no lane key of a record without a url signed this call just now")
	e, err := s.endpointOf(request.Deployment)
	if err != nil || e.mailbox == nil {
		return refused
	}
	signer := slices.IndexFunc(e.keys, func(key keyring.Secret) bool {
		return lanefetch.Verify(string(key), request.Deployment, request.Body, request.Signature)
	})
	ctx, cancel := context.WithTimeout(stream.Context(), lanefetch.Wait)
	defer cancel()
	var call lanefetch.Call
	if signer < 0 || json.Unmarshal(request.Body, &call) != nil || !e.mailbox.accept(call, s.cfg.Clock(), cancel) {
		return refused
	}
	select {
	case o := <-e.mailbox.offers:
		key := e.keys[signer]
		o.key <- key
		if now, err := s.endpointOf(request.Deployment); err != nil || !slices.Contains(now.keys, key) {
			return refused // The key was revoked while the call waited.
		}
		signature := wire.Sign(string(key), o.envelope)
		return stream.Send(
			&pb.FetchEnvelopeResponse{
				Ticket:      o.ticket,
				Envelope:    o.envelope,
				Signature:   signature,
				Traceparent: o.traceparent,
			},
		)
	case <-ctx.Done():
		return nil
	}
}
