package console

import (
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/web/client"
)

func (c *console) actions(v visit) (string, any, error) {
	var states []pb.ActionState
	for state := action.Planning; state <= action.Cancelled; state++ {
		states = append(states, state)
	}
	request := &pb.ListActionsRequest{
		PageToken:  v.page(),
		Search:     v.field("q"),
		Deployment: v.field("deployment"),
		State:      pb.ActionState(pb.ActionState_value[v.FormValue("state")]),
		Operator:   v.field("operator"),
		Count:      true,
	}
	switch v.FormValue("only") {
	case "recent":
		request.EndedFromTime = recently()
	case "open":
		request.OnlyOpen = true
	case "stuck":
		request.State = action.Planning
		request.UntilTime = stuckInPlanning().UntilTime
	case "single":
		request.OutsideReleases = true
	}
	g := &gather{ctx: v.Context()}
	actions := list(g, c.Router.ListActions, request, pageSize)
	return "Actions", struct {
		*pb.ListActionsResponse
		States []pb.ActionState
	}{actions, states}, g.err
}

// decision is what the approver says of an action or a release, to the person who looks.
type decision struct {
	// The response is nil if the approver has not heard of it, or is Down.
	*pb.GetApprovalResponse
	Down  bool
	Votes []vote
	// Voted is true if the person has given a vote that counts.
	Voted bool
	// Evidence is what it must still show, or has started on.
	Evidence []*pb.Evidence
}

type vote struct {
	*pb.Vote
	Counts bool
}

func (c *console) decision(v visit, id string) decision {
	answer, err := try(v, c.Approver.GetApproval, &pb.GetApprovalRequest{Id: id})
	counted := answer.GetApproval().GetApprovers()
	d := decision{
		GetApprovalResponse: answer,
		Down:                err != nil && status.Code(err) != codes.NotFound,
		Voted:               slices.Contains(counted, v.Status.Caller),
	}
	if answer != nil {
		found, _ := try(v, c.Router.GetEvidence, &pb.GetEvidenceRequest{Id: id}) // The grant checks it in any case.
		d.Evidence = found.GetEvidence()
	}
	for _, given := range answer.GetApproval().GetVotes() {
		d.Votes = append(d.Votes, vote{given, slices.Contains(counted, given.Approver)})
	}
	return d
}

type actionPage struct {
	*pb.Action
	Decision              decision
	MayCancel, MayRequest bool
	// From is what runs now, where the plan itself cannot say. Reported is true if that is the install's word.
	From     *pb.Version
	Reported bool
	// Rejected is the latest Roll to the same tag that somebody rejected.
	Rejected *pb.Action
	// TypedReason is what the person gave for a dry run, if anything.
	TypedReason string
	// CountTime is when an install made the plan of an operation.
	CountTime *timestamppb.Timestamp
}

func (c *console) action(v visit) (string, any, error) {
	g := &gather{ctx: v.Context()}
	found := get(g, c.Router.GetAction, &pb.GetActionRequest{Id: v.PathValue("id")})
	if g.err != nil {
		return "", nil, g.err
	}
	a := found.Action
	if a.Plan != nil {
		// The vote binds what is on the screen, whatever digest the router claims for it.
		a.PlanDigest = plan.Digest(a.Plan)
		if plan.Check(a.Plan) != nil {
			a.Plan = plan.Proto(plan.Wire(a.Plan)) // The digest does not bind this data, so only the text is shown.
		}
	}
	// Its record may be gone.
	deployment, _ := try(v, c.Router.GetDeployment, &pb.GetDeploymentRequest{Id: a.Deployment})
	page := actionPage{
		Action:     a,
		Decision:   c.decision(v, a.Id),
		MayCancel:  found.MayCancel,
		MayRequest: deployment.GetMayRequest(),
		CountTime:  countTime(a),
	}
	if a.Reason != noReason {
		page.TypedReason = a.Reason
	}
	if a.Evidence != nil {
		page.Decision.Evidence = []*pb.Evidence{a.Evidence}
	}
	if d := deployment.GetDeployment(); action.Open(a.State) {
		page.From = d.GetRunning()
		if page.From == nil && d.GetReportedVersion() != "" {
			page.From = &pb.Version{Tag: d.ReportedVersion}
			page.Reported = true
		}
	}
	if a.State == action.Awaiting && a.ImageTag != "" {
		request := &pb.ListActionsRequest{Deployment: a.Deployment, ImageTag: a.ImageTag, State: action.Rejected}
		if rejected := list(g, c.Router.ListActions, request, 1).GetActions(); len(rejected) > 0 {
			page.Rejected = rejected[0]
		}
	}
	return action.Title(a), page, g.err
}

func countTime(a *pb.Action) *timestamppb.Timestamp {
	planned := slices.IndexFunc(a.Log, func(entry *pb.LogEntry) bool { return entry.State > action.Planning })
	if a.Plan == nil || !kind.TraitsOf(a).OnLane || planned < 0 {
		return nil
	}
	return a.Log[planned].Time
}

func (c *console) decide(v visit) (next string, err error) {
	id := v.PathValue("id")
	switch v.PathValue("verb") {
	case "approve":
		_, err = c.Approver.Approve(v.Context(), &pb.ApproveRequest{Id: id, PlanDigest: v.field("digest")})
		err = c.unlessVoted(v, id, err)
	case "reject":
		_, err = c.Approver.Reject(v.Context(), &pb.RejectRequest{Id: id, Reason: v.field("reason")})
	case "override":
		_, err = c.Approver.Override(v.Context(), overrideRequest(v))
	case "cancel":
		_, err = c.Router.CancelAction(v.Context(), &pb.CancelActionRequest{Id: id, Reason: v.field("reason")})
	default:
		err = errNoPage
	}
	return client.Path("/actions", id), err
}

// unlessVoted drops the refusal of a vote that the person has given already, as with a second click.
func (c *console) unlessVoted(v visit, id string, refusal error) error {
	if status.Code(refusal) != codes.FailedPrecondition {
		return refusal
	}
	answer, _ := try(v, c.Approver.GetApproval, &pb.GetApprovalRequest{Id: id})
	approval := answer.GetApproval()
	stands := approval.GetState() == pb.ApprovalState_APPROVAL_STATE_APPROVED
	if stands && approval.PlanDigest == v.field("digest") && slices.Contains(approval.Approvers, v.Status.Caller) {
		return nil
	}
	return refusal
}

func overrideRequest(v visit) *pb.OverrideRequest {
	return &pb.OverrideRequest{
		Id:           v.PathValue("id"),
		Reason:       v.field("reason"),
		KeepEvidence: v.field("evidence") == "",
	}
}
