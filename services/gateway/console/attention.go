package console

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/release"
)

// glance is how many items of a list the first page shows.
const glance = 10

// recently returns the time from which a failure or a refusal still needs attention.
func recently() *timestamppb.Timestamp { return timestamppb.New(time.Now().Add(-72 * time.Hour)) }

type attentionPage struct {
	Summary *pb.SummarizeFleetResponse
	// Yours is nil if the approver does not answer.
	Yours, Voted, Others *pb.ListWaitingResponse
	// Unreachable are those that wait for a quorum which cannot be reached.
	Unreachable                      *pb.ListWaitingResponse
	Running, Queued, Failed, Refused *pb.ListActionsResponse
	// Stuck are those whose planning takes long.
	Stuck *pb.ListActionsResponse
	// Gates wait for the person to open or resume them, and Releases are the other open ones.
	Gates, Releases, LeftBehind []*pb.Release
	Reviews                     []*pb.Review
	Down                        []*pb.Deployment
	// Operators are those that cannot be reached, and AbsentOperators counts them.
	Operators       []operator
	AbsentOperators int
	Refusals        *pb.ListRefusalsResponse
	Silent          []*pb.Deployment
}

func (c *console) attention(v visit) (string, any, error) {
	g := &gather{ctx: v.Context()}
	open := func(state pb.ActionState) *pb.ListActionsResponse {
		return list(
			g,
			c.Router.ListActions,
			&pb.ListActionsRequest{State: state, OutsideReleases: true, Count: true},
			glance,
		)
	}
	page := attentionPage{
		Summary:  get(g, c.Router.SummarizeFleet, &pb.SummarizeFleetRequest{}),
		Running:  open(action.Running),
		Queued:   open(action.Queued),
		Failed:   c.latestEnded(g, action.Failed),
		Refused:  c.latestEnded(g, action.Refused),
		Releases: list(g, c.Router.ListReleases, &pb.ListReleasesRequest{OnlyOpen: true}, everything).GetReleases(),
		Refusals: list(
			g,
			c.Router.ListRefusals,
			&pb.ListRefusalsRequest{CurrentFromTime: recently(), Count: true},
			glance,
		),
	}
	if page.Summary.GetSilent() > 0 {
		silent := list(g, c.Router.ListDeployments, &pb.ListDeploymentsRequest{OnlySilent: true}, glance)
		page.Silent = silent.GetDeployments()
	}
	if page.Summary.GetDown() > 0 {
		page.Down = list(
			g,
			c.Router.ListDeployments,
			&pb.ListDeploymentsRequest{OnlyDown: true},
			glance,
		).GetDeployments()
	}
	if v.Status.OpenReviews > 0 {
		page.Reviews = list(g, c.Router.ListReviews, &pb.ListReviewsRequest{}, glance).GetReviews()
	}
	page.Stuck = list(g, c.Router.ListActions, stuckInPlanning(), glance)
	page.LeftBehind = list(
		g,
		c.Router.ListReleases,
		&pb.ListReleasesRequest{OnlyLeftBehind: true},
		everything,
	).GetReleases()
	for _, r := range page.Releases {
		if r.MayResume {
			page.Gates = append(page.Gates, r)
		}
	}
	page.Releases = slices.DeleteFunc(page.Releases, (*pb.Release).GetMayResume)
	c.addAbsentOperators(v, g, &page)
	c.addWaiting(v, &page)
	return "Needs attention", page, g.err
}

// stuckInPlanning asks for the actions that have had more time for their plan than nearly any takes.
func stuckInPlanning() *pb.ListActionsRequest {
	since := timestamppb.New(time.Now().Add(-10 * time.Second))
	return &pb.ListActionsRequest{State: action.Planning, UntilTime: since, Count: true}
}

func (c *console) addAbsentOperators(v visit, g *gather, page *attentionPage) {
	all, err := c.allOperators(v)
	g.err = cmp.Or(g.err, err)
	absent := slices.DeleteFunc(slices.Concat(all.GetMissing(), all.GetOperators()), func(o *pb.RemoteOperator) bool {
		return !isMissed(o)
	})
	page.AbsentOperators = len(absent)
	page.Operators = c.withWork(g, absent[:min(len(absent), glance)])
}

// latestEnded sorts by the end, since the router's order is that of creation, and an old action can fail today.
func (c *console) latestEnded(g *gather, state pb.ActionState) *pb.ListActionsResponse {
	const considered = 500
	request := &pb.ListActionsRequest{State: state, EndedFromTime: recently(), Count: true}
	ended := list(g, c.Router.ListActions, request, considered)
	if g.err == nil {
		slices.SortFunc(
			ended.Actions,
			func(a, b *pb.Action) int { return b.EndTime.AsTime().Compare(a.EndTime.AsTime()) },
		)
		ended.Actions = ended.Actions[:min(len(ended.Actions), glance)]
	}
	return ended
}

func (c *console) addWaiting(v visit, page *attentionPage) {
	with := func(standing pb.Standing) *pb.ListWaitingResponse {
		waiting, _ := try(v, c.Approver.ListWaiting, &pb.ListWaitingRequest{Standing: standing, PageSize: glance})
		return waiting
	}
	page.Yours = with(pb.Standing_STANDING_YOURS)
	if page.Yours == nil {
		return
	}
	if page.Yours.Voted > 0 {
		page.Voted = with(pb.Standing_STANDING_VOTED)
	}
	if page.Yours.Others > 0 {
		page.Others = with(pb.Standing_STANDING_OTHERS)
	}
	if page.Yours.Unreachable > 0 {
		page.Unreachable, _ = try(
			v,
			c.Approver.ListWaiting,
			&pb.ListWaitingRequest{OnlyUnreachable: true, PageSize: glance},
		)
	}
	// Those are among the waiting.
	page.Releases = slices.DeleteFunc(page.Releases, func(r *pb.Release) bool { return r.State == release.Awaiting })
}

func (c *console) waiting(v visit) (string, any, error) {
	standing := pb.Standing(pb.Standing_value[v.FormValue("standing")])
	request := &pb.ListWaitingRequest{
		Standing:        standing,
		OnlyUnreachable: v.FormValue("standing") == "unreachable",
		PageToken:       v.page(),
	}
	waiting, err := c.Approver.ListWaiting(v.Context(), request)
	return "Waiting for approval", struct {
		*pb.ListWaitingResponse
		All int32
	}{waiting, waiting.GetYours() + waiting.GetVoted() + waiting.GetOthers()}, err
}

func (c *console) consents(v visit) (string, any, error) {
	g := &gather{ctx: v.Context()}
	request := &pb.ListActionsRequest{
		OnlyWithConsent: true,
		OnlyOpen:        v.FormValue("all") == "",
		PageToken:       v.page(),
		Count:           true,
	}
	asked := list(g, c.Router.ListActions, request, pageSize)
	return "Consents", asked, g.err
}
