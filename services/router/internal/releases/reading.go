package releases

import (
	"context"
	"strings"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/mesh"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/paging"
	"github.com/fleetlane/fleetlane/services/router/internal/actions"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// GetRelease implements [pb.RouterServiceServer].
func (s *Manager) GetRelease(ctx context.Context, request *pb.GetReleaseRequest) (*pb.GetReleaseResponse, error) {
	response := &pb.GetReleaseResponse{}
	return response, s.cfg.Ledger.View(ctx, func(tx *ledger.Tx) error {
		current := table.Get(tx, request.Id)
		r := current.GetRelease()
		if r == nil {
			return notFound(request.Id)
		}
		response.Release = r
		describeMembers(tx, r)
		complete(tx, r)
		t := s.cfg.In(tx)
		if request.Detailed || r.State == release.Awaiting || release.Stopped(r.State) {
			addNotes(t, r)
		}
		caller := mesh.Caller(ctx)
		response.MayStop = mayStop(t, caller, r) == nil
		response.MayPause = response.MayStop && mayPause(t, caller, r) == nil
		response.MayResume = isResumableBy(t, caller, r)
		alone := release.AuthorityOver(r, caller).Reverting(&pb.Release{BreakGlass: true})
		response.MayRevert = response.MayStop || alone.Check(r, t.Records.Recent) == nil
		response.MayRevert = response.MayRevert && (r.Wave > 0 || current.Restored)
		if request.Detailed && response.MayRevert {
			response.RevertForecast = forecastRevert(t, r.Id, caller)
		}
		return nil
	})
}

func isResumableBy(t txn.Txn, caller access.Principal, r *pb.Release) bool {
	waits := release.Stopped(r.State) || r.CatchUpPaused
	return waits && caller.Role >= access.Approver && mayStop(t, caller, r) == nil && mayResume(t, caller, r) == nil
}

// addNotes shows what the members' plans note, and to an approver also what their records say.
func addNotes(t txn.Txn, r *pb.Release) {
	members := release.Size(r)
	for _, m := range release.Members(r) {
		notes := plan.Remarks(actions.Get(t.Tx, m.ActionId).GetAction().GetPlan())
		if r.State == release.Awaiting {
			notes = append(policyNotes(t, r, m), notes...)
		}
		release.SetNotes(m, notes, members)
	}
}

// ListReleases implements [pb.RouterServiceServer].
func (s *Manager) ListReleases(ctx context.Context, request *pb.ListReleasesRequest) (*pb.ListReleasesResponse, error) {
	page, err := paging.Of(request)
	if err != nil {
		return nil, err
	}
	response := &pb.ListReleasesResponse{}
	return response, s.cfg.Ledger.View(ctx, func(tx *ledger.Tx) error {
		ids := releasesByAge.Scan(tx, ledger.Range{After: page.After, Reverse: true})
		response.Releases, response.NextPageToken = paging.Fill(page, ids, func(id string) *pb.Release {
			if request.OnlyOpen && !live.Has(tx, id) || request.OnlyLeftBehind && !lingering.Has(tx, id) {
				return nil
			}
			r := table.Get(tx, id).Release
			complete(tx, r)
			if request.OnlyLeftBehind && r.LeftBehind == 0 {
				return nil
			}
			r.MayResume = isResumableBy(s.cfg.In(tx), mesh.Caller(ctx), r)
			r.Waves = nil
			r.Log = nil
			r.OnHold = nil
			r.VersionNotes = nil
			return r
		})
		return nil
	})
}

// Standing says how the release or the action with an id stands, or returns "" if there is neither.
func Standing(tx *ledger.Tx, id string) string {
	if r := table.Get(tx, id).GetRelease(); r != nil {
		return release.Status(r) + ": " + r.Message
	}
	if a := actions.Get(tx, id).GetAction(); a != nil {
		return strings.ToLower(action.Name(a.State)) + ": " + a.Message
	}
	return ""
}
