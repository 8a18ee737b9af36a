package customers

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/consent"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/store/audit/report"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/services/router/internal/actions"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

const (
	defaultHistory = 50
	maxHistory     = 10_000
)

// ListCustomerChanges implements [pb.CustomerServiceServer]. It has no page tokens, whose numbers would count others' changes.
func (s *Service) ListCustomerChanges(
	ctx context.Context,
	request *pb.ListCustomerChangesRequest,
) (*pb.ListCustomerChangesResponse, error) {
	if request.HistorySize < 0 || request.HistorySize > maxHistory {
		return nil, status.Errorf(codes.InvalidArgument, "historySize is at most %d", maxHistory)
	}
	size := int(cmp.Or(request.HistorySize, defaultHistory))
	response := &pb.ListCustomerChangesResponse{}
	return response, s.view(ctx, func(t txn.Txn, customer *access.Customer, own []*fleet.Record) {
		var past []*pb.CustomerChange
		for _, record := range own {
			for _, id := range actions.OpenIDs(t.Tx, record.ID) {
				if change := coming(t, customer, actions.Get(t.Tx, id)); change != nil {
					response.Changes = append(response.Changes, change)
				}
			}
			past = append(past, historyOf(t, customer, record.ID)...)
		}
		slices.SortStableFunc(
			past,
			func(a, b *pb.CustomerChange) int { return b.EndTime.AsTime().Compare(a.EndTime.AsTime()) },
		)
		response.Truncated = len(past) > size
		response.Changes = append(response.Changes, past[:min(len(past), size)]...)
	})
}

// coming returns an action as its customer sees it, or nil if it is none of theirs, or the vendor has not approved it.
func coming(t txn.Txn, customer *access.Customer, kept *stored.Action) *pb.CustomerChange {
	a := kept.GetAction()
	state := map[pb.ActionState]string{action.Queued: "Coming", action.Running: "Running"}[a.GetState()]
	if state == "" || !kind.TraitsOf(a).ReplacesPods || !t.Rules.Owns(customer, t.Labels(a.Deployment)) {
		return nil
	}
	from := actions.Leaves(t, kept)
	change := &pb.CustomerChange{
		Action:      a.Id,
		Install:     a.Deployment,
		Kind:        a.Kind,
		FromVersion: from,
		ToVersion:   a.ImageTag,
		State:       state,
		Summary:     consent.Describe(a, from),
		Notes:       a.Plan.GetProduct().GetNotes(),
	}
	if a.Consent.GetCustomer() == customer.Name { // The install may just have changed hands.
		change.Consent = a.Consent
	}
	if change.Consent.GetState() == consent.Overridden {
		change.Consent.AnsweredBy = ""
	}
	return change
}

// historyOf returns an install's changes from while it was the customer's.
func historyOf(t txn.Txn, customer *access.Customer, install string) (past []*pb.CustomerChange) {
	wasTheirs := func(labels map[string]string, asked string) bool {
		return t.Rules.Owns(customer, labels) && cmp.Or(asked, customer.Name) == customer.Name
	}
	tagOf := func(reference string) string {
		tag, _, _ := strings.Cut(reference, "@")
		return tag
	}
	for c := range report.Of(t.Tx, install, wasTheirs) {
		change := &pb.CustomerChange{
			Action:         c.ActionId,
			Install:        c.Deployment,
			Kind:           c.Kind,
			FromVersion:    tagOf(c.From),
			ToVersion:      tagOf(c.To),
			State:          c.Outcome,
			EndTime:        c.Time,
			ConsentSummary: c.Consent,
		}
		if c.ActionId != "" && kind.Of(c) == kind.Operation {
			change.Kind = "Operation"
		}
		past = append(past, change)
	}
	return past
}
