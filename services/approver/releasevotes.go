package approver

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/approval"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/internal/text"
)

// ApproveRelease implements [pb.ApprovalServiceServer].
func (s *Service) ApproveRelease(
	ctx context.Context,
	request *pb.ApproveReleaseRequest,
) (*pb.ApproveReleaseResponse, error) {
	approval, err := s.vote(
		ctx,
		"approve",
		request.Id,
		func(t txn, parent *stored.Approval, voter access.Principal) error {
			b, badSignature := t.newBallot(parent, voter, request.Signed)
			members, err := t.eligible(parent, b.may)
			if err != nil {
				return err
			}
			if err := checkDigest(request.PlanDigest, parent); err != nil {
				return err
			}
			if badSignature != nil {
				return badSignature
			}
			for _, a := range members {
				t.cast(a, b)
				t.evaluate(a, t.recordOf(a), false)
			}
			t.cast(parent, b)
			t.evaluateRelease(parent)
			return nil
		},
	)
	return &pb.ApproveReleaseResponse{Release: summary(approval)}, err
}

// RejectRelease implements [pb.ApprovalServiceServer].
func (s *Service) RejectRelease(
	ctx context.Context,
	request *pb.RejectReleaseRequest,
) (*pb.RejectReleaseResponse, error) {
	var outcome string
	reject := func(t txn, parent *stored.Approval, voter access.Principal) (err error) {
		outcome, err = t.rejectRelease(parent, voter, request.Reason)
		return err
	}
	decided, err := s.vote(ctx, "reject", request.Id, reject)
	if err != nil {
		return nil, err
	}
	r := summary(decided)
	r.Message = outcome
	return &pb.RejectReleaseResponse{Release: r}, nil
}

// rejectRelease ends a release if the voter decides for all that is left of it, and else only their own members.
// It returns what it has done.
func (t txn) rejectRelease(parent *stored.Approval, voter access.Principal, reason string) (string, error) {
	theirs, err := t.eligible(parent, asDecider(voter))
	if err != nil {
		return "", err
	}
	if err := action.CheckReason(reason); err != nil {
		return "", err
	}
	why := action.Because("rejected", voter.Name, reason)
	if t.decidesAll(parent, voter) {
		t.end(parent, rejected, voter.Name, why)
		return why, nil
	}
	theirs = slices.DeleteFunc(theirs, (*stored.Approval).GetGranted)
	if len(theirs) == 0 {
		return "", status.Errorf(codes.FailedPrecondition,
			"the members that %s decides for have started; `fleetlane cancel ACTION` stops one", voter.Name)
	}
	var names []string
	for _, a := range theirs {
		t.move(a, waiting, why) // One that has its quorum cannot be rejected from there.
		t.end(a, rejected, voter.Name, why)
		names = append(names, a.Approval.Work.Deployment)
	}
	t.evaluateRelease(parent)
	return fmt.Sprintf("rejected for %s; the other members are not for %s to decide, and stay in the release",
		text.List(names, 600), voter.Name), nil
}

// decidesAll reports whether a person may reject each member of a release that has not ended.
func (t txn) decidesAll(parent *stored.Approval, p access.Principal) bool {
	for _, m := range release.Members(parent.Approval.Release) {
		a := approvals.Get(t.tx, m.ActionId)
		if a == nil || a.Closed || !approval.Open(a.Approval.State) {
			continue
		}
		// Without its record, only a role without labels covers it.
		if mayDecide(p, cmp.Or(t.recordOf(a), &fleet.Record{})) != nil {
			return false
		}
	}
	return true
}

// eligible returns the members that may admits, or else why it admits none.
func (t txn) eligible(parent *stored.Approval, may permission) (members []*stored.Approval, err error) {
	err = status.Errorf(codes.FailedPrecondition, "%s is not a release with members to decide on",
		parent.Approval.Work.ActionId)
	for _, a := range t.members(parent.Approval.Work.ActionId) {
		err = may(a, t.recordOf(a))
		if err == nil {
			members = append(members, a)
		}
	}
	if len(members) > 0 {
		return members, nil
	}
	return nil, err
}

// summary returns a release as its approval has it, without its waves.
func summary(approval *pb.Approval) *pb.Release {
	r := approval.GetRelease()
	if r != nil {
		r.State = map[pb.ApprovalState]pb.ReleaseState{
			waiting:  release.Awaiting,
			approved: release.Running,
			rejected: release.Rejected,
		}[approval.State]
		r.Message = approval.Message
		r.PlanDigest = approval.PlanDigest
		r.ApprovedBy = approval.Approvers
		r.Waves = nil
	}
	return r
}
