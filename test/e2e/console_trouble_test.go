package e2e

import (
	"fmt"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp/kb"
	"github.com/tidwall/gjson"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/internal/web/client"
	"github.com/fleetlane/fleetlane/test/peer"
	"github.com/fleetlane/fleetlane/wire"
)

func TestAnAbsentOperatorIsInSightWithAllThatWaitsForIt(t *testing.T) {
	p := startCommands(
		t,
		"- {id: near}\n"+remoteRecord("far", "operator-far", "")+remoteRecord("idle", "operator-far", ""),
	)
	b := openTab(p.Plane, p.Admin)
	b.Await("#operator-far", "is not invited")
	far := p.join(t, "operator-far")
	b.lacks("#operator-far")
	p.roll("far", "1.0.0", action.Done)
	b.open("/audit")
	b.Press("[name=service]", "operator-f\t"+kb.Enter)
	b.Await("#entries", "operator-far 1")

	r := p.Release("registry.test/portal:1.1.0", "@id!=idle catch-up")
	far.Stop(syscall.SIGKILL)
	stuck := p.Ask(p.Admin, &pb.CreateActionRequest{Deployment: "idle", Kind: "Restart"}, action.Planning)
	p.AwaitMessage(stuck.Id, "which is away")
	p.VoteRelease(p.Admin, r)
	p.AwaitRelease(r.Id, release.Done)
	Eventually(t, "the action counts as stuck", func() bool { return strings.Contains(p.page("/"), `id="stuck"`) })
	b.open("/")
	b.Await("#operator-far", "is away")
	b.Await("#stuck", "Restart of idle")
	b.Await("#behind", "Release of portal")
	b.fits("operator-away")
	b.follow("#operator-far [href^='/actions']")
	b.matches(p, 2, "/v1/actions", "actions", "onlyOpen=true&operator=operator-far")
	b.open("/operators")
	b.fits("operators")
	b.follow("#operator-far [href^='/deployments']")
	b.matches(p, 2, "/v1/deployments", "deployments", "filter=%40operator%3Doperator-far")
	b.Await("#deployment-far", "operator away")
	b.follow("#deployment-far a")
	b.Await("#away", "operator-far")
	b.open("/audit?service=operator-far")
	b.Await("#unread-operator-far", "is away")

	far.Start()
	p.Await(r.Waves[0].Members[0].ActionId, action.Done)
	b.open("/audit?q=operator.")
	b.Await("#entries", "operator.away")
	b.Await("#entries", "operator.back")

	b.open("/operators")
	b.follow("#operator-far summary")
	b.follow("#operator-far button")
	b.Await("#operator-far", "revoked it")
	p.restartWith(service.Router)
	b.open("/")
	b.Await("#operator-far", "is revoked")
}

func TestWhatTheFilesAndStrangersDoIsInSight(t *testing.T) {
	p := startCommands(t, "{id: harbour, approval: {quorum: 2}}")
	p.Write("fleet/shops.yaml", numbered(30, "labels: {}"))
	p.Person("second", access.Approver)
	Eventually(t, "the shops are there", func() bool { return p.Status().Deployments == 31 })
	p.Routed("harbour", "1.1.0", action.Awaiting)
	b := openTab(p.Plane, p.Admin)
	b.Await("#yours", "harbour")
	b.lacks("#unreachable")
	p.editAccess("role: approver", "role: viewer")
	b.Await("#unreachable", "quorum out of reach")
	b.follow("#unreachable li a")
	b.Await("#decision", "Its quorum cannot be reached")

	p.Succeed("key", "generate", "valley")
	key := string(Must(p.Dir.Keys().Get("valley"))(t))
	for i := range 120 {
		p.Hook(wire.TargetBuilds, "valley", Available(fmt.Sprint("stranger-", i), "1.0.0").Encode())
	}
	p.Hook(wire.TargetBuilds, "valley", Available("valley", "1.0.0").Encode())
	b.open("/refusals")
	b.matches(p, 102, "/v1/refusals", "refusals", "")
	b.open("/refusals?deployment=valley")
	b.Await("#refusals", "valley, which has no record")
	p.Write("fleet/valley.yaml", "{id: valley, announcementKeySecret: valley}")
	b.Await("#refusals", "mended")
	if strings.Contains(b.Eval("document.body.innerHTML"), key) {
		t.Error("the page shows a key")
	}

	p.Write("fleet/shops.yaml", "")
	b.Await("#vanished", "shops.yaml has lost 30 records")
	p.Write("fleet/valley.yaml", "id: [")
	b.Await("#broken", "all other edits to it are ignored too")
	b.open("/")
	b.Await("#vanished", "shops.yaml has lost 30 records")
	b.fits("files")

	b.open("/audit/verify")
	b.follow("#now")
	b.Await("#verdict-approver", "entries form one chain")
	b.fits("verify")
	p.Write("export.jsonl", p.page("/audit/journals.jsonl"))
	Contains(t, p.Succeed("audit", "verify", p.Dir.Path("export.jsonl")), "router: ", "entries form one chain")
	p.services[service.Lane].Stop(syscall.SIGKILL)
	b.open("/audit/verify?now=on")
	b.Await("#verdict-lane", "was not checked")
	b.Await("#verdict-router", "entries form one chain")
	b.open("/audit")
	b.Await("#unread-lane", "does not answer")
	b.Await("#entries", "record.removed")
}

func TestAFormFilesOnceWhatItShows(t *testing.T) {
	p := startCommands(t, "[{id: a, pinnedImageTag: 1.0.0}, {id: b}, {id: c}]")
	night := client.Client{
		Token: strings.TrimSpace(p.Succeed("token", "create", "night", "--role", "approver", "--break-glass")),
	}
	b := openTab(p.Plane, night)
	b.open("/deployments")
	b.Press("#deployment-a .tick", " ")
	b.Press("#deployment-b .tick", " ")
	b.fits("ticked")
	b.follow("#ticked button")
	b.Press("[name=tag]", "1.1.0"+kb.Enter)
	b.Await("#wave-1", "2 selected")

	b.follow("#change summary")
	b.Press("#change [name=tag]", kb.End+kb.Backspace+"9")
	b.Press("[action='/releases'] [name=reason]", "the March release"+kb.Enter)
	b.Await("#edited", "nothing was opened yet")
	b.Await("h1", "1.1.9")
	b.fits("edited")

	b.follow("#ask")
	b.Await("#head", "the March release")
	r := p.AwaitRelease(path.Base(b.Eval("location.pathname")), release.Awaiting)

	// The first answer is lost, and a live update comes before the second try.
	b.open("/releases/new?kind=Restart&labels=%40id%3Dc&reason=it+is+slow")
	b.Eval(`(real => {
		window.fetch = (to, how) => how.method ? (window.fetch = real)(to, how).then(() => Promise.reject()) : real(to, how)
	})(fetch.bind(window))`)
	b.follow("#ask")
	b.Await(".answer", "There was no answer")
	p.Write("fleet/more.yaml", "id: d")
	b.Await("#unselected", "In no wave (3)")
	b.follow("#ask")
	b.Await("#head", "it is slow")
	if opened := p.listed("/v1/releases", "releases", ""); opened != 2 {
		t.Errorf("%d releases were opened", opened)
	}
	p.Succeed("release", "cancel", path.Base(b.Eval("location.pathname")))

	b.signIn(p.Admin)
	b.open("/releases/" + r.Id)
	b.Press("#approve", kb.Enter+kb.Enter)
	b.Await("#state", "done")
	b.inSight("#state")
	b.lacks(".answer, #notices > *")
	b.Eval("scrollTo(0, 0)")
	b.inSight(".who .name")
	v := peer.NewVisitor(t)
	v.Post(p.Admin.Server+"/auth/token", url.Values{"token": {p.Admin.Token}})
	again := v.Post(p.Admin.Server+"/releases/"+r.Id+"/approve", url.Values{"digest": {r.PlanDigest}})
	Contains(t, again, `id="timeline"`)

	// Nothing has shown what these ran before. Only one has a pin.
	b.follow("#revert summary")
	b.Await("#stranded", "no earlier version is known of b.")
	b.Await("#presumed", "For 1 install")
	b.fits("revert")
	b.Press("#revert [name=reason]", "it leaks"+kb.Enter)
	b.Await("#wave-1", "1.1.9 → 1.0.0")
	p.VoteRelease(
		p.Person("second", access.Approver),
		p.AwaitRelease(path.Base(b.Eval("location.pathname")), release.Awaiting),
	)
	Eventually(t, "a is back on its pin", func() bool { return p.Deployment("a").Running.GetTag() == "1.0.0" })

	b.signIn(night)
	b.open("/deployments/c")
	b.follow("#restart summary")
	b.Press("#restart [name=breakGlass]", " \tit hangs")
	b.follow("#restart [name=dryRun]")
	b.Press("#again [name=confirmation]", "c"+kb.Enter)
	b.Await("#state", "done")
	b.Await("#head", "break-glass")
	b.Await("#head", "it hangs")
}

func TestTheJournalNamesWhoCommittedEachChangeToTheRules(t *testing.T) {
	peer.Require(t, "git")
	p := startCommands(t, "[{id: a}, {id: b}]")
	p.Person("second", access.Viewer)
	git := func(dir, author string, args ...string) string {
		identity := []string{
			"git",
			"-C",
			dir,
			"-c",
			"user.name=" + author,
			"-c",
			"user.email=" + author + "@example.com",
		}
		return strings.TrimSpace(peer.Succeed(t, nil, append(identity, args...)...))
	}
	entry := func(search string) (details gjson.Result) {
		t.Helper()
		Eventually(t, "the journal has "+search, func() bool {
			details = gjson.Get(
				p.Succeed("audit", "export", "--service", service.Router),
				`..#(`+search+`)#|@reverse|0.details`,
			)
			return details.Exists()
		})
		return details
	}
	own := string(p.Dir)
	git(own, "first", "init")
	git(own, "first", "add", "fleet", "access.yaml")
	git(own, "first", "commit", "--no-gpg-sign", "-m", "rules")
	p.restartWith(service.Router)
	p.Write("fleet/freezes.yaml", "{until: 2099-01-01T00:00:00Z, reason: an audit}")
	Contains(t, entry(`event=="freeze.added"`).Raw, "an audit", `"author":"unknown"`)
	p.Person("third", access.Viewer)
	Contains(t, entry(`details.message=="person third"`).Raw, `"author":"unknown"`)
	git(own, "first", "commit", "--no-gpg-sign", "-am", "another viewer")

	clone := t.TempDir()
	git(clone, "first", "clone", own, ".")
	commit := func(author, file, old, updated string) string {
		path := filepath.Join(clone, file)
		Check(t, os.WriteFile(path, []byte(strings.Replace(ReadFile(t, path), old, updated, 1)), 0o600))
		git(clone, author, "commit", "--no-gpg-sign", "-am", "an edit")
		return git(clone, author, "rev-parse", "HEAD")
	}
	records := "fleet/" + strings.Split(p.Deployment("a").Source, ":")[0]
	ofA := commit("ops", records, "id: a", "id: a, pinnedImageTag: 1.2.0, settings: {colour: teal}")
	ofAccess := commit("security", "access.yaml", "role: viewer", "role: approver")
	ofB := commit("support", records, "id: b", "id: b, approval: {quorum: 2}")
	// The head moves first, as it does when a new checkout is swapped in. A pull leaves a moment between the two.
	git(own, "first", "fetch", clone)
	git(own, "first", "reset", "--soft", "FETCH_HEAD")
	git(own, "first", "reset", "--hard")
	Contains(
		t,
		entry(`deployment=="a"`).Raw,
		ofA,
		"ops@example.com",
		"pinnedImageTag: not set",
		"pinnedImageTag: 1.2.0",
		"settings.colour: (hidden)",
	)
	Contains(t, entry(`deployment=="b"`).Raw, ofB, "support@example.com", "approval.quorum: 1", "approval.quorum: 2")
	Contains(t, entry(`details.to=="approver"`).Raw, ofAccess, "security@example.com", `"from":"viewer"`)
	Contains(t, p.page("/audit?q=access.role"), "security &lt;security@example.com&gt;")
}
