package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/test/peer"
)

// gitFleet is a control plane, and installs whose versions are in Git.
type gitFleet struct {
	*plane
	t        *testing.T
	repo     *peer.Repository
	registry *peer.Registry
	ns       peer.Namespace
	// url leads the operator to the repository, through onPush.
	url     string
	onPush  atomic.Pointer[func(pass func())]
	fetches atomic.Int32
}

func valuesFile(tag string) string {
	return "# Kept as it is.\r\nimage:\r\n    tag: '" + tag + "'   # the version\r\nreplicas: 1\r\n"
}

func valuesPath(id string) string { return "installs/" + id + "/values.yaml" }

// startGitFleet has the installs i0, i1 and so on. The settings are for executor.git, and ID in them is the install's.
// The repository also has the further files, each a name and its content.
func startGitFleet(t *testing.T, n int, settings string, further ...string) *gitFleet {
	once(t)
	t.Parallel()
	g := &gitFleet{
		t:        t,
		repo:     peer.StartRepository(t),
		registry: peer.StartRegistry(t),
		ns:       peer.SharedCluster(t).Namespace(t),
	}
	forward := httputil.NewSingleHostReverseProxy(Must(url.Parse(g.repo.URL))(t))
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "git-upload-pack") {
			g.fetches.Add(1)
		}
		if onPush := g.onPush.Load(); onPush != nil && strings.HasSuffix(r.URL.Path, "git-receive-pack") &&
			g.onPush.Swap(nil) != nil {
			(*onPush)(func() { forward.ServeHTTP(httptest.NewRecorder(), r) })
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		forward.ServeHTTP(w, r)
	}))
	t.Cleanup(front.Close)
	g.url = front.URL + peer.RepositoryPath + ".git"
	for _, tag := range []string{"1.0.0", "1.1.0", "1.2.0"} {
		g.registry.Push("portal:" + tag)
	}
	files := map[string]string{}
	for file := range slices.Chunk(further, 2) {
		files[file[0]] = file[1]
	}
	var records string
	for i := range n {
		id := fmt.Sprint("i", i)
		files[valuesPath(id)] = valuesFile("1.0.0")
		if strings.Contains(settings, "observe") {
			g.ns.Deploy("deployment/"+id, fmt.Sprintf("{containers: [{name: portal, image: %q}]}", g.image("1.0.0")))
		}
		records += fmt.Sprintf(
			"- {id: %s, labels: {ring: %q}, executor: {git: {file: %s, %s}}}\n",
			id,
			fmt.Sprint(min(i/2, 2)),
			valuesPath(id),
			strings.NewReplacer("ID", id, "NS", g.ns.Name).Replace(settings),
		)
	}
	g.repo.Commit("main", files)
	prepared := Prepare(t, records)
	prepared.Write("fleet/defaults.yaml", g.defaults(""))
	Check(t, os.MkdirAll(prepared.Dir.Path("git", "fleet"), 0o700))
	prepared.Write("git/fleet/token", g.repo.Token+"\n")
	g.plane = startPlane(t, prepared, "KUBECONFIG="+g.ns.Kubeconfig, "DOCKER_CONFIG="+g.registry.Keychain)
	return g
}

const observed = "observe: {namespace: NS, workloads: [deployment/ID]}"

func (g *gitFleet) defaults(more string) string {
	return fmt.Sprintf(`{image: %s/portal, pinnedImageTag: 1.0.0, %s
  executor: {git: {repository: %q, branch: main, credentials: fleet, set: {image.tag: "{tag}"}}}}`, g.registry.Host, more, g.url)
}

func (g *gitFleet) edit(name, content string) {
	before := g.Status().FleetHash
	g.Write(name, content)
	Eventually(g.t, "the edit is in force", func() bool { return g.Status().FleetHash != before })
}

func (g *gitFleet) image(tag string) string { return g.registry.Host + "/portal:" + tag }

// repeat calls do again and again, until stop is called.
func repeat(pause time.Duration, do func()) (stop func()) {
	var stopped atomic.Bool
	var running sync.WaitGroup
	running.Go(func() {
		for ; !stopped.Load(); time.Sleep(pause) {
			do()
		}
	})
	return func() { stopped.Store(true); running.Wait() }
}

// sync does what Argo CD would.
func (g *gitFleet) sync() (stop func()) {
	synced := map[string]string{}
	return repeat(700*time.Millisecond, func() {
		files := g.repo.Files("installs")
		for name, content := range files {
			if tag := regexp.MustCompile(`tag: '(.*)'`).FindStringSubmatch(content)[1]; content != synced[name] {
				g.ns.Edit(
					"deployment/"+path.Base(path.Dir(name)),
					fmt.Sprintf(
						`{"spec": {"template": {"spec": {"containers": [{"name": "portal", "image": %q}]}}}}`,
						g.image(tag),
					),
				)
			}
		}
		maps.Copy(synced, files)
	})
}

// has checks each install's whole file, in order.
func (g *gitFleet) has(tags ...string) {
	g.t.Helper()
	files := g.repo.Files("installs")
	for i := range len(files) {
		if got := files[valuesPath(fmt.Sprint("i", i))]; got != valuesFile(tags[min(i, len(tags)-1)]) {
			g.t.Fatalf("i%d has %q", i, got)
		}
	}
}

func (g *gitFleet) ask(tag string, state pb.ActionState) *pb.Action {
	return g.Ask(
		g.Person("support", access.Requester),
		&pb.CreateActionRequest{Deployment: "i0", Kind: "Roll", ImageTag: tag},
		state,
	)
}

func (g *gitFleet) ownCommits() int {
	return len(strings.Fields(g.repo.Git("log", "--author=Fleetlane", "--format=%h", "origin/main")))
}

// proposed waits until an action waits for a merge, and returns the API path of its pull request.
func (g *gitFleet) proposed(id string) string {
	var a *pb.Action
	Eventually(g.t, id+" waits for a merge", func() bool {
		a = g.Actions(id)[0]
		return a.AwaitingMerge
	})
	return "/repos" + peer.RepositoryPath + "/pulls/" + path.Base(a.PullRequestUrl)
}

func (g *gitFleet) merge(pull string) {
	Eventually(g.t, "Gitea merges", func() bool {
		g.repo.Post(pull+"/merge", `{"Do": "squash", "delete_branch_after_merge": true}`)
		time.Sleep(200 * time.Millisecond)
		return g.repo.Call(http.MethodGet, pull, "").Get("merged").Bool()
	})
}

func TestFiftyInstallsRollThroughGitWhileOthersPush(t *testing.T) {
	g := startGitFleet(t, 50, observed)
	defer g.sync()()
	r := g.Release(g.image("1.1.0"), "ring=0", "*")
	g.repo.Commit("main", map[string]string{"README.md": "after the plan"})
	stop := repeat(time.Second, func() { g.repo.Commit("main", map[string]string{"README.md": time.Now().String()}) })
	g.VoteRelease(g.Admin, r)
	g.AwaitRelease(r.Id, release.Done)
	stop()
	g.has("1.1.0")
	t.Logf("%d commits and %d fetches", g.ownCommits(), g.fetches.Load())
	if g.ownCommits() > 10 || g.ns.Image("deployment/i49") != g.image("1.1.0") {
		t.Errorf("%d commits, and i49 runs %s", g.ownCommits(), g.ns.Image("deployment/i49"))
	}
	last := g.Actions("i49")[0]
	Contains(t, last.Plan.Steps[0].Command, `- "image.tag": "1.0.0"`, `+ "image.tag": "1.1.0"`)
	Contains(t, g.repo.Git("log", "--format=%(trailers:key=Fleetlane-Action)", "origin/main"),
		fmt.Sprintf(`%s step=1 deployment=i49 requested-by=%q approved-by="admin"`, last.Id, r.RequestedBy))
	g.repo.Git("fsck", "--strict")

	Contains(t, g.wantExit(0, "release", "pins", r.Id, "--write"), "1 file changed")
	Eventually(t, "the pin has moved", func() bool { return g.Deployment("i49").PinnedImageTag == "1.1.0" })

	g.VoteRelease(g.Admin, g.revert(r))
	g.awaitLastRelease()
	g.has("1.0.0")
	if d := g.Deployment("i7"); d.OutsideChange != "" || g.ns.Image("deployment/i7") != g.image("1.0.0") {
		t.Errorf("after the revert: %v", d)
	}
}

func TestAPullRequestIsMergedForOneWaveAndClosedForAnother(t *testing.T) {
	g := startGitFleet(t, 6, "pullRequest: true, "+observed)
	defer g.sync()()
	g.wantExit(0, "doctor")
	r := g.Release(g.image("1.1.0"), "ring=0", "ring=1", "* tolerate:1")
	g.VoteRelease(g.Admin, r)
	first := g.proposed("i0")
	g.restartWith(service.Operator)
	Contains(t, g.page("/actions/"+g.Actions("i0")[0].Id), `href="`+g.repo.URL+peer.RepositoryPath+"/pulls/1")
	g.has("1.0.0")
	g.merge(g.proposed("i1"))

	second := g.proposed("i2")
	g.repo.Call(http.MethodPatch, g.proposed("i3"), `{"state": "closed"}`)
	g.AwaitRelease(r.Id, release.Halted)
	Contains(t, g.Await(g.Actions("i2")[0].Id, action.Refused).Message, "not rolled", "closed without a merge")
	g.Await(g.Actions("i3")[0].Id, action.Refused)
	g.has("1.1.0", "1.1.0", "1.0.0")
	if !strings.HasSuffix(first, "/1") || !strings.HasSuffix(second, "/2") {
		t.Errorf("the waves have %s and %s", first, second)
	}
	if branches := g.repo.Git("ls-remote", "--heads"); strings.Count(branches, "refs/heads/") != 1 {
		t.Errorf("branches of finished pull requests are left: %s", branches)
	}

	// One member leaves the third, and the release's end closes it.
	g.wantExit(0, "release", "resume", r.Id, "--reason", "go on")
	third := g.proposed("i4")
	g.proposed("i5")
	leaving := g.Actions("i4")[0]
	Must(g.Cancel(g.Admin, leaving))(t)
	Contains(t, g.Await(leaving.Id, action.Failed).Message, "no open pull request holds its change")
	branch := "origin/" + g.repo.Call(http.MethodGet, third, "").Get("head.ref").Str
	changed := g.repo.Git("diff", "--name-only", "origin/main", branch)
	if strings.TrimSpace(changed) != valuesPath("i5") {
		t.Errorf("the pull request changes %s", changed)
	}
	g.wantExit(0, "release", "cancel", r.Id, "--reason", "enough")
	g.Await(g.Actions("i5")[0].Id, action.Failed)
	Contains(t, g.repo.Call(http.MethodGet, third, "").Get("state").Str, "closed")
}

func TestAPullRequestIsClosedIfAChangeCannotBeTakenOutOfIt(t *testing.T) {
	g := startGitFleet(t, 2, "pullRequest: true")
	g.VoteRelease(g.Admin, g.Release(g.image("1.1.0"), "*"))
	pull := g.proposed("i0")
	g.proposed("i1")
	branch := g.repo.Call(http.MethodGet, pull, "").Get("head.ref").Str
	g.repo.Post("/repos"+peer.RepositoryPath+"/branch_protections", fmt.Sprintf(`{"rule_name": %q}`, branch))
	leaving := g.Actions("i0")[0]
	Must(g.Cancel(g.Admin, leaving))(t)
	Contains(t, g.Await(leaving.Id, action.Failed).Message, "no open pull request holds its change")
	Contains(t, g.repo.Call(http.MethodGet, pull, "").Get("state").Str, "closed")
	g.Await(g.Actions("i1")[0].Id, action.Refused)
	g.has("1.0.0")
}

func TestAnInstallIsObservedByItsChartsVersion(t *testing.T) {
	g := startGitFleet(t, 1, "")
	g.registry.Push("charts/shop:1.1.0")
	g.ns.Deploy(web1, fmt.Sprintf("{containers: [{name: web, image: %q}]}", g.image("1.0.0")))
	g.ns.Kubectl("label", web1, "helm.sh/chart=shop-1.0.0")
	g.repo.Commit(
		"main",
		map[string]string{"release.yaml": "{kind: HelmRelease, spec: {chart: {spec: {version: 1.0.0}}}}"},
	)
	g.Write("fleet/defaults.yaml", "")
	g.SetRecords(
		fmt.Sprintf(`{id: i0, image: %s/charts/shop, executor: {git: {repository: %q, branch: main, credentials: fleet,
  file: release.yaml, set: {spec.chart.spec.version: "{tag}"}, observe: {namespace: %s, workloads: [%s]}}}}`,
			g.registry.Host, g.url, g.ns.Name, web1),
	)
	a := g.Approve(g.ask("1.1.0", action.Awaiting), action.Running)
	Eventually(t, "it waits for the chart", func() bool {
		return strings.Contains(g.wantExit(0, "actions", a.Id), "still from the chart 1.0.0")
	})
	g.ns.Kubectl("label", "--overwrite", web1, "helm.sh/chart=shop-1.1.0")
	Contains(t, g.Await(a.Id, action.Done).Message, "its workloads run "+g.image("1.0.0"))
}

func TestAnOpenPullRequestBlocksNothingAndOtherContentIsNoSuccess(t *testing.T) {
	g := startGitFleet(t, 1, "pullRequest: true, "+observed)
	defer g.sync()()
	waiting := g.roll("i0", "1.2.0", action.Running)
	first := g.proposed("i0")
	restart := g.Ask(
		g.Person("night", access.Requester),
		&pb.CreateActionRequest{Deployment: "i0", Kind: "Restart"},
		action.Awaiting,
	)
	g.Approve(restart, action.Done)
	g.Await(waiting.Id, action.Running)

	urgent := g.roll("i0", "1.1.0", action.Running)
	Contains(t, g.Await(waiting.Id, action.Failed).Message, "takes its place")
	Contains(t, g.repo.Call(http.MethodGet, first, "").Get("state").Str, "closed")

	second := g.proposed("i0")
	g.repo.Commit(
		g.repo.Call(http.MethodGet, second, "").Get("head.ref").Str,
		map[string]string{valuesPath("i0"): valuesFile("1.2.0")},
	)
	g.merge(second)
	Contains(
		t,
		g.Await(urgent.Id, action.Failed).Message,
		"merged with other content",
		`values.yaml:3: image.tag is now "1.2.0"`,
	)
}

func TestACrashAroundThePushCommitsNothingTwice(t *testing.T) {
	g := startGitFleet(t, 4, "")
	crash := g.services[service.Operator].Crash
	for i, onPush := range []func(pass func()){
		func(func()) { crash() },
		func(pass func()) { pass(); crash() },
		func(pass func()) { pass() }, // Only the answer is lost.
		func(pass func()) { // Somebody takes the commit back before the operator returns.
			pass()
			g.repo.Commit("main", map[string]string{valuesPath("i3"): valuesFile("1.0.0")})
		},
	} {
		g.onPush.Store(&onPush)
		done := g.roll(fmt.Sprint("i", i), "1.1.0", action.Done)
		Contains(t, done.Message, "committed", "not seen to run")
		Contains(t, fmt.Sprint(done.Log), "committed as")
		if g.ownCommits() != i+1 {
			t.Fatalf("%d Rolls made %d commits", i+1, g.ownCommits())
		}
		g.awaitReady()
	}
	g.has("1.1.0", "1.1.0", "1.1.0", "1.0.0")
}

func TestOverSSHAChangedValueIsRefusedAndAFirstRollGoesBack(t *testing.T) {
	g := startGitFleet(t, 1, "")
	private, public := peer.SSHKey(t)
	_, stranger := peer.SSHKey(t)
	g.repo.Post(
		"/repos"+peer.RepositoryPath+"/keys",
		fmt.Sprintf(`{"title": "k", "key": %q, "read_only": false}`, public),
	)
	g.Write("git/fleet/ssh-key", private)
	g.Write("git/fleet/known_hosts", strings.Fields(g.repo.KnownHosts)[0]+" "+stranger)
	g.url = g.repo.SSH + peer.RepositoryPath + ".git"
	g.edit("fleet/defaults.yaml", g.defaults(""))
	Contains(t, g.ask("1.1.0", action.Refused).Message, "key mismatch")
	g.Write("git/fleet/known_hosts", g.repo.KnownHosts+"\r\n")

	stale := g.ask("1.2.0", action.Awaiting)
	g.repo.Commit("main", map[string]string{valuesPath("i0"): valuesFile("1.1.0")})
	Contains(t, g.Approve(stale, action.Refused).Message, "nothing was touched")

	g.roll("i0", "1.2.0", action.Done)
	g.has("1.2.0")
	g.wantExit(0, "rollback", "i0", "--reason", "back", "--confirm", "i0")
	back := g.Await(g.Actions("i0")[0].Id, action.Awaiting)
	Check(t, g.Vote(g.Person("second", access.Approver), back))
	g.Await(back.Id, action.Done)
	g.has("1.1.0")

	g.repo.Post("/repos"+peer.RepositoryPath+"/branch_protections", `{"rule_name": "main"}`)
	Contains(t, g.roll("i0", "1.2.0", action.Refused).Message, "executor.git.pullRequest")
}

func TestACommitThatIsNotSyncedIsNoSuccess(t *testing.T) {
	g := startGitFleet(t, 1, observed)
	g.edit(
		"fleet/defaults.yaml",
		strings.Replace(g.defaults("rollback: auto,"), "executor: {", "executor: {timeout: 8s, ", 1),
	)
	failed := g.roll("i0", "1.1.0", action.Failed)
	Contains(t, failed.Message, "rolled back", "the change is in Git, but deployment/i0 still names")
	g.has("1.0.0")
}
