package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fleetlane/fleetlane/internal/change/release"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/test/peer"
)

// rounds returns a measurement that prepares each round with a new tag, and times what that returns.
func rounds(registry *peer.Registry, n *int, prepare func(tag string) (run func())) func() float64 {
	return func() float64 {
		*n++
		tag := fmt.Sprintf("1.%d.0", *n)
		registry.Push("portal:" + tag)
		return milliseconds(prepare(tag)) / 1000
	}
}

// approving plans a release, and returns what approves it and waits for its end.
func approving(b *testing.B, p *Plane, reference, wave string) func() {
	r := p.Release(reference, wave)
	return func() {
		p.VoteRelease(p.Admin, r)
		awaitIdle(b, 20*time.Millisecond)
		if done := p.AwaitRelease(r.Id, release.Done); done.NotRolled > 0 {
			b.Fatal(done.Message)
		}
	}
}

func BenchmarkHelm(b *testing.B) {
	const members, parallelism = 50, 5
	helm := peer.Helm4(b)
	ns := peer.SharedCluster(b).Namespace(b)
	registry := peer.StartRegistry(b)
	b.Setenv("DOCKER_CONFIG", registry.Keychain)
	b.Setenv("PATH", filepath.Dir(helm)+":"+os.Getenv("PATH"))
	p := Prepare(b, "")
	chart := p.Dir.Path("charts", "portal")
	Check(b, os.CopyFS(chart, os.DirFS("testdata/portal")))
	loop := func(tag string) func() {
		return func() {
			var group errgroup.Group
			group.SetLimit(parallelism)
			for i := range members {
				group.Go(func() error {
					peer.Succeed(
						b,
						nil,
						helm,
						"--kubeconfig",
						ns.Kubeconfig,
						"-n",
						ns.Name,
						"upgrade",
						"--install",
						"--wait",
						fmt.Sprint("d", i),
						chart,
						"--set",
						"repository="+registry.Host+"/portal,tag="+tag,
					)
					return nil
				})
			}
			Check(b, group.Wait())
		}
	}
	loop("1.0.0")()
	var records strings.Builder
	for i := range members {
		fmt.Fprintf(&records, "- {id: d%d, executor: {helm: {release: d%[1]d}}}\n", i)
	}
	p.Write("fleet/records.yaml", records.String())
	p.Write("fleet/defaults.yaml", fmt.Sprintf(
		`{image: %s/portal, executor: {settle: 0s, helm: {namespace: %s, chart: portal, set: {tag: "{tag}"}}}}`,
		registry.Host,
		ns.Name,
	))
	p.Config.Kubeconfig = ns.Kubeconfig
	p.Up()

	n := 0
	times := median(3, rounds(registry, &n, loop), rounds(registry, &n, func(tag string) func() {
		return approving(b, p, registry.Host+"/portal:"+tag, fmt.Sprint("* parallelism:", parallelism))
	}))
	figure("a loop of helm upgrade --wait, 5 at a time, s", times[0])
	figure("approval to 50 upgraded releases, s", times[1])
	atMost("times the loop", times[1]/times[0], 1.5)
}

func BenchmarkGit(b *testing.B) {
	const members = 200
	repository := peer.StartRepository(b)
	registry := peer.StartRegistry(b)
	b.Setenv("DOCKER_CONFIG", registry.Keychain)
	files := func(tag string) map[string]string {
		all := map[string]string{}
		for i := range members {
			all[fmt.Sprintf("d%d.yaml", i)] = fmt.Sprintf("name: d%d\nimage:\n  tag: %s\n", i, tag)
		}
		return all
	}
	repository.Commit("main", files("1.0.0"))
	var records strings.Builder
	for i := range members {
		fmt.Fprintf(&records, "- {id: d%d, executor: {git: {file: d%[1]d.yaml}}}\n", i)
	}
	p := Prepare(b, records.String())
	address := repository.URL + peer.RepositoryPath + ".git"
	p.Write("fleet/defaults.yaml", fmt.Sprintf(
		`{image: %s/portal, executor: {git: {repository: %q, branch: main, credentials: fleet, set: {image.tag: "{tag}"}}}}`,
		registry.Host,
		address,
	))
	Check(b, os.MkdirAll(p.Dir.Path("git", "fleet"), 0o700))
	p.Write("git/fleet/token", repository.Token)
	p.Up()

	n := 0
	times := median(5, rounds(registry, &n, func(tag string) func() {
		return func() { repository.CloneAndPush(files(tag)) }
	}), rounds(registry, &n, func(tag string) func() {
		return approving(b, p, registry.Host+"/portal:"+tag, "*")
	}))
	figure("one clone, commit and push, s", times[0])
	figure("approval to 200 pushed members, s", times[1])
	atMost("times that", times[1]/times[0], 5)
}
