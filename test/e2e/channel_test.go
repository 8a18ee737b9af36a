package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/test/peer"
)

// startPair is a site with the canary harbour, and meadow. Both get the settings.
func startPair(t *testing.T, settings string) *site {
	s := startSite(t, "")
	s.ns.Deploy("deployment/meadow", fmt.Sprintf("{containers: [{name: portal, image: %q}]}", s.ns.Image(portal)))
	s.SetRecords(pair(settings, "1.0.0"))
	return s
}

func pair(settings, pin string) string {
	return fmt.Sprintf(`- {id: harbour, labels: {ring: canary}, pinnedImageTag: %[2]s, %[1]s}
- {id: meadow, pinnedImageTag: %[2]s, executor: {kubernetes: {workloads: [deployment/meadow]}}, %[1]s}`, settings, pin)
}

func (s *site) channel(settings string) {
	s.Write(
		"channels.yaml",
		fmt.Sprintf("channels: [{name: portal, image: %q, %s}]", s.registry.Host+"/portal", settings),
	)
}

func (p *plane) releases() []*pb.Release {
	list := &pb.ListReleasesResponse{}
	Check(p.T, p.Admin.Get(p.T.Context(), "/v1/releases", nil, list))
	return list.Releases
}

// opened waits until the latest release is of the tag, and in the state.
func (p *plane) opened(tag string, state pb.ReleaseState) *pb.Release {
	p.T.Helper()
	Eventually(
		p.T,
		"there is a release of "+tag,
		func() bool { return len(p.releases()) > 0 && p.releases()[0].ImageTag == tag },
	)
	return p.AwaitRelease(p.releases()[0].Id, state)
}

// awaitRounds lets the channel list its repository twice more.
func (p *plane) awaitRounds() {
	for range 2 {
		before := p.Status().Channels[0].ListTime.AsTime()
		Eventually(p.T, "it lists again", func() bool { return p.Status().Channels[0].ListTime.AsTime().After(before) })
	}
}

func TestAPushedAndSignedTagRollsOnOneApproval(t *testing.T) {
	once(t)
	s := startPair(t, "verify: {cosignKey: release, minimumAge: 4s}")
	own, stranger := s.registry.Cosign(), s.registry.Cosign()
	Check(t, os.Mkdir(s.Dir.Verify(), 0o700))
	s.Write("verify/release.pub", own.Public)
	s.channel(`every: 1s, waves: ["ring=canary", "* gate"]`)

	unsigned := s.registry.Push("portal:1.1.0")
	stranger.Sign(unsigned, true)
	stranger.Sign(unsigned, false)
	held := s.opened("1.1.0", release.Planning)
	s.AwaitMessage(s.Actions("harbour")[0].Id, "is not signed with the key release")

	own.Sign(s.registry.Push("portal:1.2.0"), true)
	r := s.opened("1.2.0", release.Awaiting)
	Contains(t, s.AwaitRelease(held.Id, release.Cancelled).Message, "superseded by release "+r.Id)
	Contains(
		t,
		s.wantExit(5, "release", "approve", r.Id, "--yes", "--wait"),
		"the channel portal",
		"in a Sigstore bundle",
		"minimum age of 4s",
		"gated",
	)
	if s.ns.Image("deployment/meadow") == s.ns.Image(portal) {
		t.Error("it passed the gate")
	}
	s.Succeed("release", "resume", r.Id)
	s.AwaitRelease(r.Id, release.Done)

	own.Sign(s.registry.Push("portal:1.3.0"), false)
	r = s.opened("1.3.0", release.Awaiting)
	Contains(t, s.Succeed("release", "show", r.Id), "in a signature tag")
	s.Succeed("release", "reject", r.Id)
	s.restartWith(service.Router)
	s.awaitRounds()
	if n := len(s.releases()); n != 3 || !strings.Contains(s.ns.Image("deployment/meadow"), ":1.2.0@") {
		t.Errorf("there are %d releases, and meadow runs %s", n, s.ns.Image("deployment/meadow"))
	}

	s.registry.Fail(http.StatusBadGateway, "")
	Eventually(t, "the failure shows", func() bool { return s.Status().Channels[0].Problem != "" })
	Contains(t, s.wantExit(5, "status")+s.page("/"), "may be missing tags: ", "The channel portal may be missing tags")
}

func TestAnImageWaitsForItsAgeUnlessItGoesBack(t *testing.T) {
	once(t)
	s := startPair(t, "")
	s.registry.Push("portal:1.1.0")
	s.registry.Push("portal:1.2.0")
	s.roll("harbour", "1.1.0", action.Done)
	s.SetRecords(pair("verify: {minimumAge: 1d}", "1.0.0"))
	young := s.roll("harbour", "1.2.0", action.Queued)
	s.AwaitMessage(young.Id, "minimumAge")
	s.Succeed("override", young.Id, "--reason", "in a hurry")
	s.roll("harbour", "1.0.0", action.Done)
	s.Await(young.Id, action.Queued)
}

func TestAWebhookWakesAChannelAndMovedPinsRollInItsWaves(t *testing.T) {
	s := startPair(t, "")
	s.Succeed("key", "generate", "registry")
	s.Write("inbox.yaml", "targets: [{name: Registry/Pushes, secret: registry}]")
	s.channel(`every: 1h, followPins: true, waves: ["ring=canary", "*"]`)
	Eventually(
		t,
		"it has listed",
		func() bool { return len(s.Status().Channels) > 0 && s.Status().Channels[0].ListTime != nil },
	)
	s.registry.Push("portal:1.1.0")
	announced := s.Routed("meadow", "1.1.0", action.Awaiting)
	Contains(t, s.Deliver("Registry/Pushes", "registry", []byte(`{"repository": "portal"}`)).Message, "woke 1 channel")
	waiting := s.opened("1.1.0", release.Awaiting)
	if taken := waiting.Waves[1].Members[0].ActionId; taken != announced.Id {
		t.Errorf("the announced Roll was not taken in")
	}

	s.SetRecords(pair("", "1.1.0"))
	s.AwaitRelease(waiting.Id, release.Cancelled)
	Eventually(t, "the pins are followed", func() bool { return s.releases()[0].FollowsPins })
	Contains(t, fmt.Sprint(s.opened("1.1.0", release.Done).Log), "runs unattended")
	if canary, rest := s.Actions("harbour")[0], s.Actions("meadow")[0]; rest.StartTime.AsTime().Before(
		canary.EndTime.AsTime(),
	) {
		t.Error("the waves did not hold")
	}

	s.SetRecords(pair("", "1.0.0"))
	s.opened("1.0.0", release.Awaiting) // Nothing goes backwards unattended.
}

func TestACanaryThatDiesInItsSoakHaltsTheReleaseAndGoesBack(t *testing.T) {
	s := startPair(t, "rollback: auto")
	notices, _ := s.listen("events: [failed]")
	good := s.ns.Image(portal)
	s.registry.Push("portal:1.1.0")
	r := s.Release(s.registry.Host+"/portal:1.1.0", "ring=canary soak:10s", "*")
	s.VoteRelease(s.Admin, r)
	s.releaseSays(r, "wave 1 has ended")
	s.ns.Crash(portal, 1)
	Contains(
		t,
		s.AwaitRelease(r.Id, release.Halted).Message,
		"harbour: it failed in the soak",
		"0 of 1 pods are ready",
		"CrashLoopBackOff",
		"takes it back",
	)
	Contains(t, <-notices, "CrashLoopBackOff")
	back := s.Await(s.Actions("harbour")[0].Id, action.Done)
	if back.Origin != action.OriginSoak || s.ns.Image(portal) != good || s.ns.Image("deployment/meadow") != good {
		t.Errorf("after %s, they run %s and %s", back.Origin, s.ns.Image(portal), s.ns.Image("deployment/meadow"))
	}
}

func TestTheLastWaveSoaksOnPrometheusAndNoDataIsNoPass(t *testing.T) {
	peer.Require(t, "prometheus")
	var errorRate atomic.Value
	errorRate.Store("0")
	exporter := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; version=0.0.4")
		fmt.Fprintf(w, "error_rate{install=\"a\"} %s\n", errorRate.Load())
	}))
	t.Cleanup(exporter.Close)
	const config = "{global: {scrape_interval: 1s}, scrape_configs: [{job_name: a, static_configs: [{targets: [%q]}]}]}"
	server := peer.StartPrometheus(t, fmt.Sprintf(config, exporter.Listener.Addr()))
	soak := fmt.Sprintf(`soak: {prometheus: %q, query: 'error_rate{install="{id}"}', max: 0.01}`, server.URL)
	p := startCommands(t, fmt.Sprintf("[{id: a, labels: {id: a}, %s}, {id: b, labels: {id: b}, %[1]s}]", soak))
	server.Await(t, func() bool { return server.Has("error_rate") })
	soaked := func(tag, wave string, state pb.ReleaseState) string {
		r := p.Release("registry.test/portal:"+tag, wave)
		p.VoteRelease(p.Admin, r)
		return fmt.Sprint(p.AwaitRelease(r.Id, state).Log)
	}
	Contains(t, soaked("1.1.0", "id=a soak:2s", release.Done), "soaks until")
	Contains(t, soaked("1.1.0", "id=b soak:2s", release.Failed), "there is no data")
	errorRate.Store("0.5")
	Contains(t, soaked("1.2.0", "id=a soak:8s", release.Failed), "the query gives 0.5, which is above 0.01")
}

func TestAJobRunsOverFiftyInstallsInTwoWaves(t *testing.T) {
	once(t)
	s := startSite(t, "")
	var records string
	for i := range 50 {
		s.ns.Create(
			strings.Replace(
				migrationTemplate(s.registry.Host+"/portal:0.1"),
				"name: migrate}",
				fmt.Sprintf("name: reindex-%d}", i),
				1,
			),
		)
		records += fmt.Sprintf("- {id: i%d, labels: {team: a}, jobs: {reindex: cronjob/reindex-%[1]d}}\n", i)
	}
	s.SetRecords(records + "- {id: other}")
	s.wantExit(0, "run", "reindex", "-l", "team=a", "--wave", "20%", "--wave", "*", "--reason", "a new index")
	r := s.lastRelease()
	Contains(
		t,
		s.as(s.Person("second", access.Approver).Token, 0, "release", "approve", r.Id, "--yes", "--wait"),
		"Wave 1: 20% of team in (a), all at once (10 Awaiting",
		"finished: 50 Done",
	)
	images := strings.Fields(s.ns.Kubectl("get", "jobs", "-o", "jsonpath={..containers[*].image}"))
	if len(images) != 50 || !slices.Equal(slices.Compact(images), []string{s.ns.Image(portal)}) {
		t.Errorf("the Jobs ran %v", images)
	}
	Contains(t, s.wantExit(5, "run", "other", "reindex", "--dry-run"), `has no job "reindex"`)
}

func TestOtherChangesInWavesAndTheirPreview(t *testing.T) {
	p := startCommands(t, rings)
	p.release("1.0.0", "*")
	p.release("2.0.0", "*")
	p.Write(
		"fleet/freezes.yaml",
		"- {labels: {ring: canary}, from: 2020-01-01T00:00:00Z, until: 2099-01-01T00:00:00Z, reason: an audit}",
	)
	Contains(
		t,
		p.wantExit(0, "release", "create", "registry.test/portal:1.5.0", "--wave", "ring in (canary)", "--dry-run"),
		"a downgrade, from 2.0.0",
		"an audit",
		"In no wave: c",
	)
	p.Remove("fleet/freezes.yaml")

	create := []string{
		"release",
		"create",
		"registry.test/portal:3.0.0",
		"--wave",
		"*",
		"--reason",
		"CI",
		"--idempotency-key",
		"build-7",
	}
	p.wantExit(0, create...)
	Contains(t, p.wantExit(0, create...), p.lastRelease().Id)
	Contains(t, p.wantExit(5, append(create, "--wave", "*")...), "with another request")
	if n := len(p.releases()); n != 3 {
		t.Fatalf("there are %d releases", n)
	}

	second := p.Person("second", access.Approver)
	for _, verb := range []string{"restart", "rollback"} {
		p.wantExit(0, verb, "-l", "ring!=canary", "--reason", "a test")
		p.as(second.Token, 0, "release", "approve", p.lastRelease().Id, "--yes", "--wait")
	}
	Contains(t, strings.Join(p.Runs()[6:], ","), "c Restart", "c Roll 1.0.0")
	Contains(
		t,
		p.wantExit(2, "run", "DeleteSpace", "Trial", "-l", "*", "--reason", "over", "--confirm", "Trial"),
		`"3 installs"`,
	)
}
