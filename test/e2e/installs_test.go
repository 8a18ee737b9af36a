package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/config/home"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/internal/web/client"
	"github.com/fleetlane/fleetlane/test/peer"
	"github.com/fleetlane/fleetlane/wire"
)

// installsPages have a section for each kind of install.
var installsPages = []string{"installs.md", "announcements.md"}

func TestADozenMixedInstallsByTheManual(t *testing.T) {
	once(t)
	t.Parallel()
	peer.Require(t, "bash", "helm")
	registry := peer.StartRegistry(t)
	repository := peer.StartRepository(t)
	cluster := peer.SharedCluster(t)
	gateway := peer.Address()
	image := registry.Host + "/portal"
	registry.Push("portal:1.0.0")
	registry.Push("portal:1.4.0")
	r := &reader{cwd: t.TempDir(), env: []string{
		"PATH=" + filepath.Dir(fleetlane(t)) + ":" + os.Getenv("PATH"),
		"KUBECONFIG=" + cluster.Kubeconfig,
		"DOCKER_CONFIG=" + registry.Keychain,
		"GIT_TOKEN=" + repository.Token,
	}}
	r.Plane = &Plane{
		T:     t,
		Dir:   home.Dir(filepath.Join(r.cwd, ".fleetlane")),
		Admin: client.Client{Server: "http://" + gateway},
	}
	r.run("fleetlane init")
	r.background("fleetlane up --listen "+gateway, r.Admin.Server+"/readyz")
	r.Admin.Token = strings.TrimSpace(ReadFile(t, r.Dir.AdminToken()))
	r.steps = map[string]func(string){"FLEETLANE_INVITE=": func(command string) {
		operator := peer.Run(
			t,
			r.env,
			r.shell("exec env "+strings.Replace(command, "$(cat invitation)", r.run("tr -d '\\n' <invitation"), 1))...)
		operator.Await(t, func() bool { return !strings.Contains(r.Succeed("operator", "list"), "invited") })
	}}
	sectionsOf := func(page string) []string { return strings.Split(ReadFile(t, "../../docs/"+page), "\n## ")[1:] }
	announcing := sectionsOf(installsPages[1])
	sections := slices.Insert(sectionsOf(installsPages[0]), 4, announcing[0])
	r.try(strings.Join(announcing[1:], ""))
	follow := func(section int, name, standIn string) string {
		r.swaps = []string{
			name, standIn,
			"registry.example.com", registry.Host,
			"https://git.example.com/acme/fleet", repository.URL + peer.RepositoryPath,
			"127.0.0.1:7480", gateway,
			"--wait", "--wait --yes",
		}
		return r.try(sections[section])
	}

	var installs, inGit []peer.Namespace
	for section, kind := range []struct {
		name  string
		count int
	}{{"harbour", 4}, {"meadow", 2}, {"orchard", 3}, {"quarry", 2}, {"valley", 1}} {
		for range kind.count {
			ns := cluster.Namespace(t)
			installs = append(installs, ns)
			if kind.name == "meadow" {
				output, _ := ns.Helm(
					"install",
					"portal",
					"../bench/testdata/portal",
					"--set",
					"tag=1.0.0,repository="+image,
				)
				Contains(t, output, "STATUS: deployed")
			} else {
				ns.Deploy(portal, fmt.Sprintf("{containers: [{name: portal, image: '%s:1.0.0'}]}", image))
			}
			if kind.name == "orchard" {
				inGit = append(inGit, ns)
				repository.Commit("main", map[string]string{valuesPath(ns.Name): valuesFile("1.0.0")})
			}
			follow(section, kind.name, ns.Name)
		}
	}
	portalName := installs[11].Name
	Eventually(t, "the portal has its record", func() bool { return r.Deployment(portalName) != nil })
	announced := r.Deliver(wire.TargetBuilds, portalName, Available(portalName, "1.4.0").Encode())
	r.Await(announced.ActionId, action.Awaiting)

	defer repeat(time.Second, func() { // This stands for Argo CD.
		files := repository.Files("installs")
		for _, ns := range inGit {
			if files[valuesPath(ns.Name)] == valuesFile("1.4.0") {
				ns.Edit(
					portal,
					fmt.Sprintf("{spec: {template: {spec: {containers: [{name: portal, image: '%s:1.4.0'}]}}}}", image),
				)
			}
		}
	})()
	Contains(t, follow(5, "RELEASE", "RELEASE"), "finished: 12 Done")
	for _, ns := range installs {
		Contains(t, ns.Image(portal), image+":1.4.0")
	}
}
