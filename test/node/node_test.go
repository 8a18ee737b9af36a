// Package node tests the charts and the image on a real node, where pods start, crash and keep logs.
//
// It starts a kubelet with containerd in namespaces of its own, and runs the three charts with the image that `make
// image` builds. On those it tries pods that crash, a required stop, a job that promotes a version with its service
// account's token, customers who come and go, a site that only files reach, and the manual's restore.
package node

import (
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/test/peer"
)

const records = `
- {id: harbour, announcementKeySecret: harbour, executor: {kubernetes: {namespace: harbour, workloads: [deployment/portal]}}}
- {id: at-once, rollback: auto, executor: {kubernetes: {namespace: at-once, workloads: [deployment/portal]}}}
- {id: soon, rollback: auto, executor: {kubernetes: {namespace: soon, workloads: [deployment/portal]}}}
- {id: stuck, executor: {kubernetes: {namespace: stuck, workloads: [deployment/portal]}}}
- {id: tampered, executor: {kubernetes: {namespace: tampered, workloads: [deployment/portal]}}}
- {id: far, executor: {operator: operator-far, kubernetes: {namespace: far, workloads: [deployment/portal]}}}
- {id: shop, executor: {helm: {namespace: shop, release: shop, chart: shop-1.0.0.tgz, set: {image.tag: "{tag}"}}}}
- {id: client, executor: {operator: operator-client, settle: 0s, helm: {namespace: client-store, release: store, chart: store-1.0.0.tgz,
    values: {data: false, hooks: false}, set: {image.repository: ` + repository + `, image.tag: "{tag}"}}}}
`

func TestOnANode(t *testing.T) {
	peer.OnNode(t, func(node *peer.Node) {
		patched := []string{"harbour", "at-once", "soon", "stuck", "tampered"}
		s := startSite(t, node, records, patched...)
		for _, id := range append(patched, "far") {
			s.deploy(id)
		}
		s.awaitReady()
		t.Run("running", func(t *testing.T) {
			for name, test := range map[string]func(*testing.T, *site){
				"an agent announces a version":      agentAnnounces,
				"an image exits at once":            exitsEarly("at-once", "0.1.0", "exit code 3", "cannot open the database"),
				"an image exits after four seconds": exitsEarly("soon", "0.2.0", "exit code 4", "the licence has expired"),
				"a rollout waits for a secret":      rolloutWaits,
				"a remote install goes down":        remoteInstallGoesDown,
				"a remote operator installs":        aRemoteOperatorInstalls,
				"somebody breaks an install":        somebodyBreaksAnInstall,
				"a hook fails":                      hookFails,
				"a version is promoted on evidence": aVersionIsPromotedOnEvidence,
			} {
				t.Run(name, func(t *testing.T) { test(t, s.of(t)) })
			}
		})
		if !t.Failed() {
			restoreAsTheManualSays(t, s)
		}
		t.Run("a dozen installs follow a product", func(t *testing.T) { aDozenInstallsFollowAProduct(t, s) })
		t.Run("a site has no network", func(t *testing.T) { aSiteHasNoNetwork(t, s) })
		t.Run("customers come and go", func(t *testing.T) { customersComeAndGo(t, s) })
	})
}

func agentAnnounces(t *testing.T, s *site) {
	s.awaitWell("harbour")
	s.Write("agent.yaml", s.Succeed("render", "harbour", "--format", "helm", "--report-to", gatewayURL))
	s.install(t, s.installs["harbour"], "portal", "agent", "--values", s.Dir.Path("agent.yaml"),
		"--set", "settings.SelfUpdate:CurrentVersion=1.0.0")
	Eventually(t, "it has announced", func() bool { return len(s.Actions("harbour")) > 0 })
	announced := s.Await(s.Actions("harbour")[0].Id, action.Awaiting)
	done := s.Approve(announced, action.Done)
	Contains(t, logOf(done), "its new containers must keep running for 10s")
	Contains(t, s.installs["harbour"].Image(portal), "portal:1.1.0@sha256:")
}

func exitsEarly(id, tag, exit, lastWords string) func(*testing.T, *site) {
	return func(t *testing.T, s *site) {
		failed := s.roll(id, tag, action.Failed)
		Contains(t, failed.Message, "rolled back", exit)
		Contains(t, logOf(failed), "> "+lastWords)
		s.awaitWell(id)
		if d := s.Deployment(id); !failed.RolledBack || d.Down || d.Running.GetTag() != "1.0.0" {
			t.Errorf("after %q, it is shown as %v", failed.Message, d)
		}
	}
}

// lastWords waits until a container of the install has crashed.
func (s *site) lastWords(id string) *pb.LastWords {
	answer := &pb.GetLastWordsResponse{}
	Eventually(s.T, id+" has last words", func() bool {
		err := s.Admin.Get(s.T.Context(), "/v1/deployments/"+id+"/last-words", nil, answer)
		return err == nil && answer.LastWords.GetEnding() != ""
	})
	return answer.LastWords
}

func somebodyBreaksAnInstall(t *testing.T, s *site) {
	s.awaitWell("tampered")
	ns := s.installs["tampered"]
	broken := strings.Replace(ns.Image(portal), "1.0.0", "0.1.0", 1)
	ns.Edit(portal, "{spec: {strategy: {rollingUpdate: {maxUnavailable: 100%}}}}")
	ns.Kubectl("set", "image", portal, "portal="+broken)
	Eventually(t, "it is flagged", func() bool { return s.Deployment("tampered").GetDown() })
	Eventually(t, "its log is told", func() bool {
		return strings.Contains(s.lastWords("tampered").Log, "cannot open the database")
	})
	visitor := peer.NewVisitor(t)
	visitor.Post(s.Admin.Server+"/auth/token", url.Values{"token": {s.Admin.Token}})
	Eventually(t, "the console shows it", func() bool {
		return strings.Contains(visitor.Get(s.Admin.Server+"/down"), "cannot open the database")
	})
	ns.Kubectl("rollout", "undo", portal)
	s.awaitWell("tampered")
}

func rolloutWaits(t *testing.T, s *site) {
	ns := s.installs["stuck"]
	ns.Kubectl("create", "secret", "generic", "database")
	ns.Edit(
		portal,
		"{spec: {template: {spec: {containers: [{name: portal, envFrom: [{secretRef: {name: database}}]}]}}}}",
	)
	ns.Kubectl("rollout", "status", portal)
	ns.Kubectl("delete", "secret", "database")
	a := s.roll("stuck", "1.1.0", action.Running)
	s.AwaitMessage(a.Id, `secret "database" not found`)
	ns.Kubectl("create", "secret", "generic", "database")
	s.Await(a.Id, action.Done)
	Contains(t, ns.Image(portal), "portal:1.1.0")
}

func remoteInstallGoesDown(t *testing.T, s *site) {
	invited := &pb.InviteOperatorResponse{}
	Check(t, s.Admin.Post(t.Context(), "/v1/operators/operator-far:invite", &pb.InviteOperatorRequest{}, invited))
	s.install(
		t,
		s.installs["far"],
		"operator",
		"operator",
		"--set",
		"url="+gatewayURL+",invitation="+invited.Invitation,
	)
	failed := s.roll("far", "0.2.0", action.Failed)
	Contains(t, logOf(failed), "exit code 4", "its log stays in the cluster")
	if strings.Contains(failed.String(), "licence") {
		t.Errorf("the container's words have left its cluster: %s", logOf(failed))
	}
	Eventually(t, "it is flagged", func() bool { return s.Deployment("far").GetDown() })
	if words := s.lastWords("far"); words.Log != "" || !strings.Contains(words.Ending, "its log stays in the cluster") {
		t.Errorf("its last words are told as %v", words)
	}
}

func hookFails(t *testing.T, s *site) {
	peer.Succeed(
		t,
		nil,
		"helm",
		"install",
		"shop",
		"testdata/shop",
		"-n",
		"shop",
		"--set",
		"image.repository="+repository,
	)
	failed := s.roll("shop", "1.1.0", action.Failed)
	Contains(t, logOf(failed), "exit code 7", "> the column price exists already")
}

func restoreAsTheManualSays(t *testing.T, s *site) {
	before := s.Actions("")
	s.Succeed("backup", s.Dir.Path("fleet.backup"))
	s.control.Kubectl("scale", "statefulsets,deployments", "--all", "--replicas=0")
	s.control.Kubectl("wait", "pods", "--all", "--for=delete", "--timeout=2m")

	_, section, _ := strings.Cut(ReadFile(t, "../../docs/kubernetes.md"), "## Restoring")
	command := regexp.MustCompile("(?s)```sh\n(.*?)```").FindStringSubmatch(section)[1]
	for _, name := range service.WithLedger {
		volume := s.control.Kubectl("get", "pvc", "data-fl-"+name+"-0", "-o", "jsonpath={.spec.volumeName}")
		for _, file := range Must(filepath.Glob(filepath.Join(s.node.VolumePath(volume), "*")))(t) {
			Check(t, os.RemoveAll(file))
		}
		script := "cd " + string(s.Dir) + "\n" + strings.ReplaceAll(command, "router", name)
		output := peer.Succeed(t, []string{"IMAGE=" + s.node.Image + ":" + peer.ImageTag}, "sh", "-c", script)
		Contains(t, output, "Restored "+name)
	}

	s.control.Kubectl("scale", "statefulsets,deployments", "--all", "--replicas=1")
	s.awaitReady()
	if after := s.Actions(""); len(after) < len(before) {
		t.Errorf("of %d actions, %d are back", len(before), len(after))
	}
	s.roll("at-once", "1.1.0", action.Done)
}
