package releases

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/config/schedule"
	"github.com/fleetlane/fleetlane/internal/mesh"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/services/router/internal/actions"
	"github.com/fleetlane/fleetlane/services/router/internal/installs"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
	"github.com/fleetlane/fleetlane/services/router/internal/waves"
)

// idempotencyKeys leads to a release from its requester and their key.
const idempotencyKeys ledger.Index = "idempotency-keys"

const maxIdempotencyKey = 200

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
	s.cfg.Fleet.Fresh()
	response := &pb.CreateReleaseResponse{Release: r}
	repeated := false
	err := s.cfg.Ledger.View(ctx, func(tx *ledger.Tx) (err error) {
		if first := firstWithKey(tx, draft.IdempotencyKey); first != nil {
			if first.RequestHash != draft.RequestHash {
				return status.Errorf(
					codes.FailedPrecondition,
					"this idempotency key opened release %s, with another request",
					first.Release.Id,
				)
			}
			repeated = true
			response.Release = first.Release
			describeMembers(tx, first.Release)
			return nil
		}
		response.Unselected, err = choose(s.cfg.In(tx), r)
		return err
	})
	switch {
	case err != nil || repeated:
		return response, err
	case request.DryRun:
		return response, s.preview(ctx, r)
	}
	response.Unselected = nil
	if err := checkConfirmation(r, request.Confirmation); err != nil {
		return nil, err
	}
	return response, s.Open(ctx, draft, func(txn.Txn) error { return nil })
}

func firstWithKey(tx *ledger.Tx, key string) *stored.Release {
	if key == "" || !idempotencyKeys.Has(tx, key) {
		return nil
	}
	return table.Get(tx, idempotencyKeys.Get(tx, key))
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

func checkConfirmation(r *pb.Release, confirmation string) error {
	if !release.NeedsCount(r) {
		return nil
	}
	members := release.Size(r)
	if !slices.Contains(strings.Fields(confirmation), fmt.Sprint(members)) {
		return status.Errorf(
			codes.InvalidArgument,
			`this runs %s in %d installs, so the confirmation must name that count: --confirm "%[2]d installs"`,
			r.Kind,
			members,
		)
	}
	return nil
}

// choose fills the waves, and returns the installs that none of them takes.
func choose(t txn.Txn, r *pb.Release) (unselected []string, err error) {
	records := slices.DeleteFunc(slices.Clone(t.Records.Records), func(record *fleet.Record) bool {
		return r.Image != "" && !image.Ref{Repository: r.Image}.In(record.Image)
	})
	if len(records) == 0 && r.Image != "" {
		return nil, status.Errorf(codes.FailedPrecondition,
			"no record has the image %s; name the whole repository, with its registry, as the records do", r.Image)
	}
	divided, rest := waves.Divide(r.Waves, records)
	for i, wave := range r.Waves {
		if len(divided[i]) == 0 {
			return nil, status.Errorf(
				codes.FailedPrecondition,
				"wave %d (%.200s) selects no install of %s; check its labels",
				i+1,
				release.Selection(wave),
				cmp.Or(r.Image, "the fleet"),
			)
		}
		for _, record := range divided[i] {
			m, err := NewMember(t, r, record)
			if err != nil {
				return nil, err
			}
			wave.Members = append(wave.Members, m)
		}
	}
	for _, record := range rest {
		unselected = append(unselected, record.ID)
	}
	return unselected, nil
}

// NewMember takes in an announced Roll that waits for the same tag.
func NewMember(t txn.Txn, r *pb.Release, record *fleet.Record) (*pb.Member, error) {
	m := &pb.Member{Deployment: record.ID, ActionId: action.NewID()}
	if release.KindOf(r) == release.Rollback {
		state := installs.State(t.Tx, record.ID)
		m.To = state.GetPrevious()
		if !version.Of(m.To).Known() || state.RolledBack {
			return &pb.Member{
				Deployment: record.ID,
				State:      action.Refused,
				Message:    "it has been rolled back already, or no earlier version is known",
			}, nil
		}
	}
	if release.KindOf(r) != release.Roll {
		return m, nil
	}
	m.To = &pb.Version{Tag: r.ImageTag}
	for _, a := range actions.OpenOf(t.Tx, record.ID) {
		if !version.Tagged(a).SameName(version.Tagged(r)) {
			continue
		}
		if a.Release != "" {
			return nil, status.Errorf(
				codes.FailedPrecondition,
				"release %s already rolls %s to %s; resume or cancel that",
				a.Release,
				record.ID,
				r.ImageTag,
			)
		}
		if action.Routed(a) && a.State == action.Awaiting {
			m.ActionId = a.Id
		}
	}
	return m, nil
}

// preview notes on each member what is known against it without planning. The release gets no id.
func (s *Manager) preview(ctx context.Context, r *pb.Release) error {
	blocks := s.cfg.Inventory.ReadBlocks(ctx)
	r.Id = ""
	r.Message = "a dry run; nothing was opened"
	return s.cfg.Ledger.View(ctx, func(tx *ledger.Tx) error {
		t := s.cfg.In(tx)
		for _, m := range release.Members(r) {
			m.ActionId = ""
			record := t.Records.Get(m.Deployment)
			if record == nil {
				continue
			}
			state := installs.State(tx, record.ID)
			m.From = state.GetRunning()
			m.Away = s.cfg.Remotes.Away(record.Executor.Operator)
			if from := installs.Shown(state); record.Order().Newer(from, version.Of(m.To)) {
				m.Notes = append(m.Notes, plan.Downgrade(from))
			}
			if blocks.Cover(record, version.Named(m.To.GetTag())) {
				m.Notes = append(m.Notes, "The image is blocked.")
			}
			if _, why := schedule.Next(record.Maintenance, t.Records.Freezes, record.Labels, t.Now); why != "" {
				m.Notes = append(m.Notes, "If it started now, it would be held: it "+why+".")
			}
		}
		return nil
	})
}
