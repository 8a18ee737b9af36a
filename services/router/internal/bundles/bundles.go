// Package bundles hands approved actions to the sites that only files reach, and takes in their receipts.
//
// Such an action waits, queued, until somebody makes its bundle. It then counts as running until a receipt says how it ended.
package bundles

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/bundle"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/mesh"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/paging"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/services/router/internal/actions"
	"github.com/fleetlane/fleetlane/services/router/internal/releases"
	"github.com/fleetlane/fleetlane/services/router/internal/remotes"
	"github.com/fleetlane/fleetlane/services/router/internal/runs"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
	"github.com/fleetlane/fleetlane/wire"
)

// handovers is keyed by operator and action.
const handovers ledger.Table[*pb.Handover] = "handovers"

// Config is what the service needs.
type Config struct {
	*txn.Env
	Approver pb.ApprovalServiceClient
	Driver   *runs.Driver
	Releases *releases.Manager
}

// Service implements [pb.BundleServiceServer].
type Service struct {
	pb.UnimplementedBundleServiceServer
	cfg Config
}

// New returns the service.
func New(cfg Config) *Service { return &Service{cfg: cfg} }

// CreateBundle implements [pb.BundleServiceServer].
func (s *Service) CreateBundle(ctx context.Context, request *pb.CreateBundleRequest) (*pb.CreateBundleResponse, error) {
	life := cmp.Or(request.ValidFor.AsDuration(), bundle.DefaultLife)
	switch count := len(request.ActionIds); {
	case count == 0 || count > bundle.MaxOrders || !image.ValidDigest(request.ContentsDigest):
		return nil, status.Errorf(
			codes.InvalidArgument,
			"a bundle needs 1 to %d actions, and the digest of its contents",
			bundle.MaxOrders,
		)
	case life < 0 || life > bundle.LongestLife:
		return nil, status.Error(codes.InvalidArgument, "a bundle lasts at most 90 days")
	}
	var operator string
	var due []*stored.Action
	err := s.cfg.Ledger.View(ctx, func(tx *ledger.Tx) (err error) {
		operator, due, err = s.check(ctx, s.cfg.In(tx), request.ActionIds)
		return err
	})
	if err != nil {
		return nil, err
	}
	assigned, err := s.cfg.Approver.GetAssignment(ctx, &pb.GetAssignmentRequest{Operator: operator})
	if err != nil {
		return nil, err
	}
	expiry := timestamppb.New(s.cfg.Clock().Add(life))
	issued, err := s.issueAll(ctx, due, request.ContentsDigest, expiry)
	if err != nil {
		return nil, err
	}
	made := &pb.Bundle{Assignment: assigned.Assignment}
	for _, answer := range issued {
		made.Orders = append(made.Orders, &pb.Order{Plan: onlySigned(answer.Approval.Plan), Grant: answer.Grant})
	}
	// The grants leave only once it is stored that they have.
	return &pb.CreateBundleResponse{Bundle: made}, s.cfg.Decide(ctx, func(t txn.Txn) error {
		_, due, err := s.check(ctx, t, request.ActionIds)
		if err != nil {
			return err
		}
		for i, a := range due {
			handOver(t, a, operator, issued[i], mesh.Caller(ctx).Name)
		}
		return nil
	})
}

// issueAll first asks whether each action would be granted, since a grant ends its customer's say.
func (s *Service) issueAll(
	ctx context.Context,
	due []*stored.Action,
	contentsDigest string,
	expiry *timestamppb.Timestamp,
) (issued []*pb.IssueGrantResponse, _ error) {
	for _, until := range []*timestamppb.Timestamp{nil, expiry} {
		for _, a := range due {
			answer, err := s.cfg.Driver.IssueBundleGrant(ctx, a, contentsDigest, until)
			switch {
			case err != nil:
				return nil, err
			case answer.Grant != nil:
				issued = append(issued, answer)
			case answer.Condition != pb.Condition_CONDITION_BUNDLE:
				return nil, notYet(a.Action, cmp.Or(answer.Message, "is no longer approved"))
			}
		}
	}
	return issued, nil
}

// onlySigned returns a plan without what its digest leaves out.
func onlySigned(p *pb.Plan) *pb.Plan {
	p = proto.CloneOf(p)
	p.Notes = nil
	if p.Product != nil {
		p.Product.Notes = nil
	}
	return p
}

func notYet(a *pb.Action, why string) error {
	return status.Errorf(
		codes.FailedPrecondition,
		"action %s of %s cannot be handed over: it %s",
		a.Id,
		a.Deployment,
		why,
	)
}

// check returns the actions and their one operator, if the caller may hand all of them over now.
func (s *Service) check(ctx context.Context, t txn.Txn, ids []string) (operator string, due []*stored.Action, _ error) {
	for _, id := range ids {
		a := actions.Get(t.Tx, id)
		record := t.Records.Get(a.GetAction().GetDeployment())
		if record == nil {
			return "", nil, status.Errorf(codes.NotFound, "there is no action %.100q of an install with a record", id)
		}
		operator = cmp.Or(operator, record.Executor.Operator)
		sameInstall := func(other *stored.Action) bool { return other.Action.Deployment == record.ID }
		if operator != record.Executor.Operator || slices.ContainsFunc(due, sameInstall) {
			return "", nil, status.Error(
				codes.InvalidArgument,
				"a bundle is for one operator, and changes each install once",
			)
		}
		due = append(due, a)
	}
	if err := covers(ctx, t, operator, access.Approver); err != nil {
		return "", nil, err
	}
	if _, err := remotes.Addressee(t.Tx, operator); err != nil {
		return "", nil, err
	}
	for _, a := range due {
		if why := s.obstacle(t, a); why != "" {
			return "", nil, notYet(a.Action, why)
		}
	}
	return operator, due, nil
}

// covers fails unless the caller has a role on all of an operator's installs. A bundle has all their records, and a receipt is about all.
func covers(ctx context.Context, t txn.Txn, operator string, role access.Role) error {
	for _, record := range t.Records.Of(operator) {
		if err := mesh.Caller(ctx).Need(role, record.ID, record.Labels); err != nil {
			return err
		}
	}
	return nil
}

// obstacle says what keeps an action from being handed over, or returns "". The approver has its own conditions.
func (s *Service) obstacle(t txn.Txn, kept *stored.Action) string {
	a := kept.Action
	outdated := runs.Outdated(t.Tx, a, t.Records.Get(a.Deployment))
	switch {
	case a.State != action.Queued && a.State != action.Running || kept.StopReason != "":
		return "is " + action.Name(a.State)
	case outdated != "":
		return outdated
	case s.cfg.Releases.IsBeingReverted(a.Release):
		return "is in a release that is being reverted"
	case a.State == action.Running: // It has had its turn.
	case actions.AnyRuns(t.Tx, a.Deployment):
		return "waits for the receipt of an earlier bundle"
	case a.Condition != pb.Condition_CONDITION_BUNDLE:
		return "is not ready: " + a.Message
	}
	return releases.Objection(t, kept)
}

func handOver(t txn.Txn, a *stored.Action, operator string, issued *pb.IssueGrantResponse, actor string) {
	key := ledger.Key(operator, a.Action.Id)
	out := &pb.Handover{
		ActionId:   a.Action.Id,
		Deployment: a.Action.Deployment,
		Operator:   operator,
		Image:      a.Action.Plan.Image,
		CreateTime: timestamppb.New(t.Now),
		ExpireTime: issued.Grant.ExpireTime,
	}
	if earlier := handovers.Get(t.Tx, key).GetExpireTime(); earlier.AsTime().After(out.ExpireTime.AsTime()) {
		out.ExpireTime = earlier // That file is out too.
	}
	handovers.Put(t.Tx, key, out)
	message := fmt.Sprintf("handed over to %s in a bundle that holds until %s; only a receipt tells what became of it",
		operator, wire.Stamp(out.ExpireTime.AsTime()))
	t.Tx.Audit(&pb.AuditEntry{
		Event:      "bundle.created",
		Actor:      actor,
		Deployment: out.Deployment,
		ActionId:   out.ActionId,
		Details:    map[string]string{"operator": operator, "expires": wire.Stamp(out.ExpireTime.AsTime())},
	})
	if a.Action.State == action.Running {
		a.Action.Message = message
		action.Note(a.Action, 0, message, t.Now)
		actions.Put(t, a)
		return
	}
	a.Action.Held = false
	a.Action.NotBeforeTime = nil
	a.Action.Condition = pb.Condition_CONDITION_UNSPECIFIED
	runs.Start(t, a, operator, issued, message)
	actions.WakeRelease(t, a.Action)
}

// ListHandovers implements [pb.BundleServiceServer].
func (s *Service) ListHandovers(
	ctx context.Context,
	request *pb.ListHandoversRequest,
) (*pb.ListHandoversResponse, error) {
	page, err := paging.Of(request)
	if err != nil {
		return nil, err
	}
	response := &pb.ListHandoversResponse{}
	return response, s.cfg.Ledger.View(ctx, func(tx *ledger.Tx) error {
		all := handovers.Scan(tx, ledger.Range{After: page.After})
		response.Handovers, response.NextPageToken = paging.Fill(page, all, func(out *pb.Handover) *pb.Handover {
			return out
		})
		return nil
	})
}
