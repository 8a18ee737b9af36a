package mesh_test

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/config/label"
	"github.com/fleetlane/fleetlane/internal/mesh"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	"github.com/fleetlane/fleetlane/internal/testing/contract"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/internal/web/client"
)

// Authority ends at its labels. Each method that a person may call is listed here, as one that only reads or with
// the calls that try it. Each call is made by people whose labels cover none, some and all of what it touches.

var readers = strings.Fields(`
	GetApproval ListBlocks ListWaiting WatchDecisions GetAuditCheckpoint ListAuditEntries DumpLedger ListLaneRequests
	GetDelivery ListDeliveries ListKeys ListOperators GetAction GetDeployment GetRelease GetStatus ListActions ListChanges
	ListDeployments ListRefusals ListReleases ListReviews SummarizeFleet WatchAction WatchChanges
	GetEvidence ListChecks ExplainDeployment ListHandovers GetLastWords GetVersionSpread ListProductVersions`)

// attempt is a call that changes something.
type attempt struct {
	// prepare brings the fleet to rest in a state in which the call makes sense, and returns the request.
	prepare func(customers) proto.Message
	// partly is true if the call does its part for someone who covers birch alone, and false if it refuses them.
	partly bool
}

// forAdmins is the attempt of a method that needs the role admin, which labels cannot limit.
func forAdmins(request proto.Message) []attempt {
	return []attempt{{prepare: func(customers) proto.Message { return request }}}
}

var attempts = map[string][]attempt{
	"CreateAction": {{prepare: func(customers) proto.Message {
		return &pb.CreateActionRequest{Deployment: "cedar", Kind: "Restart", Reason: "r", Confirmation: "cedar"}
	}}},
	"CancelAction": {
		{prepare: func(c customers) proto.Message {
			return &pb.CancelActionRequest{Id: c.Routed("cedar", "1.1.0", action.Awaiting).Id}
		}},
		{prepare: func(c customers) proto.Message { // Their own request, from before they were limited.
			restart := &pb.CreateActionRequest{Deployment: "cedar", Kind: "Restart"}
			return &pb.CancelActionRequest{Id: c.Ask(c.caller, restart, action.Awaiting).Id}
		}},
	},
	"Approve": {{prepare: func(c customers) proto.Message {
		a := c.Routed("cedar", "1.1.0", action.Awaiting)
		return &pb.ApproveRequest{Id: a.Id, PlanDigest: a.PlanDigest}
	}}},
	"Reject": {
		{prepare: func(c customers) proto.Message {
			return &pb.RejectRequest{Id: c.Routed("cedar", "1.1.0", action.Awaiting).Id}
		}},
		{partly: true, prepare: func(c customers) proto.Message {
			return &pb.RejectRequest{Id: c.offered("1.1.0").Waves[0].Members[0].ActionId}
		}},
	},
	"CreateRelease": {{prepare: func(c customers) proto.Message {
		c.Routed("cedar", "1.1.0", action.Awaiting)
		return &pb.CreateReleaseRequest{Image: portal, ImageTag: "1.1.0", Reason: "r", Waves: []*pb.Wave{{}}}
	}}},
	"ApproveRelease": {{partly: true, prepare: func(c customers) proto.Message {
		r := c.offered("1.1.0")
		return &pb.ApproveReleaseRequest{Id: r.Id, PlanDigest: r.PlanDigest}
	}}},
	"RejectRelease": {
		{
			partly:  true,
			prepare: func(c customers) proto.Message { return &pb.RejectReleaseRequest{Id: c.offered("1.1.0").Id} },
		},
		{
			partly:  true,
			prepare: func(c customers) proto.Message { return &pb.RejectReleaseRequest{Id: c.reverting().Id} },
		},
	},
	"PauseRelease": {{prepare: func(c customers) proto.Message { return &pb.PauseReleaseRequest{Id: c.frozen().Id} }}},
	"ResumeRelease": {{prepare: func(c customers) proto.Message {
		r := c.frozen()
		c.Succeed("release", "pause", r.Id)
		return &pb.ResumeReleaseRequest{Id: r.Id}
	}}},
	"CancelRelease": {
		{partly: true, prepare: func(c customers) proto.Message { return &pb.CancelReleaseRequest{Id: c.frozen().Id} }},
		{
			partly:  true,
			prepare: func(c customers) proto.Message { return &pb.CancelReleaseRequest{Id: c.reverting().Id} },
		},
	},
	"RevertRelease": {
		{partly: true, prepare: func(c customers) proto.Message {
			return &pb.RevertReleaseRequest{Id: c.bad().Id, Reason: "r"}
		}},
		{partly: true, prepare: func(c customers) proto.Message {
			return &pb.RevertReleaseRequest{Id: c.frozen().Id, Reason: "r"}
		}},
		{partly: true, prepare: func(c customers) proto.Message {
			return &pb.RevertReleaseRequest{Id: c.reverting().Reverts, Reason: "r", BreakGlass: true}
		}},
	},
	"LiftBlock": {{prepare: func(c customers) proto.Message {
		return &pb.LiftBlockRequest{Image: portal, ImageTag: c.reverting().ImageTag}
	}}},
	"CloseReview": {{prepare: func(c customers) proto.Message {
		night := c.PersonWith("night", access.Requester, "breakGlass: true")
		request := &pb.CreateReleaseRequest{
			Kind:       "Restart",
			Image:      portal,
			Reason:     "r",
			BreakGlass: true,
			Waves:      []*pb.Wave{{}},
		}
		created := &pb.CreateReleaseResponse{}
		Check(c.T, night.Post(c.T.Context(), "/v1/releases", request, created))
		return &pb.CloseReviewRequest{Id: c.AwaitRelease(created.Release.Id, release.Done).Id, Reason: "r"}
	}}},

	"Override": {
		{prepare: func(c customers) proto.Message { return &pb.OverrideRequest{Id: c.frozen().Id, Reason: "r"} }},
	},
	// A report is about no install. Its own test shows that it counts only for those that its reporter covers.
	"ReportCheck": {},
	// These two need a site. Its own test tries them with people who cover only some of its installs.
	"CreateBundle":    {},
	"ReceiveReceipt":  {},
	"Subscribe":       forAdmins(&pb.SubscribeRequest{}),
	"Acknowledge":     forAdmins(&pb.AcknowledgeRequest{}),
	"GenerateKey":     forAdmins(&pb.GenerateKeyRequest{}),
	"RevokeKey":       forAdmins(&pb.RevokeKeyRequest{}),
	"DistrustKey":     forAdmins(&pb.DistrustKeyRequest{}),
	"InviteOperator":  forAdmins(&pb.InviteOperatorRequest{Name: "operator-far"}),
	"RevokeOperator":  forAdmins(&pb.RevokeOperatorRequest{Name: "operator-far"}),
	"ReadmitOperator": forAdmins(&pb.ReadmitOperatorRequest{Name: "operator-far"}),
}

func TestEachMethodChangesOnlyWhatItsCallerCovers(t *testing.T) {
	t.Parallel()
	for _, m := range methods {
		name := string(m.Name())
		_, role := mesh.Rule(m.Path())
		if role == 0 || slices.Contains(readers, name) {
			continue
		}
		if attempts[name] == nil {
			t.Errorf("%s is not listed; add it to readers, or give it attempts", m.FullName())
		}
		for i, attempt := range attempts[name] {
			t.Run(fmt.Sprint(name, i+1), func(t *testing.T) {
				t.Parallel()
				c := newCustomers(t)
				request := attempt.prepare(c)
				c.try(m, request, "{customer: nobody}", false)
				c.try(m, request, "{customer: birch}", attempt.partly)
				if attempt.partly { // The first fleet has changed.
					c = newCustomers(t)
					request = attempt.prepare(c)
				}
				c.try(m, request, "{plan: gold}", role < access.Admin)
			})
		}
	}
}

const portal = "registry.test/portal"

var labelsOf = map[string]map[string]string{
	"birch": {"customer": "birch", "plan": "gold"},
	"cedar": {"customer": "cedar", "plan": "gold"},
	"delta": {"customer": "delta"},
}

// customers is a fleet in which birch and cedar share their releases, and delta stands by.
type customers struct {
	world
	// caller is an approver who may break the glass. They have no labels until they try a call.
	caller client.Client
}

func newCustomers(t *testing.T) customers {
	p := Start(
		t,
		`[{id: birch, labels: {customer: birch, plan: gold}}, {id: cedar, labels: {customer: cedar, plan: gold}},
		{id: delta, image: registry.test/other, labels: {customer: delta}, executor: {command: {name: roll}}}]`,
	)
	c := customers{world: world{Plane: p, conns: map[[2]string]*grpc.ClientConn{}}}
	c.caller = p.PersonWith("caller", access.Approver, "breakGlass: true", "labels: {} # caller")
	return c
}

func (c customers) offered(tag string) *pb.Release { return c.Release(portal+":"+tag, "*") }

func (c customers) done(tag string) *pb.Release {
	r := c.offered(tag)
	c.VoteRelease(c.Admin, r)
	return c.AwaitRelease(r.Id, release.Done)
}

// bad returns a release that is done, and has something to go back to.
func (c customers) bad() *pb.Release {
	c.done("1.0.0")
	return c.done("1.1.0")
}

// frozen returns a release that runs, and whose members are all held.
func (c customers) frozen() *pb.Release {
	c.Write("fleet/freezes.yaml", "- {until: 2099-01-01T00:00:00Z, reason: a test}")
	r := c.offered("1.1.0")
	c.VoteRelease(c.Admin, r)
	Eventually(c.T, "it is held", func() bool { return c.AwaitRelease(r.Id, release.Running).Held })
	return r
}

// reverting returns somebody's revert for both, which waits for approval.
func (c customers) reverting() *pb.Release {
	opened := &pb.RevertReleaseResponse{}
	path := client.Path("/v1/releases", c.bad().Id) + ":revert"
	other := c.PersonWith("other", access.Approver, "labels: {plan: gold}")
	Check(c.T, other.Post(c.T.Context(), path, &pb.RevertReleaseRequest{Reason: "r"}, opened))
	return c.AwaitRelease(opened.Release.Id, release.Awaiting)
}

var callersLabels = regexp.MustCompile(`labels: .* # caller`)

// try makes a call as a person with these labels, and holds what has changed against them.
func (c customers) try(m contract.Method, request proto.Message, labels string, succeeds bool) {
	c.T.Helper()
	c.Write("access.yaml", callersLabels.ReplaceAllString(ReadFile(c.T, c.Dir.Access()), "labels: "+labels+" # caller"))
	selector := Must(release.ParseWave(strings.NewReplacer("{", "", "}", "", ": ", "=").Replace(labels)))(c.T).Selector

	before := c.atRest()
	conn := c.conn(service.Gateway, c.hosts(m)[0])
	_, err := m.GRPC(mesh.WithBearer(c.T.Context(), c.caller.Token), conn, request, time.Minute)
	if succeeds && err != nil || !succeeds && status.Code(err) != codes.PermissionDenied {
		c.T.Fatalf("with the labels %s: %v", labels, err)
	}
	after := c.atRest()
	for subject := range after {
		installLabels, isInstall := labelsOf[subject]
		mayChange := succeeds && (!isInstall || label.Match(selector, installLabels))
		if !mayChange && before[subject] != after[subject] {
			c.T.Errorf(
				"with the labels %s, %s changed from\n%s\nto\n%s",
				labels,
				subject,
				before[subject],
				after[subject],
			)
		}
	}
	if succeeds && maps.Equal(before, after) {
		c.T.Errorf("with the labels %s, nothing changed", labels)
	}
}

// atRest returns the state once no action is on the move, and two readings agree.
func (c customers) atRest() (state map[string]string) {
	moving := func(a *pb.Action) bool {
		return a.State == action.Planning || a.State == action.Running || a.State == action.Queued && !a.Held
	}
	Eventually(c.T, "the fleet is at rest", func() bool {
		state = c.state()
		time.Sleep(100 * time.Millisecond)
		return !slices.ContainsFunc(c.Actions(""), moving) && maps.Equal(state, c.state())
	})
	return state
}

// state spells what can be known of each install, and under other names all else.
func (c customers) state() map[string]string {
	read := func(path string, into proto.Message) string {
		Check(c.T, c.Admin.Get(c.T.Context(), path, nil, into))
		return fmt.Sprintln(into)
	}
	blocks := &pb.ListBlocksResponse{}
	reviews := &pb.ListReviewsResponse{}
	releases := &pb.ListReleasesResponse{}
	state := map[string]string{
		"the blocks":    read("/v1/blocks", blocks),
		"the reviews":   read("/v1/reviews", reviews),
		"the releases":  read("/v1/releases", releases),
		"the keys":      read("/v1/keys", &pb.ListKeysResponse{}),
		"the operators": read("/v1/operators", &pb.ListOperatorsResponse{}),
	}
	for _, r := range releases.Releases {
		state["the releases"] += read(client.Path("/v1/releases", r.Id), &pb.GetReleaseResponse{})
	}
	for id, labels := range labelsOf {
		facts := []any{c.Deployment(id)}
		for _, a := range c.Actions(id) {
			decision := &pb.GetApprovalResponse{}
			read(client.Path("/v1/actions", a.Id)+"/approval", decision)
			stopped := func(r *pb.Release) bool { return r.Id == a.Release && release.Stopped(r.State) }
			facts = append(facts, a, decision.Approval, slices.ContainsFunc(releases.Releases, stopped))
		}
		for _, b := range blocks.Blocks {
			if label.Match(b.Labels, labels) {
				facts = append(facts, b)
			}
		}
		for _, r := range reviews.Reviews {
			if slices.Contains(r.Deployments, id) {
				facts = append(facts, r)
			}
		}
		state[id] = fmt.Sprintln(facts...)
	}
	return state
}
