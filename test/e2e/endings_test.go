package e2e

import (
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/config/access"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/internal/web/client"
)

// These tests hold releases to invariant 7: endings are true.

const rings = "[{id: a, labels: {ring: canary}}, {id: b, labels: {ring: canary}}, {id: c, labels: {ring: main}}]"

// release rolls a tag over the waves, and waits until it is done.
func (p *plane) release(tag string, waves ...string) *pb.Release {
	p.T.Helper()
	r := p.Release("registry.test/portal:"+tag, waves...)
	p.VoteRelease(p.Admin, r)
	return p.AwaitRelease(r.Id, release.Done)
}

func (p *plane) askRevert(as client.Client, r *pb.Release) (*pb.Release, error) {
	response := &pb.RevertReleaseResponse{}
	err := as.Post(p.T.Context(), "/v1/releases/"+r.Id+":revert", &pb.RevertReleaseRequest{Reason: "a test"}, response)
	return response.Release, err
}

// revert asks for a revert as a second person, and waits until it can be approved.
func (p *plane) revert(r *pb.Release) *pb.Release {
	p.T.Helper()
	return p.AwaitRelease(Must(p.askRevert(p.Person("night", access.Approver), r))(p.T).Id, release.Awaiting)
}

func (p *plane) editAccess(old, replacement string) {
	p.Write("access.yaml", strings.Replace(ReadFile(p.T, p.Dir.Access()), old, replacement, 1))
}

// releaseSays waits until a release's message holds a text.
func (p *plane) releaseSays(r *pb.Release, text string) {
	p.T.Helper()
	Eventually(p.T, "the release says "+text, func() bool {
		found := &pb.GetReleaseResponse{}
		_ = p.Admin.Get(p.T.Context(), "/v1/releases/"+r.Id, nil, found)
		return strings.Contains(found.Release.GetMessage(), text)
	})
}

func TestAMemberRefusedAfterApprovalCountsAgainstItsWave(t *testing.T) {
	p := startCommands(t, rings)
	r := p.Release("registry.test/portal:1.1.0", "ring=canary", "*")
	p.Write("commands/another", "#!/bin/sh\n")
	p.SetRecords(strings.Replace(rings, "id: b,", "id: b, executor: {command: {name: another}},", 1))
	Contains(t, p.wantExit(5, "release", "approve", r.Id, "--yes", "--wait"), "halted", "tolerates none")
	if slices.Contains(p.Runs(), "c Roll 1.1.0") {
		t.Error("the next wave rolled")
	}
	p.Succeed("release", "resume", r.Id)
	Contains(t, p.wantExit(5, "release", "watch", r.Id), "is incomplete", "1 not rolled: b")
	Contains(t, p.page("/releases")+p.page("/releases/"+r.Id), `class="pill incomplete"`, `class="status incomplete"`)
}

func TestAReleaseSaysWhomItDidNotRoll(t *testing.T) {
	p := startCommands(t, "[{id: a}, {id: unplanned, executor: {command: {name: missing}}}]")
	notices, _ := p.listen("events: [done]")
	Contains(t, p.wantExit(5, "release", "watch", p.release("1.1.0", "*").Id), "1 not rolled: unplanned")
	Contains(t, <-notices, "incomplete", "1 not rolled: unplanned")
	Contains(t, p.wantExit(0, "release", "watch", p.release("1.2.0", "* tolerate:1").Id), "1 not rolled: unplanned")
}

func TestARevertFailsWhileAMemberRunsTheBlockedImage(t *testing.T) {
	p := startCommands(t, rings)
	p.release("1.0.0", "ring=canary") // Nothing is known of c before the bad release.
	bad := p.release("2.0.0", "*")
	p.Write("fail-b", "")
	revert := p.revert(bad)
	Contains(t, p.wantExit(5, "release", "approve", revert.Id, "--yes", "--wait"),
		"2 members may still run the blocked 2.0.0: b, c")
	for id, want := range map[string]bool{"a": false, "b": true, "c": true} {
		if flagged := strings.Contains(p.wantExit(0, "deployments", id), "blocked"); flagged != want {
			t.Errorf("%s is flagged: %t", id, flagged)
		}
	}
	Contains(t, p.page("/"), "<b>2</b>on a blocked image")

	// A revert that failed can be tried again.
	p.Remove("fail-b")
	p.roll("c", "1.0.0", action.Done)
	Contains(t, p.wantExit(0, "release", "approve", p.revert(bad).Id, "--yes", "--wait"), "finished: 1 Done")
}

func TestARevertAlsoTakesBackTheCanariesOfAnEarlierRelease(t *testing.T) {
	p := startCommands(t, rings)
	p.release("9.0.0", "*")
	p.release("9.1.0", "ring=canary")
	p.wantExit(0, "release", "approve", p.revert(p.release("9.1.0", "*")).Id, "--yes", "--wait")
	for _, id := range []string{"a", "b", "c"} {
		if running := p.Deployment(id).Running.GetTag(); running != "9.0.0" {
			t.Errorf("%s runs %s", id, running)
		}
	}
}

func TestAWaitingRevertSparesALaterHotfix(t *testing.T) {
	p := startCommands(t, rings)
	p.release("good", "*")
	revert := p.revert(p.release("bad", "*"))
	p.roll("a", "hotfix", action.Done)
	p.wantExit(0, "release", "approve", revert.Id, "--yes", "--wait")
	if a, b := p.Deployment("a").Running.GetTag(), p.Deployment("b").Running.GetTag(); a != "hotfix" || b != "good" {
		t.Errorf("a runs %s, and b %s", a, b)
	}
}

func TestAReleaseIsRevertedOnceAndSaysSo(t *testing.T) {
	p := startCommands(t, rings)
	p.release("1.0.0", "*")
	bad := p.release("2.0.0", "*")
	revert := p.revert(bad)
	Contains(t, p.wantExit(5, "release", "revert", bad.Id, "--reason", "again"), "already been reverted by "+revert.Id)
	Contains(t, p.wantExit(0, "release", "show", bad.Id), "Reverted by:", revert.Id)
}

func TestARefusedRevertChangesNothing(t *testing.T) {
	p := startCommands(t, rings)
	p.release("1.0.0", "*")
	limited := p.Person("team", access.Approver)
	p.editAccess("role: approver", "role: approver\n    labels: {ring: main}")
	r := p.Release("registry.test/portal:2.0.0", "ring=canary soak:1h", "*")
	p.VoteRelease(p.Admin, r)
	p.releaseSays(r, "wave 1 has ended")
	if _, err := p.askRevert(limited, r); status.Code(err) != codes.PermissionDenied {
		t.Fatalf("the revert got %v", err)
	}
	if shown := p.wantExit(0, "release", "show", r.Id) + p.wantExit(0, "blocks"); strings.Contains(shown, "team") {
		t.Errorf("it left a mark:\n%s", shown)
	}
}

func TestAReleaseSaysWhenAFreezeHoldsIt(t *testing.T) {
	p := startCommands(t, rings)
	p.Write("fleet/freezes.yaml", "{labels: {ring: main}, until: 2099-01-01T00:00:00Z, reason: an audit}")
	p.SetRecords(rings)
	r := p.Release("registry.test/portal:1.1.0", "*")
	p.VoteRelease(p.Admin, r)
	p.releaseSays(r, "an audit")
	Contains(t, p.wantExit(0, "release", "list"), " held ")
	Contains(t, p.page("/releases/"+r.Id), `class="pill held"`, "2099-01-01")
	p.Remove("fleet/freezes.yaml")
	p.AwaitRelease(r.Id, release.Done)
}

func TestAReleaseWhoseApproverLostTheRoleIsApprovedAgain(t *testing.T) {
	p := startCommands(t, rings)
	p.Write("hold-a", "")
	r := p.Release("registry.test/portal:1.1.0", "ring=canary", "*")
	p.VoteRelease(p.Person("leaver", access.Approver), r)
	p.Await(r.Waves[0].Members[0].ActionId, action.Running)
	p.Await(r.Waves[0].Members[1].ActionId, action.Done)
	p.editAccess("role: approver", "role: viewer")
	// b is among the installs until the approver has heard that it is done, and it needs no vote either way.
	Contains(t, p.AwaitRelease(r.Id, release.Awaiting).Message, "no longer holds", "for 1 of ", " installs: c")
	p.Remove("hold-a")
	Contains(t, p.wantExit(0, "release", "approve", r.Id, "--digest", r.PlanDigest, "--wait"), "finished: 3 Done")
}

func TestLoweringAQuorumReleasesAWaitingRelease(t *testing.T) {
	p := startCommands(t, "[{id: a}, {id: b, approval: {quorum: 2}}]")
	r := p.Release("registry.test/portal:1.1.0", "*")
	Contains(t, p.VoteRelease(p.Admin, r), "for 1 of 2 installs: b")
	p.SetRecords("[{id: a}, {id: b}]")
	p.AwaitRelease(r.Id, release.Done)
}

func TestResumingGoesPastWhatFailedDuringThePause(t *testing.T) {
	p := startCommands(t, rings)
	p.Write("hold-a", "")
	p.Write("fail-a", "")
	r := p.Release("registry.test/portal:1.1.0", "ring=canary parallelism:1", "*")
	p.VoteRelease(p.Admin, r)
	canary := p.Await(r.Waves[0].Members[0].ActionId, action.Running)
	p.Succeed("release", "pause", r.Id)
	p.Remove("hold-a")
	p.Await(canary.Id, action.Failed)
	resumed := p.Succeed("release", "resume", r.Id)
	Contains(t, resumed+p.AwaitRelease(r.Id, release.Done).Message, "past 1 failure", "1 not rolled: a")
}
