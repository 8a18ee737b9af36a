package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/consent"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/test/peer"
	"github.com/fleetlane/fleetlane/wire"
)

// startMailing has customers' installs that ask on the given terms, a canary, and a mail server.
func startMailing(t *testing.T, terms, tls string) (*plane, peer.MailServer) {
	t.Parallel()
	mail := peer.StartMailServer(t, tls)
	prepared := Prepare(t, fmt.Sprintf(`
- {id: canary, labels: {ring: canary}}
- {id: birch, labels: {customer: birch}, consent: %s}
- {id: cedar, labels: {customer: cedar}, consent: %[1]s}`, terms))
	prepared.Write("notify/smtp", peer.MailPassword)
	prepared.Write("notifications.yaml", fmt.Sprintf(`
smtp: {server: %q, tls: %s, from: "Acme <updates@acme.test>", username: %s, password: smtp}
targets: [{name: support, email: support@acme.test, events: [answered]}]`, mail.Address, tls, peer.MailUser))
	return startPlane(t, prepared, "FLEETLANE_EXTRA_CA="+mail.Authority), mail
}

func TestTwoCustomersChooseWhenTheyAreUpgraded(t *testing.T) {
	once(t)
	p, mail := startMailing(t, "{required: true}", "starttls")
	gitea := peer.StartGitea(t)
	application := gitea.Post(
		"/user/applications/oauth2",
		fmt.Sprintf(
			`{"name": "portal", "confidential_client": true, "redirect_uris": [%q]}`,
			p.Admin.Server+"/auth/callback",
		),
	)
	p.Write("sign-in/client-secret", application.Get("client_secret").Str)
	p.Write(
		"logo.svg",
		`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 2 2"><circle cx="1" cy="1" r="1" fill="teal"/></svg>`,
	)
	p.Write("access.yaml", ReadFile(t, p.Dir.Access())+fmt.Sprintf(
		"\noidc: {issuer: %q, clientId: %q, scopes: [email, offline_access]}\nvendor: {name: Acme, logo: logo.svg}\n",
		gitea.URL, application.Get("client_id").Str))
	birchAPI := p.AddCustomer("birch", "signIn: [it@birch.test]", "timeZone: America/Los_Angeles")
	p.AddCustomer("cedar", "signIn: [it@cedar.test]")
	r := p.Release("registry.test/portal:1.1.0", "ring=canary", "*")
	p.VoteRelease(p.Admin, r)
	p.AwaitRelease(r.Id, release.Done)

	signIn := func(name string) tab {
		password := gitea.AddUser(name, "it@"+name+".test")
		link := regexp.MustCompile(
			`http\S+`,
		).FindString(
			mail.AwaitMail("it@"+name+".test", "Acme: Update of "+name+" to 1.1.0 is ready"),
		)
		b := tab{peer.StartBrowser(t), t, p.Admin.Server}
		b.Screen(390, "light")
		b.Do(chromedp.Navigate(link))
		b.Await(".brand", "Acme")
		b.fits("customer-sign-in")
		b.follow("#sso")
		b.Press("#user_name", name)
		b.Press("#password", password+kb.Enter)
		b.follow("#authorize-app")
		b.Await(".standing", "It waits for your consent")
		return b
	}
	choose := func(b tab, answer string, at time.Time, zone string) {
		b.follow("." + answer + " summary")
		b.Await("."+answer+" label", zone)
		at = at.In(Must(time.LoadLocation(zone))(t))
		b.Eval(
			fmt.Sprintf("document.querySelector('.%s [name=time]').value = %q", answer, at.Format("2006-01-02T15:04")),
		)
	}

	cedar := signIn("cedar")
	cedar.Await("body", "Download")
	Eventually(
		t,
		"it has the browser's zone",
		func() bool { return strings.Contains(cedar.Eval("location.search"), "Tokyo") },
	)
	until := time.Now().Add(72 * time.Hour).Truncate(time.Minute)
	choose(cedar, "defer", until, "Asia/Tokyo")
	cedar.fits("customer")
	cedar.Press(".defer [name=reason]", markup+kb.Enter)
	cedar.Await(".standing", "You are asked again on "+consent.InZone(until, Must(time.LoadLocation("Asia/Tokyo"))(t)))
	mail.AwaitMail("support@acme.test", "cedar has deferred it until "+wire.Stamp(until))

	birch := signIn("birch")
	later := time.Now().Add(5 * time.Hour).Truncate(time.Minute)
	choose(birch, "schedule", later, "America/Los_Angeles")
	birch.follow(".schedule button")
	spelled := consent.InZone(later, Must(time.LoadLocation("America/Los_Angeles"))(t))
	birch.Await(".standing", "no earlier than "+spelled)
	Contains(t, mail.AwaitMail("it@birch.test", "is scheduled"), spelled)

	// A page takes whole minutes, so the time that the test waits for is named through the API.
	p.restartWith(service.Router)
	p.restartWith(service.Approver)
	id := p.Coming(birchAPI).Action
	soon := timestamppb.New(time.Now().Add(3 * time.Second))
	Eventually(t, "the consent is taken", func() bool {
		soon = timestamppb.New(time.Now().Add(3 * time.Second))
		request := &pb.ConsentToChangeRequest{NotBefore: soon}
		return birchAPI.Post(
			t.Context(),
			"/v1/customer/changes/"+id+":consent",
			request,
			&pb.ConsentToChangeResponse{},
		) == nil
	})
	if done := p.Await(id, action.Done); done.StartTime.AsTime().Before(soon.AsTime()) || len(p.Runs()) != 2 {
		t.Errorf("it started at %s, and the runs are %q", done.StartTime.AsTime(), p.Runs())
	}
	mail.AwaitMail("it@birch.test", "is done")
	birch.open("/customer")
	birch.Await("#history", "consented at")
	birch.fits("customer-history")
	Contains(t, p.wantExit(0, "audit", "report"), "consented")
	if all := fmt.Sprint(mail.Mails("it@birch.test")); strings.Contains(all, "cedar") || strings.Contains(all, r.Id) {
		t.Errorf("birch was sent %s", all)
	}
}

func TestANoticeCountsFromWhenTheMailWasTaken(t *testing.T) {
	p, mail := startMailing(t, "{notice: 3s, remindAfter: 1s}", "implicit")
	p.AddCustomer("birch", "email: [it@birch.test]")
	p.Write("fail-birch", "")
	mail.Kill()
	a := p.roll("birch", "1.1.0", action.Queued)
	p.AwaitMessage(a.Id, "until the mail server has taken the notice")
	time.Sleep(time.Second)
	back := time.Now()
	mail.Start()
	failed := p.Await(a.Id, action.Failed)
	if failed.StartTime.AsTime().Before(back.Add(3 * time.Second)) {
		t.Errorf("it started at %s, and no mail could go before %s", failed.StartTime.AsTime(), back)
	}
	mail.AwaitMail("it@birch.test", "still waits for you")
	Contains(t, mail.AwaitMail("it@birch.test", "has failed"), p.Admin.Server+"/customer")
	if strings.Contains(p.services[service.Router].Output(), peer.MailPassword) {
		t.Error("the password is in the log")
	}
}
