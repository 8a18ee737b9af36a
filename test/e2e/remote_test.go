package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/test/peer"
)

// remote is an operator that dials out. Its command adds a line to `runs`, and waits while `hold` exists.
type remote struct {
	*peer.Process
	t         *testing.T
	name, dir string
}

func remoteRecord(id, operator, more string) string {
	return fmt.Sprintf(
		"- {id: %s, labels: {id: %[1]s}, executor: {operator: %s, command: {name: work}}, %s}\n",
		id,
		operator,
		more,
	)
}

func (p *plane) invite(name string) string {
	return strings.TrimSpace(p.Succeed("operator", "invite", name))
}

func newRemote(t *testing.T, name string) *remote {
	r := &remote{t: t, name: name, dir: t.TempDir()}
	r.write(
		"commands/work",
		fmt.Sprintf(
			"#!/bin/sh\ncd %s\necho $FLEETLANE_DEPLOYMENT $FLEETLANE_TAG >>runs\nwhile [ -e hold ]; do sleep 0.1; done\necho over >>ended\n",
			r.dir,
		),
	)
	return r
}

func (r *remote) write(name, content string) {
	path := filepath.Join(r.dir, name)
	Check(r.t, os.MkdirAll(filepath.Dir(path), 0o700))
	Check(r.t, os.WriteFile(path, []byte(content), 0o700)) //nolint:gosec // One is a program.
}

func (r *remote) remove(name string) { Check(r.t, os.RemoveAll(filepath.Join(r.dir, name))) }

func (r *remote) read(name string) string {
	content, _ := os.ReadFile(filepath.Join(r.dir, name))
	return string(content)
}

func (r *remote) args(url string) []string {
	return []string{fleetlane(r.t), "serve", r.name, "--connect", url, "--dir", r.dir}
}

func (p *plane) join(t *testing.T, name string) *remote {
	r := newRemote(t, name)
	r.Process = peer.Run(t, []string{"FLEETLANE_INVITE=" + p.invite(name)}, r.args(p.Admin.Server)...)
	p.awaitOperator(name, "connected")
	return r
}

func (p *plane) awaitOperator(name, state string) {
	p.T.Helper()
	Eventually(p.T, name+" is "+state, func() bool {
		list, _ := p.CLI("operator", "list")
		return regexp.MustCompile(name + " +" + state).MatchString(list)
	})
}

func TestAnInstallBehindAFirewall(t *testing.T) {
	e := startEstate(t, peer.Helm4(t), 1)
	ns := e.installs[0]
	record := "fleet/" + ns.Name + ".yaml"
	e.wantExit(0, "key", "generate", "harbour")
	invitation := e.invite("operator-far")
	e.Write(
		record,
		strings.Replace(
			ReadFile(t, e.Dir.Path(record)),
			"executor:\n",
			"controlLaneKeySecret: harbour\nexecutor:\n  operator: operator-far\n",
			1,
		),
	)
	e.Write("fleet/job.yaml", remoteRecord("job", "operator-far", "image: r.test/job, pinDigest: false, rollback: off"))
	url, authority := peer.StartIngress(t, e.Admin.Server)
	proxy, line := peer.StartWebProxy(t, url)
	cluster := regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(ReadFile(t, ns.Kubeconfig))
	wall := peer.StartFirewall(t, proxy, cluster, e.registry.Host)
	env := append(
		slices.Clip(e.env),
		"HTTPS_PROXY=http://"+proxy,
		"NO_PROXY=",
		"no_proxy=",
		"FLEETLANE_EXTRA_CA="+authority,
	)

	far := newRemote(t, "operator-far")
	Check(t, os.CopyFS(filepath.Join(far.dir, "charts"), os.DirFS(e.Dir.Charts())))
	far.Process = peer.Run(
		t,
		append(slices.Clip(env), "FLEETLANE_INVITE="+invitation),
		slices.Concat(wall.Enter, far.args(url))...)
	e.awaitOperator("operator-far", "connected")
	if sockets := peer.Succeed(
		t,
		nil,
		append(wall.Enter, "ss", "-Hltunp")...); strings.Contains(
		sockets,
		`"fleetlane"`,
	) {
		t.Errorf("it listens: %s", sockets)
	}
	r := e.Release(e.image("web:1.1.0"), "*")
	e.VoteRelease(e.Admin, r)
	e.AwaitRelease(r.Id, release.Done)
	e.runs(ns, "1.1.0")

	far.write("hold", "")
	running := e.roll("job", "2.0.0", action.Running)
	Eventually(t, "the command runs", func() bool { return far.read("runs") != "" })
	line.Kill()
	e.AwaitMessage(running.Id, "the run goes on there")
	Check(t, os.Remove(filepath.Join(far.dir, "hold")))
	Eventually(t, "it ends without a connection", func() bool { return far.read("ended") != "" })
	e.Await(running.Id, action.Running)
	line.Start()
	e.Await(running.Id, action.Done)
	if runs := far.read("runs"); runs != "job 2.0.0\n" {
		t.Errorf("it ran %q", runs)
	}
	Contains(t, e.page("/audit?service=operator-far"), "run.admitted")
	Contains(t, e.wantExit(0, "doctor"), "operator-far is connected, with version")

	application := t.TempDir()
	peer.Run(
		t,
		append(
			env,
			"Hosting__Deployment="+ns.Name,
			"Hosting__ReportTo="+url,
			"ControlLane__Connect=true",
			"SSL_CERT_FILE="+authority,
			"ControlLane__Key="+string(Must(e.Dir.Keys().Get("harbour"))(t)),
		),
		append(wall.Enter, examplePortal(t), "--dir", application, "--listen", "127.0.0.1:80")...)
	curl := func(args ...string) string {
		output, _ := peer.Exec(
			t,
			nil,
			slices.Concat(wall.Enter, []string{"curl", "-s", "-o", os.DevNull, "-w", "%{http_code}"}, args)...)
		return output
	}
	Eventually(t, "the space is made", func() bool {
		curl("-d", `[{"path": "Trial", "type": "Space"}]`, "127.0.0.1/nodes")
		return curl("127.0.0.1/nodes/Trial") == "200"
	})
	deletion := &pb.CreateActionRequest{
		Deployment:   ns.Name,
		Kind:         "DeleteSpace",
		Target:       "Trial",
		Confirmation: "Trial",
	}
	planned := e.Ask(e.Person("support", access.Requester), deletion, action.Awaiting)
	line.Kill()
	e.Approve(planned, action.Running)
	line.Start()
	e.Await(planned.Id, action.Done)
	Contains(t, curl("127.0.0.1/nodes/Trial"), "404")
}

func TestAnInvitationWorksOnceAndARevocationAtOnce(t *testing.T) {
	t.Parallel()
	p := startPlane(t, Prepare(t, remoteRecord("harbour", "operator-a", "")))
	invitation := p.invite("operator-a")
	joined := newRemote(t, "operator-a")
	joined.Process = peer.Run(t, []string{"FLEETLANE_INVITE=" + invitation}, joined.args(p.Admin.Server)...)
	p.awaitOperator("operator-a", "connected")
	refused := func(name, invitation, want string) {
		t.Helper()
		output, _ := peer.Exec(
			t,
			[]string{"FLEETLANE_INVITE=" + invitation},
			newRemote(t, name).args(p.Admin.Server)...)
		Contains(t, output, want)
	}
	refused("operator-a", invitation, "ask for a new invitation")
	refused("operator-b", invitation, "is for operator-a")
	refused("operator-b", invitation[:200], "not a whole invitation")
	refused(
		"operator-b",
		strings.TrimSpace(p.Succeed("operator", "invite", "operator-b", "--expires", "1ms")),
		"ask for a new invitation",
	)

	other := Start(t, "")
	misled := newRemote(t, "operator-a")
	misled.Process = peer.Run(
		t,
		[]string{"FLEETLANE_INVITE=" + other.Succeed("operator", "invite", "operator-a")},
		misled.args(p.Admin.Server)...)
	misled.Await(t, func() bool { return strings.Contains(misled.Output(), "unknown authority") })
	misled.Kill()

	// It misses two whole rotations, and needs no invitation to come back.
	joined.Kill()
	for range 2 {
		for _, step := range []string{"prepare", "activate", "retire"} {
			p.Succeed("key", "grant", step)
		}
	}
	p.restartWith(service.Router)
	joined.Env = nil
	joined.Start()
	p.roll("harbour", "1.1.0", action.Done)

	joined.write("hold", "")
	running := p.roll("harbour", "1.2.0", action.Running)
	p.Succeed("operator", "revoke", "operator-a")
	Contains(t, p.Await(running.Id, action.Failed).Message, "was revoked", "outcome unknown")
	p.awaitOperator("operator-a", "revoked")
	joined.Await(t, func() bool { return strings.Contains(joined.Output(), "does not know this operator") })
	Check(t, os.Remove(filepath.Join(joined.dir, "hold")))
}

func TestBeingAwayDelaysWorkAndAReleaseCanGoOn(t *testing.T) {
	t.Parallel()
	p := startPlane(t, Prepare(t, "- {id: near, labels: {ring: canary}}\n- {id: last}\n"+
		strings.Replace(remoteRecord("far", "operator-far", ""), "id: far}", "ring: canary}", 1)))
	far := p.join(t, "operator-far")
	single := p.Ask(
		p.Person("support", access.Requester),
		&pb.CreateActionRequest{Deployment: "far", Kind: "Roll", ImageTag: "1.1.0"},
		action.Awaiting,
	)
	waiting := p.Release("registry.test/portal:1.2.0", "ring=canary", "*")
	far.Stop(syscall.SIGTERM)
	p.Approve(single, action.Queued)
	p.AwaitMessage(single.Id, "operator-far, which is away")
	p.VoteRelease(p.Admin, waiting)
	p.releaseSays(waiting, "is away: far")
	Contains(t, p.Succeed("release", "show", waiting.Id), "AWAY")
	far.Start()
	p.Await(single.Id, action.Done)
	p.AwaitRelease(waiting.Id, release.Done)

	goingOn := p.Release("registry.test/portal:1.3.0", "ring=canary catch-up", "*")
	far.Stop(syscall.SIGTERM)
	p.VoteRelease(p.Admin, goingOn)
	Contains(t, p.AwaitRelease(goingOn.Id, release.Done).Message, "1 not rolled: far")
	behind := p.Actions("far")[0]
	far.Start()
	p.Await(behind.Id, action.Done)

	// One that is away from the start has no plan to approve yet.
	far.Stop(syscall.SIGTERM)
	unplanned := p.Release("registry.test/portal:1.4.0", "ring=canary catch-up", "*")
	p.VoteRelease(p.Admin, unplanned)
	p.AwaitRelease(unplanned.Id, release.Done)
	far.Start()
	p.Approve(p.Await(p.Actions("far")[0].Id, action.Awaiting), action.Done)
	if runs := far.read("runs"); runs != "far 1.1.0\nfar 1.2.0\nfar 1.3.0\nfar 1.4.0\n" {
		t.Errorf("it ran %q", runs)
	}
}

func TestAnOperatorOutlastsAnyGatewayAndRouter(t *testing.T) {
	once(t)
	t.Parallel()
	p := startPlane(t, Prepare(t, remoteRecord("far", "operator-far", "")), "FLEETLANE_LEDGER="+peer.Database(t))
	router, gateway := peer.Address(), peer.Address()
	serve := func(name, address string, more ...string) *peer.Process {
		return peer.Run(
			t,
			p.env,
			append([]string{fleetlane(t), "serve", name, "--dir", string(p.Dir), "--listen", address}, more...)...)
	}
	serve(service.Router, router)
	server := serve(service.Gateway, gateway, "--peer", "router="+router)
	server.Await(t, func() bool { return peer.Status("http://"+gateway+"/readyz") == http.StatusOK })
	front := peer.StartProxy(t, strings.TrimPrefix(p.Admin.Server, "http://"))
	far := newRemote(t, "operator-far")
	far.write("hold", "")
	far.Process = peer.Run(t, []string{"FLEETLANE_INVITE=" + p.invite(far.name)}, far.args("http://"+front.Address)...)
	running := p.roll("far", "1.1.0", action.Running)
	Eventually(t, "the command runs", func() bool { return far.read("runs") != "" })

	front.Target(gateway)
	p.services[service.Gateway].Kill()
	p.services[service.Router].Kill()
	p.Admin.Server = "http://" + gateway
	Check(t, os.Remove(filepath.Join(far.dir, "hold")))
	Eventually(
		t,
		"the other router leads",
		func() bool { return peer.Status(p.Admin.Server+"/readyz") == http.StatusOK },
	)
	p.Await(running.Id, action.Done)
	if runs := far.read("runs"); runs != "far 1.1.0\n" {
		t.Errorf("it ran %q", runs)
	}
}

func TestOneHelmInstallJoinsAnOperator(t *testing.T) {
	once(t)
	s := startSite(t, "{id: harbour, pinDigest: false, executor: {operator: operator-far}}")
	helm(
		t,
		s.ns,
		"install",
		"far",
		"../../deploy/k8s/operator",
		"--set",
		"url="+s.Admin.Server+",invitation="+s.invite("operator-far"),
		"--set",
		"limits.repositories={"+s.registry.Host+"/*}",
	)
	s.ns.RunPod(s.ns.Pod("app.kubernetes.io/name=fleetlane-operator"), fleetlane(t))
	s.roll("harbour", "1.1.0", action.Done)
	Contains(t, s.ns.Image(portal), "portal:1.1.0")

	upgrade := []string{
		peer.Helm4(t), "--kubeconfig", s.ns.Kubeconfig, "-n", s.ns.Name, "upgrade", "far", "../../deploy/k8s/operator",
		"--set", "url=" + s.Admin.Server + ",invitation=" + s.invite("operator-far"), "--dry-run=server",
	}
	forgotten, _ := peer.Exec(t, nil, upgrade...)
	Contains(t, forgotten, "this operator has limits, and these values have none")
	Contains(t, peer.Succeed(t, nil, append(upgrade, "--set", "noLimits=true")...), `"limits.yaml":"{}"`)
}
