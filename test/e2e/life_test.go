package e2e

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/test/peer"
)

// newcomer is a control plane with the record of an install, called new, that Helm is yet to make.
type newcomer struct {
	*plane
	ns peer.Namespace
}

func startNewcomer(t *testing.T, program string) *newcomer {
	once(t)
	t.Parallel()
	registry := peer.StartRegistry(t)
	for _, tag := range []string{"1.0.0", "1.1.0", "broken"} {
		registry.Push("store:" + tag)
	}
	n := &newcomer{ns: peer.SharedCluster(t).Namespace(t)}
	prepared := Prepare(t, "- {id: new}")
	prepared.Write(
		"fleet/defaults.yaml",
		fmt.Sprintf(`{image: %s/store, jobs: {backup: cronjob/backup}, retire: {job: backup},
  executor: {helm: {namespace: %s, release: store, chart: store, set: {image.repository: "%[1]s/store", image.tag: "{tag}"}}}}`,
			registry.Host, n.ns.Name),
	)
	Check(t, os.CopyFS(prepared.Dir.Path("charts", "store"), os.DirFS("testdata/store")))
	n.plane = startPlane(t, prepared, "KUBECONFIG="+n.ns.Kubeconfig, "DOCKER_CONFIG="+registry.Keychain,
		"TMPDIR="+t.TempDir(), "PATH="+filepath.Dir(program)+":"+os.Getenv("PATH"))
	n.awaitLife("new", pb.Life_LIFE_NOT_INSTALLED)
	return n
}

func (p *plane) awaitLife(id string, life pb.Life) {
	p.T.Helper()
	Eventually(p.T, id+" is "+life.String(), func() bool { return p.Deployment(id).Life == life })
}

func (p *plane) askInstall(id, tag string, state pb.ActionState) *pb.Action {
	p.T.Helper()
	return p.Ask(
		p.Person("support", access.Requester),
		&pb.CreateActionRequest{Deployment: id, Kind: "Install", ImageTag: tag},
		state,
	)
}

func (p *plane) askRetire(id string, deleteData bool, state pb.ActionState) *pb.Action {
	p.T.Helper()
	return p.Ask(
		p.Person("support", access.Requester),
		&pb.CreateActionRequest{Deployment: id, Kind: "Retire", DeleteData: deleteData},
		state,
	)
}

// has names what the namespace holds of some kinds, apart from what every namespace has.
func (n *newcomer) has(kinds string) string {
	names := strings.Fields(n.ns.Kubectl("get", kinds, "-o", "name"))
	return strings.Join(
		slices.DeleteFunc(names, func(name string) bool { return strings.HasSuffix(name, "kube-root-ca.crt") }),
		" ",
	)
}

const everything = "deployments,statefulsets,cronjobs,configmaps,persistentvolumeclaims,secrets"

func TestHelmInstallsAndRetiresOnceThroughCrashes(t *testing.T) {
	eachHelm(t, func(t *testing.T, program string) {
		n := startNewcomer(t, program)
		crashDuring := func(a *pb.Action, hook string) *pb.Action {
			letPodsRun := n.ns.Hold()
			n.Approve(a, action.Running)
			Eventually(t, hook+" is under way", func() bool { return strings.Contains(n.has("jobs"), hook) })
			n.restartWith(service.Operator)
			letPodsRun()
			done := n.Await(a.Id, action.Done)
			if ran := strings.Count(n.has("jobs"), hook); ran != 1 {
				t.Errorf("%s ran %d times", hook, ran)
			}
			return done
		}
		Contains(t, n.wantExit(0, "installs"), "not-installed")
		Contains(t, n.wantExit(0, "doctor"), "retired or not installed", ": new.")
		n.ns.Kubectl("create", "configmap", "store")
		Contains(t, n.askInstall("new", "1.0.0", action.Refused).Message, "takes over nothing", "configmap/store")
		n.ns.Kubectl("delete", "configmap", "store")

		install := n.askInstall("new", "1.0.0", action.Awaiting)
		Contains(
			t,
			install.Plan.Steps[0].Command,
			`create Deployment "web"`,
			`create PersistentVolumeClaim "data-db-0"`,
			"pre-install job",
		)
		crashDuring(install, "pre-install")
		Eventually(t, "it is seen to run", func() bool { return n.Deployment("new").Readiness.GetReady() })
		Contains(t, n.askInstall("new", "1.1.0", action.Refused).Message, "use `fleetlane roll`")
		n.roll("new", "1.1.0", action.Done)

		n.SetRecords("- {id: new, retire: off}")
		retire := n.askRetire("new", false, action.Awaiting)
		Contains(
			t,
			retire.Plan.Steps[0].Command,
			`delete StatefulSet "db"`,
			`keep Secret "store"`,
			`keep PersistentVolumeClaim "data-db-0"`,
		)
		Contains(t, crashDuring(retire, "pre-delete").Message, "retired; kept", "persistentvolumeclaim/backups")
		const kept = "persistentvolumeclaim/backups persistentvolumeclaim/data-db-0 secret/store"
		if left := n.has(everything); left != kept {
			t.Errorf("it has left %s", left)
		}
		n.restartWith(service.Router)
		if d := n.Deployment("new"); d.Life != pb.Life_LIFE_RETIRED || d.Down || d.Drifted {
			t.Errorf("it is shown as %v", d)
		}
		Contains(t, n.wantExit(0, "doctor"), "retired or not installed", ": new.")
		report := n.Succeed("audit", "report", "-o", "json")
		Contains(t, gjson.Get(report, `changes.#(kind=="Retire").from`).String(), "1.1.0")

		again := n.askInstall("new", "1.1.0", action.Awaiting)
		Contains(
			t,
			again.Plan.Steps[0].Command,
			`take up again PersistentVolumeClaim "data-db-0"`,
			`take up again Secret "store"`,
		)
		n.Approve(again, action.Done)
		n.Approve(n.askRetire("new", true, action.Awaiting), action.Done)
		if left := n.has(everything); left != "" {
			t.Errorf("with its data, it has left %s", left)
		}
	})
}

func TestAFailedInstallLeavesNothingOrSaysWhatAndASecondWorks(t *testing.T) {
	n := startNewcomer(t, peer.Helm4(t))
	n.SetRecords("- {id: new, rollback: auto}")
	failed := n.Approve(n.askInstall("new", "broken", action.Awaiting), action.Failed)
	Contains(t, failed.Message, "rolled back", "left are", "configmap/setup")
	if left := n.has(everything); left != "configmap/setup" {
		t.Errorf("its way back has left %s", left)
	}

	n.SetRecords("- {id: new, executor: {timeout: 6s, helm: {values: {hooks: false}}}}")
	failed = n.Approve(n.askInstall("new", "broken", action.Awaiting), action.Failed)
	Contains(t, failed.Message, "left are the Helm release store", "deployment/web", "a second Install")
	if d := n.Deployment("new"); d.Life != pb.Life_LIFE_NOT_INSTALLED || d.Down {
		t.Errorf("it is shown as %v", d)
	}

	n.SetRecords("- {id: new}")
	second := n.askInstall("new", "1.0.0", action.Awaiting)
	Contains(
		t,
		n.wantExit(0, "actions", second.Id),
		"DESTRUCTIVE",
		"is removed first",
		`delete and create again ConfigMap "setup"`,
	)
	n.Approve(second, action.Done)
	n.awaitLife("new", pb.Life_LIFE_UNSPECIFIED)
}

func TestARetireStopsAtItsJobAndAtSomebodyElsesChange(t *testing.T) {
	n := startNewcomer(t, peer.Helm4(t))
	n.Approve(n.askInstall("new", "1.0.0", action.Awaiting), action.Done)
	whole := n.has(everything)

	retire := n.askRetire("new", true, action.Awaiting)
	n.ns.Kubectl("scale", "statefulset/db", "--replicas=2")
	Eventually(t, "there is a further claim", func() bool { return strings.Contains(n.has(everything), "data-db-1") })
	Contains(t, fmt.Sprint(n.Approve(retire, action.Refused).PlanDifference), "data-db-1")

	n.ns.Kubectl("set", "env", "cronjob/backup", "DISK=broken")
	Contains(t, n.Approve(n.askRetire("new", false, action.Awaiting), action.Failed).Message, "run cronjob/backup")
	Contains(t, n.has(everything), strings.Fields(whole)...)

	// What somebody has uninstalled by hand is down, until it is retired.
	Contains(t, fmt.Sprint(n.ns.Helm("uninstall", "store", "--no-hooks")), "uninstalled")
	Eventually(t, "it is down", func() bool { return n.Deployment("new").Down })
	n.Approve(n.askRetire("new", false, action.Awaiting), action.Done)
	n.awaitLife("new", pb.Life_LIFE_RETIRED)
	Contains(
		t,
		fmt.Sprint(
			n.ns.Helm(
				"install",
				"store",
				"testdata/store",
				"--set",
				"hooks=false,data=false,image.repository=r.test/a,image.tag=1",
			),
		),
		"deployed",
	)
	n.awaitLife("new", pb.Life_LIFE_UNSPECIFIED)
	Contains(t, n.wantExit(0, "audit", "export"), "is there again")
}

func TestARetireKeepsDataThatIsAHookOrInAnotherNamespace(t *testing.T) {
	n := startNewcomer(t, peer.Helm4(t))
	other := peer.SharedCluster(t).Namespace(t)
	n.SetRecords(
		fmt.Sprintf("- {id: new, retire: off, executor: {helm: {values: {data: false, elsewhere: %s}}}}", other.Name),
	)
	n.Approve(n.askInstall("new", "1.0.0", action.Awaiting), action.Done)
	other.Create(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data-archive-0},
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}`)
	before := n.ns.Field("secret/key", "metadata.uid")

	retired := n.Approve(n.askRetire("new", false, action.Awaiting), action.Done)
	Contains(t, retired.Message, "secret/key", "persistentvolumeclaim/data-archive-0 in "+other.Name)
	Contains(t, n.has("jobs"), "pre-delete")
	if n.ns.Field("secret/key", "metadata.uid") != before {
		t.Error("the Secret was made anew")
	}
	n.SetRecords("- {id: new, executor: {helm: {valuesFrom: [{secret: key}]}}}")
	Contains(t, n.askInstall("new", "1.0.0", action.Refused).Message, "is a hook")
	n.SetRecords("- {id: new, executor: {helm: {release: neighbour, valuesFrom: [{secret: key}]}}}")
	Contains(t, n.askInstall("new", "1.0.0", action.Refused).Message, "belongs to another Helm release")
}

func TestValuesFromASecretStayInTheCluster(t *testing.T) {
	n := startNewcomer(t, peer.Helm4(t))
	setSecret := func(content string) {
		n.ns.Kubectl("patch", "secret/given", "--patch", fmt.Sprintf(`{"stringData": {"values.yaml": %q}}`, content))
	}
	pending := func(want bool) {
		t.Helper()
		Eventually(
			t,
			fmt.Sprint("values-pending is ", want),
			func() bool { return n.Deployment("new").ValuesPending == want },
		)
	}
	n.SetRecords(
		"- {id: new, executor: {helm: {show: ['*'], values: {data: false, hooks: false}, valuesFrom: [{secret: given}]}}}",
	)
	Contains(t, n.askInstall("new", "1.0.0", action.Refused).Message, `"given" not found`)
	n.ns.Kubectl("create", "secret", "generic", "given", "--from-literal=values.yaml=password: [first-secret")
	Contains(t, n.askInstall("new", "1.0.0", action.Refused).Message, "not one YAML mapping")
	setSecret("\ufeffpassword: first-secret\r\nseats: 4711\r\n")
	n.Write("limits.yaml", "{actions: [Install], secrets: [elsewhere/*]}")
	Contains(t, n.askInstall("new", "1.0.0", action.Refused).Message, "does not allow values from the Secret")
	n.Write("limits.yaml", "{actions: [Install], templatedValues: true, secrets: ['*/given']}")
	n.Approve(n.askInstall("new", "1.0.0", action.Awaiting), action.Done)

	roll := &pb.CreateActionRequest{Deployment: "new", Kind: "Roll", ImageTag: "1.1.0"}
	planned := n.Ask(n.Person("support", access.Requester), roll, action.Awaiting)
	setSecret("password: second-secret")
	pending(true)
	Contains(t, n.Approve(planned, action.Refused).Message, "the plan changed")
	n.wantExit(0, "apply", "new", "--reason", "a rotation", "--confirm", "new")
	Check(t, n.Vote(n.Person("second", access.Approver), n.Actions("new")[0]))
	n.Await(n.Actions("new")[0].Id, action.Done)
	pending(false)
	Contains(t, n.ns.Field("secret/store", "data.PASSWORD"), base64.StdEncoding.EncodeToString([]byte("second-secret")))
	if seats := n.ns.Get(web1, "spec.template.spec.containers.0.env.0.value"); seats != "1" {
		t.Errorf("a value that has left the Secret is still %s", seats)
	}

	shown := fmt.Sprint(
		n.Actions("new"),
	) + n.wantExit(
		0,
		"audit",
		"export",
	) + n.wantExit(
		0,
		"installs",
		"new",
		"--explain",
	)
	for _, service := range n.services {
		shown += service.Output()
	}
	hashed := fmt.Sprintf("%.8x", sha256.Sum256([]byte("second-secret")))
	for _, secret := range []string{"first-secret", "second-secret", `"4711"`, " 4711 ", hashed} {
		if strings.Contains(shown, secret) {
			t.Errorf("%s was shown", secret)
		}
	}
}
