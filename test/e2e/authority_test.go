package e2e

import (
	"encoding/base64"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/test/peer"
)

const birchAndCedar = "[{id: birch, labels: {customer: birch}}, {id: cedar, labels: {customer: cedar}}]"

const ofBirch, ofCedar = "labels: {customer: birch}", "labels: {customer: cedar}"

func TestBreakGlassRunsNoOtherContentUnderAnOldTag(t *testing.T) {
	once(t)
	s := startSite(t, "[{id: harbour, pinDigest: false}]")
	s.ns.Kubectl("set", "image", portal, "portal="+s.registry.Host+"/portal:1.0.0")
	other := image.Parse(s.registry.Push("portal:experiment")).Digest
	second := image.Parse(s.registry.Push("portal:2.0.0")).Digest
	s.roll("harbour", "2.0.0", action.Done)
	s.SetRecords("[{id: harbour}]")
	s.roll("harbour", "2.0.0", action.Done)

	night := s.PersonWith("night", access.Requester, "breakGlass: true")
	alone := func(tag, digest string, state pb.ActionState) string {
		request := &pb.CreateActionRequest{
			Deployment:  "harbour",
			Kind:        "Roll",
			ImageTag:    tag,
			ImageDigest: digest,
			BreakGlass:  true,
		}
		return s.Ask(night, request, state).Message
	}
	Contains(t, alone("1.0.0", other, action.Refused), "not known to have run")
	alone("1.0.0", "", action.Done)
	Contains(t, alone("0.1.0", second, action.Refused), "not known to have run")
}

func TestABreakGlassRevertNeedsARecordThatAllowsItAndIsAlwaysReviewed(t *testing.T) {
	const strict = "[{id: a, labels: {ring: canary}, approval: {breakGlass: false}}, {id: b, approval: {breakGlass: false}}]"
	p := startCommands(t, strict)
	night := p.PersonWith("night", access.Requester, "breakGlass: true").Token
	r := p.Release("registry.test/portal:1.1.0", "ring=canary", "* gate")
	p.VoteRelease(p.Admin, r)
	p.AwaitRelease(r.Id, release.Paused)
	revert := []string{"release", "revert", r.Id, "--break-glass", "--reason", "down"}
	Contains(t, p.as(night, 5, revert...), "does not allow break-glass")
	if blocks := p.Succeed("blocks"); strings.Contains(blocks, "1.1.0") {
		t.Fatalf("the image is blocked:\n%s", blocks)
	}
	p.AwaitRelease(r.Id, release.Paused)

	// Nothing is known to go back to, so no Roll runs. The block and the stop are reviewed all the same.
	p.SetRecords("[{id: a, labels: {ring: canary}}, {id: b}]")
	p.as(night, 5, revert...)
	Contains(t, p.Succeed("blocks")+p.Succeed("reviews"), "1.1.0", "Revert of portal")
}

func TestAnApproverRejectsOnlyTheirOwnMembers(t *testing.T) {
	p := startCommands(t, birchAndCedar)
	birch := p.PersonWith("birch-it", access.Approver, ofBirch).Token
	for i, reject := range []func(*pb.Release) []string{
		func(r *pb.Release) []string { return []string{"release", "reject", r.Id} },
		func(r *pb.Release) []string { return []string{"reject", r.Waves[0].Members[0].ActionId} },
	} {
		r := p.Release(fmt.Sprintf("registry.test/portal:1.%d.0", i), "*")
		Contains(t, p.as(birch, 0, reject(r)...), "rejected")
		p.Await(r.Waves[0].Members[0].ActionId, action.Rejected)
		p.restartWith(service.Approver)
		p.VoteRelease(p.Admin, r)
		Contains(t, p.AwaitRelease(r.Id, release.Done).Message, "1 Done, 1 Rejected")
	}
}

func TestAnApproverCancelsOnlyTheirOwnMemberOfARevert(t *testing.T) {
	p := startCommands(t, birchAndCedar)
	p.release("1.0.0", "*")
	revert := p.revert(p.release("1.1.0", "*"))
	birch := p.PersonWith("birch-it", access.Approver, ofBirch).Token
	Contains(t, p.as(birch, 0, "release", "cancel", revert.Id), "cancelled birch; the other members stay")
	Contains(t, p.as(birch, 3, "release", "cancel", revert.Id), "would change other installs")
	p.VoteRelease(p.Admin, revert)
	Contains(t, p.AwaitRelease(revert.Id, release.Failed).Message, "may still run the blocked 1.1.0: birch")
	Contains(t, strings.Join(p.Runs(), ";"), "cedar Roll 1.1.0", "cedar Roll 1.0.0")
}

func TestEachCustomersOnCallRevertsTheirOwnInstalls(t *testing.T) {
	p := startCommands(t, birchAndCedar)
	p.release("1.0.0", "*")
	bad := p.release("1.1.0", "*")
	revert := []string{"release", "revert", bad.Id, "--break-glass", "--reason", "down", "--wait"}
	birch := p.PersonWith("birch-it", access.Requester, ofBirch, "breakGlass: true").Token
	Contains(t, p.as(birch, 0, revert...), "finished: 1 Done")
	if cedar := p.Deployment("cedar"); cedar.Blocked || cedar.Running.Tag != "1.1.0" {
		t.Errorf("cedar is %v", cedar)
	}
	Contains(t, p.as(birch, 5, revert...), "has already been reverted")
	p.restartWith(service.Router)
	cedar := p.PersonWith("cedar-it", access.Requester, ofCedar, "breakGlass: true").Token
	Contains(t, p.as(cedar, 0, revert...), "finished: 1 Done")
}

func TestARevertOfTheCanaryAloneHaltsItsSoak(t *testing.T) {
	p := startCommands(t, birchAndCedar)
	p.release("1.0.0", "*")
	bad := p.Release("registry.test/portal:1.1.0", "customer=birch soak:1h", "*")
	p.VoteRelease(p.Admin, bad)
	p.releaseSays(bad, "wave 1 has ended")
	birch := p.PersonWith("birch-it", access.Requester, ofBirch, "breakGlass: true").Token
	p.as(birch, 0, "release", "revert", bad.Id, "--break-glass", "--reason", "down", "--wait")
	Contains(t, p.AwaitRelease(bad.Id, release.Halted).Message, "birch: it failed in the soak: the revert")
	p.Await(bad.Waves[1].Members[0].ActionId, action.Queued)
}

func TestARevertOfOneRunningMemberLeavesTheOthersTheirSoak(t *testing.T) {
	p := startCommands(t, birchAndCedar)
	p.release("1.0.0", "*")
	p.Write("hold-birch", "")
	bad := p.Release("registry.test/portal:1.1.0", "* soak:1h")
	p.VoteRelease(p.Admin, bad)
	running := p.Await(bad.Waves[0].Members[0].ActionId, action.Running)
	Must(p.askRevert(p.PersonWith("birch-it", access.Approver, ofBirch), bad))(t)
	p.Await(running.Id, action.Failed)
	p.releaseSays(bad, "soaks until")
}

func TestARevertThatWaitsHoldsUpNoBreakGlass(t *testing.T) {
	p := startCommands(t, birchAndCedar)
	p.release("1.0.0", "*")
	bad := p.release("1.1.0", "*")
	waiting := p.revert(bad)
	if _, err := p.askRevert(p.Admin, bad); status.Code(err) != codes.FailedPrecondition {
		t.Errorf("a second ordinary revert: %v", err)
	}
	night := p.PersonWith("on-call", access.Requester, "breakGlass: true").Token
	Contains(t, p.as(night, 0, "release", "revert", bad.Id, "--break-glass", "--reason", "down", "--wait"), "2 Done")
	Contains(t, release.Tally(p.AwaitRelease(waiting.Id, release.Cancelled).Waves...), "2 Superseded")
}

func TestSigningInAsSomebodyElseEndsTheFirstSession(t *testing.T) {
	p := startCommands(t, "{id: harbour}")
	signIn := p.Admin.Server + "/auth/token"
	v := peer.NewVisitor(t)
	v.Post(signIn, url.Values{"token": {p.Person("first", access.Approver).Token}})
	earlier := v.Copy(p.Admin.Server)
	v.Post(signIn, url.Values{"token": {p.Person("second", access.Approver).Token}})
	v.Post(p.Admin.Server+"/auth/sign-out", nil)
	Contains(t, earlier.Get(p.Admin.Server), "<title>Sign in")
}

func TestAnOpenPageVotesUnderNoOtherNameThanItShows(t *testing.T) {
	p := startCommands(t, "{id: harbour}")
	a := p.Routed("harbour", "1.1.0", action.Awaiting)
	second := p.Person("second", access.Approver)
	b := openTab(p.Plane, p.Person("first", access.Approver))
	b.open("/actions/" + a.Id)
	b.Await(".who .name", "first")

	shown := Must(
		url.ParseQuery(b.Eval("new URLSearchParams(new FormData(document.getElementById('approve').form))")),
	)(
		t,
	)

	otherTab := peer.NewVisitor(t)
	otherTab.Post(p.Admin.Server+"/auth/token", url.Values{"token": {second.Token}})
	b.TakeCookies(otherTab, p.Admin.Server)
	answer := otherTab.Post(p.Admin.Server+"/actions/"+a.Id+"/approve", shown)
	Contains(t, answer, "was shown to first, and second has signed in since")
	p.Await(a.Id, action.Awaiting)

	p.Routed("harbour", "1.0.5", action.Awaiting) // Any change updates the page.
	b.Await(".who .name", "second")
	b.Await("#notices", "now signed in as second")
	b.Press("#approve", kb.Enter)
	Contains(t, fmt.Sprint(p.Await(a.Id, action.Done).ApprovedBy), "second")
}

func TestAPlanShowsAnOrdinaryChangeAndNoSecret(t *testing.T) {
	e := startEstate(t, peer.Helm4(t), 1)
	ns := e.installs[0]
	chart := Must(filepath.Glob(filepath.Join(e.Dir.Charts(), "portal*")))(t)[0]
	defaults := filepath.Join(chart, "values.yaml")
	Check(t, os.WriteFile(defaults, []byte(ReadFile(t, defaults)+"\nadmin: from-the-defaults\nshipped: acme\n"), 0o600))
	Check(t, os.WriteFile(filepath.Join(chart, "templates", "settings.yaml"), []byte(leakyTemplate), 0o600))
	e.roll(ns.Name, "1.0.0", action.Done)

	e.Write("fleet/defaults.yaml", `executor: {helm: {values: {level: debug, smtp: {pass: "s3&nd mail"},
		secretKeyBase: base-of-all-keys, url: "postgres://app:in-the-url@db"}}}`)
	Eventually(t, "the values are pending", func() bool { return e.Deployment(ns.Name).ValuesPending })
	a := e.ask(ns, "1.1.0", action.Awaiting)
	shown := fmt.Sprint(a) + e.page("/actions/"+a.Id)
	Contains(
		t,
		strings.Join(a.Plan.Notes, "\n"),
		"(LEVEL) info -> debug",
		"postgres://(hidden)@db",
		e.image("web:1.1.0"),
	)
	encoded := base64.StdEncoding.EncodeToString([]byte("app:s3&nd mail"))
	for _, secret := range []string{"nd mail", "nd+mail", encoded, "base-of-all-keys", "in-the-url", "from-the-defaults"} {
		if strings.Contains(shown, secret) {
			t.Errorf("the plan shows %q", secret)
		}
	}
}

// leakyTemplate puts secrets where charts do. Its Secret holds a word of the images' path.
const leakyTemplate = `
{apiVersion: v1, kind: Secret, metadata: {name: shipped}, stringData: {password: {{ .Values.shipped }}}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data:
  kept: "true"
  {{- with .Values.smtp }}
  plain: {{ quote .pass }}
  query: {{ urlquery .pass | quote }}
  json: {{ toJson . | quote }}
  basic: {{ print "app:" .pass | b64enc }}
  rails: {{ $.Values.secretKeyBase }}
  url: {{ $.Values.url }}
  admin: {{ $.Values.admin }}
  {{- end }}
`
