package e2e

import (
	"fmt"
	"net/http"
	"path"
	"regexp"
	"strings"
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

// startGitNewcomers has the records a and b, whose files are yet to be made from a template, and a sync that prunes.
// That must stop before the test's context ends.
func startGitNewcomers(t *testing.T, settings string) (g *gitFleet, stopSync func()) {
	g = startGitFleet(t, 0, "", "installs/kustomization.yaml", "resources: []\n",
		"templates/portal/values.yaml", "name: {id} # in {label:region}\n"+valuesFile("0.0.0"),
		"templates/portal/kustomization.yaml", "namespace: {namespace}\n")
	var records string
	for _, id := range []string{"a", "b"} {
		records += fmt.Sprintf(
			"- {id: %s, labels: {region: north}, executor: {git: {template: templates/portal, file: %s, %s %s}}}\n",
			id,
			valuesPath(id),
			settings,
			strings.NewReplacer("ID", id, "NS", g.ns.Name).Replace(observed),
		)
	}
	g.edit("fleet/records.yaml", records)
	deployed := map[string]bool{}
	return g, repeat(500*time.Millisecond, func() {
		files := g.repo.Files("installs")
		for _, id := range []string{"a", "b"} {
			tag := regexp.MustCompile(`tag: '(.*)'`).FindStringSubmatch(files[valuesPath(id)])
			if tag != nil && !deployed[id] {
				g.ns.Deploy("deployment/"+id, fmt.Sprintf("{containers: [{name: portal, image: %q}]}", g.image(tag[1])))
			} else if tag == nil && deployed[id] {
				g.ns.Kubectl("delete", "deployment/"+id)
			}
			deployed[id] = tag != nil
		}
	})
}

func TestInstallsInGitComeFromATemplateAndGoWithTheirFiles(t *testing.T) {
	g, stopSync := startGitNewcomers(t, "")
	defer stopSync()
	g.awaitLife("a", pb.Life_LIFE_NOT_INSTALLED)
	Contains(
		t,
		g.wantExit(5, "release", "create", g.image("1.1.0"), "--wave", "*", "--reason", "news"),
		"not installed",
	)
	g.wantExit(0, "install", "-l", "region=north", "1.1.0", "--reason", "two customers")
	g.VoteRelease(g.Person("second", access.Approver), g.AwaitRelease(g.lastRelease().Id, release.Awaiting))
	g.awaitLastRelease()
	if got := g.repo.Files("installs")[valuesPath("b")]; got != "name: b # in north\n"+valuesFile("1.1.0") {
		t.Errorf("b has %q", got)
	}
	Contains(t, g.repo.Git("show", "origin/main:installs/kustomization.yaml"), "a", "b")
	Contains(t, g.askInstall("a", "1.2.0", action.Refused).Message, "installed already")

	g.repo.Commit("main", map[string]string{"installs/a/notes.md": "ours"})
	g.ns.Kubectl("create", "secret", "generic", "licence")
	g.ns.Kubectl("label", "secret/licence", "kustomize.toolkit.fluxcd.io/name=installs")
	Contains(t, g.askRetire("a", false, action.Refused).Message, "could delete secret/licence")
	g.ns.Kubectl("annotate", "secret/licence", "kustomize.toolkit.fluxcd.io/prune=disabled")
	retire := g.askRetire("a", false, action.Awaiting)
	Contains(t, fmt.Sprint(retire.Plan.Notes), "It keeps installs/a/notes.md")

	// The operator dies after its push, and before it hears of that.
	commits := g.ownCommits()
	crashed := make(chan struct{})
	g.onPush.Store(new(func(pass func()) {
		pass()
		g.services[service.Operator].Kill()
		close(crashed)
	}))
	Check(t, g.Vote(g.Admin, retire))
	<-crashed
	g.restartWith(service.Operator)
	g.Await(retire.Id, action.Done)
	g.awaitLife("a", pb.Life_LIFE_RETIRED)
	listed := g.repo.Git("show", "origin/main:installs/kustomization.yaml")
	if files := g.repo.Files(
		"installs",
	); g.ownCommits() != commits+1 || len(files) != 3 ||
		strings.Contains(listed, "a") {
		t.Errorf("after %d commits, there are %q, and %q", g.ownCommits()-commits, files, listed)
	}
	g.repo.Git("fsck", "--strict")
}

func TestAnInstallInGitGoesThroughAPullRequest(t *testing.T) {
	g, stopSync := startGitNewcomers(t, "pullRequest: true,")
	defer stopSync()
	cancelled := g.Approve(g.askInstall("b", "1.0.0", action.Awaiting), action.Running)
	pull := g.proposed("b")
	Must(g.Cancel(g.Admin, cancelled))(t)
	Contains(t, g.repo.Call(http.MethodGet, pull, "").Get("state").Str, "closed")

	install := g.Approve(g.askInstall("a", "1.0.0", action.Awaiting), action.Running)
	g.merge(g.proposed("a"))
	g.Await(install.Id, action.Done)
	retire := g.Approve(g.askRetire("a", false, action.Awaiting), action.Running)
	g.merge(g.proposed("a"))
	g.Await(retire.Id, action.Done)
	if files := g.repo.Files("installs"); len(files) > 0 {
		t.Errorf("there are still %q", files)
	}
}

func TestOnePullRequestMovesThePinsThatAreBehind(t *testing.T) {
	g := startGitFleet(t, 2, "")
	const records = "fleet/records.yaml"
	g.repo.Commit("main", map[string]string{records: ReadFile(t, g.Dir.Path(records))})
	g.Write("pins.yaml", fmt.Sprintf("{repository: %q, credentials: fleet}", g.url))
	proposedAfter := func(earlier string) (url string) {
		Eventually(t, "the pins are proposed", func() bool {
			url = g.Status().PinsPullRequestUrl
			return url != "" && url != earlier
		})
		return url
	}
	api := func(url string) string { return "/repos" + peer.RepositoryPath + "/pulls/" + path.Base(url) }
	g.roll("i0", "1.1.0", action.Done)
	first := proposedAfter("")
	g.restartWith(service.Router)
	g.roll("i1", "1.2.0", action.Done)
	second := proposedAfter(first)
	Contains(t, g.repo.Call(http.MethodGet, api(first), "").Get("state").Str, "closed")
	Contains(t, g.wantExit(0, "status"), second)
	g.merge(api(second))
	g.edit(records, g.repo.Git("show", "origin/main:"+records))
	for id, tag := range map[string]string{"i0": "1.1.0", "i1": "1.2.0"} {
		if d := g.Deployment(id); d.PinnedImageTag != tag || d.Drifted || d.PinBehind {
			t.Errorf("after the merge: %v", d)
		}
	}
}
