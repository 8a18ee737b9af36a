package router_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/config/access"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
)

const lifecycle = "executor: {command: {name: roll, lifecycle: true}}"

func askFor(p *Plane, request *pb.CreateActionRequest, state pb.ActionState) *pb.Action {
	p.T.Helper()
	return p.Ask(p.Person("support", access.Requester), request, state)
}

func TestACommandInstallsAndRetiresOnlyIfItSaysItCan(t *testing.T) {
	t.Parallel()
	p := Start(t, "- {id: new, pinnedImageTag: 1.0.0, silentAfter: 1ms, "+lifecycle+"}\n- {id: old}")
	install := &pb.CreateActionRequest{Deployment: "old", Kind: "Install", ImageTag: "1.0.0"}
	Contains(t, askFor(p, install, action.Refused).Message, "cannot do Install", "executor.command.lifecycle")

	install.Deployment = "new"
	Contains(t, p.Approve(askFor(p, install, action.Awaiting), action.Done).Message, "installed at")
	Contains(t, askFor(p, install, action.Refused).Message, "installed already")
	waiting := p.Routed("new", "1.1.0", action.Awaiting)
	retire := askFor(p, &pb.CreateActionRequest{Deployment: "new", Kind: "Retire", DeleteData: true}, action.Awaiting)
	Contains(t, retire.Plan.Steps[0].Command, "retire new\nand delete its data")
	p.Approve(retire, action.Done)
	Contains(t, p.Await(waiting.Id, action.Superseded).Message, "has retired")

	if d := p.Deployment("new"); d.Life != pb.Life_LIFE_RETIRED || d.Drifted || d.Silent || d.Running != nil {
		t.Errorf("it is shown as %v", d)
	}
	Contains(t, p.Announce("new", "1.0.0").Message, "retired")
	Contains(
		t,
		askFor(p, &pb.CreateActionRequest{Deployment: "new", Kind: "Restart"}, action.Refused).Message,
		"is retired",
	)
	if r := p.Release("registry.test/portal:1.2.0", "*"); release.Size(r) != 1 {
		t.Errorf("it has joined %v", r)
	}
	Contains(t, p.Succeed("audit", "report"), "Install", "Retire", "data-deleted")

	p.Approve(askFor(p, install, action.Awaiting), action.Done)
	if d := p.Deployment("new"); d.Life != pb.Life_LIFE_UNSPECIFIED || d.Previous != nil {
		t.Errorf("it has come back as %v", d)
	}
	if got := strings.Join(p.Runs(), ";"); got != "new Install 1.0.0;new Retire;new Install 1.0.0" {
		t.Errorf("the command ran for %q", got)
	}
}

func TestNeitherInstallNorRetireRunsOnOnePersonsWord(t *testing.T) {
	t.Parallel()
	p := Start(t, "- {id: a, "+lifecycle+"}\n- {id: b, "+lifecycle+"}")
	night := p.PersonWith("night", access.Approver, "breakGlass: true")
	for _, request := range []*pb.CreateActionRequest{{Kind: "Retire"}, {Kind: "Install", ImageTag: "1.0.0"}} {
		request.Deployment, request.Confirmation, request.Reason, request.BreakGlass = "a", "a", "an incident", true
		if err := night.Post(t.Context(), "/v1/actions", request, &pb.CreateActionResponse{}); err == nil {
			t.Errorf("the glass was broken for %s", request.Kind)
		}
	}
	output, _ := p.CLI("retire", "a", "--reason", "gone", "--confirm", "b")
	Contains(t, output, `confirmation must repeat "a"`)
	output, _ = p.CLI("retire", "-l", "*", "--reason", "gone", "--confirm", "all")
	Contains(t, output, "2 installs")
	output, _ = p.CLI("retire", "--wave", "* soak:1m", "--reason", "gone", "--confirm", "2 installs")
	Contains(t, output, "nothing to soak")
	if len(p.Runs()) > 0 {
		t.Errorf("the command ran for %q", p.Runs())
	}
}

func TestAnOwnersLimitsMustNameInstallAndRetire(t *testing.T) {
	t.Parallel()
	p := Start(t, "- {id: a, "+lifecycle+"}")
	install := &pb.CreateActionRequest{Deployment: "a", Kind: "Install", ImageTag: "1.0.0"}
	p.Write("limits.yaml", "{}")
	Contains(t, askFor(p, install, action.Refused).Message, "does not allow Install")
	p.Write("limits.yaml", "actions: [install]")
	p.Approve(askFor(p, install, action.Awaiting), action.Done)
	Contains(
		t,
		askFor(p, &pb.CreateActionRequest{Deployment: "a", Kind: "Retire"}, action.Refused).Message,
		"does not allow Retire",
	)
}

func TestRemovingTheRecordOfAnInstallThatRunsIsWarnedAbout(t *testing.T) {
	t.Parallel()
	records := "- {id: runs, " + lifecycle + "}\n- {id: left, " + lifecycle + "}"
	p := Prepare(t, records)
	p.Config.RecordGrace = 100 * time.Millisecond
	p.Up()
	for _, request := range []*pb.CreateActionRequest{
		{Deployment: "runs", Kind: "Install", ImageTag: "1.0.0"},
		{Deployment: "left", Kind: "Install", ImageTag: "1.0.0"},
		{Deployment: "left", Kind: "Retire"},
	} {
		p.Approve(askFor(p, request, action.Awaiting), action.Done)
	}
	p.SetRecords("- {id: other}")
	Eventually(t, "it is warned about", func() bool { return slices.Equal(p.Status().Orphans, []string{"runs"}) })
	Contains(t, p.Succeed("status"), "the record of runs was removed while it ran")
	Contains(
		t,
		p.Succeed("validate", "--against", string(Prepare(t, records).Dir)),
		"Added: other",
		"Removed: left, runs",
		"Retire it first",
	)
	p.SetRecords(records)
	Eventually(t, "the warning has gone", func() bool { return len(p.Status().Orphans) == 0 })
}

func TestAPinThatIsBehindIsToldFromDrift(t *testing.T) {
	t.Parallel()
	p := Start(t, "- {id: a, pinnedImageTag: 1.0.0}")
	p.Approve(
		askFor(p, &pb.CreateActionRequest{Deployment: "a", Kind: "Roll", ImageTag: "1.1.0"}, action.Awaiting),
		action.Done,
	)
	Contains(t, p.Succeed("installs", "-l", "@flag=pin-behind"), "pin-behind")
	if d := p.Deployment("a"); !d.PinBehind || !d.Drifted {
		t.Errorf("it is shown as %v", d)
	}
	p.SetRecords("- {id: a, pinnedImageTag: 1.2.0}")
	if d := p.Deployment("a"); d.PinBehind || !d.Drifted {
		t.Errorf("with a pin that is ahead, it is shown as %v", d)
	}
}

func TestALayerTakesEffectWhenItIsSaved(t *testing.T) {
	t.Parallel()
	p := Start(t, "- {id: a, labels: {tier: gold}}\n- {id: b}")
	p.Write("layers.yaml", "layers: [{select: tier=gold, hold: the audit is on}]")
	Eventually(t, "the layer is in force", func() bool { return p.Deployment("a").Hold != "" })
	Contains(
		t,
		p.Succeed("installs", "a", "--explain"),
		"the audit is on",
		"layers.yaml:1 (tier=gold)",
		"defaults.yaml:1",
	)
	elsewhere := p.PersonWith("support", access.Requester, "labels: {tier: silver}")
	err := elsewhere.Get(t.Context(), "/v1/deployments/a/settings", nil, &pb.ExplainDeploymentResponse{})
	if status.Code(err) != codes.PermissionDenied {
		t.Errorf("somebody who does not cover it got %v", err)
	}
	p.Remove("layers.yaml")
	Eventually(t, "the layer has gone", func() bool { return p.Deployment("a").Hold == "" })
}
