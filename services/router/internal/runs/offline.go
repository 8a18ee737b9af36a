package runs

import (
	"context"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/bundle"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/services/router/internal/actions"
	"github.com/fleetlane/fleetlane/services/router/internal/installs"
	"github.com/fleetlane/fleetlane/services/router/internal/remotes"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// planHandover has the control plane's own operator, which reaches the registry, plan from the install's last receipt.
func (s *Driver) planHandover(ctx context.Context, work *pb.Work, record *fleet.Record) (*pb.Plan, error) {
	planner, known := s.cfg.Operators.Lookup(service.Operator)
	if !known {
		return nil, status.Error(
			codes.FailedPrecondition,
			"a bundle is planned by the service operator, and there is none",
		)
	}
	var site *pb.Site
	err := s.cfg.Ledger.View(ctx, func(tx *ledger.Tx) (err error) {
		site, err = siteOf(tx, work, record)
		return err
	})
	if err != nil {
		return nil, err
	}
	response, err := planner.PlanRun(ctx, &pb.PlanRunRequest{Work: work, Site: site})
	return response.GetPlan(), err
}

// siteOf returns where the work starts, or says why that is no place to start it from.
func siteOf(tx *ledger.Tx, work *pb.Work, record *fleet.Record) (*pb.Site, error) {
	state := installs.State(tx, record.ID)
	creates := kind.TraitsOf(work).Creates
	var why string
	switch {
	case actions.AnyRuns(tx, record.ID):
		why = "a bundle for it is out, which nothing can call back; ask again after its receipt"
	case creates && !installs.MayInstall(record, state):
		why = "its last receipt says that it is installed; use `fleetlane roll`"
	case !creates && installs.Absent(state):
		why = installs.SayLife(state.Life) + ", by its last receipt; use `fleetlane install`"
	}
	if why != "" {
		return nil, status.Errorf(codes.FailedPrecondition, "%s: %s", record.ID, why)
	}
	addressee, err := remotes.Addressee(tx, record.Executor.Operator)
	site := &pb.Site{
		Operator: addressee,
		Running:  state.GetRunning(),
		Mismatch: state.GetMismatch(),
		Ready:    state.GetReadiness() == nil || state.Readiness.Ready,
		FailedTo: state.GetFailedTag(),
	}
	if site.FailedTo != "" {
		site.FailedFrom = state.Previous.GetTag()
	}
	return site, err
}

// checkPerformer says why a queued action cannot go to its performer as it was planned.
func (s *Driver) checkPerformer(ctx context.Context, a *pb.Action, record *fleet.Record) error {
	name := performerName(a, record)
	if a.Offline != s.cfg.Remotes.Offline(name) {
		return status.Errorf(
			codes.FailedPrecondition,
			"%s is not reached as it was when this was planned; ask again",
			name,
		)
	}
	if !a.Offline {
		_, err := s.performer(name)
		return err
	}
	return s.cfg.Ledger.View(ctx, func(tx *ledger.Tx) error {
		if why := Outdated(tx, a, record); why != "" {
			return status.Error(codes.FailedPrecondition, "it "+why)
		}
		return nil
	})
}

// Outdated says why a site would refuse the bundle of an action, or returns "".
func Outdated(tx *ledger.Tx, a *pb.Action, record *fleet.Record) string {
	runs := version.Of(installs.State(tx, record.ID).GetRunning())
	addressee, unknown := remotes.Addressee(tx, record.Executor.Operator)
	switch {
	case unknown == nil && a.Plan.GetOperator() != addressee:
		return "was planned for another operator, or another invitation of this one; ask again"
	case a.Plan.GetSettingsDigest() != "sha256:"+record.RunHash():
		return "was approved under other settings than its record has now; ask again"
	case a.Plan.GetProduct() != nil && a.State == action.Queued && !bundle.Start(a.Plan).Equal(runs):
		return "was approved from another version than its last receipt names; ask again"
	}
	return ""
}

// IssueBundleGrant asks for a grant that holds until the expiry, with a bundle of these contents.
// With no expiry, it only asks whether one would be issued.
func (s *Driver) IssueBundleGrant(
	ctx context.Context,
	a *stored.Action,
	contentsDigest string,
	expiry *timestamppb.Timestamp,
) (*pb.IssueGrantResponse, error) {
	request := grantRequest(a)
	request.ContentsDigest = contentsDigest
	request.BundleExpireTime = expiry
	return s.askForGrant(ctx, request)
}

// abandonBundle ends an action that was told to stop while its bundle is out.
func (s *Driver) abandonBundle(ctx context.Context, was *stored.Action) error {
	return actions.Amend(ctx, s.cfg.Env, was, func(t txn.Txn, a *stored.Action) {
		message := fmt.Sprintf("%s; outcome unknown: its bundle is out, and %s can apply it until it expires",
			a.StopReason, a.Executor)
		actions.Move(t, a, action.Failed, "", message)
	})
}
