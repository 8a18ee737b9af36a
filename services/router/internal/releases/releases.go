package releases

import (
	"cmp"
	"context"
	"maps"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/mesh"
	"github.com/fleetlane/fleetlane/internal/notify"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/retention"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/internal/telemetry"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/services/router/internal/actions"
	"github.com/fleetlane/fleetlane/services/router/internal/calls"
	"github.com/fleetlane/fleetlane/services/router/internal/installs"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
	"github.com/fleetlane/fleetlane/services/router/internal/waves"
)

const (
	// table is keyed by id, and releasesByAge leads to it.
	table         ledger.Table[*stored.Release] = "releases"
	releasesByAge ledger.Index                  = "releases-by-age"
	// briefs reads the same rows without their members.
	briefs = ledger.Table[*stored.ReleaseBrief](table)
	// live holds the ids of those that are open, or that the approver has yet to hear have ended.
	live  ledger.Index    = "live-releases"
	ended retention.Ended = "ended-releases"

	maxLiveReleases = 100
)

func notFound(id string) error { return status.Errorf(codes.NotFound, "there is no release %q", id) }

// Get returns a release, or nil.
func Get(tx *ledger.Tx, id string) *stored.Release { return table.Get(tx, id) }

// Open has the approver verify the requester, and then stores r and its members, after what first does.
func (s *Manager) Open(ctx context.Context, draft *stored.Release, first func(txn.Txn) error) error {
	r := draft.Release
	err := s.cfg.Ledger.View(ctx, func(tx *ledger.Tx) error {
		hasRoom := release.TraitsOf(r).Urgent || r.PreviousLeg != "" // A leg takes the place of the one before.
		if !hasRoom && len(maps.Collect(live.Scan(tx, ledger.Range{}))) >= maxLiveReleases {
			return status.Errorf(codes.ResourceExhausted, "%d releases are open; decide or cancel some",
				maxLiveReleases)
		}
		return release.Check(r)
	})
	if err != nil {
		return err
	}
	// The approver takes waiting Rolls in, so a caller who hangs up now must not leave them there.
	ctx = context.WithoutCancel(ctx)
	call, cancel := context.WithTimeout(mesh.WithBearer(ctx, mesh.Bearer(ctx)), calls.Timeout)
	defer cancel()
	if _, err := s.cfg.Approver.OpenRelease(call, &pb.OpenReleaseRequest{Release: r}); err != nil {
		return status.Errorf(status.Code(err), "the approver did not take the request: %s", calls.Message(err))
	}
	return s.cfg.Decide(ctx, func(t txn.Txn) error {
		if err := first(t); err != nil {
			return err
		}
		trace := telemetry.Suspend(ctx)
		for _, m := range release.Members(r) {
			if a := actions.Get(t.Tx, m.ActionId); a != nil {
				a.Action.Release = r.Id
				a.Action.Held = true
				a.ReleaseRequester = r.RequestedBy
				a.ReleaseReason = r.Reason
				action.Note(a.Action, 0, "taken into release "+r.Id, t.Now)
				actions.Put(t, a)
				actions.NotifyOfMember(t, a, notify.Waiting, a.Action.Message)
			} else {
				a = &stored.Action{Action: release.Action(r, m), Traceparent: trace, NeedsPerson: draft.NeedsPerson}
				a.RevertedStop = m.RevertedStop
				a.Action.Release = r.Id
				a.Action.Held = true
				actions.Create(t, a, release.Opened(r))
			}
		}
		r.TraceId = telemetry.TraceID(trace)
		r.CreateTime = timestamppb.New(t.Now)
		current := &stored.Release{
			Release:        r,
			Sequence:       t.Tx.Next(string(table)),
			Traceparent:    trace,
			Forgiven:       waves.NotResumed,
			IdempotencyKey: draft.IdempotencyKey,
			RequestHash:    draft.RequestHash,
		}
		if draft.IdempotencyKey != "" {
			idempotencyKeys.Put(t.Tx, draft.IdempotencyKey, r.Id)
		}
		releasesByAge.Put(t.Tx, ledger.Number(current.Sequence), r.Id)
		live.Put(t.Tx, r.Id, "")
		message := action.Because("requested", release.AskedBy(r), r.Reason)
		if r.PreviousLeg != "" {
			message = "the next leg of release " + r.PreviousLeg + ", which was " + message
		}
		Move(t, current, release.Planning, r.RequestedBy, message)
		describeMembers(t.Tx, r)
		return nil
	})
}

// describeMembers fills in how each member's action stands.
func describeMembers(tx *ledger.Tx, r *pb.Release) {
	for _, m := range release.Members(r) {
		a := actions.Get(tx, m.ActionId)
		if a == nil {
			continue // It is past retention.
		}
		m.From = cmp.Or(a.Replaces, plan.EffectsOf(a.Action.Plan).From.Proto())
		if a.Action.StartTime == nil && action.Open(a.Action.State) && kind.TraitsOf(a.Action).MovesVersion {
			m.From = installs.Replaces(a.Action, installs.State(tx, m.Deployment))
		}
		m.State = a.Action.State
		m.Away = a.Action.Away
		m.Consent = a.Action.Consent
		m.Offline = a.Action.Offline
		m.Message = text.Clip(a.Action.Message, 400)
		if m.SoakFailure != "" {
			m.Message = m.SoakFailure
		}
		m.Destructive = plan.EffectsOf(a.Action.Plan).Destroys
	}
}

func remove(tx *ledger.Tx, id string) {
	r := table.Get(tx, id)
	if r.GetIdempotencyKey() != "" {
		idempotencyKeys.Delete(tx, r.IdempotencyKey)
	}
	releasesByAge.Delete(tx, ledger.Number(r.GetSequence()))
	soaks.Delete(tx, id)
	lingering.Delete(tx, id)
	dueLegs.Delete(tx, id)
	table.Delete(tx, id)
}
