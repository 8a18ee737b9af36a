package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/internal/web/client"
	"github.com/fleetlane/fleetlane/test/peer"
)

func TestALiveUpdateKeepsInputAndNeverActsOnAStaleValue(t *testing.T) {
	p := startCommands(t, "[{id: harbour}, {id: meadow}]")
	p.roll("harbour", "1.0.0", action.Done)
	p.roll("harbour", "1.1.0", action.Done)
	b := openTab(p.Plane, p.Admin)

	b.open("/deployments/harbour")
	b.follow("#restart summary")
	b.Press("#restart [name=reason]", "half a")
	p.roll("harbour", "1.2.0", action.Done)
	b.Await(".rollback", "Roll back to 1.1.0")
	b.Do(chromedp.KeyEvent(" thought\twrong" + kb.Enter))
	b.Await("#restart .problem", "confirmation must repeat")
	p.roll("harbour", "1.3.0", action.Done)
	b.Await(".rollback", "Roll back to 1.2.0")
	b.Await("#restart .problem", "confirmation must repeat")
	Contains(t, b.Eval("document.querySelector('#restart [name=reason]').value"), "half a thought")

	// A form whose target has moved is replaced, and its text is kept.
	b.follow(".rollback summary")
	b.Press(".rollback [name=reason]", "it is slow")
	p.roll("harbour", "1.4.0", action.Done)
	b.Await("#notices", "it is slow")
	b.fits("notice")
	v := peer.NewVisitor(t)
	v.Post(p.Admin.Server+"/auth/token", url.Values{"token": {p.Admin.Token}})
	stale := url.Values{"rollback": {"true"}, "kind": {"Roll"}, "tag": {"1.2.0@"}, "dryRun": {"true"}}
	Contains(t, v.Post(p.Admin.Server+"/deployments/harbour/ask", stale), "another Roll has finished")

	b.follow(".roll summary")
	b.Press(".roll [name=reason]", "to the tag that I see")
	p.Announce("harbour", "1.9.0")
	b.Await("#notices", "to the tag that I see")

	b.follow(".rollback summary")
	b.follow(".rollback [name=dryRun]")
	b.Await("#state", "planned")
	b.fits("dry-run")
	b.Press("#again [name=reason]", "as planned\tharbour"+kb.Enter)
	b.Await("#decision", "This goes backwards, from 1.4.0 to 1.3.0")
	Contains(t, b.Eval("document.querySelector('h1').innerText"), "Roll of harbour to 1.3.0", "awaiting")

	// The page does not hear of the approval until the rejection has been sent.
	late := p.Routed("meadow", "1.1.0", action.Awaiting)
	b.open("/actions/" + late.Id)
	b.follow("[id$='/reject'] summary")
	b.Press("[id$='/reject'] [name=reason]", "not today")
	b.Eval(`(real => {
		window.fetch = (to, how) => how.method ? (window.fetch = real)(to, how) : (document.title = "deaf", Promise.reject())
	})(fetch.bind(window))`)
	p.Announce("meadow", "not a tag")
	b.shows("title", "deaf")
	p.Approve(late, action.Done)
	b.Do(chromedp.KeyEvent(kb.Enter))
	b.Await("body", "does not wait for approval")
	p.roll("harbour", "1.5.0", action.Done)
	b.Await("#state", "done")
	b.Await("#notices", "does not wait for approval")
	b.Await("#notices", "not today")

	b.open("/deployments/meadow")
	b.follow("#restart summary")
	b.Press("#restart [name=reason]", "a long story\tmeadow")
	b.Eval("fetch('/auth/sign-out', {method: 'POST'}).then(() => document.title = 'out')")
	b.shows("title", "out")
	b.Do(chromedp.KeyEvent(kb.Enter))
	b.Await("#notices", "Your session has ended")
	b.Eval(
		fmt.Sprintf(
			"fetch('/auth/token', {method: 'POST', body: new URLSearchParams({token: %q})}).then(() => document.title = 'in')",
			p.Admin.Token,
		),
	)
	b.shows("title", "in")
	b.Press("#restart [name=confirmation]", kb.Enter)
	b.Await("#head", "a long story")
}

func TestTheConsoleOffersOnlyWhatWorksAndWarnsAnApprover(t *testing.T) {
	p := startCommands(
		t,
		"[{id: harbour, approval: {quorum: 2}, labels: {team: sea}}, {id: meadow, labels: {team: land}}]",
	)
	first := p.Person("first", access.Approver)
	second := p.Person("second", access.Approver)
	support := p.Person("support", access.Requester)
	ask := func(deployment string) *pb.Action {
		return p.Ask(
			support,
			&pb.CreateActionRequest{Deployment: deployment, Kind: "Roll", ImageTag: "1.1.0"},
			action.Awaiting,
		)
	}
	p.Succeed("reject", ask("harbour").Id, "--reason", "it leaks")
	p.Write("fleet/freezes.yaml", "- {from: 2020-01-01T00:00:00Z, until: 2099-01-01T00:00:00Z, reason: the holidays}")
	a := ask("harbour")
	other := ask("meadow")

	b := openTab(p.Plane, first)
	b.open("/actions/" + a.Id)
	b.Await("#decision", "it leaks")
	b.Await("#decision", "the holidays")
	b.follow("[id$='/reject'] summary")
	b.follow("[id$='/cancel'] summary")
	b.Await("#decision", "Rejecting says no")
	b.Await("#decision", "Cancelling only withdraws")
	b.fits("cautions")
	b.follow("#approve")
	b.Await("#votes", "1 of 2")
	b.open("/")
	b.Await("#voted", "harbour")
	b.Await("#yours", "meadow")
	b.shows("#tile-yours b", 1)

	p.editAccess("role: approver", "role: viewer") // That is the first of them.
	b.signIn(second)
	b.open("/actions/" + a.Id)
	b.Await("#votes", "no longer counts")
	b.Await("#votes", "0 of 2")

	b.signIn(p.Person("guest", access.Viewer))
	b.Await("#others", "meadow")
	b.lacks("#yours")
	for _, page := range []string{"/deployments/meadow", "/releases", "/releases/new", "/operators", "/actions/" + other.Id} {
		b.open(page)
		b.lacks("main form")
	}
	p.services[service.Approver].Stop(syscall.SIGKILL)
	b.Await("#decision", "The approver does not answer")
	b.lacks("#approve")
	b.open("/")
	b.shows("#tile-yours b", "?")
	b.open("/waiting")
	b.Await("#problem", "did not answer")
	if shown := b.Eval("document.body.innerText"); strings.Contains(shown, "connection") {
		t.Errorf("the page says %s", shown)
	}
}

func TestSomeoneWithoutARoleCanSignOut(t *testing.T) {
	s := startShowroom(t)
	s.signIn("/", "leaver@example.com", "staff")
	s.Write("access.yaml", strings.Replace(ReadFile(t, s.Dir.Access()), "name: staff", "name: others", 1))
	s.Browser.Await("#offline", "out of date")
	s.open("/")
	s.Press("#sign-out", kb.Enter)
	s.Browser.Await("h1", "Sign in")
}

func TestAReleaseFromQuorumToBreakGlassAndReviewInABrowser(t *testing.T) {
	p := startCommands(t, "[{id: a, labels: {ring: canary}}, {id: b}]")
	router := p.services[service.Router]
	router.Args = append(router.Args, "--review-within", "1s")
	p.restartWith(service.Router)
	p.release("1.0.0", "*")
	p.SetRecords("[{id: a, labels: {ring: canary}}, {id: b, approval: {quorum: 2}}]")
	p.Write("fleet/freezes.yaml", "- {from: 2020-01-01T00:00:00Z, until: 2099-01-01T00:00:00Z, reason: the holidays}")
	r := p.Release("registry.test/portal:2.0.0", "ring=canary soak:1s", "* gate")
	b := openTab(p.Plane, p.Admin)
	b.follow("#yours li a")
	b.Await("#quorum", "2 of 2 members; 2 more votes")
	b.follow("#approve")
	b.Await("#quorum", "1 of 2 members; 1 more vote")
	b.Await("#decision", "You have approved")
	p.VoteRelease(p.Person("second", access.Approver), r)
	b.Await("#head", "2099-01-01")
	b.follow("[id$='/override'] summary")
	b.Press("[id$='/override'] [name=reason]", "it cannot wait"+kb.Enter)
	b.Await("#override", "it cannot wait")
	b.Await("#state", "gated")
	b.Await("#head", "Open the gate opens it")
	b.open("/")
	b.follow("#gates a")
	b.Await("#wave-1 .soak", "Its soak of 1s began")
	b.Await("#timeline", "the soak of wave 1 is over")
	b.follow("[id*='/resume'] summary")
	b.fits("gate")
	b.Eval(
		fmt.Sprintf(
			"fetch('/releases/%s/resume?stop=1-4-0', {method: 'POST'}).then(r => document.title = r.status)",
			r.Id,
		),
	)
	b.shows("title", http.StatusBadRequest) // That was a page from before this stop.
	b.Press("[id*='/resume'] [name=reason]", "go on"+kb.Enter)
	b.Await("#state", "done")

	night := client.Client{
		Token: strings.TrimSpace(p.Succeed("token", "create", "night", "--role", "approver", "--break-glass")),
	}
	b.signIn(night)
	b.open("/releases/" + r.Id)
	b.follow("#revert summary")
	b.Press("#revert [name=reason]", "checkout is down\t \t"+kb.Enter)
	b.Await("h1", "Revert of portal")
	b.Await("#state", "done")
	b.open("/releases/" + r.Id)
	b.Await("#reverted", "Its revert is")
	b.Await("#blocks", "checkout is down")
	b.lacks("#revert")
	b.follow("#timeline [href^='/open/']")
	b.Await("h1", "Revert of portal")
	b.open("/deployments/a")
	b.Await("#history li", "rollback")
	b.Await("#history li", "from 2.0.0")
	b.Await("#history li", "night: checkout is down")
	b.fits("history")
	b.open("/reviews")
	b.Await("#reviews", "Someone else must review it")

	b.signIn(p.Admin)
	b.Await("#reviews li", "overdue")
	b.shows("#tile-overdue b", p.Status().OverdueReviews)
	b.follow("#reviews a")
	b.Await(".outcome", "done: ")
	b.shows(".installs", "a, b")
	b.follow("[id$='/close'] summary")
	b.Press("[id$='/close'] [name=reason]", kb.Enter)
	b.shows(".answer", "closing a review needs a reason")
	b.fits("reviews")
	b.Press("[id$='/close'] [name=reason]", "it was needed"+kb.Enter)
	b.Await("#reviews", "No review is open")

	b.open("/releases")
	b.shows("#blocks .total", 1)
	b.Await("#blocks", "GMT+9")
	b.fits("blocks")
	b.follow("#blocks [href='/releases/" + r.Id + "']")
	b.Await("h1", "Release of portal")
	b.open("/releases")
	p.Succeed("blocks", "lift", "registry.test/portal:2.0.0")
	b.shows("#blocks .total", 0)

	b.open("/audit?q=review.closed")
	b.follow("#entries summary")
	b.follow("#entries dd a")
	b.Await("h1", "Revert of portal")

	b.open("/audit/changes?from=2020-01-01")
	b.Press("[name=person]", "night"+kb.Enter)
	b.Await("#changes tbody tr", "break-glass")
	b.Await("#changes time", time.Now().UTC().Format("2006-"))
	b.Await("#changes time", " UTC")
	if rows := b.count("#changes tbody tr"); rows != p.listed("/v1/changes", "changes", "person=night") {
		t.Errorf("the report has %d rows", rows)
	}
	b.open("/audit/changes?from=2021-01-01&to=2020-01-01")
	b.Await("#problem", "ends before it begins")
}

func TestAHelmDifferenceIsShownOnceAndFitsAPhone(t *testing.T) {
	e := startEstate(t, peer.Helm4(t), 2)
	r := e.Release(e.Deployment(e.installs[0].Name).Image+":1.1.0", "*")
	b := openTab(e.Plane, e.Admin)
	b.open("/releases/" + r.Id)
	b.Await("#notes ins", "1.1.0")
	b.Await("#notes small", e.installs[0].Name)
	b.Await("#notes small", e.installs[1].Name)
	b.fits("helm-release")

	a := e.ask(e.installs[0], "1.2.0", action.Awaiting)
	e.helm(t, e.installs[0], "upgrade", "portal", portalChart, "--reuse-values", "--no-hooks", "--set", "replicas=2")
	e.Approve(a, action.Refused)
	b.open("/actions/" + a.Id)
	b.Await("#difference del", "latest revision is 1")
	b.Await("#difference", "latest revision is 2")
	b.fits("helm-action")
}

func TestAGitDifferenceIsShownOnceAndFitsAPhone(t *testing.T) {
	g := startGitFleet(t, 3, observed)
	r := g.Release(g.image("1.1.0"), "*")
	b := openTab(g.Plane, g.Admin)
	b.open("/releases/" + r.Id)
	b.Await("#notes ins", "1.1.0")
	b.Await("#notes small", "i0, i1, i2")
	b.fits("git-release")
	b.follow("#approve")
	b.Await("#state", "running")
	b.Await("#notes ins", "1.1.0")
	b.open("/actions/" + r.Waves[0].Members[0].ActionId)
	b.Await(".steps ins", "1.1.0")
	b.fits("git-action")
}
