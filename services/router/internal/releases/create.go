package releases

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/mesh"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
	"github.com/fleetlane/fleetlane/wire"
)

// idempotencyKeys leads to a release from its requester and their key.
const idempotencyKeys ledger.Index = "idempotency-keys"

const (
	maxIdempotencyKey = 200
	maxWaitForStart   = 90 * 24 * time.Hour
)

// CreateRelease implements [pb.RouterServiceServer].
func (s *Manager) CreateRelease(
	ctx context.Context,
	request *pb.CreateReleaseRequest,
) (*pb.CreateReleaseResponse, error) {
	r := requested(request, mesh.Caller(ctx).Name)
	if err := release.Check(r); err != nil {
		return nil, err
	}
	if len(request.IdempotencyKey) > maxIdempotencyKey {
		return nil, status.Errorf(codes.InvalidArgument, "an idempotency key has at most %d bytes", maxIdempotencyKey)
	}
	draft := &stored.Release{Release: r}
	if request.IdempotencyKey != "" && !request.DryRun {
		encoded, _ := proto.MarshalOptions{Deterministic: true}.Marshal(request) // It came as a message.
		draft.IdempotencyKey = fmt.Sprintf("%x", sha256.Sum256([]byte(r.RequestedBy+" "+request.IdempotencyKey)))
		draft.RequestHash = fmt.Sprintf("%x", sha256.Sum256(encoded))
		s.keyed.Lock()
		defer s.keyed.Unlock()
	}
	if first, err := s.repeated(ctx, draft); first != nil || err != nil {
		return &pb.CreateReleaseResponse{Release: first}, err
	}
	if err := checkStart(r, s.cfg.Clock()); err != nil {
		return nil, err
	}
	c, err := s.prepareChoice(ctx, r)
	if err != nil {
		return nil, err
	}
	response := &pb.CreateReleaseResponse{Release: r}
	err = s.cfg.Ledger.View(ctx, func(tx *ledger.Tx) error {
		t := s.cfg.In(tx)
		unselected, err := c.fill(t, r, s.cfg.Inventory.Lookup(tx, c.blocks))
		if err == nil && request.DryRun {
			response.Unselected = unselected
			s.preview(t, r, c)
		}
		return err
	})
	if err != nil || request.DryRun {
		return response, err
	}
	if err := checkConfirmation(r, request.Confirmation); err != nil {
		return nil, err
	}
	return response, s.Open(ctx, draft, func(txn.Txn) error { return nil })
}

// repeated returns the release that a draft's idempotency key has opened before, or nil.
func (s *Manager) repeated(ctx context.Context, draft *stored.Release) (r *pb.Release, err error) {
	err = s.cfg.Ledger.View(ctx, func(tx *ledger.Tx) error {
		if draft.IdempotencyKey == "" || !idempotencyKeys.Has(tx, draft.IdempotencyKey) {
			return nil
		}
		first := table.Get(tx, idempotencyKeys.Get(tx, draft.IdempotencyKey))
		if first.RequestHash != draft.RequestHash {
			return status.Errorf(
				codes.FailedPrecondition,
				"this idempotency key has opened release %s already, with another request",
				first.Release.Id,
			)
		}
		r = first.Release
		describeMembers(tx, r)
		return nil
	})
	return r, err
}
func requested(request *pb.CreateReleaseRequest, by string) *pb.Release {
	r := &pb.Release{
		Id:          action.NewID(),
		Target:      request.Target,
		Image:       request.Image,
		ImageTag:    request.ImageTag,
		Reason:      request.Reason,
		RequestedBy: by,
		BreakGlass:  request.BreakGlass,
		StartTime:   request.StartTime,
		DeleteData:  request.DeleteData,
		Waves:       blankWaves(request.Waves),
	}
	if kind.Of(request) != kind.Roll {
		r.Kind = request.Kind
	}
	return r
}

// blankWaves returns copies without what only the router fills in.
func blankWaves(waves []*pb.Wave) (blank []*pb.Wave) {
	for _, wave := range waves {
		wave = proto.CloneOf(wave)
		wave.Members = nil
		wave.EndTime = nil
		blank = append(blank, wave)
	}
	return blank
}

// checkStart refuses a time that must be a mistake. It allows a minute for a clock that is ahead.
func checkStart(r *pb.Release, now time.Time) error {
	ahead := r.StartTime.AsTime().Sub(now)
	if r.StartTime != nil && (ahead < -time.Minute || ahead > maxWaitForStart) {
		return status.Errorf(codes.InvalidArgument, "a release's start must be within the next 90 days, and %s is not",
			wire.Stamp(r.StartTime.AsTime()))
	}
	return nil
}

func checkConfirmation(r *pb.Release, confirmation string) error {
	if !release.NeedsCount(r) {
		return nil
	}
	members := release.Size(r)
	if !slices.Contains(strings.Fields(confirmation), fmt.Sprint(members)) {
		return status.Errorf(
			codes.InvalidArgument,
			"this runs %s in %d installs, so the confirmation must name that count, with `--confirm \"%[2]d installs\"`",
			r.Kind,
			members,
		)
	}
	return nil
}
