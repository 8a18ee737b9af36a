package node

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"sigs.k8s.io/yaml"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/test/peer"
)

const product = peer.NodeRegistry + "/product"

// parts are the tags of one version's artifacts.
type parts struct{ chart, web, worker string }

var versions = map[string]parts{
	"1.8.0": {"4.0.0", "3.8.0", "0.6.0"},
	"1.8.1": {"4.0.0", "3.8.1", "0.6.0"},
	"1.9.0": {"4.1.0", "3.9.0", "0.6.0"},
	"1.9.1": {"4.1.0", "3.9.1", "0.6.0"},
	"2.0.0": {"5.0.0", "4.0.0", "0.7.0"},
	"3.0.0": {"6.2.0", "5.0.0", "0.7.0"},
}

// vendor is a control plane beside the node, whose installs follow a product.
type vendor struct {
	*Plane
	git    peer.GitServer
	charts map[string]peer.Chart
	// installs are by id, which begins with the executor. first has the version that each began on.
	installs map[string]peer.Namespace
	first    map[string]string
}

func startVendor(t *testing.T, s *site) *vendor {
	v := &vendor{
		Plane:    Prepare(t, ""),
		git:      peer.StartGitServer(t, nil),
		charts:   map[string]peer.Chart{},
		installs: map[string]peer.Namespace{},
		first:    map[string]string{},
	}
	for _, tag := range []string{"1.8.0", "1.9.0", "2.0.0"} {
		v.publish(s.node, tag, "notes: What is new in "+tag)
	}
	var records strings.Builder
	for n := range 12 {
		executor := []string{"helm", "git", "kubernetes"}[n%3]
		id := fmt.Sprint(executor, "-", n)
		v.first[id] = []string{"1.8.0", "1.9.0", "2.0.0", "2.0.0"}[n/3]
		v.installs[id] = s.node.NamedNamespace(t, id)
		fmt.Fprintf(&records, "- {id: %s, executor: {%s: {%s}}}\n", id, executor, v.install(id, versions[v.first[id]]))
	}
	v.Write("fleet/defaults.yaml", "{product: "+product+", updatePolicy: Patch, executor: {settle: 0s}}")
	v.Write("fleet/records.yaml", records.String())
	v.Up()
	return v
}

// publish pushes a version, after its chart and images.
func (v *vendor) publish(node *peer.Node, tag string, more ...string) {
	p := versions[tag]
	node.Push(v.T, "web:"+p.web, "exec sleep 1000000 # web "+p.web)
	node.Push(v.T, "worker:"+p.worker, "exec sleep 1000000 # worker "+p.worker)
	if v.charts[p.chart] == "" {
		v.charts[p.chart] = peer.ProductChart(v.T, p.chart, peer.NodeRegistry)
		v.charts[p.chart].Push(v.T, peer.NodeRegistry)
	}
	v.Write("version.yaml", peer.VersionFile(peer.NodeRegistry, p.chart, p.web, p.worker, more...))
	v.Succeed("version", "push", product+":"+tag, "-f", v.Dir.Path("version.yaml"))
}

// install starts an install, and returns its executor's settings.
func (v *vendor) install(id string, p parts) string {
	workloads := "namespace: " + id + ", workloads: [deployment/web, deployment/worker]"
	switch {
	case strings.HasPrefix(id, "helm"):
		v.helm(id, p)
		return "namespace: " + id + ", release: portal"
	case strings.HasPrefix(id, "git"):
		v.helm(id, p)
		v.git.Commit(id+".yaml", fmt.Sprintf(`{kind: HelmRelease, metadata: {name: portal}, spec: {
  chart: {spec: {chart: portal, version: %s}}, values: {web: {tag: %s}, worker: {tag: %s}}}}`, p.chart, p.web, p.worker))
		return fmt.Sprintf("repository: %q, branch: main, file: %s.yaml, observe: {%s}", v.git.URL, id, workloads)
	}
	for name, tag := range map[string]string{"web": p.web, "worker": p.worker} {
		v.installs[id].Deploy("deployment/"+name, fmt.Sprintf(
			"{terminationGracePeriodSeconds: 0, containers: [{name: %s, image: '%s/%[1]s:%[3]s'}]}",
			name,
			peer.NodeRegistry,
			tag,
		))
	}
	return workloads
}

func (v *vendor) helm(id string, p parts) {
	peer.Succeed(v.T, nil, "helm", "upgrade", "--install", "portal", string(v.charts[p.chart]), "-n", id,
		"--set-string", "web.tag="+p.web+",worker.tag="+p.worker)
}

// inGit returns what an install's file names.
func (v *vendor) inGit(id string) parts {
	spec := gjson.GetBytes(Must(yaml.YAMLToJSON([]byte(v.git.Git("show", "main:"+id+".yaml"))))(v.T), "spec")
	return parts{spec.Get("chart.spec.version").Str, spec.Get("values.web.tag").Str, spec.Get("values.worker.tag").Str}
}

// running returns what an install's workloads name. One that is patched has no chart.
func (v *vendor) running(id string) parts {
	ns := v.installs[id]
	return parts{
		strings.TrimPrefix(ns.Get("deployment/web", `metadata.labels.helm\.sh/chart`), "portal-"),
		image.Parse(ns.Image("deployment/web")).Tag,
		image.Parse(ns.Image("deployment/worker")).Tag,
	}
}

// finish approves a release, and does for the installs in Git what Flux would, until it is done.
func (v *vendor) finish(id string) *pb.Release {
	v.T.Helper()
	v.VoteRelease(v.Admin, v.AwaitRelease(id, release.Awaiting))
	found := &pb.GetReleaseResponse{}
	synced := ""
	Eventually(v.T, "release "+id+" has ended", func() bool {
		time.Sleep(time.Second)
		if head := v.git.Git("rev-parse", "main"); head != synced {
			synced = head
			v.sync()
		}
		Check(v.T, v.Admin.Get(v.T.Context(), "/v1/releases/"+id, nil, found))
		return !release.Proceeding(found.Release.State) && !found.Release.LegDue
	})
	if !release.Succeeded(found.Release) {
		v.T.Fatalf("%s", found.Release)
	}
	return found.Release
}

func (v *vendor) sync() {
	for id := range v.installs {
		if strings.HasPrefix(id, "git") && v.inGit(id) != v.running(id) {
			v.helm(id, v.inGit(id))
		}
	}
}

// want holds the cluster and the API against the version that each install should run, given its first.
func (v *vendor) want(byFirst map[string]string) {
	v.T.Helper()
	for id := range v.installs {
		tag := byFirst[v.first[id]]
		wanted := versions[tag]
		if strings.HasPrefix(id, "kubernetes") {
			wanted.chart = ""
		}
		if got := v.running(id); got != wanted {
			v.T.Fatalf("%s runs %v, and not %s", id, got, tag)
		}
		Eventually(v.T, id+" is seen to be well on "+tag, func() bool {
			d := v.Deployment(id)
			return d.Running.GetTag() == tag && d.Readiness.GetReady() && !d.Drifted
		})
	}
}

// waiting returns the releases that wait for approval, once there are so many.
func (v *vendor) waiting(count int) []*pb.Release {
	listed := &pb.ListReleasesResponse{}
	Eventually(v.T, "the channel has opened its releases", func() bool {
		Check(v.T, v.Admin.Get(v.T.Context(), "/v1/releases", url.Values{"onlyOpen": {"true"}}, listed))
		return len(listed.Releases) == count
	})
	return listed.Releases
}

func aDozenInstallsFollowAProduct(t *testing.T, s *site) {
	v := startVendor(t, s)
	v.want(map[string]string{"1.8.0": "1.8.0", "1.9.0": "1.9.0", "2.0.0": "2.0.0"})

	// A fix goes to each minor line, and no further.
	v.publish(s.node, "3.0.0", "upgradeFrom: 2.0.0", "notes: Faster invoices")
	v.publish(s.node, "1.8.1")
	v.publish(s.node, "1.9.1")
	v.Write("channels.yaml", "channels: [{name: fixes, image: "+product+"}]")
	for _, r := range v.waiting(2) {
		v.finish(r.Id)
	}
	v.want(map[string]string{"1.8.0": "1.8.1", "1.9.0": "1.9.1", "2.0.0": "2.0.0"})

	first := v.finish(v.Release(product+":3.0.0", "*").Id)
	v.want(map[string]string{"1.8.0": "2.0.0", "1.9.0": "2.0.0", "2.0.0": "3.0.0"})
	second := v.finish(first.NextLegs[0])
	v.want(map[string]string{"1.8.0": "3.0.0", "1.9.0": "3.0.0", "2.0.0": "3.0.0"})

	reverted := &pb.RevertReleaseResponse{}
	request := &pb.RevertReleaseRequest{Reason: "invoices are wrong"}
	Check(
		t,
		v.Person("night", access.Approver).Post(t.Context(), "/v1/releases/"+second.Id+":revert", request, reverted),
	)
	v.finish(reverted.Release.Id)
	v.want(map[string]string{"1.8.0": "2.0.0", "1.9.0": "2.0.0", "2.0.0": "3.0.0"})
}
