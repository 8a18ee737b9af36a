package approver

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/internal/telemetry"
)

// A release has an approval of its own, beside those of its members. A vote for
// it is a vote for each member that the voter may approve, and no member is
// approved before all have their quorum.

// unfinished holds the members that are not closed, by release, wave and id.
const unfinished ledger.Index = "unfinished-members"

// waveEnds holds, by release and wave, when a member that was granted last closed.
const waveEnds ledger.Table[*timestamppb.Timestamp] = "wave-ends"

func waveKey(m *stored.Member, offset int32) string {
	return ledger.Key(m.Release, ledger.Number(uint64(m.Wave+offset)))
}

func memberKey(a *stored.Approval) string {
	return ledger.Key(waveKey(a.Member, 0), a.Approval.Work.ActionId)
}

// giveBackMembers gives back the routed Rolls that a release took in, if the router never came to seal it.
func (t txn) giveBackMembers(id string) {
	for _, a := range t.members(id) {
		if announced(a) {
			unfinished.Delete(t.tx, memberKey(a))
			a.Member = nil
			a.StartTime = nil
			a.GateChecks = nil
			t.save(a)
		}
	}
}

// members returns the release's members that wait or are approved.
func (t txn) members(id string) (live []*stored.Approval) {
	for _, member := range unfinished.Scan(t.tx, ledger.Under(id)) {
		a := approvals.Get(t.tx, member)
		planned := a.Approval.State == waiting || a.Approval.State == approved
		if planned && t.recordOf(a) != nil {
			live = append(live, a)
		}
	}
	return live
}

// membersWithoutRecord returns the installs of the waiting members whose rules cannot be read now. The router
// ends those members if their records stay away.
func (t txn) membersWithoutRecord(id string) (deployments []string) {
	for _, member := range unfinished.Scan(t.tx, ledger.Under(id)) {
		if a := approvals.Get(t.tx, member); a.Approval.State == waiting && t.recordOf(a) == nil {
			deployments = append(deployments, a.Approval.Work.Deployment)
		}
	}
	return deployments
}

// checkWave keeps a member from starting before the waves ahead of it have ended and soaked.
func (t txn) checkWave(a *stored.Approval) error {
	if a.Member.GetWave() < 2 {
		return nil
	}
	for key, id := range unfinished.Scan(t.tx, ledger.Under(a.Member.Release)) {
		if key >= waveKey(a.Member, 0) {
			break
		}
		if earlier := approvals.Get(t.tx, id); !earlier.Member.CatchUp && !mayComeLate(earlier) {
			return status.Error(codes.Aborted, "an earlier wave has not ended")
		}
	}
	if t.now.Before(waveEnds.Get(t.tx, waveKey(a.Member, -1)).AsTime().Add(a.Member.Soak.AsDuration())) {
		return status.Error(codes.Aborted, "the wave before is still soaking")
	}
	return nil
}

// mayComeLate is true of a member that its wave does not wait for.
func mayComeLate(a *stored.Approval) bool { return a.Approval.Consent != nil || isOffline(a) }

// noteWaveEnd starts the soak of a member's wave anew. One that may come long after its wave
// counts only as the first of a release, for which the others wait.
func (t txn) noteWaveEnd(a *stored.Approval) {
	if a.Member == nil {
		return
	}
	key := waveKey(a.Member, 0)
	if !mayComeLate(a) || a.Member.Wave == 1 && waveEnds.Get(t.tx, key) == nil {
		waveEnds.Put(t.tx, key, timestamppb.New(t.now))
	}
}

// OpenRelease implements [pb.ApprovalServiceServer].
func (s *Service) OpenRelease(ctx context.Context, request *pb.OpenReleaseRequest) (*pb.OpenReleaseResponse, error) {
	r := request.Release
	if err := release.Check(r); err != nil {
		return nil, err
	}
	requester, err := s.requesterOf(ctx, r)
	if err != nil {
		return nil, err
	}
	if r.BreakGlass && !requester.HasBreakGlass() {
		return nil, status.Errorf(codes.PermissionDenied, "%s does not have breakGlass in access.yaml", requester.Name)
	}
	return &pb.OpenReleaseResponse{}, s.decide(ctx, func(t txn) error {
		if r.PreviousLeg != "" {
			var err error
			if requester, err = t.requesterOfLeg(r); err != nil {
				return err
			}
		}
		err := t.open(&pb.Approval{
			Work: &pb.Work{
				ActionId:    r.Id,
				Kind:        release.ApprovalKind,
				ImageTag:    r.ImageTag,
				Reason:      r.Reason,
				RequestedBy: r.RequestedBy,
			},
			Release: r,
			Origin:  action.OriginRequest,
		}, requester)
		if err != nil {
			return err
		}
		for wave, m := range release.Members(r) {
			place := &stored.Member{
				Release:     r.Id,
				Wave:        wave,
				RequestedBy: r.RequestedBy,
				CatchUp:     r.Waves[wave-1].CatchUp,
				FollowsPin:  release.TriggerOf(r) == release.MovedPins,
				OfChannel:   release.TriggerOf(r) != release.Request,
			}
			if wave > 1 {
				place.Soak = r.Waves[wave-2].Soak
			}
			if err := t.addMember(r, m, place, requester); err != nil {
				return err
			}
		}
		if release.TraitsOf(r).AwaitsAll {
			t.awaitMembers(r)
		}
		if release.KindOf(r) == release.Revert {
			return t.block(r, requester)
		}
		return nil
	})
}

// awaitMembers lets a release wait for its plans for as long as any of its members may, since all may be away.
func (t txn) awaitMembers(r *pb.Release) {
	parent := approvals.Get(t.tx, r.Id)
	for _, m := range release.Members(r) {
		expiry := approvals.Get(t.tx, m.ActionId).Approval.ExpireTime
		if expiry.AsTime().After(parent.Approval.ExpireTime.AsTime()) {
			parent.Approval.ExpireTime = expiry
		}
	}
	t.save(parent)
}

// requesterOf verifies who asks for a release. One of a channel has nobody: like an announcement, it chooses only a tag.
func (s *Service) requesterOf(ctx context.Context, r *pb.Release) (nobody access.Principal, err error) {
	if release.TriggerOf(r) == release.Request && r.PreviousLeg == "" {
		return s.requester(ctx, r.RequestedBy)
	}
	return nobody, nil
}

// addMember opens a member's approval, or takes in that of a waiting routed Roll.
func (t txn) addMember(r *pb.Release, m *pb.Member, place *stored.Member, requester access.Principal) error {
	record := t.records.Get(m.Deployment)
	work := action.Work(release.Action(r, m))
	if record == nil {
		return noRecord(m.Deployment)
	}
	if err := action.CheckWork(work); err != nil {
		return err
	}
	if release.TriggerOf(r) == release.Request {
		if err := requester.Need(access.Requester, record.ID, record.Labels); err != nil {
			return err
		}
	}
	if err := t.checkMember(r, work, record); err != nil {
		return err
	}
	a := approvals.Get(t.tx, m.ActionId)
	if a == nil {
		if err := t.open(&pb.Approval{Work: work, Origin: action.OriginRelease}, requester); err != nil {
			return err
		}
		a = approvals.Get(t.tx, m.ActionId)
	} else if !canTakeIn(a, work) {
		return status.Errorf(codes.FailedPrecondition, "the Roll of %s has just been decided; ask again", record.ID)
	}
	a.Member = place
	a.StartTime = r.StartTime
	a.GateChecks = release.ChecksBefore(r, place.Wave)
	a.Reverts = release.KindOf(r) == release.Revert
	unfinished.Put(t.tx, memberKey(a), m.ActionId)
	t.save(a)
	if a.Approval.State == waiting {
		a.Approval.ExpireTime = timestamppb.New(t.now.Add(record.Approval.ExpiresAfter))
		t.evaluate(a, record, false)
	}
	return nil
}

// checkMember says how a member's work is not what its release is about.
func (t txn) checkMember(r *pb.Release, work *pb.Work, record *fleet.Record) error {
	asked := version.Asked(work).In(record.Image)
	stray := status.Errorf(codes.FailedPrecondition, "the member %s is not a Roll of the release's image", record.ID)
	if release.TraitsOf(r).AboutOneTag && !(image.Ref{Repository: r.Image}).In(record.Image) {
		return stray
	}
	if !release.TraitsOf(r).BringsTag {
		return nil // Where members go back, a blocked version refuses its member alone.
	}
	// A required stop lies before the tag, if the two have an order at all.
	toStop := release.KindOf(r) == release.Roll && record.FollowsProduct() &&
		!record.Order().Newer(asked, version.Tagged(r))
	if !asked.SameName(version.Tagged(r)) && !toStop || release.TriggerOf(r) != release.Request && asked.Exact() {
		return stray
	}
	return t.checkBlocks(record, version.Tagged(r).In(record.Image))
}

// canTakeIn reports whether a is an announced Roll that still waits, and does what a member's work asks for.
func canTakeIn(a *stored.Approval, work *pb.Work) bool {
	same := a.Approval.Work.Deployment == work.Deployment &&
		version.Tagged(a.Approval.Work).SameName(version.Tagged(work))
	return same && announced(a) && a.Approval.State == waiting && a.Member == nil
}

// SealRelease implements [pb.ApprovalServiceServer].
func (s *Service) SealRelease(ctx context.Context, request *pb.SealReleaseRequest) (*pb.SealReleaseResponse, error) {
	response := &pb.SealReleaseResponse{}
	return response, s.decide(ctx, func(t txn) error {
		parent := approvals.Get(t.tx, request.Id)
		response.Approval = parent.GetApproval()
		if response.Approval.GetRelease() == nil {
			return status.Error(codes.FailedPrecondition, "the approver does not know this release; ask again")
		}
		if parent.Approval.State != opened {
			return nil
		}
		var expiry *timestamppb.Timestamp
		for _, m := range release.Members(parent.Approval.Release) {
			switch a := approvals.Get(t.tx, m.ActionId); a.GetApproval().GetState() {
			case waiting:
				m.PlanDigest = a.Approval.PlanDigest
				if m.To != nil {
					m.To = plan.EffectsOf(a.Approval.Plan).To.Own().Proto()
				}
				if expiry == nil || a.Approval.ExpireTime.AsTime().Before(expiry.AsTime()) {
					expiry = a.Approval.ExpireTime
				}
			case opened: // No plan can be slipped in behind the digest.
				t.sealWithout(a)
			}
		}
		if expiry == nil {
			return status.Error(codes.FailedPrecondition, "no member has a plan")
		}
		t.move(parent, waiting, "it is sealed")
		parent.Approval.PlanDigest = release.Digest(parent.Approval.Release)
		parent.Approval.ExpireTime = expiry
		parent.Traceparent = telemetry.Suspend(ctx)
		t.evaluateRelease(parent)
		t.audit(parent, "waiting", "", parent.Approval.Message)
		return nil
	})
}

// sealWithout takes a member that has no plan out of its release. One that is to be caught up then needs an approval of its own.
func (t txn) sealWithout(a *stored.Approval) {
	if !a.Member.GetCatchUp() {
		t.end(a, withdrawn, "", "its release was sealed without it")
		return
	}
	unfinished.Delete(t.tx, memberKey(a))
	a.Member = nil
	t.save(a)
}
