package installs

import (
	"context"
	"path/filepath"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/mesh"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/paging"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// NotFound returns the status for an id that has no record.
func NotFound(id string) error {
	return status.Errorf(codes.NotFound, "there is no record of %q in the fleet directory", id)
}

// ListDeployments implements [pb.RouterServiceServer].
func (s *Inventory) ListDeployments(
	ctx context.Context,
	request *pb.ListDeploymentsRequest,
) (*pb.ListDeploymentsResponse, error) {
	page, err := paging.Of(request)
	if err != nil {
		return nil, err
	}
	f, err := newFilter(request)
	if err != nil {
		return nil, err
	}
	all := s.cfg.Fleet.Get()
	blocks := s.ReadBlocks(ctx)
	response := &pb.ListDeploymentsResponse{}
	matches := all.After(page.After)
	switch {
	case f.needsSights():
		err = s.readCensus(ctx, all, blocks, func() { matches = f.apply(all, s.census.sights, page, response) })
	case f.narrows():
		matches = f.apply(all, sights{}, page, response)
	case request.Count:
		response.TotalSize = int32(len(all.Records))
	}
	if err != nil {
		return nil, err
	}

	rows := func(yield func(string, *fleet.Record) bool) {
		for _, record := range matches {
			if !yield(record.ID, record) {
				return
			}
		}
	}
	return response, s.cfg.Ledger.View(ctx, func(tx *ledger.Tx) error {
		item := func(r *fleet.Record) *pb.Deployment { return s.describe(tx, r, State(tx, r.ID), blocks) }
		response.Deployments, response.NextPageToken = paging.Fill(page, rows, item)
		return nil
	})
}

// GetDeployment implements [pb.RouterServiceServer].
func (s *Inventory) GetDeployment(
	ctx context.Context,
	request *pb.GetDeploymentRequest,
) (*pb.GetDeploymentResponse, error) {
	record := s.cfg.Fleet.Get().Get(request.Id)
	if record == nil {
		return nil, NotFound(request.Id)
	}
	blocks := s.ReadBlocks(ctx)
	caller := mesh.Caller(ctx)
	response := &pb.GetDeploymentResponse{
		MayRequest:    caller.On(record.Labels) >= access.Requester,
		MayBreakGlass: caller.MayBreakGlass(record.Labels) && record.Approval.AllowsBreakGlass(),
	}
	return response, s.cfg.Ledger.View(ctx, func(tx *ledger.Tx) error {
		response.Deployment = s.describe(tx, record, State(tx, record.ID), blocks)
		return nil
	})
}

func (s *Inventory) describe(tx *ledger.Tx, r *fleet.Record, state *stored.Deployment, blocks Blocks) *pb.Deployment {
	d := &pb.Deployment{
		Id:              r.ID,
		Image:           r.Image,
		PinnedImageTag:  r.PinnedImageTag,
		UpdatePolicy:    string(r.UpdatePolicy),
		Pattern:         r.Pattern,
		Versioning:      string(r.Versioning),
		Url:             r.URL,
		Source:          filepath.Base(r.Source),
		Labels:          r.Labels,
		Executor:        r.Executor.Name(),
		Running:         state.GetRunning(),
		Previous:        state.GetPrevious(),
		ReportedVersion: state.GetReportedVersion(),
		LastHeardTime:   state.GetLastHeardTime(),
		Blocked:         blocks.flag(r, state),
		RolledBack:      state.GetRolledBack(),
		Drifted:         drifted(r, state),
		Down:            down(r, state),
		Silent:          silent(r, state, s.firstStarted, s.cfg.Clock()),
	}
	d.Images = r.Images
	d.Product = r.Product
	d.Hold = r.Hold
	d.Operator = r.Executor.Operator
	d.OperatorAway = d.Executor != "" && s.cfg.Remotes.Unreachable(d.Operator)
	d.Offline = s.cfg.Remotes.Offline(d.Operator)
	d.CanInstall = r.Executor.Abilities().Lifecycle
	d.DownTime = state.GetDownTime()
	d.Life = state.GetLife()
	d.PinBehind = PinBehind(r, state)
	d.OpenActions = s.cfg.OpenActions(tx, r.ID)
	if Absent(state) {
		d.Blocked, d.Drifted = false, false
		d.ObserveTime = state.LookTime
		return d
	}
	if r.Executor.Abilities().Observe {
		d.ObserveTime = state.GetLookTime()
		d.ObserveProblem = state.GetLookProblem()
		d.Readiness = state.GetReadiness()
		d.ValuesPending = state.GetValuesPending()
		d.Mismatch = state.GetMismatch()
		d.SeenImages = state.GetImages()
	}
	d.MixedTags = mixedTags(r, state)
	d.OutsideChange = state.GetOutsideChange()
	announced := state.GetAnnouncedTag()
	if !Shown(state).Known() || r.Order().Newer(version.Named(announced), Shown(state)) {
		d.AvailableVersion = announced
	}
	return d
}

// WatchChanges implements [pb.RouterServiceServer].
func (s *Inventory) WatchChanges(
	_ *pb.WatchChangesRequest,
	stream grpc.ServerStreamingServer[pb.WatchChangesResponse],
) error {
	return s.cfg.Ledger.Follow(stream.Context(), txn.TopicChange, func() (ledger.Next, error) {
		defer retry.Sleep(stream.Context(), 250*time.Millisecond) // Changes meanwhile count as one.
		// Time alone changes what is silent.
		return ledger.At(time.Now().Add(countInterval)), stream.Send(&pb.WatchChangesResponse{})
	})
}
