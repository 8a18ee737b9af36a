package approver

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/consent"
	"github.com/fleetlane/fleetlane/internal/mesh"
)

// Override implements [pb.ApprovalServiceServer].
func (s *Service) Override(ctx context.Context, request *pb.OverrideRequest) (*pb.OverrideResponse, error) {
	if err := action.NeedReason("an override", request.Reason); err != nil {
		return nil, err
	}
	admin := mesh.Caller(ctx).Name
	return &pb.OverrideResponse{}, s.decide(ctx, func(t txn) error {
		named := approvals.Get(t.tx, request.Id)
		if named == nil {
			return notFound(request.Id)
		}
		if state := named.Approval.State; named.Closed || state != waiting && state != approved {
			return status.Errorf(codes.FailedPrecondition, "%s neither waits nor is queued", request.Id)
		}
		// A release's reason is written with all its members in mind, so no customer may read it.
		if record := t.recordOf(named); named.Approval.Release == nil && !request.KeepConsent && record != nil {
			named.ConsentOverride = &pb.Consent{
				State:      consent.Overridden,
				Customer:   t.customerOf(record),
				AnsweredBy: admin,
				AnswerTime: timestamppb.New(t.now),
				Reason:     request.Reason,
			}
			t.reviewConsent(named, record)
		}
		for _, a := range append(t.members(request.Id), named) {
			a.Approval.Override = action.Because("windows and freezes overridden", admin, request.Reason)
			if !request.KeepEvidence {
				a.EvidenceOverriddenBy = admin
				a.EvidenceOverrideReason = request.Reason
			}
			t.audit(a, "override", admin, request.Reason)
			t.save(a)
		}
		return nil
	})
}
