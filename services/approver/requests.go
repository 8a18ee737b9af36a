package approver

import (
	"cmp"
	"context"
	"errors"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/approval"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/mesh"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/internal/telemetry"
	"github.com/fleetlane/fleetlane/internal/text"
)

// planWait outlasts the router's own limit on planning.
const planWait = time.Hour

func noRecord(deployment string) error {
	return status.Errorf(codes.FailedPrecondition, "the approver has no record of %s; add one to its fleet directory",
		deployment)
}

// awaitRecord has the router ask again. It has the record, so this copy of the files may lag, or be half written.
func awaitRecord(deployment string) error {
	return mesh.Delayed(errors.New(status.Convert(noRecord(deployment)).Message()))
}

// requester verifies the router's word on who asks: by their token, or else by the role of that certificate.
func (s *Service) requester(ctx context.Context, name string) (p access.Principal, err error) {
	rules := s.cfg.Access.Fresh()
	p, _ = rules.Certificate(name)
	if mesh.Bearer(ctx) != "" {
		p, err = rules.Authenticate(ctx, mesh.Bearer(ctx))
	}
	if status.Code(err) != codes.Unavailable && (p.Role < access.Requester || p.Name != name) {
		err = status.Errorf(codes.PermissionDenied,
			"the approver cannot verify that %q may request; check its access.yaml", name)
	}
	return p, err
}

// OpenApproval implements [pb.ApprovalServiceServer].
func (s *Service) OpenApproval(ctx context.Context, request *pb.OpenApprovalRequest) (*pb.OpenApprovalResponse, error) {
	work := request.Work
	if err := action.CheckWork(work); err != nil {
		return nil, err
	}
	requester, err := s.requester(ctx, work.RequestedBy)
	if err != nil {
		return nil, err
	}
	return &pb.OpenApprovalResponse{}, s.decide(ctx, func(t txn) error {
		record := t.records.Get(work.Deployment)
		if record == nil {
			return awaitRecord(work.Deployment)
		}
		if requester.On(record.Labels) < access.Requester {
			return requester.Need(access.Requester, record.ID, record.Labels)
		}
		if work.BreakGlass {
			if err := mayBreakGlass(requester, work, record); err != nil {
				return err
			}
		}
		return t.open(&pb.Approval{Work: work, Origin: action.OriginRequest}, requester)
	})
}

// open stores an approval whose requester has been verified.
func (t txn) open(approval *pb.Approval, requester access.Principal) error {
	work := approval.Work
	if approvals.Get(t.tx, work.ActionId) != nil {
		return status.Errorf(codes.AlreadyExists, "%s has been opened before", work.ActionId)
	}
	approval.State = opened
	approval.Message = "it is being planned"
	wait := planWait
	if record := t.records.Get(work.Deployment); record != nil && record.Executor.Operator != service.Operator {
		wait += record.Approval.ExpiresAfter // It may be remote, and away.
	}
	approval.ExpireTime = timestamppb.New(t.now.Add(wait))
	a := &stored.Approval{Approval: approval}
	if work.BreakGlass {
		a.Groups = map[string]*stored.Groups{requester.Name: {Names: requester.Groups}}
	}
	t.audit(a, "opened", work.RequestedBy, work.Reason)
	t.save(a)
	return nil
}

// SubmitPlan implements [pb.ApprovalServiceServer].
func (s *Service) SubmitPlan(ctx context.Context, request *pb.SubmitPlanRequest) (*pb.SubmitPlanResponse, error) {
	work := request.Work
	if err := action.CheckWork(work); err != nil {
		return nil, err
	}
	request.Plan = plan.Upgrade(request.Plan)
	response := &pb.SubmitPlanResponse{}
	return response, s.decide(ctx, func(t txn) error {
		a := approvals.Get(t.tx, work.ActionId)
		if a == nil && isAnnouncement(request) {
			a = &stored.Approval{Approval: &pb.Approval{Work: work, State: opened, Origin: action.OriginSelfUpdate}}
		}
		if a == nil && request.Origin == action.OriginSoak {
			a = t.wayBack(work, request.Undoes)
		}
		if !proto.Equal(a.GetApproval().GetWork(), work) {
			return status.Error(codes.FailedPrecondition, "the approver did not verify this request; ask again")
		}
		response.Approval = a.Approval
		if a.Approval.State != opened {
			return nil // The first plan stands.
		}
		record := t.records.Get(work.Deployment)
		if record == nil {
			return awaitRecord(work.Deployment)
		}
		if err := checkPlan(work, request.Plan, record); err != nil {
			return status.Error(codes.FailedPrecondition, err.Error())
		}
		if err := t.checkBlocks(record, plan.EffectsOf(request.Plan).To); err != nil {
			return err
		}
		if err := t.checkBreakGlass(a, request.Plan, record); err != nil {
			return err
		}
		a.Remote = request.Remote
		a.Approval.Plan = request.Plan
		a.Approval.PlanDigest = plan.Digest(request.Plan)
		t.noteAges(a, record)
		a.Traceparent = telemetry.Suspend(ctx)
		a.NeedsPerson = text.Clip(request.NeedsPerson, action.MaxText)
		t.evaluate(a, record, true)
		return nil
	})
}

// isAnnouncement reports whether the router routed the work from an announcement, which has no requester to verify.
func isAnnouncement(request *pb.SubmitPlanRequest) bool {
	origin := cmp.Or(request.Origin, action.OriginSelfUpdate) // The first release's router names none.
	return origin == action.OriginSelfUpdate && request.Work.RequestedBy == ""
}

// CloseApproval implements [pb.ApprovalServiceServer].
func (s *Service) CloseApproval(
	ctx context.Context,
	request *pb.CloseApprovalRequest,
) (*pb.CloseApprovalResponse, error) {
	response := &pb.CloseApprovalResponse{}
	return response, s.decide(ctx, func(t txn) error {
		a := approvals.Get(t.tx, request.Id)
		response.Approval = a.GetApproval()
		if a == nil || a.Closed {
			return nil
		}
		unvoted := a.Approval.State == waiting && len(a.Approval.Votes) == 0
		if request.OnlyUnvoted && !unvoted {
			return nil
		}
		a.Closed = !request.OnlyUnvoted
		if a.Closed {
			t.closeConsent(a, request.Ending)
		}
		if a.Granted && a.Closed {
			t.remember(a.Approval, request.Ending)
			t.noteWaveEnd(a)
		}
		actor := mesh.Caller(ctx).Name
		message := text.Clip(request.Message, action.MaxText)
		lackedQuorum := a.Approval.State != approved
		used := a.Approval.State == approved && (a.Granted || a.Approval.Release != nil)
		switch {
		case used || !approval.Open(a.Approval.State):
			t.save(a)
		case request.Ending == action.Superseded:
			t.end(a, superseded, actor, message)
		default:
			t.end(a, withdrawn, actor, message)
		}
		// The member may have been the last without its quorum.
		if a.Member != nil && lackedQuorum {
			t.reevaluateRelease(a.Member.Release)
		}
		return nil
	})
}

// WatchApprovals implements [pb.ApprovalServiceServer].
func (s *Service) WatchApprovals(
	_ *pb.WatchApprovalsRequest,
	stream grpc.ServerStreamingServer[pb.WatchApprovalsResponse],
) error {
	var position string
	return s.cfg.Ledger.Follow(stream.Context(), topicChange, func() (next ledger.Next, err error) {
		batch := &pb.WatchApprovalsResponse{}
		err = s.cfg.Ledger.View(stream.Context(), func(tx *ledger.Tx) error {
			size := 0
			for revision, id := range unclosed.Scan(tx, ledger.Range{After: position}) {
				if size > 256<<10 {
					next = ledger.Now
					break
				}
				approval := approvals.Get(tx, id).GetApproval()
				batch.Approvals = append(batch.Approvals, approval)
				size = size + proto.Size(approval)
				position = revision
			}
			return nil
		})
		if err != nil || len(batch.Approvals) == 0 {
			return next, err
		}
		return next, stream.Send(batch)
	})
}
