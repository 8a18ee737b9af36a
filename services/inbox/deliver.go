package inbox

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"log/slog"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/config/hooks"
	"github.com/fleetlane/fleetlane/internal/config/keyring"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/internal/telemetry"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/wire"
)

// statusIgnored answers an event that the target does not take.
const statusIgnored = "ignored"

var taken = promauto.NewCounterVec(prometheus.CounterOpts{
	Name: "fleetlane_deliveries_total",
	Help: "Deliveries that the inbox stored.",
}, []string{"target"})

// maxBatch bounds the deliveries of one call.
const maxBatch = 256

// arrival is a delivery on its way in.
type arrival struct {
	*pb.DeliverRequest
	result *pb.DeliverResult
	// delivery is nil if nothing is to be stored.
	delivery *pb.Delivery
}

// DeliverBatch implements [pb.InboxServiceServer].
func (s *Service) DeliverBatch(ctx context.Context, request *pb.DeliverBatchRequest) (*pb.DeliverBatchResponse, error) {
	if len(request.Deliveries) > maxBatch {
		return nil, status.Errorf(codes.InvalidArgument, "a batch may have at most %d deliveries", maxBatch)
	}
	response := &pb.DeliverBatchResponse{}
	keys := s.cfg.Keys.Verifier()
	var verified []arrival
	for _, r := range request.Deliveries {
		traced, span := s.cfg.Tracer.Start(telemetry.Resume(ctx, r.Traceparent), "deliver")
		defer span.End()
		a := arrival{DeliverRequest: r, result: &pb.DeliverResult{}}
		if err := s.admit(traced, keys, &a); err != nil {
			s.refuse(a, err)
		} else {
			verified = append(verified, a)
		}
		response.Results = append(response.Results, a.result)
	}
	if len(verified) == 0 {
		return response, nil
	}
	return response, s.cfg.Ledger.Update(ctx, func(tx *ledger.Tx) error {
		s.store(tx, verified)
		return nil
	})
}

// refuse logs at a bounded rate, since anyone can cause it. The gateway counts.
func (s *Service) refuse(a arrival, err error) {
	a.result.Reset()
	a.result.Refusal = uint32(status.Code(err))
	s.strangers.Do(func() {
		slog.Warn("delivery refused; others like it are only counted", "cause", status.Convert(err).Message())
	})
}

// admit verifies a, and decides whether it is to be stored.
func (s *Service) admit(ctx context.Context, keys keyring.Verifier, a *arrival) (err error) {
	name, _ := wire.NormalizeTarget(a.Target)
	target, listed := s.cfg.Hooks.Get().Targets[name]
	switch {
	case len(a.Body) > wire.MaxBody:
		return status.Errorf(codes.InvalidArgument, "a body may have at most %d bytes", wire.MaxBody)
	case !listed:
		return status.Error(codes.NotFound, "there is no such target; list it in inbox.yaml")
	}
	a.result.Signer, err = s.verify(keys, target, a.Body, a.header(wire.SignatureHeader))
	switch {
	case err != nil:
	case strings.EqualFold(a.header(wire.VerifyOnlyHeader), "true"):
		a.result.Status = wire.InboxVerified
	case !target.Accepts(a.header(wire.GitHubEventHeader)):
		a.result.Status = statusIgnored
	default:
		event := strings.TrimSpace(a.header(wire.GitHubEventHeader))
		if hooks.ForInstances(name) && a.result.Signer != nil {
			event = wire.EventOf(a.Body)
		}
		a.Headers = withoutSecrets(a.Headers)
		a.delivery = &pb.Delivery{
			Target:      name,
			ReceiveTime: timestamppb.New(s.cfg.Clock()),
			Signer:      a.result.Signer,
			Traceparent: telemetry.Suspend(ctx),
			Event:       text.Clip(event, 100),
		}
	}
	return err
}

func (s *Service) store(tx *ledger.Tx, arrivals []arrival) {
	// Most of a batch is signed with one key, which need be looked up only once.
	var checked, used string
	var ended error
	for _, a := range arrivals {
		signer := a.result.Signer
		if signer.GetFingerprint() != checked {
			checked = signer.GetFingerprint()
			ended = s.checkCurrent(tx, signer)
		}
		if ended != nil {
			s.refuse(a, ended)
		}
		if ended != nil || a.delivery == nil {
			continue
		}
		if retryAt, err := s.checkQuota(a); err != nil {
			s.refuse(a, err)
			a.result.RetryTime = timestamppb.New(retryAt)
			continue
		}
		if signer != nil && checked != used {
			s.noteUse(tx, signer)
			used = checked
		}
		var salt [8]byte
		rand.Read(salt[:])
		id := ledger.Number(tx.Next(string(deliveries))) + hex.EncodeToString(salt[:])
		a.delivery.Id = id
		a.result.Id = id
		a.result.Status = wire.InboxAccepted
		deliveries.Put(tx, id, a.delivery)
		payloads.Put(tx, id, &stored.Payload{Body: a.Body, Headers: a.Headers})
		tx.OnCommit(taken.WithLabelValues(a.delivery.Target).Inc)
	}
	tx.Wake(topicArrival)
}

// verify finds the key that signed body: the target's shared secret, or one of
// the install that body names. It tries no other install's, since a
// forged body would then cost a hash for each key in the fleet.
func (s *Service) verify(
	keys keyring.Verifier,
	target hooks.Target,
	body []byte,
	signature string,
) (*pb.Signer, error) {
	if target.Unsigned {
		return nil, nil //nolint:nilnil // No signer is the answer.
	}
	if signer, err := try(keys, target.Secret, "", body, signature); signer != nil || err != nil {
		return signer, err
	}
	if !keys.Has(target.Secret) {
		return nil, status.Errorf(codes.FailedPrecondition, "target %s has no secret; write one to keys/%s",
			target.Name, target.Secret)
	}
	// An install's key is no way into a target that belongs to someone else, such as GitHub.
	name := wire.ClaimedDeployment(body)
	switch record := s.cfg.Fleet.Get().Recent(name); {
	case !hooks.ForInstances(target.Name):
	case record != nil:
		for _, key := range record.Keys() {
			if signer, err := try(keys, key, record.ID, body, signature); signer != nil || err != nil {
				return signer, err
			}
		}
		s.failures.add(claim{name: record.ID, hasRecord: true})
	case wire.ValidDeployment(name):
		s.failures.add(claim{name: name, hasKey: keys.Has(name)})
	}
	return nil, status.Errorf(codes.Unauthenticated,
		"a delivery to %s is signed neither with keys/%s nor with the key of an install that it names", target.Name,
		target.Secret)
}

// try returns the signer if the named key made signature, and else nil.
func try(keys keyring.Verifier, key, deployment string, body []byte, signature string) (signer *pb.Signer, err error) {
	fingerprint, err := keys.Verify(key, body, signature)
	if err != nil {
		return nil, status.Errorf(codes.FailedPrecondition, "keys/%s cannot be read: %v", key, err)
	}
	if fingerprint != "" {
		signer = &pb.Signer{Key: key, Deployment: deployment, Fingerprint: fingerprint}
	}
	return signer, nil
}
