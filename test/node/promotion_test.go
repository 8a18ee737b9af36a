package node

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/test/peer"

	. "github.com/fleetlane/fleetlane/internal/testing/planetest"

	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/promotion"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/config/access"
)

const (
	promoted = peer.NodeRegistry + "/promoted"
	// pipelineURL is that of a control plane beside the node, which pods can reach.
	pipelineURL = "http://" + peer.NodeAddress + ":8080"
)

// pipeline is a staging and a production install, and a namespace whose jobs have only their service account's token.
type pipeline struct {
	*Plane
	node           *peer.Node
	ci, production peer.Namespace
}

const pipelineRecords = `
- {id: staging, labels: {env: staging}, approval: {automatic: true}, executor: {kubernetes: {namespace: staging}}}
- {id: production, executor: {kubernetes: {namespace: production}}, pinnedImageTag: %s}`

func startPipeline(t *testing.T, s *site) *pipeline {
	p := &pipeline{Plane: Prepare(t, fmt.Sprintf(pipelineRecords, "1.0.0")), node: s.node}
	p.ci = s.namespace("ci")
	p.Write("access.yaml", ReadFile(t, p.Dir.Access())+fmt.Sprintf(`machines:
  - {name: ci, role: viewer, issuer: "https://cluster.test", audience: fleetlane, checks: [e2e],
     claims: {sub: "system:serviceaccount:ci:default"}, jwks: '%s'}
`, strings.TrimSpace(p.ci.Kubectl("get", "--raw", "/openid/v1/jwks"))))
	p.Write("fleet/defaults.yaml", `
product: `+promoted+`
promotion: {after: env=staging, for: 5s, checks: [e2e]}
executor: {settle: 0s, kubernetes: {workloads: [deployment/portal]}}`)
	p.Write("channels.yaml", fmt.Sprintf(`channels:
  - {name: staging, image: %s, select: env=staging, every: 10s}
  - {name: production, image: %[1]s, every: 10s, followPins: true}`, promoted))

	first := s.node.Push(t, "app:1.0.0", "exec sleep 1000000")
	p.Write("version.yaml", "images: {app: "+first+"}")
	p.Succeed("version", "push", promoted+":1.0.0", "-f", p.Dir.Path("version.yaml"))
	for _, id := range []string{"staging", "production"} {
		p.production = s.node.NamedNamespace(t, id)
		p.production.Deploy(
			portal,
			fmt.Sprintf("{terminationGracePeriodSeconds: 0, containers: [{name: app, image: %q}]}", first),
		)
	}
	p.Admin.Server = pipelineURL
	p.Up()
	return p
}

// build pushes an image, and has a job push its version and report a check.
func (p *pipeline) build(tag, script string) {
	name := "build-" + strings.ReplaceAll(tag, ".", "-")
	p.ci.Kubectl(
		"create",
		"configmap",
		name,
		"--from-literal",
		"version.yaml=images: {app: "+p.node.Push(p.T, "app:"+tag, script)+"}",
	)
	container := fmt.Sprintf(`image: "%s:%s", volumeMounts: [{name: files, mountPath: /ci}], env: [
    {name: FLEETLANE_SERVER, value: %q}, {name: FLEETLANE_TOKEN_FILE, value: /ci/token}, {name: FLEETLANE_EXTRA_CA, value: /ci/ca.crt}]`,
		p.node.Image, peer.ImageTag, pipelineURL)
	p.ci.Create(
		fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: %s}, spec: {backoffLimit: 0, template: {spec: {
  restartPolicy: Never, automountServiceAccountToken: false,
  initContainers: [{name: push, args: [version, push, %q, -f, /ci/version.yaml], %s}],
  containers: [{name: check, args: [check, pass, %[2]q, e2e, --url, "https://ci.test/runs/7"], %[3]s}],
  volumes: [{name: files, projected: {sources: [{serviceAccountToken: {path: token, audience: fleetlane, expirationSeconds: 600}},
    {configMap: {name: %[1]s}}, {configMap: {name: authority}}]}}]}}}}`, name, promoted+":"+tag, container),
	)
	Eventually(p.T, "the job has ended", func() bool { return p.ci.Field("job/"+name, "status.conditions") != "" })
	Contains(p.T, p.ci.Kubectl("logs", "job/"+name, "--all-containers"), "Pushed", "has passed e2e")
}

// next waits for an install's Roll to a tag that is in a state.
func (p *pipeline) next(id, tag string, state pb.ActionState) (found *pb.Action) {
	p.T.Helper()
	Eventually(p.T, fmt.Sprintf("a Roll of %s to %s is %s", id, tag, action.Name(state)), func() bool {
		all := p.Actions(id)
		i := slices.IndexFunc(all, func(a *pb.Action) bool { return a.ImageTag == tag && a.State == state })
		if i >= 0 {
			found = all[i]
		}
		return i >= 0
	})
	return found
}

func (p *pipeline) evidence(id string) string {
	found := &pb.GetEvidenceResponse{}
	Check(p.T, p.Admin.Get(p.T.Context(), "/v1/evidence/"+id, nil, found))
	return fmt.Sprint(found.Evidence[0].Lack, " / ", promotion.Summary(found.Evidence[0], 1000))
}

func aVersionIsPromotedOnEvidence(t *testing.T, s *site) {
	p := startPipeline(t, s)
	p.build("1.1.0", "exec sleep 1000001")
	if staged := p.next("staging", "1.1.0", action.Done); len(staged.ApprovedBy) > 0 {
		t.Errorf("staging waited for %s", staged.ApprovedBy)
	}
	waiting := p.AwaitRelease(p.next("production", "1.1.0", action.Awaiting).Release, release.Awaiting)
	Eventually(t, "the evidence is whole", func() bool { return strings.HasPrefix(p.evidence(waiting.Id), " / ") })
	Contains(
		t,
		p.evidence(waiting.Id),
		"staging was seen to be well for",
		"as machine:ci reported",
		"https://ci.test/runs/7",
	)
	Contains(t, p.production.Image(portal), "app:1.0.0")
	p.VoteRelease(p.Admin, waiting)
	p.AwaitRelease(waiting.Id, release.Done)
	Contains(t, p.production.Image(portal), "app:1.1.0")

	// This one's Roll is done before it crashes, and its check has passed.
	p.build("1.2.0", "sleep 3; exit 4")
	offered := p.next("production", "1.2.0", action.Awaiting)
	p.VoteRelease(p.Admin, p.AwaitRelease(offered.Release, release.Awaiting))
	isHeldBack := func(a *pb.Action) {
		t.Helper()
		p.AwaitMessage(a.Id, "its evidence is withdrawn: on staging, ")
		Must(p.Cancel(p.Admin, a))(t)
	}
	isHeldBack(offered)
	asked := p.Ask(
		p.Person("support", access.Requester),
		&pb.CreateActionRequest{Deployment: "production", Kind: "Roll", ImageTag: "1.2.0"},
		action.Awaiting,
	)
	isHeldBack(p.Approve(asked, action.Queued))
	p.SetRecords(fmt.Sprintf(pipelineRecords, "1.2.0"))
	pinned := p.next("production", "1.2.0", action.Queued)
	Contains(t, logOf(pinned), "the record pins 1.2.0")
	isHeldBack(pinned)
	Contains(t, p.production.Image(portal), "app:1.1.0")
}
