package approver

import (
	"context"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	meshpb "github.com/fleetlane/fleetlane/gen/fleetlane/mesh/v1"
	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/consent"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/mesh"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/wire"
)

// Consents returns the service that takes customers' answers.
func (s *Service) Consents() meshpb.ConsentServiceServer { return answerTaker{service: s} }

type answerTaker struct {
	meshpb.UnimplementedConsentServiceServer
	service *Service
}

func (s answerTaker) TakeAnswer(
	ctx context.Context,
	request *meshpb.TakeAnswerRequest,
) (*meshpb.TakeAnswerResponse, error) {
	person, err := s.service.cfg.Access.Fresh().Authenticate(ctx, mesh.Bearer(ctx))
	if err != nil {
		return nil, err
	}
	response := &meshpb.TakeAnswerResponse{}
	return response, s.service.decide(ctx, func(t txn) error {
		a := approvals.Get(t.tx, request.ActionId)
		record := t.records.Get(a.GetApproval().GetWork().GetDeployment())
		if person.Customer == nil || record == nil || !t.rules.Owns(person.Customer, record.Labels) ||
			a.Approval.State != approved {
			return consent.ErrNoChange
		}
		if a.Granted || a.Closed {
			return status.Error(codes.FailedPrecondition, "this change has started, so it takes no answer any more")
		}
		t.reviewConsent(a, record)
		answer, err := t.answerOf(a, request)
		if err != nil {
			return err
		}
		answer.AnsweredBy = person.Person()
		t.keepConsent(a, answer, nil)
		a.Answers++
		t.auditWith(a, answerEvents[answer.State], person.Name, map[string]string{
			"message":   answer.Reason,
			"notBefore": stampOrEmpty(answer.NotBeforeTime),
			"subject":   consent.Subject(a.Approval.Work, a.Approval.Plan),
		})
		t.reviewConsent(a, record)
		t.save(a)
		t.reviewConsentsOf(record, a)
		response.Approval = a.Approval
		return nil
	})
}

// reviewConsentsOf brings the install's other approvals up to date, since two may be about the same content.
func (t txn) reviewConsentsOf(record *fleet.Record, answered *stored.Approval) {
	for _, id := range asking.Scan(t.tx, ledger.Under(record.ID)) {
		other := approvals.Get(t.tx, id)
		if id == answered.Approval.Work.ActionId || other == nil {
			continue
		}
		before := other.Approval.Consent
		if t.reviewConsent(other, record); !proto.Equal(before, other.Approval.Consent) {
			t.save(other)
		}
	}
}

// asking has, by install, the ids of the open approvals whose customer is asked.
const asking ledger.Index = "asking-consent"

func (t txn) indexAsking(a *stored.Approval) {
	work := a.Approval.Work
	key := ledger.Key(work.Deployment, work.ActionId)
	if a.Approval.Consent != nil && !a.Closed {
		asking.Put(t.tx, key, work.ActionId)
	} else if asking.Has(t.tx, key) {
		asking.Delete(t.tx, key)
	}
}

var answerEvents = map[pb.ConsentState]string{
	consent.Given:    "consent-given",
	consent.Deferred: "consent-deferred",
	consent.Asked:    "consent-withdrawn",
}

func stampOrEmpty(t *timestamppb.Timestamp) string {
	if t == nil {
		return ""
	}
	return wire.Stamp(t.AsTime())
}

// answerOf returns the consent that a request would leave, or says why it cannot be taken.
func (t txn) answerOf(a *stored.Approval, request *meshpb.TakeAnswerRequest) (*pb.Consent, error) {
	asked := a.Approval.Consent
	named := request.NotBeforeTime
	isAhead := named.IsValid() && named.AsTime().After(t.now)
	switch {
	case asked == nil, asked.State == consent.Overridden:
		return nil, status.Error(codes.FailedPrecondition, "this change takes no answer")
	case a.Answers >= maxAnswers && (asked.State != consent.Given || request.State == consent.Given): // A consent can always be taken back.
		return nil, status.Errorf(codes.ResourceExhausted, "this change has had %d answers; ask the vendor", maxAnswers)
	case answerEvents[request.State] == "", named != nil && !named.IsValid():
		return nil, status.Error(codes.InvalidArgument, "that is no answer")
	case len(request.Reason) > consent.MaxReason:
		return nil, status.Errorf(codes.InvalidArgument, "a reason may have at most %d bytes", consent.MaxReason)
	case request.State == consent.Deferred && !isAhead:
		return nil, status.Error(codes.InvalidArgument, "name a time in the future, until which it is deferred")
	case isAhead && named.AsTime().After(asked.LatestTime.AsTime()):
		return nil, status.Errorf(
			codes.InvalidArgument,
			"it can be put off until %s at the latest",
			wire.Stamp(asked.LatestTime.AsTime()),
		)
	}
	answer := &pb.Consent{
		State:      request.State,
		Customer:   asked.Customer,
		AskTime:    asked.AskTime,
		AnswerTime: timestamppb.New(t.now),
		Reason:     strings.TrimSpace(request.Reason),
	}
	if isAhead && request.State != consent.Asked {
		answer.NotBeforeTime = named
	}
	// Withdrawing a consent must not bring the change forward.
	if request.State == consent.Asked && asked.State != consent.Deferred && asked.Notice != nil {
		answer.NotBeforeTime = asked.NotBeforeTime
	}
	return answer, nil
}
