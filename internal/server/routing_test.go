package server_test

import (
	"fmt"
	"log/slog"
	"os"
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/config/access"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/wire"
)

const (
	duplicate = pb.Disposition_DISPOSITION_DUPLICATE
	refused   = pb.Disposition_DISPOSITION_REFUSED
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	os.Exit(m.Run())
}

func wantCode(t *testing.T, err error, code codes.Code, texts ...string) {
	t.Helper()
	if status.Code(err) != code {
		t.Fatalf("got %v, want %s", err, code)
	}
	Contains(t, status.Convert(err).Message(), texts...)
}

func wantOutcome(t *testing.T, got *pb.Outcome, want pb.Disposition, texts ...string) {
	t.Helper()
	if got.Disposition != want {
		t.Errorf("got %v, want %s", got, want)
	}
	Contains(t, got.Message, texts...)
}

func wantRuns(t *testing.T, p *Plane, want ...string) {
	t.Helper()
	if got := p.Runs(); !slices.Equal(got, want) {
		t.Errorf("ran %q, want %q", got, want)
	}
}

func roll(deployment, tag string) *pb.CreateActionRequest {
	return &pb.CreateActionRequest{Deployment: deployment, Kind: "Roll", ImageTag: tag}
}

func restartPending(p *Plane, detected time.Time) *pb.Outcome {
	event := wire.Announcement{
		Event:      wire.EventRestartPending,
		Deployment: "harbour",
		Reason:     "a module landed",
		DetectedAt: detected.Format(time.RFC3339Nano),
	}
	return p.Deliver(wire.TargetBuilds, "fleet", event.Encode())
}

func TestAnAnnouncementIsOneRequest(t *testing.T) {
	t.Parallel()
	p := Start(t, "id: harbour")
	a := p.Routed("harbour", "1.1.0", action.Awaiting)
	if a.Origin != "self-update" || a.Confirmation != "" || a.Plan.Image != "registry.test/portal:1.1.0" {
		t.Errorf("opened %v", a)
	}
	wantOutcome(t, p.Announce("harbour", "1.1.0"), duplicate, "already open")
	done := p.Approve(a, action.Done)
	Contains(t, fmt.Sprint(done.Log), "working on registry.test/portal")
	wantOutcome(t, p.Announce("harbour", "1.1.0"), duplicate, "already runs")
	wantRuns(t, p, "harbour Roll 1.1.0")
}

func TestRefusalsNameTheirCauseAndAreCounted(t *testing.T) {
	t.Parallel()
	p := Prepare(t, `
- {id: harbour, pinnedImageTag: 4.5.0}
- {id: frozen, updatePolicy: None, pinnedImageTag: 1.0.0}
- {id: keyed, announcementKeySecret: keyed}
- {id: laned, controlLaneKeySecret: laned}`)
	p.Write("keys/keyed", "its own\n")
	p.Write("keys/laned", "for the lane")
	p.Up()
	p.Approve(p.Routed("harbour", "4.6.0", action.Awaiting), action.Done)
	withImage := func(image string) []byte {
		event := Available("harbour", "5.0.0")
		event.NewImage = image
		return event.Encode()
	}
	cases := []struct {
		key, cause string
		body       []byte
	}{
		{"fleet", "no-record", Available("ghost", "1.0.0").Encode()},
		{"fleet", "updates-disabled", Available("frozen", "1.0.0").Encode()},
		{"fleet", "other-repository", withImage("evil.test/portal:5.0.0")},
		{"fleet", "other-repository", withImage("registry.test/portal-proxy:5.0.0")},
		{"fleet", "image-and-version-disagree", withImage("registry.test/portal:6.0.0")},
		{"fleet", "not-admitted", Available("harbour", "5.0.0-beta.1").Encode()},
		{"fleet", "older-than-running", Available("harbour", "4.5.0").Encode()},
		{"fleet", "malformed", Available("harbour", "$(reboot)").Encode()},
		{"fleet", "malformed", []byte("\xff not JSON")},
		{"fleet", "wrong-key", Available("keyed", "1.0.0").Encode()},
		{"laned", "wrong-key", Available("laned", "1.0.0").Encode()},
		// The inbox's scan finds the first name, and the router's parser the last.
		{
			"keyed",
			"wrong-key",
			[]byte(
				`{"event":"self-update-available","deployment":"keyed","deployment":"harbour","newVersion":"5.0.0"}`,
			),
		},
	}
	for i, c := range cases {
		wantOutcome(t, p.Deliver(wire.TargetBuilds, c.key, c.body), refused)
		wantOutcome(t, p.Deliver(wire.TargetBuilds, c.key, c.body), refused)
		list := &pb.ListRefusalsResponse{}
		Check(t, p.Admin.Get(t.Context(), "/v1/refusals", nil, list))
		latest := list.Refusals[0]
		if len(list.Refusals) != i+1 || latest.Cause != c.cause || latest.Count != 2 {
			t.Errorf("%s: the latest of %d refusals is %v, want %s twice", c.body, len(list.Refusals), latest, c.cause)
		}
	}
	// None of that blocks what comes after.
	p.Await(p.Deliver(wire.TargetBuilds, "keyed", Available("keyed", "1.0.0").Encode()).ActionId, action.Awaiting)
	wantRuns(t, p, "harbour Roll 4.6.0")
}

func TestWhatAnEndingMeansForTheNextAnnouncement(t *testing.T) {
	t.Parallel()
	p := Start(
		t,
		"[{id: rejected}, {id: cancelled}, {id: failed, pinnedImageTag: 2.0.0}, {id: reverted, pinnedImageTag: "+
			"2.1.0}, {id: unseen, pinnedImageTag: 2.1.0}]",
	)
	dev := p.Person("dev", access.Requester)

	a := p.Routed("rejected", "2.0.0", action.Awaiting)
	Check(
		t,
		p.Admin.Post(
			t.Context(),
			"/v1/actions/"+a.Id+":reject",
			&pb.RejectRequest{Reason: "not this one"},
			&pb.RejectResponse{},
		),
	)
	Contains(t, p.Await(a.Id, action.Rejected).Message, "rejected by admin: not this one")
	wantOutcome(t, p.Announce("rejected", "2.0.0"), duplicate, "was rejected")
	p.Approve(p.Ask(dev, roll("rejected", "2.0.0"), action.Awaiting), action.Done)

	a = Must(p.Cancel(p.Admin, p.Routed("cancelled", "2.0.0", action.Awaiting)))(t)
	wantCode(t, p.Vote(p.Admin, a), codes.FailedPrecondition, "cancelled by admin")
	p.Routed("cancelled", "2.0.0", action.Awaiting)

	p.Write("fail-failed", "")
	Contains(t, p.Routed("failed", "2.0.0", action.Failed).Message, "exit status 1")
	Contains(t, p.Routed("failed", "2.0.0", action.Awaiting).Message, "failed")

	p.Routed("reverted", "2.1.0", action.Done)
	p.Approve(p.Ask(dev, roll("reverted", "2.0.0"), action.Awaiting), action.Done)
	if d := p.Deployment("reverted"); d.Running.Tag != "2.0.0" || d.Previous.Tag != "2.1.0" || !d.Drifted {
		t.Errorf("after a rollback: %v", d)
	}
	Contains(t, p.Routed("reverted", "2.1.0", action.Awaiting).Message, "has since gone to 2.0.0")

	// The pinned tag ran before Fleetlane ever rolled this install.
	p.Approve(p.Ask(dev, roll("unseen", "2.0.0"), action.Awaiting), action.Done)
	Contains(t, p.Routed("unseen", "2.1.0", action.Awaiting).Message, "rolled back from 2.1.0")
}

func TestNewerRollsSupersedeOlderOnes(t *testing.T) {
	t.Parallel()
	p := Start(t, "{id: harbour, approval: {quorum: 2}}")
	second := p.Person("second", access.Approver)
	unvoted := p.Routed("harbour", "1.2.0", action.Awaiting)
	voted := p.Routed("harbour", "1.3.0", action.Awaiting)
	p.Await(unvoted.Id, action.Superseded)
	Check(t, p.Vote(p.Admin, voted))

	newest := p.Routed("harbour", "1.4.0", action.Awaiting)
	p.Await(voted.Id, action.Awaiting)
	Check(t, p.Vote(second, newest))
	p.Approve(newest, action.Done)
	wantCode(t, p.Vote(second, voted), codes.FailedPrecondition, "superseded")
	p.Await(voted.Id, action.Superseded)
	wantRuns(t, p, "harbour Roll 1.4.0")
}

func TestRestartsRunUnattendedWithinABudget(t *testing.T) {
	t.Parallel()
	p := Start(t, "id: harbour")
	p.Routed("harbour", "1.1.0", action.Awaiting) // A Roll that only waits is not under way.
	p.Write("hold-harbour", "")
	detected := time.Now()
	first := p.Await(restartPending(p, detected).ActionId, action.Running)
	wantOutcome(t, restartPending(p, time.Now()), duplicate, "already open")
	p.Remove("hold-harbour")
	p.Await(first.Id, action.Done)
	wantOutcome(t, restartPending(p, detected), duplicate, "finished after")

	p.Await(restartPending(p, time.Now()).ActionId, action.Done)
	p.Await(restartPending(p, time.Now()).ActionId, action.Done)
	Contains(t, p.Await(restartPending(p, time.Now()).ActionId, action.Awaiting).Message,
		"3 actions already ran unattended")
	wantRuns(t, p, "harbour Restart", "harbour Restart", "harbour Restart")
}

func TestRecordsReloadLive(t *testing.T) {
	t.Parallel()
	p := Prepare(t, "[{id: harbour}, {id: meadow}, {id: strict, approval: {unattended: false}}]")
	p.Config.RecordGrace = 200 * time.Millisecond
	p.Up()
	pinned := p.Routed("harbour", "1.1.0", action.Awaiting)
	removed := p.Routed("meadow", "1.1.0", action.Awaiting)
	strict := p.Routed("strict", "1.1.0", action.Awaiting)
	p.Approve(p.Ask(p.Person("dev", access.Requester), roll("meadow", "1.0.5"), action.Awaiting), action.Done)

	p.Write("fleet/records.yaml", "id: harbour\npinnedTag: 1.1.0\n")
	Eventually(t, "the broken edit shows", func() bool { return len(p.Status().Problems) > 0 })
	Contains(t, p.Status().Problems[0], `records.yaml:2: unknown setting "pinnedTag"`)
	p.Await(removed.Id, action.Awaiting)

	const kept = "- {id: harbour, pinnedImageTag: 1.1.0}\n- {id: strict, pinnedImageTag: 1.1.0, approval: " +
		"{unattended: false}}\n"
	p.SetRecords(kept)
	p.Await(pinned.Id, action.Done)
	Contains(t, p.Await(removed.Id, action.Cancelled).Message, "record was removed")
	p.Await(strict.Id, action.Awaiting)

	p.SetRecords(kept + "- {id: meadow, pinnedImageTag: 1.0.0}")
	Contains(t, p.Announce("meadow", "1.0.0").Message, "older than 1.0.5")
	if n := len(p.Actions("meadow")); n != 2 {
		t.Errorf("meadow has %d actions, want its history kept", n)
	}
}

func TestInventoryShowsDriftAndSilence(t *testing.T) {
	t.Parallel()
	p := Start(t, "[{id: harbour, pinnedImageTag: 1.1.0}, {id: quiet, pinnedImageTag: 1.1.0, silentAfter: 1ms}]")
	for id, version := range map[string]string{"harbour": "1.0.0", "quiet": "1.1.0+abc"} {
		report := wire.Inventory{Event: wire.EventInventory, Deployment: id, PlatformVersion: version}
		wantOutcome(t, p.Deliver(wire.TargetModules, "fleet", report.Encode()), pb.Disposition_DISPOSITION_ACCEPTED)
	}
	d := p.Deployment("harbour")
	if !d.Drifted || d.Silent || d.LastHeardTime == nil || d.ReportedVersion != "1.0.0" || d.Running != nil {
		t.Errorf("got %v, want drift on the instance's word, which is only shown", d)
	}
	Eventually(t, "quiet is silent", func() bool { d := p.Deployment("quiet"); return d.Silent && !d.Drifted })
}
