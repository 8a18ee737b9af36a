package router_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/consent"
	"github.com/fleetlane/fleetlane/internal/change/release"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/internal/web/client"
	"github.com/fleetlane/fleetlane/wire"
)

// startCustomers has a canary, and the installs of birch and cedar, which ask on the given terms.
func startCustomers(t *testing.T, terms string) (p *Plane, birch, cedar client.Client) {
	t.Parallel()
	p = Start(t, customerRecords(terms))
	return p, p.AddCustomer("birch"), p.AddCustomer("cedar")
}

func customerRecords(terms string) string {
	return fmt.Sprintf(`
- {id: canary, labels: {ring: canary}}
- {id: birch, labels: {customer: birch}, consent: %s, %s}
- {id: cedar, labels: {customer: cedar}, consent: %[1]s}`, terms, lifecycle)
}

func rollOf(id, tag string) *pb.CreateActionRequest {
	return &pb.CreateActionRequest{Deployment: id, Kind: "Roll", ImageTag: tag}
}

// awaitingConsent returns an approved action once it is seen to wait for its customer.
func awaitingConsent(p *Plane, request *pb.CreateActionRequest) *pb.Action {
	p.T.Helper()
	a := askFor(p, request, action.Awaiting)
	Check(p.T, p.Vote(p.Admin, a))
	Eventually(p.T, "it waits for its customer", func() bool {
		return p.Actions(a.Deployment)[0].Condition == pb.Condition_CONDITION_CONSENT
	})
	return p.Await(a.Id, action.Queued)
}

func withdraw(t *testing.T, as client.Client, a *pb.Action) {
	t.Helper()
	path := "/v1/customer/changes/" + a.Id + ":withdraw"
	Check(t, as.Post(t.Context(), path, &pb.WithdrawAnswerRequest{}, &pb.WithdrawAnswerResponse{}))
}

func wantCode(t *testing.T, err error, want codes.Code) {
	t.Helper()
	if status.Code(err) != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestAReleaseGoesOnWithoutThoseWhoHaveNotConsented(t *testing.T) {
	p, birch, cedar := startCustomers(t, "{required: true}")
	r := p.Release("registry.test/portal:1.1.0", "ring=canary", "customer=birch", "*")
	wantCode(t, p.Consent(birch, r.Waves[1].Members[0].ActionId), codes.NotFound)
	p.VoteRelease(p.Admin, r)
	done := p.AwaitRelease(r.Id, release.Done)
	if done.AwaitingConsent != 2 || done.NotRolled != 0 || len(p.Runs()) != 1 {
		t.Errorf("after %q: %s", p.Runs(), done.Message)
	}
	Check(t, p.Defer(cedar, p.Coming(cedar).Action, time.Hour))
	Contains(t, p.Succeed("consents"), "asked", "deferred", "the audit is on")

	change := p.Coming(birch)
	Check(t, p.Consent(birch, change.Action))
	p.Await(change.Action, action.Done)
	Contains(t, p.Succeed("audit", "report", "-o", "csv"), "it consented at")

	// A block reaches a member however long its customer takes.
	p.CLI("release", "revert", r.Id, "--reason", "bad")
	late := r.Waves[2].Members[0].ActionId
	_ = p.Consent(cedar, late) // The revert may have called it off by now.
	Eventually(t, "it has ended", func() bool { return !action.Open(p.Actions("cedar")[0].State) })
	if slices.Contains(p.Runs(), "cedar Roll 1.1.0") {
		t.Error("it was rolled after the revert")
	}
}

func TestConsentBindsTheContentAndOutlastsAPlan(t *testing.T) {
	p, birch, _ := startCustomers(t, "{required: true, maxDeferral: 7d}")
	p.Write("fleet/freezes.yaml", "{from: 2020-01-01T00:00:00Z, until: 2999-01-01T00:00:00Z, reason: for ever}")
	first := awaitingConsent(p, rollOf("birch", "1.1.0"))
	wantCode(t, p.Defer(birch, first.Id, 8*24*time.Hour), codes.InvalidArgument)
	wantCode(t, p.Defer(birch, first.Id, -time.Hour), codes.InvalidArgument)
	Check(t, p.Consent(birch, first.Id))
	p.AwaitMessage(first.Id, "freeze")
	withdraw(t, birch, first)
	p.AwaitMessage(first.Id, "waits for the consent of birch")
	Check(t, p.Consent(birch, first.Id))
	Must(p.Cancel(p.Admin, first))(t)
	p.Remove("fleet/freezes.yaml")

	other := awaitingConsent(p, rollOf("birch", "1.2.0"))
	again := p.Approve(askFor(p, rollOf("birch", "1.1.0"), action.Awaiting), action.Done)
	wantCode(t, p.Consent(birch, again.Id), codes.NotFound)
	p.Await(other.Id, action.Queued)
}

func TestWhatNeedsConsentAndWhatDoesNot(t *testing.T) {
	p, birch, _ := startCustomers(t, "{required: true}")
	// A command's Install might upgrade what is there.
	install := awaitingConsent(p, &pb.CreateActionRequest{Deployment: "birch", Kind: "Install", ImageTag: "1.0.0"})
	Check(t, p.Consent(birch, install.Id))
	p.Await(install.Id, action.Done)
	forward := func() *pb.Action { return awaitingConsent(p, rollOf("birch", "1.1.0")) }
	Check(t, p.Consent(birch, forward().Id))
	p.Await(p.Actions("birch")[0].Id, action.Done)
	p.Approve(askFor(p, &pb.CreateActionRequest{Deployment: "birch", Kind: "Restart"}, action.Awaiting), action.Done)
	p.Approve(askFor(p, rollOf("birch", "1.0.0"), action.Awaiting), action.Done)

	second := forward() // The first consent is used up.
	p.Succeed("override", second.Id, "--reason", "the freeze", "--keep-consent")
	if c := p.Coming(birch).Consent; c.State != consent.Asked {
		t.Errorf("it stands as %v", c)
	}
	p.Succeed("override", second.Id, "--reason", "a security fix")
	p.Await(second.Id, action.Done)
	history := &pb.ListCustomerChangesResponse{}
	Check(t, birch.Get(t.Context(), "/v1/customer/changes", nil, history))
	Contains(t, history.Changes[0].ConsentSummary, "without consent: a security fix")

	keeping := awaitingConsent(p, &pb.CreateActionRequest{Deployment: "birch", Kind: "Retire"})
	Check(t, p.Defer(birch, keeping.Id, time.Hour))
	deleting := awaitingConsent(p, &pb.CreateActionRequest{Deployment: "birch", Kind: "Retire", DeleteData: true})
	if deleting.Consent.State != consent.Asked {
		t.Errorf("the answer about the one counts for the other: %v", deleting.Consent)
	}
}

func TestANoticeRunsOutUnlessItIsDeferred(t *testing.T) {
	p, _, cedar := startCustomers(t, "{notice: 1h}")
	silent := awaitingConsent(p, rollOf("birch", "1.1.0"))
	deferred := awaitingConsent(p, rollOf("cedar", "1.1.0"))
	Check(t, p.Defer(cedar, deferred.Id, time.Hour))
	p.SetRecords(customerRecords("{notice: 1s}"))
	p.Await(silent.Id, action.Done)
	p.AwaitMessage(deferred.Id, "cedar has deferred it")
}

func TestAnInstallThatChangesHandsIsAskedAnew(t *testing.T) {
	p, birch, cedar := startCustomers(t, "{required: true}")
	p.Approve(askFor(p, &pb.CreateActionRequest{Deployment: "birch", Kind: "Restart"}, action.Awaiting), action.Done)
	a := awaitingConsent(p, rollOf("birch", "1.1.0"))
	Check(t, p.Defer(birch, a.Id, time.Hour))
	p.SetRecords("{id: birch, labels: {customer: cedar}, consent: {required: true}, " + lifecycle + "}")
	p.AwaitMessage(a.Id, "waits for the consent of cedar")
	wantCode(t, p.Consent(birch, a.Id), codes.NotFound)
	listed := &pb.ListCustomerChangesResponse{}
	Check(t, cedar.Get(t.Context(), "/v1/customer/changes", nil, listed))
	if len(listed.Changes) != 1 || listed.Changes[0].Consent.Reason != "" {
		t.Errorf("its new customer sees %v", listed)
	}
}

func TestWithdrawingAConsentDoesNotBringTheChangeForward(t *testing.T) {
	p, birch, _ := startCustomers(t, "{notice: 1h}")
	a := awaitingConsent(p, rollOf("birch", "1.1.0"))
	named := time.Now().Add(240 * time.Hour)
	request := &pb.ConsentToChangeRequest{NotBefore: timestamppb.New(named)}
	Check(t, birch.Post(t.Context(), "/v1/customer/changes/"+a.Id+":consent", request, &pb.ConsentToChangeResponse{}))
	withdraw(t, birch, a)
	withdraw(t, birch, a)
	p.AwaitMessage(a.Id, "goes ahead at "+wire.Stamp(named))
}

func TestWhatWasCalledOffIsAskedAnew(t *testing.T) {
	p, birch, _ := startCustomers(t, "{required: true}")
	p.Write("fleet/freezes.yaml", "{from: 2020-01-01T00:00:00Z, until: 2999-01-01T00:00:00Z, reason: for ever}")
	for _, request := range []*pb.CreateActionRequest{
		{Deployment: "birch", Kind: "Retire", DeleteData: true},
		rollOf("birch", "1.1.0"),
	} {
		first := awaitingConsent(p, request)
		Check(t, p.Consent(birch, first.Id))
		if request.Kind == "Roll" {
			withdraw(t, birch, first)
		}
		Must(p.Cancel(p.Admin, first))(t)
		second := awaitingConsent(p, request)
		if c := second.Consent; c.AnswerTime != nil || !c.AskTime.AsTime().After(first.Consent.AskTime.AsTime()) {
			t.Errorf("the second %s stands as %v", request.Kind, c)
		}
		Must(p.Cancel(p.Admin, second))(t)
	}
}

func TestAnOverrideDoesNotFollowAnInstallToAnotherCustomer(t *testing.T) {
	p, _, _ := startCustomers(t, "{required: true}")
	a := askFor(p, rollOf("birch", "1.1.0"), action.Awaiting)
	p.Succeed("override", a.Id, "--reason", "birch has agreed by phone")
	p.SetRecords("{id: birch, labels: {customer: cedar}, consent: {required: true}, " + lifecycle + "}")
	Check(t, p.Vote(p.Admin, a))
	p.AwaitMessage(a.Id, "waits for the consent of cedar")
}

func TestALateConsentDoesNotBeginItsWavesSoakAgain(t *testing.T) {
	t.Parallel()
	p := Start(t, `
- {id: canary, labels: {ring: one}}
- {id: birch, labels: {ring: one, customer: birch}, consent: {required: true}}
- {id: rest, labels: {ring: two}, consent: {required: true}}`)
	birch := p.AddCustomer("birch")
	r := p.Release("registry.test/portal:1.1.0", "ring=one soak:2s", "ring=two")
	p.VoteRelease(p.Admin, r)
	p.AwaitRelease(r.Id, release.Done)
	late := p.Coming(birch).Action
	Check(t, p.Consent(birch, late))
	p.Await(late, action.Done)
	last := r.Waves[1].Members[0].ActionId
	p.Succeed("override", last, "--reason", "it has no customer")
	if done := p.Await(last, action.Done); strings.Contains(done.String(), "still soaking") {
		t.Errorf("it was held: %v", done)
	}
}

func TestACustomersCallsAreBounded(t *testing.T) {
	_, birch, cedar := startCustomers(t, "{required: true}")
	call := func(as client.Client) error {
		return as.Get(t.Context(), "/v1/customer", nil, &pb.GetCustomerResponse{})
	}
	var err error
	for err == nil {
		err = call(birch)
	}
	wantCode(t, err, codes.ResourceExhausted)
	Check(t, call(cedar))
}
