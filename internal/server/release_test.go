package server_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/internal/web/client"
)

const rings = `[{id: a, labels: {ring: canary}}, {id: b, labels: {ring: main}}, {id: c, labels: {ring: main}}, {id: d}, {id: other, image: registry.test/other}]`

func TestAReleaseMeetsEachRecordsRules(t *testing.T) {
	t.Parallel()
	records := strings.Replace(
		rings,
		"{id: d}",
		"{id: d, approval: {quorum: 2, approvers: [admin, second, releaser]}}",
		1,
	)
	p := Start(t, records)
	routed := p.Routed("b", "1.1.0", action.Awaiting)
	r := p.Release("registry.test/portal:1.1.0", "ring=canary", "ring=main parallelism:1", "*")
	if len(p.Actions("")) != 4 || r.Waves[1].Members[0].ActionId != routed.Id || release.Digest(r) != r.PlanDigest {
		t.Fatalf("the release is %v", r)
	}

	// Neither a vote nor the pin takes a member out of its order.
	Contains(t, fmt.Sprint(p.Vote(p.Admin, routed)), "part of release")
	p.SetRecords(strings.Replace(records, "id: b,", "id: b, pinnedImageTag: 1.1.0,", 1))
	reordered := proto.CloneOf(r)
	slices.Reverse(reordered.Waves)
	reordered.PlanDigest = release.Digest(reordered)
	Contains(t, p.VoteRelease(p.Admin, reordered), "is not the digest")
	Contains(t, p.VoteRelease(p.Admin, r), "for 1 of 4 installs: d")
	Contains(t, p.VoteRelease(p.Person("outsider", access.Approver), r), "for 1 of 4 installs: d")
	releaser := p.Person("releaser", access.Requester)
	p.Write("access.yaml", strings.Replace(ReadFile(t, p.Dir.Access()), "role: requester", "role: approver", 1))
	Contains(t, p.VoteRelease(releaser, r), "someone else must approve")
	if runs := p.Runs(); len(runs) > 0 {
		t.Fatalf("runs: %v", runs)
	}

	p.Write("hold-a", "")
	Contains(t, p.VoteRelease(p.Person("second", access.Approver), r), "approved by")
	p.Await(r.Waves[0].Members[0].ActionId, action.Running)
	asRouter := pb.NewApprovalServiceClient(p.Dial(service.Router, service.Approver))
	_, err := asRouter.IssueGrant(t.Context(), &pb.IssueGrantRequest{Id: routed.Id})
	Contains(t, fmt.Sprint(err), "an earlier wave has not ended")
	p.Remove("hold-a")
	Contains(t, p.Succeed("release", "watch", r.Id), "finished: 4 Done")
	if runs := strings.Join(p.Runs(), ";"); runs != "a Roll 1.1.0;b Roll 1.1.0;c Roll 1.1.0;d Roll 1.1.0" {
		t.Errorf("runs: %s", runs)
	}
	Contains(t, p.Succeed("release", "pins", r.Id), "# records.yaml:1\n  id: a\n+ pinnedImageTag: \"1.1.0\"",
		"3 records to change")
}

func TestAPersonSteersARelease(t *testing.T) {
	t.Parallel()
	p := Prepare(t, rings)
	heard := listen(p)
	stop := p.Up()
	p.Write("hold-a", "")
	p.Write("fail-b", "")
	r := p.Release("registry.test/portal:1.1.0", "ring=canary soak:100ms", "ring=main parallelism:1", "* ")
	p.Succeed("release", "approve", r.Id, "--digest", r.PlanDigest)
	canary := p.Await(r.Waves[0].Members[0].ActionId, action.Running)
	p.Succeed("release", "pause", r.Id)
	p.Remove("hold-a")
	p.Await(canary.Id, action.Done)
	// A held member delays nothing else on its install.
	p.Approve(
		p.Ask(
			p.Person("support", access.Requester),
			&pb.CreateActionRequest{Deployment: "c", Kind: "Restart"},
			action.Awaiting,
		),
		action.Done,
	)
	stop()
	p.Up()
	Contains(t, release.Tally(p.AwaitRelease(r.Id, release.Paused).Waves...), "3 Queued, 1 Done")

	p.Succeed("release", "resume", r.Id)
	Contains(t, release.Tally(p.AwaitRelease(r.Id, release.Halted).Waves...), "2 Queued, 1 Done, 1 Failed")
	if notices := heard.await(t, "/hook", "release.failed"); len(notices) != 1 {
		t.Errorf("notices: %v", notices)
	}
	p.Write("hold-c", "")
	p.Succeed("release", "resume", r.Id)
	running := p.Await(r.Waves[1].Members[1].ActionId, action.Running)
	p.Succeed("release", "cancel", r.Id)
	p.Remove("hold-c")
	p.Await(running.Id, action.Done)
	Contains(t, p.Succeed("release", "show", r.Id), "cancelled by admin", "(1 Cancelled)")

	rejected := p.Release("registry.test/portal:1.2.0", "*")
	p.Succeed("release", "reject", rejected.Id)
	Contains(t, release.Tally(p.AwaitRelease(rejected.Id, release.Rejected).Waves...), "4 Rejected")
	output, _ := p.CLI(
		"release",
		"create",
		"registry.test/portal:1.3.0",
		"-r",
		"a typo",
		"--wave",
		"ring=canery",
		"--wave",
		"*",
	)
	Contains(t, output, "wave 1 (ring=canery) selects no install")
}

func TestAMemberWhosePlanChangedIsRefusedAlone(t *testing.T) {
	t.Parallel()
	p := Start(t, rings)
	r := p.Release("registry.test/portal:1.1.0", "ring=main tolerate:1", "*")
	p.Write("commands/another", "#!/bin/sh\n")
	p.SetRecords(strings.Replace(rings, "id: b,", "id: b, executor: {command: {name: another}},", 1))
	p.VoteRelease(p.Admin, r)
	Contains(t, p.AwaitRelease(r.Id, release.Done).Message, "3 Done, 1 Refused")
}

func TestAnApprovedActionWaitsForItsWindow(t *testing.T) {
	t.Parallel()
	p := Prepare(
		t,
		`[{id: a, labels: {ring: main}, maintenance: {timeZone: Europe/Berlin, windows: [{from: 4:00, to: 05:00}]}}, {id: b, labels: {ring: late}}, {id: c}]`,
	)
	// Berlin's clocks go forward in the night after this freeze.
	const freezes = "- {labels: {ring: main}, until: 2036-03-29T12:00:00Z, reason: an audit}\n- {labels: {ring: " +
		"late}, until: %s, reason: a sale}"
	p.Write("fleet/freezes.yaml", fmt.Sprintf(freezes, "2036-01-01T00:00:00+01:00"))
	p.Up()
	r := p.Release("registry.test/portal:1.1.0", "* parallelism:1")
	p.VoteRelease(p.Admin, r)
	members := r.Waves[0].Members
	p.Await(members[2].ActionId, action.Done)
	a := p.Await(members[0].ActionId, action.Queued)
	Contains(t, a.Message+a.NotBeforeTime.AsTime().String(), "waits until Sun 2036-03-30 04:00 CEST", "an audit",
		"2036-03-30 02:00:00 +0000 UTC")

	end := time.Now().Add(time.Second)
	p.Write("fleet/freezes.yaml", fmt.Sprintf(freezes, end.Format(time.RFC3339Nano)))
	if b := p.Await(members[1].ActionId, action.Done); b.StartTime.AsTime().Before(end) {
		t.Errorf("it started at %s, during its freeze", b.StartTime.AsTime())
	}

	for as, want := range map[client.Client]codes.Code{p.Person("second", access.Approver): codes.PermissionDenied, p.Admin: codes.InvalidArgument} {
		err := as.Post(t.Context(), "/v1/approvals/"+a.Id+":override", &pb.OverrideRequest{}, &pb.OverrideResponse{})
		if status.Code(err) != want {
			t.Errorf("an override: %v, want %s", err, want)
		}
	}
	p.Succeed("override", r.Id, "--reason", "a security fix")
	p.AwaitRelease(r.Id, release.Done)
	Contains(t, verified(t, p), "approval.override", "a security fix")
}

func TestABlockReachesAsFarAsItsAuthorsRole(t *testing.T) {
	t.Parallel()
	p := Start(t, rings)
	team := p.Person("team", access.Approver)
	p.Write(
		"access.yaml",
		strings.Replace(ReadFile(t, p.Dir.Access()), "role: approver", "role: approver\n    labels: {ring: canary}", 1),
	)
	roll := func(tag string, waves ...string) *pb.Release {
		r := p.Release("registry.test/portal:"+tag, waves...)
		p.VoteRelease(p.Admin, r)
		p.Await(r.Waves[0].Members[0].ActionId, action.Done)
		return r
	}
	revert := func(as client.Client, r *pb.Release) *pb.Release {
		response := &pb.RevertReleaseResponse{}
		Check(
			t,
			as.Post(t.Context(), "/v1/releases/"+r.Id+":revert", &pb.RevertReleaseRequest{Reason: "a test"}, response),
		)
		return p.AwaitRelease(response.Release.Id, release.Awaiting)
	}
	p.AwaitRelease(roll("1.0.0", "*").Id, release.Done)
	other := p.Routed("b", "1.1.0", action.Awaiting)
	revert(team, roll("1.1.0", "ring=canary"))
	p.Approve(other, action.Done)

	// The canary's way back from the next release is blocked now. The others still have theirs.
	next := roll("1.2.0", "*")
	p.AwaitRelease(next.Id, release.Done)
	Contains(t, release.Tally(revert(p.Admin, next).Waves...), "3 AwaitingApproval, 1 Refused")
	Contains(
		t,
		fmt.Sprint(
			team.Post(
				t.Context(),
				"/v1/blocks:lift",
				&pb.LiftBlockRequest{Image: next.Image, ImageTag: "1.2.0"},
				&pb.LiftBlockResponse{},
			),
		),
		"does not have the role",
	)
}

func TestTheRoutersCertificateSkipsNoSoakAndHidesNoDigest(t *testing.T) {
	t.Parallel()
	p := Start(t, rings)
	approver := pb.NewApprovalServiceClient(p.Dial(service.Router, service.Approver))
	r := p.Release("registry.test/portal:1.1.0", "ring=canary soak:1h", "*")
	p.VoteRelease(p.Admin, r)
	Eventually(t, "the soak holds the next wave", func() bool {
		_, err := approver.IssueGrant(t.Context(), &pb.IssueGrantRequest{Id: r.Waves[1].Members[0].ActionId})
		return strings.Contains(fmt.Sprint(err), "still soaking")
	})

	work := &pb.Work{
		ActionId:    "forged",
		Deployment:  "a",
		Kind:        "Roll",
		ImageTag:    "1.2.0",
		ImageDigest: "sha256:" + strings.Repeat("e", 64),
	}
	operator := pb.NewOperatorServiceClient(p.Dial(service.Router, service.Operator))
	planned := Must(operator.PlanRun(t.Context(), &pb.PlanRunRequest{Work: work}))(t)
	work.ImageDigest = ""
	_, err := approver.SubmitPlan(t.Context(), &pb.SubmitPlanRequest{Work: work, Plan: planned.Plan})
	Contains(t, fmt.Sprint(err), "named by digest")
}
