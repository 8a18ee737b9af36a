package planetest

import (
	"net/url"
	"strings"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/web/client"
)

// Actions returns an install's actions, newest first.
func (p *Plane) Actions(deployment string) []*pb.Action {
	list := &pb.ListActionsResponse{}
	_ = p.Admin.Get(p.T.Context(), "/v1/actions", url.Values{"deployment": {deployment}, "pageSize": {"500"}}, list)
	return list.Actions
}

// Deployment returns what the router knows of an install.
func (p *Plane) Deployment(id string) *pb.Deployment {
	found := &pb.GetDeploymentResponse{}
	_ = p.Admin.Get(p.T.Context(), client.Path("/v1/deployments", id), nil, found)
	return found.Deployment
}

// Await waits until an action is in a state, and fails if it ends in another.
func (p *Plane) Await(id string, state pb.ActionState) *pb.Action {
	p.T.Helper()
	found := &pb.GetActionResponse{}
	Eventually(p.T, "action "+id+" is "+action.Name(state), func() bool {
		err := p.Admin.Get(p.T.Context(), client.Path("/v1/actions", id), nil, found)
		return err == nil && (found.Action.State == state || !action.Open(found.Action.State))
	})
	if found.Action.State != state {
		p.T.Fatalf("action %s is %s, want %s: %s", id, action.Name(found.Action.State), action.Name(state),
			found.Action.Message)
	}
	return found.Action
}

// Ask opens an action as a person, filling in reason and confirmation, and waits until it is in a state.
func (p *Plane) Ask(as client.Client, request *pb.CreateActionRequest, state pb.ActionState) *pb.Action {
	p.T.Helper()
	request.Reason = "a test"
	request.Confirmation = action.Confirmation(request.Kind, request.Deployment, request.Target)
	created := &pb.CreateActionResponse{}
	Check(p.T, as.Post(p.T.Context(), "/v1/actions", request, created))
	return p.Await(created.Action.Id, state)
}

// Vote approves an action's plan as a person.
func (p *Plane) Vote(as client.Client, a *pb.Action) error {
	return as.Post(
		p.T.Context(),
		client.Path("/v1/actions", a.Id)+":approve",
		&pb.ApproveRequest{PlanDigest: a.PlanDigest},
		&pb.ApproveResponse{},
	)
}

// Approve approves an action as the admin, and waits until it is in a state.
func (p *Plane) Approve(a *pb.Action, state pb.ActionState) *pb.Action {
	p.T.Helper()
	Check(p.T, p.Vote(p.Admin, a))
	return p.Await(a.Id, state)
}

// Cancel cancels an action as a person.
func (p *Plane) Cancel(as client.Client, a *pb.Action) (*pb.Action, error) {
	response := &pb.CancelActionResponse{}
	err := as.Post(
		p.T.Context(),
		client.Path("/v1/actions", a.Id)+":cancel",
		&pb.CancelActionRequest{Reason: "a test"},
		response,
	)
	return response.Action, err
}

// AwaitMessage waits until an open action's message holds a text, and fails if the action ends first.
func (p *Plane) AwaitMessage(id, text string) *pb.Action {
	p.T.Helper()
	found := &pb.GetActionResponse{}
	Eventually(p.T, "action "+id+" says "+text, func() bool {
		err := p.Admin.Get(p.T.Context(), client.Path("/v1/actions", id), nil, found)
		return err == nil && (strings.Contains(found.Action.Message, text) || !action.Open(found.Action.State))
	})
	if !action.Open(found.Action.State) {
		p.T.Fatalf("action %s ended as %s: %s", id, action.Name(found.Action.State), found.Action.Message)
	}
	return found.Action
}
