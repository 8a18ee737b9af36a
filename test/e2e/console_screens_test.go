package e2e

import (
	"path"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/test/peer"
)

func TestTheConsoleShowsAProductsVersionsAndWhoIsDown(t *testing.T) {
	once(t)
	m := startMaker(t)
	staging, shop := m.deploy(), m.deploy()
	m.SetRecords(m.record("staging", staging, service.Operator, "labels: {stage: staging}") +
		m.record("shop", shop, service.Operator, "promotion: {after: stage=staging, for: 1s}"))
	m.awaitRunning("staging", "1.8.0")
	m.awaitRunning("shop", "1.8.0")
	m.roll("staging", "2.0.0", action.Done)

	b := openTab(m.Plane, m.Admin)
	b.open("/deployments/shop")
	b.follow("#record [href^='/versions']")
	b.Await("[id='version-3.0.0']", "Faster invoices")
	b.Await("[id='version-3.0.0']", "irreversible")
	b.Await("[id='version-3.0.0'] .paths", "1.8.0 → 2.0.0 → 3.0.0 for 1 install")
	b.Await("[id='version-2.0.0']", "New <b>tables</b>")
	b.shows("[id='version-2.0.0'] .runners", "1 install: staging")
	b.Await("[id='version-2.0.0'] .facts", "staging was seen to be well")
	b.fits("versions")
	if shown, listed := b.count(
		"[id^=version-]",
	), m.listed(
		"/v1/product-versions",
		"versions",
		"product="+m.product,
	); shown != listed {
		t.Errorf("the page has %d versions, and the API %d", shown, listed)
	}

	shop.Kubectl("delete", worker)
	b.open("/")
	b.Await("#down", "shop")
	b.follow("#tile-down")
	b.Await("#down-shop", "No pod is available for "+worker)
	b.fits("down")
}

func TestAnInstallIsMadeExplainedAndRetiredInABrowser(t *testing.T) {
	n := startNewcomer(t, peer.Helm4(t))
	n.Write("layers.yaml", "layers: [{select: '@id=new', executor: {helm: {values: {seats: 25}}}}]")
	second := n.Person("second", access.Approver)
	b := openTab(n.Plane, n.Admin)
	approve := func() {
		a := n.Await(path.Base(b.Eval("location.pathname")), action.Awaiting)
		Check(t, n.Vote(second, a))
		b.Await("#state", "done")
	}
	b.open("/deployments/new")
	b.follow("#settings")
	b.Await("[id='setting-executor.helm.values.seats']", "layers.yaml:1")
	b.Await("#setting-image", "defaults.yaml:1")
	b.fits("settings")

	b.open("/deployments/new")
	b.lacks("#retire")
	b.follow("#install summary")
	b.fits("install")
	b.Press("#install [name=tag]", "1.0.0\ta new customer\tnew"+kb.Enter)
	b.Await("h1", "Install of new")
	approve()

	b.open("/deployments/new")
	b.follow("#retire summary")
	b.Press("#retire [name=deleteData]", " \tthey have left\tnew"+kb.Enter)
	b.Await("#plan > :nth-child(2).warning", "Warning:")
	b.Await("#plan", "is lost")
	b.fits("retire")
	b.Press("#decision [id$='/cancel'] summary", kb.Enter)
	b.Press("[id$='/cancel'] [name=reason]", kb.Enter)
	b.Await("#state", "cancelled")
}

func TestConsentsBundlesAndReceiptsInABrowser(t *testing.T) {
	once(t)
	v := startVault(t, "", "- {id: birch, labels: {customer: birch}, consent: {required: true}}")
	birch := v.AddCustomer("birch")
	install := v.handOver("Install", "1.8.0")
	b := openTab(v.Plane, v.Admin)
	b.open("/bundles")
	b.Await("#out-"+install.Id, "operator-vault")
	b.Await("#site-operator-vault", "no receipt yet")
	b.fits("bundles")
	v.onSite(0, v.applying("1.8.0")...)
	handIn := func() {
		b.Do(chromedp.SetUploadFiles(chromedp.CSS("[name=receipt]"), []string{v.file("receipt")}))
		b.follow("#receipt button")
	}
	handIn()
	b.Await("#out", "Every bundle has its receipt")
	b.Await("#receipts", "operator-vault")
	v.Await(install.Id, action.Done)
	b.lacks("[aria-busy]")
	handIn()
	b.Await("#receipt .answer", "has been received already")

	v.registry.Push("portal:1.1.0")
	asked := v.roll("birch", "1.1.0", action.Queued)
	b.open("/consents")
	b.Await("#consent-"+asked.Id, "asked")
	Check(t, v.Defer(birch, asked.Id, time.Hour))
	b.Await("#consent-"+asked.Id, "deferred")
	b.fits("consents")
	if listed := v.listed(
		"/v1/actions",
		"actions",
		"onlyOpen=true&onlyWithConsent=true",
	); listed != b.count(
		"#consents tbody tr",
	) {
		t.Errorf("the API has %d open consents", listed)
	}
}
