package node

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/tidwall/gjson"

	"github.com/fleetlane/fleetlane/internal/config/access"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/test/peer"
)

// An island is a vendor's control plane and registry, in a network namespace that has only its own loopback.
type island struct {
	*Plane
	program, registry string
	// enter begins a command that runs there.
	enter []string
}

func startIsland(t *testing.T, node *peer.Node) *island {
	i := &island{Plane: Prepare(t, ""), program: node.Program(), registry: peer.Address()}
	i.Write("registry.yml", fmt.Sprintf(`{version: 0.1, log: {level: error, accesslog: {disabled: true}},
  storage: {filesystem: {rootdirectory: %q}}, http: {addr: %q}}`, t.TempDir(), i.registry))
	serve := []string{"docker-registry", "serve", i.Dir.Path("registry.yml")}

	// The registry is filled here, and then moves.
	filling := peer.Run(t, nil, serve...)
	filling.Await(t, func() bool { return peer.Status("http://"+i.registry+"/v2/") != 0 })
	for _, tag := range []string{"1.8.0", "2.0.0", "3.0.0"} {
		p := versions[tag]
		for _, image := range []string{"web:" + p.web, "worker:" + p.worker} {
			built := Must(name.ParseReference(node.Push(t, "built/"+image, "exec sleep 1000000 # offline "+image)))(t)
			Check(t, remote.Write(Must(name.ParseReference(i.registry+"/"+image))(t), Must(remote.Image(built))(t)))
		}
		peer.ProductChart(t, p.chart, i.registry).Push(t, i.registry, "--plain-http")
		stop := map[string]string{"3.0.0": "upgradeFrom: 2.0.0"}[tag]
		i.Write("version.yaml", peer.VersionFile(i.registry, p.chart, p.web, p.worker, stop))
		i.Succeed("version", "push", i.registry+"/product:"+tag, "-f", i.Dir.Path("version.yaml"))
	}
	filling.Kill()
	moved := peer.Run(
		t,
		nil,
		slices.Concat(
			[]string{"unshare", "--net", "sh", "-c", `ip link set lo up; echo apart; exec "$@"`, "sh"},
			serve,
		)...)
	moved.Await(t, func() bool { return strings.Contains(moved.Output(), "apart") })
	i.enter = []string{"nsenter", "--net", "--target", fmt.Sprint(moved.PID())}

	i.Write("fleet/defaults.yaml", "product: "+i.registry+"/product")
	i.Write("fleet/records.yaml", `{id: vault, executor: {operator: operator-vault, settle: 0s, helm: {namespace: vault,
  release: portal, set: {web.repository: "{repository:web}", worker.repository: "{repository:worker}"}}}}`)
	address := peer.Address()
	i.Admin.Server = "http://" + address
	plane := peer.Run(
		t,
		nil,
		append(slices.Clone(i.enter), i.program, "up", "--dir", string(i.Dir), "--listen", address)...)
	plane.Await(t, func() bool {
		_, code := i.try(i.Admin.Token, "status")
		return code == 0
	})
	if peer.Listens(address) || peer.Listens(i.registry) {
		t.Fatal("the site reaches its vendor")
	}
	if _, code := i.try("", "version", "list", product); code == 0 {
		t.Fatal("the vendor reaches the site")
	}
	return i
}

func (i *island) try(token string, args ...string) (output string, code int) {
	env := []string{"FLEETLANE_SERVER=" + i.Admin.Server, "FLEETLANE_TOKEN=" + token}
	return peer.Exec(i.T, env, slices.Concat(i.enter, []string{i.program}, args)...)
}

func (i *island) run(args ...string) string {
	i.T.Helper()
	output, code := i.try(i.Admin.Token, args...)
	if code != 0 {
		i.T.Fatalf("%q exits with %d: %s", args, code, output)
	}
	return output
}

// latest returns the newest action, once that says something.
func (i *island) latest(says string) (a gjson.Result) {
	i.T.Helper()
	Eventually(i.T, "the action says "+says, func() bool {
		a = gjson.Get(i.run("actions", "-o", "json"), "actions.0")
		return strings.Contains(a.Get("state").Str+a.Get("message").Str, says)
	})
	return a
}

func aSiteHasNoNetwork(t *testing.T, s *site) {
	vendor := startIsland(t, s.node)
	ns := s.node.NamedNamespace(t, "vault")
	dir := t.TempDir()
	bundle, receipt := dir+"/bundle.tar", dir+"/receipt.json"
	env := []string{"FLEETLANE_INVITE=" + vendor.run("operator", "invite", "operator-vault", "--offline")}
	requester := vendor.Person("support", access.Requester).Token
	carryBack := func(tag string, command ...string) {
		t.Helper()
		peer.Succeed(t, env, slices.Concat([]string{vendor.program, "bundle"}, command,
			[]string{"--dir", dir + "/site", "--receipt", receipt, "--yes"})...)
		Contains(
			t,
			ns.Kubectl("get", "pods", "-l", "app=web", "-o", "jsonpath={..containerStatuses[?(@.ready)].image}"),
			peer.NodeRegistry+"/acme/web:"+versions[tag].web,
		)
		Contains(t, vendor.run("bundle", "receive", receipt), tag+"  yes")
		Contains(t, vendor.run("installs", "-l", "@version="+tag), "vault")
	}
	carry := func(verb, tag string) {
		t.Helper()
		vendor.try(requester, verb, "vault", tag, "--reason", "a test", "--confirm", "vault")
		id := vendor.latest("AWAITING").Get("id").Str
		vendor.run("approve", id, "--yes")
		vendor.latest("is ready for its bundle")
		vendor.run("bundle", "create", id, bundle, "--thin")
		carryBack(tag, "apply", bundle, "--registry", peer.NodeRegistry+"/acme")
		vendor.latest("DONE")
		Check(t, os.Remove(bundle))
	}
	carry("install", "1.8.0")
	vendor.try(requester, "roll", "vault", "3.0.0", "--reason", "a test", "--confirm", "vault")
	vendor.latest("would skip a required stop")
	carry("roll", "2.0.0")
	carry("roll", "3.0.0")
	carryBack("2.0.0", "back", "vault")
	carry("roll", "1.8.0")
}
