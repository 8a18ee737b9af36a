package e2e

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/tidwall/gjson"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/test/peer"
)

// vault is a vendor, and the site of its install vault, which has a registry of its own and which only files reach.
type vault struct {
	*maker
	own        *peer.Registry
	cluster    peer.Namespace
	dir        string
	invitation string
}

func startVault(t *testing.T, settings, others string) *vault {
	v := &vault{maker: startMaker(t), own: peer.StartRegistry(t), dir: t.TempDir()}
	v.cluster = v.ns.Namespace(t)
	v.invitation = v.wantExit(0, "operator", "invite", "operator-vault", "--offline")
	v.setRecords(settings, others)
	return v
}

func (v *vault) setRecords(settings, others string) {
	v.SetRecords(fmt.Sprintf(`
- {id: vault, product: %s, labels: {site: vault}, %s executor: {operator: operator-vault, settle: 0s, helm: {namespace: %s,
    release: portal, set: {web.repository: "{repository:web}", worker.repository: "{repository:worker}"}}}}
%s`, v.product, settings, v.cluster.Name, others))
}

func (v *vault) file(name string) string { return filepath.Join(v.dir, name) }

// siteEnv lacks the password of the vendor's registry.
func (v *vault) siteEnv() []string {
	return []string{"KUBECONFIG=" + v.cluster.Kubeconfig, "DOCKER_CONFIG=" + v.own.Keychain,
		"FLEETLANE_INVITE=" + v.invitation, "FLEETLANE_DIR=" + v.file("site")}
}

func (v *vault) onSite(exit int, args ...string) string {
	v.T.Helper()
	output, code := peer.Exec(v.T, v.siteEnv(), append([]string{fleetlane(v.T), "bundle"}, args...)...)
	if code != exit {
		v.T.Fatalf("%q exits with %d, want %d:\n%s", args, code, exit, output)
	}
	return output
}

func (v *vault) applying(name string) []string {
	return []string{"apply", v.file(name), "--registry", v.own.Host + "/acme", "--receipt", v.file("receipt"), "--yes"}
}

func (v *vault) receive() { v.wantExit(0, "bundle", "receive", v.file("receipt")) }

// handOver approves an action, and writes its bundle under the name of its tag, or else of its kind.
func (v *vault) handOver(kind, tag string, flags ...string) *pb.Action {
	v.T.Helper()
	request := &pb.CreateActionRequest{Deployment: "vault", Kind: kind, ImageTag: tag}
	a := v.Ask(v.Person("support", access.Requester), request, action.Awaiting)
	file := v.file(cmp.Or(tag, kind))
	Contains(v.T, v.wantExit(5, "bundle", "create", a.Id, file), "cannot be handed over")
	Check(v.T, v.Vote(v.Admin, a))
	v.AwaitMessage(a.Id, "is ready for its bundle")
	v.wantExit(0, append([]string{"bundle", "create", a.Id, file}, flags...)...)
	return v.Await(a.Id, action.Running)
}

func (v *vault) install(tag string) {
	v.T.Helper()
	a := v.handOver("Install", tag)
	v.onSite(0, v.applying(tag)...)
	v.receive()
	v.Await(a.Id, action.Done)
}

func TestASiteTakesOnlyItsOwnWholeBundlesInOrder(t *testing.T) {
	once(t)
	v := startVault(t, "", "")
	install := v.handOver("Install", "1.8.0")
	Contains(t, install.Message, "handed over to operator-vault")
	Contains(t, v.wantExit(0, "bundle", "list"), install.Id)
	v.restartWith(service.Router)

	peer.Require(t, "crane", "tar")
	unpacked := t.TempDir()
	peer.Succeed(t, nil, "tar", "-C", unpacked, "-xf", v.file("1.8.0"))
	peer.Succeed(t, v.env, "crane", "push", "--index", unpacked, v.registry.Host+"/unpacked:all")

	whole := []byte(ReadFile(t, v.file("1.8.0")))
	for want, content := range map[string][]byte{
		"cut short":                  whole[:len(whole)/2],
		"not those that were handed": bytes.Replace(whole, []byte("/web:3.8\""), []byte("/web:3.9\""), 1),
		"not the one that was appro": bytes.ReplaceAll(whole, []byte("{tag:worker}"), []byte("{tag:Worker}")),
	} {
		Check(t, os.WriteFile(v.file("bad"), content, 0o600))
		Contains(t, v.onSite(5, v.applying("bad")...), want)
	}
	stranger := *v
	stranger.dir = t.TempDir()
	stranger.invitation = v.wantExit(0, "operator", "invite", "operator-other", "--offline")
	Contains(
		t,
		stranger.onSite(5, "apply", v.file("1.8.0"), "--registry", v.own.Host+"/acme"),
		`is for "operator-vault"`,
	)
	stranger.dir = v.dir
	Contains(t, stranger.onSite(1, "receipt", v.file("receipt")), "this directory is that of operator-vault")
	Check(
		t,
		os.WriteFile(v.file("site/limits.yaml"), []byte("repositories: [elsewhere.test/*]\nactions: [Install]"), 0o600),
	)
	Contains(t, v.onSite(5, v.applying("1.8.0")...), "limits.yaml")
	Check(t, os.WriteFile(v.file("site/limits.yaml"), []byte("actions: [Install]"), 0o600))
	if repositories := v.own.Repositories(); len(repositories) > 0 {
		t.Errorf("a refused bundle has written %q", repositories)
	}

	Contains(t, v.onSite(2, v.applying("1.8.0")[:6]...), `create Deployment "web"`, "pass --yes")
	v.onSite(0, v.applying("1.8.0")...)
	Contains(t, v.cluster.Image(web), v.own.Host+"/acme/web:3.8")
	Contains(t, v.onSite(5, v.applying("1.8.0")...), "applied already")
	if d := v.Deployment("vault"); d.Running != nil {
		t.Errorf("before the receipt, it is shown to run %v", d.Running)
	}
	v.receive()
	Contains(t, v.Await(install.Id, action.Done).Message, "receipt")
	Contains(t, v.wantExit(5, "bundle", "receive", v.file("receipt")), "received already")
	Eventually(t, "it shows its last known version", func() bool {
		d := v.Deployment("vault")
		return d.Running.GetTag() == "1.8.0" && d.ObserveTime != nil &&
			strings.Contains(d.ObserveProblem, "last receipt")
	})

	skipping := &pb.CreateActionRequest{Deployment: "vault", Kind: "Roll", ImageTag: "3.0.0"}
	Contains(t, v.Ask(v.Admin, skipping, action.Refused).Message, "would skip a required stop")
	expired := v.handOver("Roll", "2.0.0", "--expires", "1ms")
	Contains(t, v.onSite(5, v.applying("2.0.0")...), "expired")
	v.onSite(0, "receipt", v.file("receipt"))
	v.receive()
	Contains(t, v.Await(expired.Id, action.Refused).Message, "expired before it was applied")

	// Somebody changes the install beside Fleetlane, and then the site's command is killed in mid-run.
	upgrade := v.handOver("Roll", "2.0.0", "--thin")
	running := v.cluster.Image(web)
	v.cluster.Kubectl("set", "image", web, "web="+v.own.Host+"/acme/web:hotfix")
	Contains(t, v.onSite(5, v.applying("2.0.0")...), "approved for an install on 1.8.0")
	v.cluster.Kubectl("set", "image", web, "web="+running)
	letPodsRun := v.cluster.Hold()
	applying := peer.Run(t, v.siteEnv(), append([]string{fleetlane(t), "bundle"}, v.applying("2.0.0")...)...)
	applying.Await(t, func() bool { return strings.Contains(v.cluster.Image(web), "web:4.0") })
	applying.Kill()
	letPodsRun()
	Contains(t, v.onSite(0, v.applying("2.0.0")...), "which was interrupted")
	older := ReadFile(t, v.file("receipt"))

	v.onSite(0, "back", "vault", "--yes", "--receipt", v.file("receipt"))
	Contains(t, v.onSite(5, "back", "vault", "--yes"), "nothing to go back to")
	v.receive()
	v.Await(upgrade.Id, action.Done)
	if d := v.Deployment("vault"); d.Running.GetTag() != "1.8.0" || d.OutsideChange == "" {
		t.Errorf("after the site has gone back, it is shown as %v", d)
	}
	Check(t, os.WriteFile(v.file("receipt"), []byte(older), 0o600))
	v.wantExit(5, "bundle", "receive", v.file("receipt"))
}

func TestAReleaseGoesOnWithoutASiteAndARevertSaysWhatIsOut(t *testing.T) {
	v := startVault(t, "", "")
	others := v.record("canary", v.deploy(), "operator", "labels: {ring: canary}") +
		v.record("last", v.deploy(), "operator", "labels: {ring: last}")
	v.setRecords("", others)
	v.install("1.8.0")
	v.awaitRunning("canary", "1.8.0")
	v.awaitRunning("last", "1.8.0")

	r := v.Release(v.product+":2.0.0", "ring=canary", "site=vault", "ring=last")
	v.VoteRelease(v.Admin, r)
	done := v.AwaitRelease(r.Id, release.Done)
	Contains(t, done.Message, "1 left to their sites: vault")
	member := r.Waves[1].Members[0].ActionId
	limited := v.PersonWith("elsewhere", access.Approver, "labels: {ring: last}")
	request := &pb.CreateBundleRequest{ActionIds: []string{member}, ContentsDigest: "sha256:" + strings.Repeat("0", 64)}
	Contains(
		t,
		fmt.Sprint(limited.Post(t.Context(), "/v1/bundles", request, &pb.CreateBundleResponse{})),
		"PermissionDenied",
	)
	v.wantExit(0, "bundle", "create", r.Id, v.file("2.0.0"))
	if bundle := ReadFile(t, v.file("2.0.0")); strings.Contains(bundle, "canary") {
		t.Error("the bundle tells of another install")
	}

	v.setRecords("hold: for the audit,", others)
	Eventually(t, "it is on hold", func() bool { return v.Deployment("vault").Hold != "" })
	Contains(t, v.wantExit(5, "bundle", "create", member, v.file("again")), "for the audit")
	v.setRecords("", others)

	Contains(
		t,
		v.wantExit(0, "release", "revert", r.Id, "--reason", "bad"),
		"a bundle that takes vault to 2.0.0 is out",
	)
	Contains(t, v.wantExit(0, "blocks"), "Tell the people at operator-vault")
	v.wantExit(5, "bundle", "create", member, v.file("again"))
	v.CLI("cancel", member, "--reason", "bad")
	Contains(t, v.Await(member, action.Failed).Message, "outcome unknown")

	v.onSite(0, v.applying("2.0.0")...)
	sent := &pb.ReceiveReceiptRequest{Receipt: []byte(ReadFile(t, v.file("receipt")))}
	Contains(
		t,
		fmt.Sprint(limited.Post(t.Context(), "/v1/receipts", sent, &pb.ReceiveReceiptResponse{})),
		"PermissionDenied",
	)
	v.receive()
	Contains(t, v.Await(member, action.Failed).Message, "has since reported it done")
	Eventually(t, "it is flagged", func() bool { return v.Deployment("vault").Blocked })

	v.onSite(0, "receipt", v.file("receipt"))
	v.wantExit(0, "operator", "revoke", "operator-vault")
	Contains(t, v.wantExit(5, "bundle", "receive", v.file("receipt")), "it was revoked")
}

func TestASitesOwnerAsksForSignaturesAndAFailureGoesBack(t *testing.T) {
	once(t)
	v := startVault(t, "rollback: auto,", "")
	v.install("1.8.0")
	person, vendor := v.newSigner("first", "ed25519"), v.registry.Cosign()
	Check(t, os.CopyFS(v.file("site"), fstest.MapFS{
		"allowed_signers":   {Data: []byte(person.allowed())},
		"verify/vendor.pub": {Data: []byte(vendor.Public)},
		"limits.yaml": {
			Data: []byte("{signers: {file: allowed_signers, quorum: 1}, verify: {cosignKey: vendor}}"),
		},
	}))
	v.registry.PushPlatforms("web:4.1-broken", "amd64", "arm64")
	v.push(0, "2.1.0", "5.0.0", "4.1-broken", "0.7")
	unsigned := v.handOver("Roll", "2.1.0")
	Contains(t, v.onSite(5, v.applying("2.1.0")...), "approve with --ssh-key")
	v.CLI("cancel", unsigned.Id)
	v.Await(unsigned.Id, action.Failed)

	request := &pb.CreateActionRequest{Deployment: "vault", Kind: "Roll", ImageTag: "2.1.0"}
	a := v.Ask(v.Person("support", access.Requester), request, action.Awaiting)
	person.run(nil, "approve", a.Id, "--yes", "--ssh-key", person.key)
	v.AwaitMessage(a.Id, "is ready for its bundle")
	v.wantExit(0, "bundle", "create", a.Id, v.file("2.1.0"))
	Contains(t, v.onSite(5, v.applying("2.1.0")...), "is not signed with the key vendor")

	shown := gjson.Parse(v.wantExit(0, "version", "show", v.product+":2.1.0", "-o", "json"))
	vendor.Sign(v.product+"@"+shown.Get("digest").Str, true)
	vendor.Sign(shown.Get("images.web").Str, true)
	vendor.Sign(shown.Get("images.worker").Str, false)
	vendor.Sign(shown.Get("chart").Str, false)
	v.wantExit(0, "bundle", "create", a.Id, v.file("2.1.0"), "--platform", "linux/arm64")
	applying := peer.Run(t, v.siteEnv(), append([]string{fleetlane(t), "bundle"}, v.applying("2.1.0")...)...)
	applying.Await(t, func() bool { return strings.Contains(v.cluster.Image(web), "broken") })
	v.cluster.PassDeadline(web)
	Eventually(t, "it has ended", applying.Exited)
	Contains(t, applying.Output(), "rolled back", "Wrote the receipt")
	if receipt := ReadFile(t, v.file("receipt")); strings.Contains(receipt, `"message"`) {
		t.Errorf("the receipt says too much: %s", receipt)
	}
	v.receive()
	if !v.Await(a.Id, action.Failed).RolledBack || v.Deployment("vault").Running.GetTag() != "1.8.0" {
		t.Errorf("it is shown as %v", v.Deployment("vault"))
	}
}

func TestABundleForTheRightPlatformCorrectsOneForTheWrong(t *testing.T) {
	once(t)
	peer.Require(t, "crane")
	v := startVault(t, "", "")
	v.install("1.8.0")
	v.registry.PushPlatforms("web:4.1", "amd64", "arm64")
	v.push(0, "2.1.0", "5.0.0", "4.1", "0.7")
	digestFor := func(platform string) string {
		digest := peer.Succeed(t, v.env, "crane", "digest", "--platform", platform, v.registry.Host+"/web:4.1")
		return strings.TrimSpace(digest)
	}

	// The person on site does not agree to the plan, but by then the site's registry has the images.
	a := v.handOver("Roll", "2.1.0", "--platform", "linux/arm64")
	Contains(t, v.onSite(2, v.applying("2.1.0")[:6]...), "pass --yes", digestFor("linux/arm64"))

	v.wantExit(0, "bundle", "create", a.Id, v.file("2.1.0"), "--platform", "linux/amd64")
	v.onSite(0, v.applying("2.1.0")...)
	pulled := peer.Succeed(t, v.siteEnv(), "crane", "digest", v.cluster.Image(web))
	Contains(t, pulled, digestFor("linux/amd64"))
	v.receive()
	v.Await(a.Id, action.Done)
	if d := v.Deployment("vault"); d.Running.GetTag() != "2.1.0" {
		t.Errorf("it is shown as %v", d)
	}
}

func TestASiteGoesBackOnlyOnSignedSettingsAndMayLoseItsDirectory(t *testing.T) {
	once(t)
	v := startVault(t, "", "")
	v.install("1.8.0")
	v.handOver("Roll", "2.0.0")
	v.onSite(0, v.applying("2.0.0")...)
	v.receive()

	// A bundle that is refused has still brought its records.
	Check(t, os.WriteFile(v.file("site/allowed_signers"), []byte(v.newSigner("first", "ed25519").allowed()), 0o600))
	Check(t, os.WriteFile(v.file("site/limits.yaml"), []byte("signers: {file: allowed_signers, quorum: 1}"), 0o600))
	v.setRecords("health: {url: 'http://127.0.0.1:1/'},", "")
	lost := v.handOver("Roll", "3.0.0", "--expires", "1ms")
	v.onSite(5, v.applying("3.0.0")...)
	Contains(t, v.onSite(5, "back", "vault", "--yes"), "settings for vault that nobody has signed")

	Check(t, os.RemoveAll(v.file("site")))
	v.invitation = v.wantExit(0, "operator", "invite", "operator-vault", "--offline")
	v.onSite(0, "receipt", v.file("receipt"))
	v.receive()
	Contains(t, v.Await(lost.Id, action.Failed).Message, "outcome unknown")
}

func TestASitesCustomerIsAskedAndItsInstallRestartedAndRetired(t *testing.T) {
	once(t)
	v := startVault(t, "consent: {required: true},", "")
	v.install("1.8.0")
	restart := v.handOver("Restart", "")
	v.onSite(0, v.applying("Restart")...)
	v.receive()
	v.Await(restart.Id, action.Done)

	request := &pb.CreateActionRequest{Deployment: "vault", Kind: "Retire"}
	retire := v.Approve(v.Ask(v.Person("support", access.Requester), request, action.Awaiting), action.Queued)
	v.AwaitMessage(retire.Id, "waits for consent")
	Contains(t, v.wantExit(5, "bundle", "create", retire.Id, v.file("retire")), "waits for consent")
	v.wantExit(0, "override", retire.Id, "--reason", "the contract has ended")
	v.AwaitMessage(retire.Id, "is ready for its bundle")
	v.wantExit(0, "bundle", "create", retire.Id, v.file("retire"))
	Contains(t, v.onSite(0, v.applying("retire")...), "DESTRUCTIVE", `delete Deployment "web"`)
	v.receive()
	v.awaitLife("vault", pb.Life_LIFE_RETIRED)
}
