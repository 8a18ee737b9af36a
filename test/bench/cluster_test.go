package bench

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetlane/fleetlane/internal/change/release"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/test/peer"
)

func BenchmarkRelease(b *testing.B) {
	const members = 200
	ns := peer.SharedCluster(b).Namespace(b)
	registry := peer.StartRegistry(b)
	b.Setenv("DOCKER_CONFIG", registry.Keychain)
	var records strings.Builder
	for i := range members {
		ns.Deploy(
			fmt.Sprint("deployment/d", i),
			fmt.Sprintf("{containers: [{name: portal, image: %s/portal:0.0.0}]}", registry.Host),
		)
		fmt.Fprintf(
			&records,
			"- {id: d%d, image: %s/portal, pinDigest: true, executor: {kubernetes: {namespace: %s, workloads: "+
				"[deployment/d%[1]d]}}}\n",
			i,
			registry.Host,
			ns.Name,
		)
	}
	p := Prepare(b, records.String())
	p.Config.Kubeconfig = ns.Kubeconfig
	p.Up()

	kind := schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "deployments"}
	deployments := ns.Client.Resource(kind).Namespace(ns.Name)
	n := 0
	// Each round starts from a cluster at rest, and ends with the last patch in the API server's audit log.
	round := func(prepare func(tag, image string) (run func())) func() float64 {
		return func() float64 {
			Eventually(b, "all have rolled out", func() bool {
				time.Sleep(time.Second)
				list := Must(deployments.List(b.Context(), metav1.ListOptions{}))(b)
				return !slices.ContainsFunc(
					gjson.GetBytes(Must(list.MarshalJSON())(b), "items").Array(),
					func(d gjson.Result) bool {
						return d.Get("status.observedGeneration").Int() != d.Get("metadata.generation").Int() ||
							d.Get("status.[replicas,updatedReplicas,availableReplicas]").Raw != "[1,1,1]"
					},
				)
			})
			time.Sleep(3 * time.Second)
			n++
			tag := fmt.Sprintf("1.%d.0", n)
			image := registry.Push("portal:" + tag)
			run := prepare(tag, image)
			began := time.Now()
			run()
			var last time.Time
			Eventually(b, "all are patched", func() bool {
				landed := slices.DeleteFunc(
					ns.PatchLog(),
					func(p peer.Patch) bool { return p.Image != image || p.Status != http.StatusOK },
				)
				if len(landed) == members {
					last = slices.MaxFunc(landed, func(a, b peer.Patch) int { return a.Time.Compare(b.Time) }).Time
				}
				return !last.IsZero()
			})
			return last.Sub(began).Seconds()
		}
	}
	times := median(5, round(func(_, image string) func() {
		return func() {
			var loop sync.WaitGroup
			for i := range members {
				loop.Go(func() {
					patch := fmt.Appendf(
						nil,
						`{"spec":{"template":{"spec":{"containers":[{"name":"portal","image":%q}]}}}}`,
						image,
					)
					name := fmt.Sprint("d", i)
					options := metav1.PatchOptions{FieldManager: "fleetlane"}
					Must(deployments.Patch(b.Context(), name, types.StrategicMergePatchType, patch, options))(b)
				})
			}
			loop.Wait()
		}
	}), round(func(tag, _ string) func() {
		r := p.Release(registry.Host+"/portal:"+tag, "*")
		return func() {
			profiled(b, "patches", func() {
				p.VoteRelease(p.Admin, r)
				awaitIdle(b, 500*time.Millisecond)
			})
			p.AwaitRelease(r.Id, release.Done)
		}
	}))
	figure("a bare client-go loop, 200 at a time, s", times[0])
	figure("approval to the 200th patch, s", times[1])
	atMost("times the bare loop", times[1]/times[0], 1.5)
}

// BenchmarkRequests counts what a member costs the API server, from the vote until it has been looked at again.
func BenchmarkRequests(b *testing.B) {
	const members = 30
	ns := peer.SharedCluster(b).Namespace(b)
	var records strings.Builder
	for i := range members {
		ns.Deploy(
			fmt.Sprint("deployment/d", i),
			"{containers: [{name: portal, image: registry.test/portal:1.0.0, readinessProbe: {tcpSocket: {port: 80}}}]}",
		)
		fmt.Fprintf(
			&records,
			"- {id: d%d, executor: {kubernetes: {namespace: %s, workloads: [deployment/d%[1]d]}}}\n",
			i,
			ns.Name,
		)
	}
	var all, ofDeployments atomic.Int64
	p := Prepare(b, records.String())
	kubeconfig, front := ns.Unreliable()
	front.Alter(func(answer *http.Response) {
		all.Add(1)
		if strings.Contains(answer.Request.URL.Path, "/deployments") {
			ofDeployments.Add(1)
		}
	})
	p.Config.Kubeconfig = kubeconfig
	p.Up()
	for i := range members {
		Eventually(b, "it is ready", func() bool { return p.Deployment(fmt.Sprint("d", i)).Readiness.GetReady() })
	}
	run := approving(b, p, "registry.test/portal:1.1.0", "* parallelism:2")
	all.Store(0)
	ofDeployments.Store(0)
	run()
	time.Sleep(5 * time.Second)
	atMost("requests for a patched member", float64(all.Load())/members, 3)
	atMost("of those, for its Deployment", float64(ofDeployments.Load())/members, 2)
}

func BenchmarkIdleAgent(b *testing.B) {
	p, _ := startFleet(b, 1, "")
	registry := peer.StartRegistry(b)
	registry.Push("portal:1.0.0")
	registry.Push("portal:1.1.0")
	b.Setenv("CGO_ENABLED", "0")
	agent := peer.Run(b, []string{
		"DOCKER_CONFIG=" + registry.Keychain,
		"Hosting__Deployment=d0",
		"Hosting__ReportTo=" + p.Admin.Server,
		"Hosting__ControlInbox__Secret=" + fleetKey(p),
		"SelfUpdate__Registry=" + registry.Host,
		"SelfUpdate__PortalRepository=portal",
		"SelfUpdate__CurrentVersion=1.0.0",
	}, peer.Build("cmd/fleetlane", "-trimpath", "-ldflags=-s -w")(b), "agent", "--dir", b.TempDir(), "--listen", peer.Address())
	agent.Await(b, func() bool { return strings.Contains(agent.Output(), "HandedOver") })
	time.Sleep(10 * time.Second)
	// The rest of what is resident are clean pages of the executable, which the kernel shares and can take back.
	figure("its own memory after its first hand-over, MiB", memory(b, agent, "RssAnon"))
}
