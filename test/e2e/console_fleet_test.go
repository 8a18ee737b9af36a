package e2e

import (
	"fmt"
	"net/url"
	"path"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"
	"google.golang.org/protobuf/types/known/structpb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/config/keyring"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/wire"
)

// largeFleet has 2,000 records: 100 canaries, 900 in the ring main, and 1,000 in the ring late.
func largeFleet() string {
	var records strings.Builder
	for i := range 2000 {
		ring := "late"
		if i < 100 {
			ring = "canary"
		} else if i < 1000 {
			ring = "main"
		}
		fmt.Fprintf(&records, "- {id: shop-%04d, pinnedImageTag: 1.0.0, labels: {ring: %s}}\n", i, ring)
	}
	return records.String()
}

func shop(i int) string { return fmt.Sprintf("shop-%04d", i) }

func (p *plane) reportVersion(deployment, version string) {
	inventory := wire.Inventory{Event: wire.EventInventory, Deployment: deployment, PlatformVersion: version}
	p.Deliver(wire.TargetModules, keyring.Fleet, inventory.Encode())
}

// listed walks all pages of one of the API's lists, and returns how many items they have.
func (p *plane) listed(path, items, query string) (n int) {
	for token := ""; ; {
		filters := Must(url.ParseQuery(query + "&pageSize=500&pageToken=" + token))(p.T)
		answer := &structpb.Struct{}
		Check(p.T, p.Admin.Get(p.T.Context(), path, filters, answer))
		page := answer.GetFields()
		n += len(page[items].GetListValue().GetValues())
		token = page["nextPageToken"].GetStringValue()
		if token == "" {
			return n
		}
	}
}

func TestTheConsoleFindsAndCountsInALargeFleet(t *testing.T) {
	p := startCommands(t, largeFleet())
	for i := range 5 {
		p.reportVersion(shop(1990+i), "1.2.9")
	}
	for i := range 60 {
		p.reportVersion(shop(i), fmt.Sprintf("1.%d.0", i%10))
	}
	b := openTab(p.Plane, p.Admin)

	b.open("/deployments")
	b.matches(p, 2000, "/v1/deployments", "deployments", "")
	b.Press("[name=q]", "1.2.9"+kb.Enter)
	b.matches(p, 5, "/v1/deployments", "deployments", "version=1.2.9")
	b.open("/deployments?q=1.0.0") // All of them pin it.
	b.matches(p, 6, "/v1/deployments", "deployments", "version=1.0.0")
	b.open("/deployments?q=ring!%3Dlate")
	b.matches(p, 1000, "/v1/deployments", "deployments", "filter=ring!%3Dlate")
	b.follow("#spread [href*='no-version']")
	b.matches(p, 1935, "/v1/deployments", "deployments", "version=")
	b.open("/deployments?q=%40flag")
	b.Await("#problem", "is no selector")
	b.open("/spread")
	b.Await("#now", "1.9.0 6")
	b.open("/deployments")
	b.follow("#rare summary")
	b.follow("#rare [href*='1.0.0']")
	b.matches(p, 6, "/v1/deployments", "deployments", "version=1.0.0")
	b.fits("large-fleet")
	b.Press("[name=only]", "dr")
	b.follow("#filters button")
	b.matches(p, 0, "/v1/deployments", "deployments", "version=1.0.0&onlyDrifted=true")

	b.open("/deployments")
	b.Press("[name=q]", "canary"+kb.Enter)
	b.follow("#suggestions a")
	b.matches(p, 100, "/v1/deployments", "deployments", "labels[ring]=canary")
	b.follow("#next")
	b.Await("#deployments", shop(99))
	b.lacks("#next")
	b.follow("#previous")
	b.Await("#deployments", shop(0))
	b.lacks("#previous")

	// The oldest action is the last to fail.
	oldest := p.Ask(
		p.Person("support", access.Requester),
		&pb.CreateActionRequest{Deployment: shop(24), Kind: "Restart"},
		action.Awaiting,
	)
	for i := range 25 {
		p.Write("fail-"+shop(i), "")
	}
	for i := range 24 {
		p.roll(shop(i), "2.0.0", action.Failed)
	}
	p.Approve(oldest, action.Failed)
	for i := range 3 {
		p.Ask(p.Admin, &pb.CreateActionRequest{Deployment: shop(i), Kind: "Recycle", Target: "Trial"}, action.Refused)
	}
	for i := range 12 {
		p.Announce(shop(200+i), "not a tag")
	}
	for i := range 55 {
		p.Routed(shop(300+i), "1.1.0", action.Awaiting)
	}
	b.open("/")
	b.shows("#tile-yours b", 55)
	b.shows("#tile-failed b", 25)
	b.shows("#tile-refused b", 3)
	b.shows("#tile-deployments b", 2000)
	b.Await("#failed li", "Restart of "+shop(24))
	b.Await("#yours li", shop(300))
	b.fits("large-attention")
	b.follow("#tile-failed")
	b.matches(p, 25, "/v1/actions", "actions", "state=ACTION_STATE_FAILED")
	b.Press("[name=q]", "SHOP-001"+kb.Enter)
	b.matches(p, 10, "/v1/actions", "actions", "state=ACTION_STATE_FAILED&search=SHOP-001")
	b.open("/")
	b.follow("#tile-refused")
	b.matches(p, 3, "/v1/actions", "actions", "state=ACTION_STATE_REFUSED")
	b.open("/")
	b.follow("#tile-yours")
	b.Await(
		"#standings",
		fmt.Sprintf("For you (%d)", p.listed("/v1/actions", "actions", "state=ACTION_STATE_AWAITING_APPROVAL")),
	)
	b.follow("#next")
	b.Await("#waiting", shop(354))

	b.open("/")
	b.follow("#refusals h2 a")
	b.matches(p, 12, "/v1/refusals", "refusals", "")
	cause := b.Eval("document.querySelector('#refusals code').innerText")
	p.Announce(shop(200), "1.1.0")
	b.shows("#total", "11 matches")
	b.open("/refusals?deployment=" + shop(200))
	b.Await("#refusals", "mended")
	b.open("/deliveries?q=" + cause)
	if got := b.count("#deliveries tbody tr"); got != 12 {
		t.Errorf("%d deliveries have the cause %s", got, cause)
	}

	b.open("/deployments?labels=ring%3Dlate")
	b.follow("#in-waves")
	b.Press("[name=tag]", "1.1.0\t\t\tsoon\t\t"+kb.Enter)
	b.Await("#problem", `"soon" is not`)
	b.Eval("document.querySelector('[name=waves]').value = ''")
	b.Press("[name=waves]", "1%"+kb.Enter+"* gate\t\t"+kb.Enter)
	b.Await("#wave-2", "990 selected")
	b.Await("#unselected", "In no wave (1000)")
	b.fits("preview")
	if opened := p.listed("/v1/releases", "releases", ""); opened != 0 {
		t.Errorf("the preview opened %d releases", opened)
	}
	b.Press("[action='/releases'] [name=reason]", "the late ring"+kb.Enter)
	b.Await("#wave-2", "990 awaiting approval")
	r := p.AwaitRelease(path.Base(b.Eval("location.pathname")), release.Awaiting)
	unlucky := r.Waves[0].Members[3]
	p.Write("fail-"+unlucky.Deployment, "")
	p.VoteRelease(p.Person("second", access.Approver), r)
	b.Await("#state", "halted")
	b.Await("#wave-1", "9 done")
	if cells := b.count(".grid a"); cells != 1000 || b.count(".grid .failed") != 1 {
		t.Errorf("the grid has %d members", cells)
	}
	b.fits("large-release")
	b.follow("#wave-2 .legend a")
	b.shows("#total", "990 matches")
	b.follow("#next")
	b.Await("#members", r.Waves[1].Members[50].Deployment)
	b.follow(".crumbs [href*='/releases/']")
	b.follow("#wave-1 .problem a")
	b.Await("h1", "Roll of "+unlucky.Deployment)
}
