package approver

import (
	"context"
	"maps"
	"slices"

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
	"github.com/fleetlane/fleetlane/internal/config/label"
	"github.com/fleetlane/fleetlane/internal/mesh"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/paging"
)

// blocks is keyed by repository, tag and labels.
const blocks ledger.Table[*pb.Block] = "blocks"

func (t txn) checkBlocks(record *fleet.Record, v version.Version) error {
	for _, b := range blocks.Scan(t.tx, ledger.Range{}) {
		if record.Matches(b.Labels) && v.BlockedBy(b) {
			return status.Errorf(codes.FailedPrecondition,
				"%s:%s is blocked, because %s reverted it: %.200s; `fleetlane blocks lift` ends that", b.Image,
				b.ImageTag, b.BlockedBy, b.Reason)
		}
	}
	return nil
}

// block takes effect when a revert is asked for, since a bad image must not spread while that waits.
func (t txn) block(revert *pb.Release, requester access.Principal) error {
	parent := approvals.Get(t.tx, revert.Reverts)
	bad := parent.GetApproval()
	sameImage := bad.GetRelease().GetImage() == revert.Image &&
		version.Tagged(revert).SameName(version.Tagged(bad.GetRelease()))
	if !started(parent) || !sameImage {
		return status.Error(codes.FailedPrecondition, "the approver knows no approved release of this image to revert")
	}
	authority := release.AuthorityOver(bad.Release, requester).Reverting(revert)
	if err := authority.Check(bad.Release, t.records.Recent); err != nil {
		return err
	}
	b := &pb.Block{
		Image:      revert.Image,
		ImageTag:   revert.ImageTag,
		BlockedBy:  requester.Name,
		Reason:     revert.Reason,
		CreateTime: timestamppb.New(t.now),
		Release:    revert.Reverts,
		Revert:     revert.Id,
	}
	var plans []*pb.Plan
	for _, m := range release.Members(bad.Release) {
		member := approvals.Get(t.tx, m.ActionId)
		p := member.GetApproval().GetPlan()
		plans = append(plans, p)
		for _, further := range image.ParseAll(p.GetImages()) {
			if !slices.Contains(b.Images, further.Repository) {
				b.Images = append(b.Images, further.Repository)
			}
		}
		// A remote operator could name the digest of a good image, and so block that for everybody.
		// A required stop on the way is not what the release is about.
		toTag := version.Of(m.To).SameName(version.Tagged(revert))
		if digest := m.To.GetDigest(); digest != "" && toTag && !member.GetRemote() &&
			!slices.Contains(b.Digests, digest) {
			b.Digests = append(b.Digests, digest)
		}
	}
	if plan.OnlyApply(plans) {
		return nil // The values were bad, and the image is the one to go back to.
	}
	scopes := map[string]map[string]string{}
	for _, scope := range authority.Scopes() {
		scopes[label.Format(scope)] = scope
	}
	for _, name := range slices.Sorted(maps.Keys(scopes)) {
		b.Labels = scopes[name]
		blocks.Put(t.tx, ledger.Key(b.Image, b.ImageTag, name), b)
		t.auditBlock("image.blocked", requester.Name, b, b.Reason)
	}
	for a := range t.unclosed() {
		record := t.recordOf(a)
		unstarted := a.Approval.State == waiting || a.Approval.State == approved && !a.Granted
		covered := record != nil && authority.Covers(record.Labels)
		if covered && unstarted && t.checkBlocks(record, plan.EffectsOf(a.Approval.Plan).To) != nil {
			t.end(a, withdrawn, b.BlockedBy, action.Because("its image was blocked", b.BlockedBy, b.Reason))
		}
	}
	return nil
}

func (t txn) auditBlock(event, actor string, b *pb.Block, reason string) {
	t.tx.Wake(topicChange)
	t.tx.Audit(&pb.AuditEntry{
		Event: event,
		Actor: actor,
		Details: map[string]string{
			"image":    b.Image,
			"imageTag": b.ImageTag,
			"labels":   label.Format(b.Labels),
			"message":  reason,
		},
	})
}

// ListBlocks implements [pb.ApprovalServiceServer].
func (s *Service) ListBlocks(ctx context.Context, request *pb.ListBlocksRequest) (*pb.ListBlocksResponse, error) {
	page, err := paging.Of(request)
	if err != nil {
		return nil, err
	}
	response := &pb.ListBlocksResponse{}
	return response, s.cfg.Ledger.View(ctx, func(tx *ledger.Tx) error {
		response.Blocks, response.NextPageToken = paging.Fill(
			page,
			blocks.Scan(tx, ledger.Range{After: page.After}),
			func(b *pb.Block) *pb.Block {
				b.MayLift = mesh.Caller(ctx).On(b.Labels) >= access.Approver
				return b
			},
		)
		return nil
	})
}

// LiftBlock implements [pb.ApprovalServiceServer].
func (s *Service) LiftBlock(ctx context.Context, request *pb.LiftBlockRequest) (*pb.LiftBlockResponse, error) {
	caller := mesh.Caller(ctx)
	if err := action.CheckReason(request.Reason); err != nil {
		return nil, err
	}
	return &pb.LiftBlockResponse{}, s.decide(ctx, func(t txn) error {
		lifted := false
		refusal := status.Errorf(codes.NotFound, "%.200q is not blocked; `fleetlane blocks` shows what is",
			request.Image+":"+request.ImageTag)
		for key, b := range blocks.Scan(t.tx, ledger.Range{}) {
			if !version.Tagged(request).In(request.Image).BlockedBy(b) {
				continue
			}
			refusal = caller.Need(access.Approver, "all that the block covers", b.Labels)
			if refusal == nil {
				blocks.Delete(t.tx, key)
				t.auditBlock("image.unblocked", caller.Name, b, request.Reason)
				lifted = true
			}
		}
		if lifted {
			return nil
		}
		return refusal
	})
}
