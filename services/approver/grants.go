package approver

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/bundle"
	"github.com/fleetlane/fleetlane/internal/change/grant"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/change/promotion"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/config/schedule"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/wire"
)

// IssueGrant implements [pb.ApprovalServiceServer].
//
// Every way of asking for a change ends here, so a new condition on changes goes here too. One that passes with time
// is a [delay], which the router shows while it holds the action. One that waits for news also names its Condition,
// and the router asks again when a trial or the approval changes. One that rules the action out goes in [txn.recheck].
func (s *Service) IssueGrant(ctx context.Context, request *pb.IssueGrantRequest) (*pb.IssueGrantResponse, error) {
	key, err := s.cfg.Key.Read()
	if err != nil {
		return nil, err
	}
	response := &pb.IssueGrantResponse{}
	var a *stored.Approval
	var record *fleet.Record
	err = s.decide(ctx, func(t txn) error {
		a = approvals.Get(t.tx, request.Id)
		switch {
		case a == nil:
			return notFound(request.Id)
		case a.Closed:
			return status.Errorf(codes.FailedPrecondition, "action %s has ended", request.Id)
		}
		response.Approval = a.Approval
		if a.Approval.State != approved {
			return nil
		}
		record = t.records.Get(a.Approval.Work.Deployment)
		if record == nil {
			return awaitRecord(a.Approval.Work.Deployment)
		}
		if err := t.recheck(a, record); err != nil || a.Approval.State != approved {
			return err
		}
		t.noteSightings(a, record)
		// Consent comes first, since a release goes on without a member that lacks it.
		held := cmp.Or(t.consentDelay(a, request.Consent), t.timeDelay(a, record))
		if held == nil {
			response.Evidence, held = t.weighEvidence(a, record, request.Trials)
		}
		var expiry time.Time
		if held == nil {
			expiry, held = t.grantExpiry(a, request)
		}
		if held != nil {
			response.NotBeforeTime = timestamppb.New(held.until)
			response.Message = held.why
			response.Condition = held.condition
			return nil
		}
		if response.Evidence != nil {
			t.audit(a, "evidence", "", promotion.Summary(response.Evidence, action.MaxText))
		}
		response.Grant = t.grant(a, record, grant.KeyID(key), expiry)
		return nil
	})
	if err != nil || response.Grant == nil {
		return response, err
	}
	// Transactions run one after another, so a wave's grants are signed outside them, side by side.
	grant.Sign(response.Grant, key)
	grant.BindRecord(response.Grant, record.AssignedHash(), key)
	if isOffline(a) {
		grant.BindContents(response.Grant, request.ContentsDigest, key)
	}
	return response, nil
}

// delay is why an approved action may not start yet, and when to ask again.
type delay struct {
	until     time.Time
	why       string
	condition pb.Condition
}

// timeDelay returns the first thing that holds a and that only time ends, or nil.
func (t txn) timeDelay(a *stored.Approval, record *fleet.Record) *delay {
	if from, applies := t.oldEnough(a, record); applies && t.now.Before(from) { // No override covers this.
		return &delay{
			until: from,
			why:   "waits until " + wire.Stamp(from) + ", when its images have the record's minimumAge",
		}
	}
	if a.Approval.Override != "" || t.breaksGlass(a, record) {
		return nil
	}
	if start := a.StartTime.AsTime(); t.now.Before(start) {
		why := "waits until " + wire.Stamp(start) + ", as its release was asked to"
		return &delay{until: start, why: why, condition: pb.Condition_CONDITION_START_TIME}
	}
	var windows schedule.Maintenance
	if !isOffline(a) { // A site chooses its own time.
		windows = record.Maintenance
	}
	if next, why := schedule.Next(windows, t.records.Freezes, record.Labels, t.now); why != "" {
		return &delay{until: next, why: why}
	}
	return nil
}

// bundlePause is how long the router waits for somebody to make a bundle before it asks again.
const bundlePause = 24 * time.Hour

func isOffline(a *stored.Approval) bool { return plan.EffectsOf(a.Approval.Plan).Offline }

// grantExpiry returns until when a grant holds. One for a site with no network is issued only for a bundle.
func (t txn) grantExpiry(a *stored.Approval, request *pb.IssueGrantRequest) (time.Time, *delay) {
	if !isOffline(a) {
		return t.now.Add(grant.Life), nil
	}
	if request.BundleExpireTime == nil {
		return time.Time{}, &delay{
			until:     t.now.Add(bundlePause),
			why:       fmt.Sprintf("is ready for its bundle: `fleetlane bundle create %s FILE`", request.Id),
			condition: pb.Condition_CONDITION_BUNDLE,
		}
	}
	limits := []time.Time{request.BundleExpireTime.AsTime(), t.now.Add(bundle.LongestLife)}
	return slices.MinFunc(limits, time.Time.Compare), nil
}

// recheck holds an approval against the present rules. It may send it back to waiting.
func (t txn) recheck(a *stored.Approval, record *fleet.Record) error {
	if err := checkPlan(a.Approval.Work, a.Approval.Plan, record); err != nil {
		return status.Error(codes.FailedPrecondition, err.Error())
	}
	if a.Approval.Work.BreakGlass && !a.Granted { // Another Roll may have run while it was queued.
		if err := t.checkBreakGlass(a, a.Approval.Plan, record); err != nil {
			return err
		}
	}
	t.evaluate(a, record, a.Approval.Unattended)
	if a.Approval.State != approved {
		if a.Member != nil {
			t.reevaluateRelease(a.Member.Release)
		}
		return nil
	}
	to := plan.EffectsOf(a.Approval.Plan).To
	if err := t.checkBlocks(record, to); err != nil {
		return err
	}
	if len(a.GateChecks) > 0 && to.Digest == "" {
		return status.Errorf(codes.FailedPrecondition,
			"a gate waits for a check, which is of a digest, and the record of %s sets pinDigest to false", record.ID)
	}
	return t.checkWave(a)
}

// grant remembers that a grant is issued, and returns it unsigned.
func (t txn) grant(a *stored.Approval, record *fleet.Record, keyID string, expiry time.Time) *pb.Grant {
	id := a.Approval.Work.ActionId
	a.Granted = true
	t.placeHolds(a.Approval, record)
	t.audit(a, "granted", "", a.Approval.Message+"; signed with key "+keyID)
	approvals.Put(t.tx, id, a)
	g := grant.Proto(wire.Grant{
		ActionID:   id,
		Deployment: record.ID,
		PlanDigest: a.Approval.PlanDigest,
		Approvers:  a.Approval.Approvers,
		Expires:    expiry.Unix(),
	})
	g.Votes = t.signatures(a)
	return g
}
