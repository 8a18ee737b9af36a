package approver

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/approval"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/mesh"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/internal/telemetry"
)

func notFound(id string) error {
	return status.Errorf(codes.NotFound,
		"no action %q has asked for approval; check the id, and that the action has a plan", id)
}

// GetApproval implements [pb.ApprovalServiceServer].
func (s *Service) GetApproval(ctx context.Context, request *pb.GetApprovalRequest) (*pb.GetApprovalResponse, error) {
	a, err := approvals.Read(ctx, s.cfg.Ledger, request.Id)
	if err != nil || a == nil {
		return nil, cmp.Or(err, notFound(request.Id))
	}
	s.cfg.Fleet.Get()
	caller := mesh.Caller(ctx)
	response := &pb.GetApprovalResponse{Approval: a.Approval}
	return response, s.cfg.Ledger.View(ctx, func(tx *ledger.Tx) error {
		t := s.newTxn(tx)
		cannotApprove := t.checkApprovable(a, asApprover(caller))
		cannotReject := t.checkSingle(a, asDecider(caller))
		if a.Approval.Release != nil {
			_, cannotApprove = t.eligible(a, asApprover(caller))
			_, cannotReject = t.eligible(a, asDecider(caller))
		}
		response.CannotApprove = status.Convert(cannotApprove).Message()
		response.CannotReject = status.Convert(cannotReject).Message()
		if a.Approval.State == waiting {
			t.advise(a, response)
		}
		if request.WithEvidence {
			response.Evidence = t.listEvidence(a)
		}
		return nil
	})
}

// permission says why someone may not vote on an approval.
type permission = func(*stored.Approval, *fleet.Record) error

func asApprover(p access.Principal) permission { return ballot{voter: p}.may }

func asDecider(p access.Principal) permission {
	return func(_ *stored.Approval, record *fleet.Record) error { return mayDecide(p, record) }
}

// checkSingle says why a cannot be decided by itself.
func (t txn) checkSingle(a *stored.Approval, may permission) error {
	record := t.records.Get(a.Approval.Work.Deployment)
	switch {
	case a.Approval.Release != nil:
		return status.Error(codes.FailedPrecondition, "this is a release; decide it with `fleetlane release`")
	case record == nil:
		return noRecord(a.Approval.Work.Deployment)
	}
	return may(a, record)
}

// checkApprovable is like checkSingle, for a vote in favour. A member can be rejected alone, but not approved alone.
func (t txn) checkApprovable(a *stored.Approval, may permission) error {
	if a.Member != nil && !a.Member.Approved {
		return status.Errorf(codes.FailedPrecondition,
			"this action is part of release %s; a vote for that counts for each member that you may approve",
			a.Member.Release)
	}
	return t.checkSingle(a, may)
}

func checkDigest(named string, a *stored.Approval) error {
	if named == "" {
		return status.Error(codes.InvalidArgument, "an approval must name the digest of the plan that you read")
	}
	if named != a.Approval.PlanDigest {
		return status.Errorf(codes.FailedPrecondition, "%.100q is not the digest of this plan; read the plan again",
			named)
	}
	return nil
}

// Approve implements [pb.ApprovalServiceServer].
func (s *Service) Approve(ctx context.Context, request *pb.ApproveRequest) (*pb.ApproveResponse, error) {
	approval, err := s.vote(ctx, "approve", request.Id, func(t txn, a *stored.Approval, voter access.Principal) error {
		b, badSignature := t.newBallot(a, voter, request.Signed)
		if err := t.checkApprovable(a, b.may); err != nil {
			return err
		}
		if err := checkDigest(request.PlanDigest, a); err != nil {
			return err
		}
		if badSignature != nil {
			return badSignature
		}
		t.cast(a, b)
		t.evaluate(a, t.records.Get(a.Approval.Work.Deployment), false)
		if a.Member != nil {
			t.reevaluateRelease(a.Member.Release)
		}
		return nil
	})
	return &pb.ApproveResponse{Approval: approval}, err
}

// cast counts a vote once. A repeat only brings the voter's groups and signature up to date.
func (t txn) cast(a *stored.Approval, b ballot) {
	voter := b.voter
	i := slices.IndexFunc(a.Approval.Votes, func(v *pb.Vote) bool { return v.Approver == voter.Name })
	first := i < 0
	if first {
		i = len(a.Approval.Votes)
		a.Approval.Votes = append(a.Approval.Votes, &pb.Vote{Approver: voter.Name, Time: timestamppb.New(t.now)})
	}
	signed := b.signatureFor(a.Approval.Work.ActionId)
	if signed != nil && signed.Statement != a.Approval.Votes[i].Signed.GetStatement() {
		a.Approval.Votes[i].Signed = signed
		t.auditWith(
			a,
			"vote",
			voter.Name,
			map[string]string{"statement": signed.Statement, "signature": signed.Signature},
		)
	} else if first {
		t.audit(a, "vote", voter.Name, "")
	}
	if a.Groups == nil {
		a.Groups = map[string]*stored.Groups{}
	}
	a.Groups[voter.Name] = &stored.Groups{Names: voter.Groups}
	t.save(a)
}

// Reject implements [pb.ApprovalServiceServer].
func (s *Service) Reject(ctx context.Context, request *pb.RejectRequest) (*pb.RejectResponse, error) {
	approval, err := s.vote(ctx, "reject", request.Id, func(t txn, a *stored.Approval, voter access.Principal) error {
		if err := action.CheckReason(request.Reason); err != nil {
			return err
		}
		if err := t.checkSingle(a, asDecider(voter)); err != nil {
			return err
		}
		t.end(a, rejected, voter.Name, action.Because("rejected", voter.Name, request.Reason))
		return nil
	})
	return &pb.RejectResponse{Approval: approval}, err
}

// vote lets cast decide on a waiting approval. A refusal is audited too, so
// cast must refuse before it writes.
func (s *Service) vote(
	ctx context.Context,
	verb, id string,
	cast func(t txn, a *stored.Approval, voter access.Principal) error,
) (*pb.Approval, error) {
	voter := mesh.Caller(ctx)
	var a *stored.Approval
	var refusal error
	err := s.decide(ctx, func(t txn) error {
		a = approvals.Get(t.tx, id)
		if a == nil {
			return notFound(id)
		}
		if a.Approval.State == waiting && !t.now.Before(a.Approval.ExpireTime.AsTime()) {
			t.expire(id)
			a = approvals.Get(t.tx, id)
		}
		refusal = status.Errorf(codes.FailedPrecondition, "%s does not wait for approval: it is %s (%s)", id,
			approval.Name(a.Approval.State), a.Approval.Message)
		if a.Approval.State == waiting {
			refusal = cast(t, a, voter)
		}
		if refusal != nil {
			t.audit(
				a,
				"vote-refused",
				voter.Name,
				fmt.Sprintf("could not %s: %s", verb, status.Convert(refusal).Message()),
			)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	// The vote came in a trace of its own. This shows it in the action's.
	_, span := s.cfg.Tracer.Start(
		telemetry.Resume(ctx, a.Traceparent),
		verb,
		trace.WithLinks(trace.LinkFromContext(ctx)),
	)
	span.RecordError(refusal)
	span.End()
	return a.Approval, refusal
}
