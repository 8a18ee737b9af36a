package cli_test

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/cli"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/wire"
)

// expect runs a command against p, and returns its output after checking the exit code.
func expect(t *testing.T, p *Plane, code int, args ...string) string {
	t.Helper()
	var out, errOut strings.Builder
	got := cli.Run(t.Context(), append([]string{"--dir", string(p.Dir)}, args...), strings.NewReader(""), &out, &errOut)
	if got != code {
		t.Fatalf("%q exited with %d, want %d:\n%s%s", args, got, code, &out, &errOut)
	}
	if code != 0 {
		return errOut.String()
	}
	return out.String()
}

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	m.Run()
}

func TestAPersonsDayAtTheTerminal(t *testing.T) {
	p := Start(t, "{id: harbour, labels: {ring: canary}}")
	Contains(t, expect(t, p, 0, "deployments", "-l", "ring=canary"), "harbour")
	Contains(t, expect(t, p, 2, "roll", "harbour", "1.1.0", "--reason", "a fix"), "--confirm harbour")

	Contains(t, expect(t, p, 2, "roll", "harbour"), "roll INSTALL TAG")
	Contains(t, expect(t, p, 0, "deployments", "harbour"), "Executor:")
	Contains(t, expect(t, p, 5, "release", "create", "portal:1.1.0", "-r", "a fix", "--wave", "*"),
		"no record has the image portal")
	shown := expect(
		t,
		p,
		0,
		"roll",
		"harbour",
		"1.1.0",
		"--confirm",
		"harbour",
		"--reason",
		"a fix\x1b[2J\nApproved by: nobody",
	)
	Contains(t, shown, `a fix\x1b[2J\nApproved by`, "roll harbour to registry.test/portal:1.1.0")
	var list struct {
		Actions []struct{ ID, PlanDigest string }
	}
	Check(t, json.Unmarshal([]byte(expect(t, p, 0, "actions", "-o", "json")), &list))
	id := list.Actions[0].ID
	digest := list.Actions[0].PlanDigest
	Contains(t, expect(t, p, 0, "__complete", "approve", ""), id)

	Contains(t, expect(t, p, 3, "approve", id, "--yes"), "someone else must approve")
	t.Setenv("FLEETLANE_TOKEN", expect(t, p, 0, "token", "create", "reviewer", "--role", "approver"))
	expect(t, p, 2, "approve", id)
	expect(t, p, 5, "approve", id, "--digest", "sha256:other")
	Contains(t, expect(t, p, 0, "approve", id, "--digest", digest, "--wait"), "working on registry.test/portal", "Done")

	expect(t, p, 0, "reject", p.Routed("harbour", "1.2.0", action.Awaiting).Id)
	cancelled := p.Routed("harbour", "1.3.0", action.Awaiting).Id
	expect(t, p, 0, "cancel", cancelled)
	expect(t, p, 5, "watch", cancelled)
	expect(t, p, 4, "actions", "show", "../deployments")
	Contains(t, expect(t, p, 0, "deliveries"), "accepted")
}

func TestCommandsThatNeedNoControlPlane(t *testing.T) {
	p := Prepare(t, "{id: harbour, announcementKeySecret: harbour}")
	p.Write("keys/harbour", "do-not-print")
	Contains(t, expect(t, p, 0, "validate"), "1 records")
	rendered := expect(t, p, 0, "render", "harbour")
	Contains(t, rendered, "SelfUpdate__Registry=registry.test", "keys/harbour")
	if strings.Contains(rendered, "do-not-print") {
		t.Error(rendered)
	}
	p.Write("fleet/records.yaml", "id: harbour\nupdatePolicy: Sometimes")
	Contains(t, expect(t, p, 1, "validate", p.Dir.Fleet()), "records.yaml:2")
	expect(t, p, 2, "token", "forge")
}

func TestAKeysLife(t *testing.T) {
	p := Start(t, "{id: harbour, announcementKeySecret: harbour}")
	shown := expect(t, p, 0, "key", "list")
	shown += expect(t, p, 0, "key", "generate", "harbour")
	shown += expect(t, p, 1, "key", "generate", "harbour")
	first := Must(p.Dir.Keys().Get("harbour"))(t)
	shown += expect(t, p, 0, "key", "rotate", "harbour")
	shown += expect(t, p, 5, "key", "rotate", "harbour")
	shown += expect(t, p, 0, "key", "list", "--live")
	second := Must(p.Dir.Keys().Get("harbour"))(t)
	Contains(t, shown, "missing", second.Fingerprint()+"  "+first.Fingerprint())
	if strings.Contains(shown, string(first)) || strings.Contains(shown, string(second)) {
		t.Errorf("a value was shown:\n%s", shown)
	}

	outcome := p.Deliver(wire.TargetBuilds, "harbour.previous", Available("harbour", "1.1.0").Encode())
	p.Await(outcome.ActionId, action.Awaiting)
	Contains(t, expect(t, p, 0, "key", "revoke", "harbour", "--previous"), "Cancelled actions: "+outcome.ActionId,
		outcome.DeliveryId)
	p.Await(outcome.ActionId, action.Cancelled)
	p.Write("keys/harbour.previous", string(first)) // As a mount that lags would show it.
	status, _ := p.Hook(wire.TargetBuilds, "harbour.previous", Available("harbour", "1.1.0").Encode())
	if status != http.StatusUnauthorized {
		t.Errorf("a revoked value got %d", status)
	}

	for i, step := range []string{"prepare", "activate", "retire"} {
		expect(t, p, 0, "key", "grant", step)
		outcome := p.Deliver(wire.TargetBuilds, "harbour", Available("harbour", fmt.Sprintf("2.%d.0", i)).Encode())
		p.Approve(p.Await(outcome.ActionId, action.Awaiting), action.Done)
	}
	if trusted := Must(p.Dir.GrantPublicKeys().Read())(t); len(trusted) != 1 {
		t.Errorf("%d grant keys are trusted", len(trusted))
	}
}

func TestDeploymentsCanBeListedWithoutALabelsValue(t *testing.T) {
	p := Start(t, "[{id: harbour, labels: {ring: canary}}, {id: meadow, labels: {ring: main}}]")
	listed := p.Succeed("deployments", "-l", "ring!=canary")
	if strings.Contains(listed, "harbour") || !strings.Contains(listed, "meadow") {
		t.Errorf("it lists\n%s", listed)
	}
}

func TestValidateNamesTheRecordsThatCannotBeRolled(t *testing.T) {
	p := Prepare(t, "{id: harbour}")
	p.Write("fleet/defaults.yaml", "image: registry.test/portal")
	Contains(t, p.Succeed("validate"), "cannot be rolled: harbour.", "Valid: 1 records")
}

func TestARestartInWavesCanBeFollowed(t *testing.T) {
	p := Start(t, "[{id: harbour}, {id: meadow}]")
	t.Setenv(
		"FLEETLANE_TOKEN",
		strings.TrimSpace(p.Succeed("token", "create", "night", "--role", "requester", "--break-glass")),
	)
	Contains(t, p.Succeed("restart", "-l", "*", "--break-glass", "--reason", "stuck", "--wait"), "finished: 2 Done")
}

func TestAnInstancesSecretThatCannotBeReadCostsNoKey(t *testing.T) {
	p := Prepare(t, "{id: harbour}")
	p.Write("kubeconfig", "clusters: [")
	t.Setenv("KUBECONFIG", p.Dir.Path("kubeconfig"))
	expect(t, p, 1, "key", "generate", "harbour", "--instance-secret", "portal/agent")
	if key := Must(p.Dir.Keys().All(t.Context()))(t)["harbour"]; key != "" {
		t.Errorf("the key %s was minted", key)
	}
}

func TestAViewerCannotBeGivenBreakGlass(t *testing.T) {
	p := Prepare(t, "{id: harbour}")
	Contains(t, expect(t, p, 2, "token", "create", "night", "--role", "viewer", "--break-glass"), "requester or more")
}

func TestTheCommandsForActionsTakeAReleasesIDToo(t *testing.T) {
	p := Start(t, "{id: harbour}")
	for i, c := range []struct {
		command []string
		state   pb.ReleaseState
	}{
		{[]string{"reject"}, release.Rejected},
		{[]string{"cancel"}, release.Cancelled},
		{[]string{"approve", "--yes"}, release.Done},
	} {
		r := p.Release(fmt.Sprintf("registry.test/portal:1.%d.0", i), "*")
		Contains(t, expect(t, p, 0, append(c.command, r.Id)...), "Release "+r.Id)
		p.AwaitRelease(r.Id, c.state)
		if c.state == release.Done {
			Contains(t, expect(t, p, 0, "watch", r.Id), "finished: 1 Done")
		}
	}
}

func TestInstallsAnswersToItsReleasedNames(t *testing.T) {
	p := Start(t, "{id: harbour}")
	for _, name := range []string{"installs", "deployments", "deployment"} {
		Contains(t, expect(t, p, 0, name), "harbour")
		Contains(t, expect(t, p, 0, name, "show", "harbour"), "registry.test/portal")
	}
	a := p.Routed("harbour", "1.1.0", action.Awaiting)
	for _, flag := range []string{"--install", "--deployment"} {
		Contains(t, expect(t, p, 0, "actions", flag, "harbour"), a.Id)
		expect(t, p, 0, "audit", "report", flag, "harbour")
	}
}
