package e2e

import (
	"fmt"
	"path"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/config/home"
	"github.com/fleetlane/fleetlane/internal/config/keyring"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/test/peer"
	"github.com/fleetlane/fleetlane/wire"
)

const markup = `<img src=x onerror="alert(1)"> <!channel> & *bold*`

// showroom is the demo, with a sign-in provider and a browser.
type showroom struct {
	*Plane
	peer.Browser
	provider peer.Provider
	link     string
}

func startShowroom(t *testing.T) showroom {
	once(t)
	t.Parallel()
	s := showroom{
		Plane:    &Plane{T: t, Dir: home.Dir(t.TempDir())},
		Browser:  peer.StartBrowser(t),
		provider: peer.StartProvider(t, 20*time.Second),
	}
	demo := peer.RunDemo(t, fleetlane(t), string(s.Dir))
	t.Cleanup(func() { demo.Stop(syscall.SIGINT) })
	link := regexp.MustCompile(`(http://\S+)/auth/sign-in#token=(\S+)`).FindStringSubmatch(demo.Output())
	s.link = link[0]
	s.Admin.Server = link[1]
	s.Admin.Token = link[2]
	s.Write(
		"access.yaml",
		ReadFile(
			t,
			s.Dir.Access(),
		)+s.provider.Settings()+"groups: [{name: platform, role: approver}, {name: staff, role: viewer}]",
	)
	return s
}

func (s showroom) open(path string) { s.Do(chromedp.Navigate(s.Admin.Server + path)) }

func (s showroom) signIn(path, email string, groups ...string) {
	s.provider.Expect(email, groups...)
	s.open(path)
	s.Press("#sso", kb.Enter)
	s.Browser.Await(".who", email)
}

func TestPeopleSignInAndApproveInABrowser(t *testing.T) {
	s := startShowroom(t)
	roll := s.Actions("meadow")[0]
	deletion := s.Actions("harbour")[0]
	post := func(to string, a *pb.Action) string {
		s.Eval(
			fmt.Sprintf(
				"fetch(%q, {method: 'POST', body: new URLSearchParams({digest: "+
					"%q})}).then(r => document.body.innerText = 'got ' + r.status)",
				to,
				a.PlanDigest,
			),
		)
		s.Browser.Await("body", "got ")
		return s.Eval("document.body.innerText")
	}

	s.signIn("/actions/"+roll.Id, "viewer@example.com", "staff")
	s.Browser.Await("#decision", "You cannot approve")
	button := s.Eval("document.querySelector('#approve')")
	cookies := s.Eval("document.cookie")
	if button != "null" || cookies != "" {
		t.Errorf("a viewer has the button %s, and scripts see the cookies %q", button, cookies)
	}
	Contains(t, post("/actions/"+roll.Id+"/approve", roll), "got 403")
	s.open("/")
	s.Press(".who button", kb.Enter)
	s.Browser.Await("h1", "Sign in")

	// So many groups take more than one cookie.
	s.signIn(
		"/actions/"+roll.Id,
		"approver@example.com",
		append(strings.Fields(strings.Repeat("one-of-many-other-groups ", 200)), "platform")...)
	Contains(t, post("/actions/"+roll.Id+"/approve", deletion), "got 400")
	for _, a := range []*pb.Action{roll, deletion} {
		s.open("/actions/" + a.Id)
		s.Eval("window.sameDocument = true")
		if a == deletion {
			s.Browser.Await("#plan", "destructive")
			s.Browser.Await("#counted", "added later")
			s.Press("#decision .check input", " ")
		}
		s.Press("#approve", kb.Enter)
		s.Browser.Await("#state", "done")
		Contains(t, s.Eval("window.sameDocument+document.querySelector('#decision').innerText"), "true",
			"approver@example.com", a.TraceId)
	}
	Contains(t, s.Eval("document.querySelector('.clock').title"), "GMT+9")

	s.open("/deployments/orchard")
	s.Press("#operation summary", kb.Enter)
	s.Press("#operation [name=kind]", "Recycle\tTrial\t"+markup+"\twrong"+kb.Enter)
	s.Browser.Await("#operation .problem", `confirmation must repeat "orchard"`)
	s.Eval("document.querySelector('#operation [name=confirmation]').value = ''")
	s.Press("#operation [name=confirmation]", "orchard"+kb.Enter)
	s.Browser.Await("#head", markup)
	s.Browser.Await("#decision", "someone else must approve")

	s.open("/releases")
	s.Press("#new", kb.Enter)
	s.Press(
		"#new [name=image]",
		s.Deployment("meadow").Image+"	1.1.0			ring=canary"+kb.Enter+"* parallelism:1		"+kb.Enter,
	)
	s.Press("[action='/releases'] [name=reason]", "the rest"+kb.Enter)
	s.Browser.Await("#wave-2", "2 awaiting approval")
	s.Succeed("release", "approve", path.Base(s.Eval("location.pathname")), "--yes")
	s.Browser.Await("#wave-2", "2 done")
}

func TestEveryPageFitsAndShowsMarkupAsText(t *testing.T) {
	s := startShowroom(t)
	roll := s.Actions("meadow")[0]
	deletion := s.Actions("harbour")[0]
	var records string
	for i := range 40 {
		records += fmt.Sprintf(
			"---\n{id: customer-%02d, pinnedImageTag: 1.%d.0, image: registry.test/portal, pinDigest: false, labels: "+
				"{ring: %s, region: eu}, controlLaneKeySecret: key%[1]d}\n",
			i,
			min(i%7, 2),
			[]string{"main", "late"}[i%2],
		)
	}
	s.Write("fleet/more.yaml", records)
	Eventually(t, "the records are in force", func() bool { return s.Status().Deployments == 50 })
	for i := range 36 {
		s.Deliver(
			wire.TargetModules,
			keyring.Fleet,
			wire.Inventory{
				Event:           wire.EventInventory,
				Deployment:      fmt.Sprintf("customer-%02d", i),
				PlatformVersion: fmt.Sprintf("1.%d.0", min(i%7, 2)+i/34),
			}.Encode(),
		)
	}
	s.Deliver(
		wire.TargetModules,
		keyring.Fleet,
		wire.Inventory{Event: wire.EventInventory, Deployment: "customer-39", PlatformVersion: markup}.Encode(),
	)
	s.Announce("customer-01", markup)
	hostile := &pb.CreateActionResponse{}
	Check(
		t,
		s.Admin.Post(
			t.Context(),
			"/v1/actions",
			&pb.CreateActionRequest{
				Deployment:   "orchard",
				Kind:         "DeleteSpace",
				Target:       markup,
				Confirmation: markup,
				Reason:       markup + "\x1b[2J\u202e",
			},
			hostile,
		),
	)
	s.Plane.Await(hostile.Action.Id, action.Refused)
	shown := s.Succeed("actions", "show", hostile.Action.Id)
	if strings.ContainsAny(shown, "\x1b\u202e") || !strings.Contains(shown, markup) {
		t.Errorf("the terminal gets %q", shown)
	}

	waves := s.Release(s.Deployment("meadow").Image+":1.0.0", "ring=canary soak:1h", "* parallelism:10 tolerate:1")
	s.VoteRelease(s.Admin, waves)
	s.Plane.Await(waves.Waves[0].Members[0].ActionId, action.Done)

	s.Write("fleet/broken.yaml", "id: [")
	s.Do(chromedp.Navigate(s.link))
	s.Browser.Await("h1", "Needs attention")
	s.open("/deployments/customer-01")
	s.Press("#generate", kb.Enter)
	s.Browser.Await("#keys", "present")
	s.Browser.Await("#keys", "keys/key1")
	s.Browser.Await("#broken", "broken.yaml:1")
	key := Must(s.Dir.Keys().Get("key1"))(t)
	if strings.Contains(s.Eval("document.body.innerHTML"), string(key)) {
		t.Error("the page shows a key")
	}

	for name, page := range map[string][2]string{
		"attention": {"/", "broken.yaml:"}, "fleet": {"/deployments", "Versions of 50"}, "filtered": {"/deployments?labels=ring%3Dlate&q=-39", markup},
		"deployment": {"/deployments/harbour", "Roll of harbour"}, "actions": {"/actions", "DeleteSpace of " + markup},
		"roll": {"/actions/" + roll.Id, "1.1.0"}, "deletion": {"/actions/" + deletion.Id, "destructive"}, "refused": {"/actions/" + hostile.Action.Id, markup},
		"deliveries": {"/deliveries?q=refused", "is not an image tag"}, "audit": {"/audit", "action.refused"},
		"releases": {"/releases", "Release of portal"}, "release": {"/releases/" + waves.Id, "2 queued"},
		"channels": {"/channels", "Release of shop"}, "changes": {"/audit/changes", "Roll of harbour"},
		"new": {"/releases/new", "Waves"}, "waiting": {"/waiting", "For you"}, "refusals": {"/refusals", "is not an image tag"},
		"spread": {"/spread", "Installs by version"}, "members": {"/releases/" + waves.Id + "/members", "3 matches"},
		"sign-in": {"/auth/sign-in", "single sign-on"}, "missing": {"/actions/none", "there is no action"},
	} {
		s.open(page[0])
		s.Browser.Await("main", page[1])
		tab{s.Browser, t, s.Admin.Server}.fits(name)
	}
}
