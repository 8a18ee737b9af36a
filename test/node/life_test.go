package node

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/config/access"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/test/peer"
)

const storeChart = "../e2e/testdata/store"

// request asks for an action as a requester, and approves it as the admin.
func request(p *Plane, r *pb.CreateActionRequest, state pb.ActionState) *pb.Action {
	p.T.Helper()
	return p.Approve(p.Ask(p.Person("support", access.Requester), r, action.Awaiting), state)
}

func aRemoteOperatorInstalls(t *testing.T, s *site) {
	invited := &pb.InviteOperatorResponse{}
	Check(t, s.Admin.Post(t.Context(), "/v1/operators/operator-client:invite", &pb.InviteOperatorRequest{}, invited))
	ns := s.installs["client"]
	dir := t.TempDir()
	peer.Succeed(t, nil, "helm", "package", storeChart, "--destination", dir)
	ns.Kubectl("create", "configmap", "charts", "--from-file", filepath.Join(dir, "store-1.0.0.tgz"))
	s.install(
		t,
		ns,
		"operator",
		"operator",
		"--set",
		"wholeCluster=true,chartsConfigMap=charts,limits.actions={Install},url="+gatewayURL+",invitation="+invited.Invitation,
	)
	Eventually(
		t,
		"it is not installed",
		func() bool { return s.Deployment("client").GetLife() == pb.Life_LIFE_NOT_INSTALLED },
	)

	install := s.Ask(
		s.requester,
		&pb.CreateActionRequest{Deployment: "client", Kind: "Install", ImageTag: "1.0.0"},
		action.Awaiting,
	)
	Contains(t, install.Plan.Steps[0].Command, `first create the namespace "client-store"`)
	s.Approve(install, action.Done)
	Contains(t, ns.Kubectl("get", "pods", "--namespace", "client-store"), "1/1", "Running")
	retire := s.Ask(s.requester, &pb.CreateActionRequest{Deployment: "client", Kind: "Retire"}, action.Refused)
	Contains(t, retire.Message, "does not allow Retire")
}

// customersComeAndGo has a control plane beside the node, in one process that can be killed.
func customersComeAndGo(t *testing.T, s *site) {
	record := func(id, values string) string {
		return fmt.Sprintf("- {id: %s, executor: {helm: {namespace: %[1]s, %s}}}\n", id, values)
	}
	records := record("birch", "valuesFrom: [{secret: given}]")
	for i := range 10 {
		records += record(fmt.Sprint("small-", i), "values: {data: false, hooks: false}")
	}
	p := Prepare(t, records)
	p.Write("fleet/defaults.yaml", fmt.Sprintf(`{image: %s, jobs: {backup: cronjob/backup}, retire: {job: backup},
  executor: {settle: 0s, helm: {release: store, chart: store, set: {image.repository: %[1]s, image.tag: "{tag}"}}}}`, repository))
	Check(t, os.CopyFS(p.Dir.Path("charts", "store"), os.DirFS(storeChart)))
	birch := s.node.NamedNamespace(t, "birch")
	birch.Kubectl("create", "secret", "generic", "given", "--from-literal=values.yaml=password: first")
	address := peer.Address()
	p.Admin.Server = "http://" + address
	plane := peer.Run(t, nil, s.node.Program(), "up", "--dir", string(p.Dir), "--listen", address)
	awaitPlane := func() {
		plane.Await(t, func() bool { return peer.Status(p.Admin.Server+"/readyz") == http.StatusOK })
	}
	awaitPlane()
	jobs := func(name string) int { return strings.Count(birch.Kubectl("get", "jobs", "-o", "name"), name) }
	crashDuring := func(job string) {
		Eventually(t, job+" has begun", func() bool { return jobs(job) > 0 })
		plane.Crash()
		awaitPlane()
	}

	install := request(
		p,
		&pb.CreateActionRequest{Deployment: "birch", Kind: "Install", ImageTag: "1.0.0"},
		action.Running,
	)
	crashDuring("pre-install")
	p.Await(install.Id, action.Done)

	opened := &pb.CreateReleaseResponse{}
	everyone := &pb.CreateReleaseRequest{
		Kind:     "Install",
		Image:    repository,
		ImageTag: "1.0.0",
		Reason:   "a good quarter",
		Waves:    []*pb.Wave{{}},
	}
	Check(t, p.Person("support", access.Requester).Post(t.Context(), "/v1/releases", everyone, opened))
	p.VoteRelease(p.Admin, p.AwaitRelease(opened.Release.Id, release.Awaiting))
	done := p.AwaitRelease(opened.Release.Id, release.Done)
	running := regexp.MustCompile(
		`(?m)^small-\d +\S+ +1/1 +Running`,
	).FindAllString(
		birch.Kubectl("get", "pods", "-A"),
		-1,
	)
	if release.Size(done) != 10 || len(running) != 10 {
		t.Errorf("of %d members, %d run", release.Size(done), len(running))
	}

	birch.Kubectl("patch", "secret/given", "--patch", `{"stringData": {"values.yaml": "password: second"}}`)
	Eventually(t, "its values are pending", func() bool { return p.Deployment("birch").ValuesPending })
	request(p, &pb.CreateActionRequest{Deployment: "birch", Kind: "Roll", ImageTag: "1.0.0"}, action.Done)
	Contains(t, birch.Field("secret/store", "data.PASSWORD"), base64.StdEncoding.EncodeToString([]byte("second")))

	retire := request(p, &pb.CreateActionRequest{Deployment: "birch", Kind: "Retire"}, action.Running)
	crashDuring("backup")
	crashDuring("pre-delete")
	p.Await(retire.Id, action.Done)
	if left := birch.Kubectl("get", "pods", "--field-selector=status.phase=Running", "-o", "name"); left != "" {
		t.Errorf("it still runs %s", left)
	}
	volume := birch.Field("persistentvolumeclaim/backups", "spec.volumeName")
	if saved := ReadFile(t, filepath.Join(s.node.VolumePath(volume), "log")); saved != "saved\n" || jobs("pre-") != 2 {
		t.Errorf("the backups are %q, and %d hooks ran", saved, jobs("pre-"))
	}
	Contains(t, birch.Kubectl("get", "persistentvolumeclaim/data-db-0"), "Bound")

	// The pod of the backup has ended, and would still keep its claim from going.
	request(p, &pb.CreateActionRequest{Deployment: "birch", Kind: "Retire", DeleteData: true}, action.Done)
	if left := strings.TrimSpace(
		birch.Kubectl("get", "persistentvolumeclaims,secrets", "-o", "name"),
	); left != "secret/given" {
		t.Errorf("with its data, it has left %s", left)
	}
}
