package installs

import (
	"context"
	"path/filepath"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/config/label"
	"github.com/fleetlane/fleetlane/internal/mesh"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/paging"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/internal/text"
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
	all := s.cfg.Fleet.Get()
	rows := func(yield func(string, *fleet.Record) bool) {
		for _, record := range all.After(page.After) {
			if record.Matches(request.Labels) && !yield(record.ID, record) {
				return
			}
		}
	}
	blocks := s.ReadBlocks(ctx)
	response := &pb.ListDeploymentsResponse{}
	return response, s.cfg.Ledger.View(ctx, func(tx *ledger.Tx) error {
		selected := func(r *fleet.Record, state *stored.Deployment) bool {
			return s.selects(request, r, state) && (!request.OnlyBlocked || blocks.flag(r, state))
		}
		item := func(r *fleet.Record) *pb.Deployment {
			state := State(tx, r.ID)
			if !selected(r, state) {
				return nil
			}
			return s.describe(tx, r, state, blocks)
		}
		response.Deployments, response.NextPageToken = paging.Fill(page, rows, item)
		switch {
		case !request.Count:
		case !filters(request):
			response.TotalSize = int32(len(all.Records))
		default:
			for r, state := range statesOf(tx, all.Records) {
				if r.Matches(request.Labels) && selected(r, state) {
					response.TotalSize++
				}
			}
		}
		return nil
	})
}

func filters(request *pb.ListDeploymentsRequest) bool {
	bare := &pb.ListDeploymentsRequest{PageSize: request.PageSize, PageToken: request.PageToken, Count: request.Count}
	return !proto.Equal(request, bare)
}

func (s *Inventory) selects(request *pb.ListDeploymentsRequest, r *fleet.Record, state *stored.Deployment) bool {
	switch {
	case request.Version != nil && !Shown(state).SameName(version.Named(*request.Version)):
		return false
	case request.OnlyDrifted && !drifted(r, state):
		return false
	case request.OnlyChangedOutside && state.GetOutsideChange() == "":
		return false
	case request.OnlyDown && !down(r, state):
		return false
	case request.OnlySilent && !silent(r, state, s.firstStarted, s.cfg.Clock()):
		return false
	}
	return request.Search == "" ||
		text.Finds(request.Search, r.ID, r.Image, r.PinnedImageTag, Shown(state).Tag, label.Format(r.Labels))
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
	if r.Executor.Abilities().Observe {
		d.ObserveTime = state.GetLookTime()
		d.ObserveProblem = state.GetLookProblem()
		d.Readiness = state.GetReadiness()
		d.ValuesPending = state.GetValuesPending()
	}
	d.MixedTags = mixedTags(r, state)
	d.OutsideChange = state.GetOutsideChange()
	announced := state.GetAnnouncedTag()
	if !Shown(state).Known() || r.Order().Newer(version.Named(announced), Shown(state)) {
		d.AvailableVersion = announced
	}
	d.OpenActions = s.cfg.OpenActions(tx, r.ID)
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
