package node

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/internal/web/client"
	"github.com/fleetlane/fleetlane/test/peer"
)

const (
	charts     = "../../deploy/k8s/"
	gatewayURL = "https://" + peer.ServiceAddress
	portal     = "deployment/portal"
	repository = peer.NodeRegistry + "/portal"
)

// scripts are what the application's versions run. None has a readiness probe.
// The broken ones are the oldest, so that no agent announces them.
var scripts = map[string]string{
	"1.0.0": "exec sleep 1000000",
	"1.1.0": "exec sleep 1000001",
	"0.1.0": "echo cannot open the database; exit 3",
	"0.2.0": "sleep 4; echo the licence has expired; exit 4",
}

// site is a node that runs the control plane's chart.
type site struct {
	*Plane
	node    *peer.Node
	control peer.Namespace
	// installs has each install's namespace, by the id that is also its name.
	installs  map[string]peer.Namespace
	requester client.Client
}

// startSite installs the chart as the manual says. The operator may patch in the namespaces of the local installs.
func startSite(t *testing.T, node *peer.Node, records string, local ...string) *site {
	s := &site{Plane: Prepare(t, records), node: node, installs: map[string]peer.Namespace{}}
	s.Admin.Server = gatewayURL
	s.requester = s.Person("support", access.Requester)
	settings := map[string]string{
		"KUBECONFIG":       node.Kubeconfig,
		"FLEETLANE_SERVER": gatewayURL,
		"FLEETLANE_TOKEN":  s.Admin.Token,
	}
	for name, value := range settings {
		Check(t, os.Setenv(name, value)) // The process is this test's alone.
	}
	s.Write("fleet/defaults.yaml", "image: "+repository)
	for tag, script := range scripts {
		node.Push(t, "portal:"+tag, script)
	}
	for _, record := range Must(fleet.Load(s.Dir.Fleet()))(t).Records {
		s.installs[record.ID] = s.namespace(record.ID)
	}

	s.control = s.namespace("fleetlane").Restricted()
	s.Write("secrets.json", s.Succeed("cert", "secrets", "fl"))
	s.control.Kubectl("apply", "--server-side", "-f", s.Dir.Path("secrets.json"))
	s.Succeed("key", "generate", "fleet", "--secret", "fleetlane/fl-keys")
	s.Succeed(
		"key",
		"generate",
		"harbour",
		"--secret",
		"fleetlane/fl-keys",
		"--instance-secret",
		"harbour/portal-agent",
	)
	s.control.Kubectl("create", "secret", "tls", "gateway", "--cert", node.Certificate, "--key", node.Key)
	s.control.Create(
		`{apiVersion: v1, kind: Service, metadata: {name: front}, spec: {clusterIP: ` + peer.ServiceAddress + `,
  selector: {app.kubernetes.io/component: gateway}, ports: [{port: 443, targetPort: api}]}}`,
	)
	peer.Succeed(t, nil, "helm", "package", "testdata/shop", "--destination", string(s.Dir))
	s.control.Kubectl("create", "configmap", "charts", "--from-file", s.Dir.Path("shop-1.0.0.tgz"))
	s.install(t, s.control, "fl", "fleetlane",
		"--set", "gateway.tlsSecret=gateway,operator.chartsConfigMap=charts,operator.helmNamespaces={shop}",
		"--set", "operator.namespaces={"+strings.Join(local, ",")+"}",
		"--set-file", `config.access\.yaml=`+s.Dir.Access(),
		"--set-file", `records.defaults\.yaml=`+s.Dir.Path("fleet/defaults.yaml"),
		"--set-file", `records.records\.yaml=`+s.Dir.Path("fleet/records.yaml"))
	return s
}

// namespace makes one that trusts the node's certificate.
func (s *site) namespace(name string) peer.Namespace {
	ns := s.node.NamedNamespace(s.T, name)
	ns.Kubectl("create", "configmap", "authority", "--from-file", "ca.crt="+s.node.Certificate)
	return ns
}

// install installs one of Fleetlane's charts, with the image that was built.
func (s *site) install(t *testing.T, ns peer.Namespace, release, chart string, flags ...string) {
	t.Helper()
	values := fmt.Sprintf("image.repository=%s,image.tag=%s,extraCaConfigMap=authority", s.node.Image, peer.ImageTag)
	command := []string{"helm", "install", release, charts + chart, "-n", ns.Name, "--set", values}
	peer.Succeed(t, nil, append(command, flags...)...)
}

func (s *site) awaitReady() {
	Eventually(s.T, "the control plane is ready", func() bool {
		ctx, cancel := context.WithTimeout(s.T.Context(), time.Second)
		defer cancel()
		return s.Admin.Get(ctx, "/v1/status", nil, &pb.GetStatusResponse{}) == nil &&
			peer.Status(gatewayURL+"/readyz") == http.StatusOK
	})
}

// deploy runs the application's first version in an install's namespace.
func (s *site) deploy(id string) {
	s.installs[id].Deploy(portal, fmt.Sprintf(
		"{terminationGracePeriodSeconds: 1, containers: [{name: portal, image: %q}]}", repository+":1.0.0"))
}

// of returns the site for a subtest that runs beside others.
func (s *site) of(t *testing.T) *site {
	t.Parallel()
	plane := *s.Plane
	plane.T = t
	own := *s
	own.Plane = &plane
	own.installs = map[string]peer.Namespace{}
	for id, ns := range s.installs {
		own.installs[id] = ns.For(t)
	}
	return &own
}

func (s *site) awaitWell(id string) {
	s.T.Helper()
	Eventually(s.T, id+" is seen to be ready", func() bool { return s.Deployment(id).GetReadiness().GetReady() })
}

// roll has an install go to a tag, and waits until that is in a state.
func (s *site) roll(id, tag string, state pb.ActionState) *pb.Action {
	s.T.Helper()
	s.awaitWell(id)
	request := &pb.CreateActionRequest{Deployment: id, Kind: "Roll", ImageTag: tag}
	return s.Approve(s.Ask(s.requester, request, action.Awaiting), state)
}

func logOf(a *pb.Action) string {
	var lines []string
	for _, entry := range a.Log {
		lines = append(lines, entry.Message)
	}
	return strings.Join(lines, "\n")
}
