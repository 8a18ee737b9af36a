package actions

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"strings"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/store/audit"
	"github.com/fleetlane/fleetlane/internal/store/audit/report"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/paging"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/services/router/internal/installs"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// ListActions implements [pb.RouterServiceServer].
func (s *Desk) ListActions(ctx context.Context, request *pb.ListActionsRequest) (*pb.ListActionsResponse, error) {
	page, err := paging.Of(request)
	if err != nil {
		return nil, err
	}
	response := &pb.ListActionsResponse{}
	return response, s.cfg.Ledger.View(ctx, func(tx *ledger.Tx) error {
		t := s.cfg.In(tx)
		item := func(id string) *pb.Action {
			a := Get(tx, id)
			if a == nil || !wanted(t, request, a.Action) {
				return nil
			}
			return withMove(t, a)
		}
		response.Actions, response.NextPageToken = paging.Fill(page, candidates(t, request, page.After), item)
		if request.Count {
			response.TotalSize = paging.Count(candidates(t, request, ""), item)
		}
		return nil
	})
}

// candidates yields the ids in the narrowest index that has all that a request wants, newest first, from after a key.
func candidates(t txn.Txn, request *pb.ListActionsRequest, after string) iter.Seq2[string, string] {
	index := byAge
	span := ledger.Range{}
	switch {
	case request.Deployment != "":
		index = byDeployment
		span = ledger.Under(request.Deployment)
	case request.State != 0:
		index = byState
		span = ledger.Under(stateLabel(request.State))
	case request.OnlyOpen:
		return openByAge(t, request.Operator, after)
	}
	span.Reverse = true
	span.After = after
	return index.Scan(t.Tx, span)
}

// openByAge sorts the index of open actions, which is in order of install. The empty operator stands for any.
func openByAge(t txn.Txn, operator, after string) iter.Seq2[string, string] {
	byPlace := map[string]string{}
	for key, id := range open.Scan(t.Tx, ledger.Range{}) {
		install, place, _ := strings.Cut(key, " ")
		if isOf(t, operator, install) && (after == "" || place < after) {
			byPlace[place] = id
		}
	}
	return func(yield func(string, string) bool) {
		for _, place := range slices.Backward(slices.Sorted(maps.Keys(byPlace))) {
			if !yield(place, byPlace[place]) {
				return
			}
		}
	}
}

func isOf(t txn.Txn, operator, install string) bool {
	if operator == "" {
		return true
	}
	record := t.Records.Recent(install)
	return record != nil && record.Executor.Operator == operator
}

func wanted(t txn.Txn, request *pb.ListActionsRequest, a *pb.Action) bool {
	if from := request.EndedFromTime; from != nil && (a.DryRun || a.EndTime.AsTime().Before(from.AsTime())) {
		return false
	}
	if request.Search != "" && !text.Finds(request.Search, a.Id, action.Title(a), a.RequestedBy, a.Reason) {
		return false
	}
	period := audit.PeriodOf(request)
	return (request.State == 0 || a.State == request.State) &&
		(!request.OnlyOpen || action.Open(a.State)) &&
		(!request.OnlyWithConsent || a.Consent != nil) &&
		(!request.OnlyOffline || a.Offline) &&
		(!request.OutsideReleases || a.Release == "") &&
		(request.ImageTag == "" || version.Tagged(a).SameName(version.Tagged(request))) &&
		(request.Kind == "" || strings.EqualFold(a.Kind, request.Kind)) &&
		isOf(t, request.Operator, a.Deployment) &&
		report.Involves(request.Person, a.RequestedBy, a.ApprovedBy) &&
		period.Holds(a.CreateTime.AsTime())
}

// withMove returns an action that says which version it leaves, and whether that is a way back.
func withMove(t txn.Txn, kept *stored.Action) *pb.Action {
	a := kept.Action
	if !kind.TraitsOf(a).MovesVersion {
		return a
	}
	a.From = kept.Replaces
	if a.From == nil && a.StartTime == nil && action.Open(a.State) {
		a.From = installs.Replaces(a, installs.State(t.Tx, a.Deployment))
	}
	record := cmp.Or(t.Records.Recent(a.Deployment), &fleet.Record{})
	order, ordered := record.Order().Compare(version.Asked(a), version.Of(a.From))
	a.GoesBack = ordered && order < 0 || order == 0 && (a.Revision != 0 || kept.Undoes != "")
	return a
}
