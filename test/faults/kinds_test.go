package faults

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/internal/web/client"
	"github.com/fleetlane/fleetlane/test/peer"
)

// These are the kinds of install and of work that a run with everything adds to the rig's own.

const (
	// remote runs the program under test. oldRemote stays on the last release, and so obeys no orders.
	remote, oldRemote = "operator-far", "operator-old"
	// far and old are their only installs.
	far, old = "far", "old"
	// These installs are named after what rolls them.
	byHelm, byGit, byChannel, stuck = "by-helm", "by-git", "by-channel", "stuck"

	chart = "../bench/testdata/portal"
)

// addRecords puts more records in force, and waits until the router has them.
func (r *rig) addRecords(format string, args ...any) {
	r.records += fmt.Sprintf(format, args...) + "\n"
	r.SetRecords(r.records)
}

// addWorkload deploys a repository's first version, and adds its record with further executor settings.
func (r *rig) addWorkload(id, repository, executor string) {
	r.ns.Deploy("deployment/"+id, "{containers: [{name: portal, image: '"+repository+":0.0.0'}]}")
	r.workloads[id] = repository
	r.addRecords("- {id: %s, image: %q, executor: {kubernetes: {namespace: %s, workloads: [deployment/%[1]s]}, %[4]s}}",
		id, repository, r.ns.Name, executor)
}

// addOperator runs an operator that dials out over a line of its own, and has a user roll its one install.
func (t *traffic) addOperator(name, install string, env ...string) {
	invitation := strings.TrimSpace(t.Succeed("operator", "invite", name))
	p := t.newReplica(t.T, name)
	p.network.Target(t.front.Address)
	p.start(t.T, slices.Concat(t.env, env, []string{"FLEETLANE_INVITE=" + invitation}), []string{
		"serve", name,
		"--connect", "http://" + p.network.Address,
		"--dir", t.T.TempDir(),
		"--kubeconfig", t.kubeconfig,
	})
	t.addWorkload(install, t.repository(), "operator: "+name)
	t.addUser(install, func(n int) { t.roll(install, n) })
}

// addRemote adds a remote operator that notes all that it is told.
func (t *traffic) addRemote() {
	t.heard = filepath.Join(t.T.TempDir(), "heard")
	t.addOperator(remote, far, "FAULT_HEARD="+t.heard)
}

// addOwned has a user roll an install that is not patched. After each round it notes how often the owner's
// record of changes has grown, and which tag that names.
func (t *traffic) addOwned(id string, changes func() int, tag func() string) {
	known := changes()
	t.addUser(id, func(n int) {
		t.roll(id, n)
		now := changes()
		seen := ownedRound{changes: now - known, tag: tag(), time: time.Now()}
		known = now
		t.history.note(func(h *history) { h.owned[id+" "+tagOf(n)] = seen })
	})
}

func (t *traffic) addHelm() {
	ns := peer.SharedCluster(t.T).Namespace(t.T)
	Check(t.T, os.CopyFS(t.Dir.Path("charts", "portal"), os.DirFS(chart)))
	if output, code := ns.Helm("install", byHelm, chart, "--set", "tag=0.0.0,repository="+t.repository()); code != 0 {
		t.T.Fatal(output)
	}
	t.addRecords(
		`- {id: %s, executor: {helm: {namespace: %s, release: %[1]s, chart: portal, set: {tag: "{tag}"}}}}`,
		byHelm,
		ns.Name,
	)
	// Helm forgets old revisions. One that failed has not been a change, though the next may mark it as superseded.
	finished := map[string]bool{}
	revisions := func() int {
		history, code := ns.Helm("history", byHelm)
		if code != 0 {
			t.T.Error(history)
		}
		for line := range strings.Lines(history) {
			if strings.Contains(line, "Upgrade complete") {
				finished[strings.Fields(line)[0]] = true
			}
		}
		return len(finished)
	}
	t.addOwned(byHelm, revisions, func() string { return image.Parse(ns.Image("deployment/" + byHelm)).Tag })
}

// lostItsHelm reports whether the API server failed Helm after that had begun its revision. This is the one
// passing error that ends a Roll, because Helm cannot take a revision up again.
func lostItsHelm(a *pb.Action) bool {
	return a.Deployment == byHelm && a.State == action.Failed && lostHelm.MatchString(a.Message)
}

var lostHelm = regexp.MustCompile(`(stopped half way|revision \d+ is failed).*unable to handle the request`)

func (t *traffic) addGit() {
	repository := peer.StartRepository(t.T)
	repository.Commit("main", map[string]string{"values.yaml": "tag: 0.0.0\n"})
	t.gitNetwork = peer.StartProxy(t.T, strings.TrimPrefix(repository.URL, "http://"))
	Check(t.T, os.MkdirAll(t.Dir.Path("git", "fleet"), 0o700))
	t.Write("git/fleet/token", repository.Token)
	t.addRecords(
		`- {id: %s, executor: {git: {repository: %q, branch: main, file: values.yaml, credentials: fleet, set: {tag: "{tag}"}}}}`,
		byGit,
		"http://"+t.gitNetwork.Address+peer.RepositoryPath+".git",
	)
	commits := func() int {
		return Must(strconv.Atoi(strings.TrimSpace(repository.Git("rev-list", "--count", "origin/main"))))(t.T)
	}
	t.addOwned(
		byGit,
		commits,
		func() string { return strings.Fields(repository.Git("show", "origin/main:values.yaml"))[1] },
	)
}

// addChannel has a user push tags, and approve the releases that a channel opens for them.
func (t *traffic) addChannel() {
	repository := t.registry.Host + "/shop"
	t.registry.Push("shop:0.0.0")
	t.addWorkload(byChannel, repository, "")
	t.Write("channels.yaml", fmt.Sprintf(`channels: [{name: shop, image: %q, every: 1s, waves: ["*"]}]`, repository))
	t.addUser(byChannel, func(n int) {
		t.registry.Push("shop:" + tagOf(n))
		t.seeReleaseThrough(repository, tagOf(n), func(context.Context) {})
	})
}

// addBreakGlass has a user restart an install on their own word, and another close each review that they find.
func (t *traffic) addBreakGlass() {
	t.addWorkload(stuck, t.repository(), "")
	night := client.Client{Server: t.Admin.Server}
	night.Token = strings.TrimSpace(t.Succeed("token", "create", "night", "--role", "requester", "--break-glass"))
	t.addUser(stuck, func(int) {
		t.ask(night, &pb.CreateActionRequest{Deployment: stuck, Kind: "Restart", BreakGlass: true})
		t.until(func(ctx context.Context) bool {
			open := &pb.ListReviewsResponse{}
			if t.Admin.Get(ctx, "/v1/reviews", nil, open) != nil {
				return false
			}
			for _, review := range open.Reviews {
				t.history.note(func(h *history) { h.reviews[review.Id] = true })
				request := &pb.CloseReviewRequest{Reason: "a test"}
				_ = t.Admin.Post(
					ctx,
					client.Path("/v1/reviews", review.Id)+":close",
					request,
					&pb.CloseReviewResponse{},
				)
			}
			return len(open.Reviews) == 0
		})
	})
}

// addAllKinds adds them one after another, while the other users go on.
func (t *traffic) addAllKinds() {
	t.addRemote()
	t.addHelm()
	t.addGit()
	t.addChannel()
	t.addBreakGlass()
}
