package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/fleetlane/fleetlane/agent/nodestore"
	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/config/home"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/internal/web/client"
	"github.com/fleetlane/fleetlane/test/peer"
)

// reader types the manual's examples into a shell, in an empty directory.
type reader struct {
	*Plane
	cwd string
	env []string
	// swaps has texts of the manual, each followed by what stands for it here.
	swaps []string
	// steps has what to do in place of a command with such a beginning.
	steps map[string]func(command string)
	// unread has the pages with examples that are left.
	unread []string
}

var example = regexp.MustCompile("(?ms)^```(\\w+)\n(.*?)^```")

// read tries a page's examples in turn, and returns what its commands printed.
func (r *reader) read(page string) (output string) {
	r.unread = slices.DeleteFunc(r.unread, func(name string) bool { return name == page })
	return r.try(ReadFile(r.T, "../../docs/"+page))
}

func (r *reader) try(markdown string) (output string) {
	for _, block := range example.FindAllStringSubmatch(markdown, -1) {
		switch text := strings.NewReplacer(r.swaps...).Replace(block[2]); block[1] {
		case "sh":
			// A line that starts with a space continues a command.
			for _, command := range regexp.MustCompile(`(?m)^\S.*(\n .*)*`).FindAllString(text, -1) {
				output += r.enter(command)
			}
		case "yaml":
			r.save(text)
		case "mermaid": // A diagram.
		case "go":
			Contains(r.T, strings.ReplaceAll(ReadFile(r.T, "../../agent/example_test.go"), "\n\t", "\n"), text)
		default:
			r.T.Errorf("nothing tries an example in %s", block[1])
		}
	}
	return output
}

func (r *reader) enter(command string) string {
	for beginning, step := range r.steps {
		if strings.HasPrefix(command, beginning) {
			step(command)
			return ""
		}
	}
	return r.run(command)
}

func (r *reader) shell(command string) []string {
	actions := &pb.ListActionsResponse{}
	releases := &pb.ListReleasesResponse{}
	if r.Admin.Get(r.T.Context(), "/v1/actions", nil, actions) == nil && len(actions.Actions) > 0 {
		command = strings.ReplaceAll(command, "ACTION", actions.Actions[0].Id)
	}
	if r.Admin.Get(r.T.Context(), "/v1/releases", nil, releases) == nil && len(releases.Releases) > 0 {
		command = regexp.MustCompile("RELEASE|REVERT").ReplaceAllString(command, releases.Releases[0].Id)
	}
	if strings.HasSuffix(command, "# someone else") {
		command = "FLEETLANE_TOKEN=" + r.Person("second", access.Approver).Token + " " + command
	}
	return []string{"bash", "-eo", "pipefail", "-c", "cd \"$0\"; " + command, r.cwd}
}

func (r *reader) run(command string) string { return peer.Succeed(r.T, r.env, r.shell(command)...) }

func (r *reader) background(command, readyURL string) *peer.Process {
	process := peer.Run(r.T, r.env, r.shell("exec "+command)...)
	process.Await(r.T, func() bool { return peer.Status(readyURL) == http.StatusOK })
	return process
}

// save puts YAML where its first line says. All but the reader's own files are only validated.
func (r *reader) save(text string) {
	name, _, _ := strings.Cut(strings.TrimPrefix(text, "# "), "\n")
	if own, ok := strings.CutPrefix(name, ".fleetlane/"); ok {
		r.Write(own, text)
		return
	}
	if strings.HasPrefix(name, "./") {
		Check(r.T, os.WriteFile(filepath.Join(r.cwd, name), []byte(text), 0o600))
		return
	}
	scratch := Prepare(r.T, "")
	scratch.Write("fleet/defaults.yaml", "{image: registry.test/portal, executor: {command: {name: roll}}}")
	if name == "In a record:" {
		scratch.Write(
			"fleet/defaults.yaml",
			"image: registry.test/portal\nexecutor: {kubernetes: {namespace: n, workloads: [deployment/portal]}}",
		)
		name = "fleet/records.yaml"
		text = text + "id: example\n"
	}
	if filepath.Ext(name) != ".yaml" {
		r.T.Fatalf("this example's first line names no file:\n%s", text)
	}
	scratch.Write(name, text)
	scratch.Succeed("validate")
}

func TestTheManualsExamplesWork(t *testing.T) {
	once(t)
	t.Parallel()
	peer.Require(t, "bash", "curl", "grpcurl", "helm")
	registry := peer.StartRegistry(t)
	ns := peer.SharedCluster(t).Namespace(t)
	gateway := peer.Address()
	lane := peer.Address()
	ns.Deploy(portal, fmt.Sprintf("{containers: [{name: portal, image: %q}]}", registry.Push("web:5.0.0")))
	staging := ns.Namespace(t)
	staging.Deploy(portal, fmt.Sprintf("{containers: [{name: portal, image: %q}]}", registry.Push("web:5.1.0")))
	first := registry.Push("web:5.1.1")
	second := registry.Push("web:5.2.0")
	registry.Push("worker:0.8.0")
	r := &reader{cwd: t.TempDir(), swaps: []string{
		"registry.example.com",
		registry.Host,
		"harbour",
		ns.Name,
		"namespace staging",
		"namespace " + staging.Name,
		"=staging",
		"=" + staging.Name,
		"for: 10m",
		"for: 1s",
		"/var/lib/agent",
		"agent",
		"127.0.0.1:7480",
		gateway,
		"127.0.0.1:7490",
		lane,
		"soak:30m",
		"soak:1s",
		"namespace fleetlane",
		"namespace control-" + ns.Name,
		"-n fleetlane",
		"-n control-" + ns.Name,
		" fleetlane/fl",
		" control-" + ns.Name + "/fl",
		" deploy/",
		" " + Must(filepath.Abs("../../deploy"))(t) + "/",
		"--rm -i",
		"--dry-run=server",
		"--wait",
		"--wait --yes",
	}, env: []string{
		"PATH=" + filepath.Dir(fleetlane(t)) + ":" + os.Getenv("PATH"),
		"KUBECONFIG=" + ns.Kubeconfig,
		"DOCKER_CONFIG=" + registry.Keychain,
		"DATABASE_URL=" + peer.Database(t),
		"IMAGE=fleetlane",
	}}
	r.Plane = &Plane{
		T:     t,
		Dir:   home.Dir(filepath.Join(r.cwd, ".fleetlane")),
		Admin: client.Client{Server: "http://" + gateway},
	}
	for _, page := range Must(filepath.Glob("../../docs/*.md"))(t) {
		if example.MatchString(ReadFile(t, page)) && !slices.Contains(installsPages, filepath.Base(page)) {
			r.unread = append(r.unread, filepath.Base(page))
		}
	}
	runs := func(want string) {
		t.Helper()
		if got := ns.Image(portal); got != want {
			t.Fatalf("the workload runs %s, want %s", got, want)
		}
	}
	var up *peer.Process
	r.steps = map[string]func(string){
		"go install":      func(string) {},
		"KO_DOCKER_REPO=": func(string) {}, // `make check-dist` tries these two.
		"export TOKEN=":   func(command string) { r.env = append(r.env, r.run(command+"; printf %s TOKEN=$TOKEN")) },
		"fleetlane up": func(command string) {
			up = r.background(command+" --listen "+gateway, r.Admin.Server+"/readyz")
			r.Admin.Token = strings.TrimSpace(ReadFile(t, r.Dir.AdminToken()))
		},
		"fleetlane agent --dir":    func(command string) { r.background(command, "http://"+lane+"/v1/selfUpdate").Kill() },
		"fleetlane release revert": func(command string) { runs(second); r.run(command) },
		"fleetlane restore": func(command string) {
			up.Stop(syscall.SIGTERM)
			Contains(t, r.run("mv .fleetlane/data old; "+command), "Restored router")
		},
		"fleetlane doctor": func(command string) { // Without a kubelet, no service is up.
			output, _ := peer.Exec(t, r.env, r.shell(command)...)
			Contains(t, output, "checks failed")
		},
	}
	r.read("guide.md")
	runs(first)
	Contains(t, r.run("fleetlane audit report -o csv"), staging.Name+" was seen to be well")
	r.Remove("layers.yaml")
	r.Remove("fleet/" + staging.Name + ".yaml")
	registry.PushChart(peer.ProductChart(t, "6.2.0", registry.Host))
	Contains(t, r.read("versions.md"), "Pushed", "> Faster invoices")
	r.run("sed s/5.1.0/5.2.0/ 1.4.0.yaml >version.yaml; fleetlane version push " + registry.Host + "/portal:1.5.0")
	Contains(t, r.read("selectors.md"), ns.Name)

	r.env = append(r.env, "ROUTER="+Must(r.Dir.Endpoints())(t)[service.Router])
	Contains(t, r.read("api.md"), `"deployments"`, "a fix", "ACTION_STATE_DONE")
	Contains(t, r.read("people.md"), "deploy-bot")
	r.read("promotion.md")
	r.read("incident.md")
	Contains(t, r.read("audit.md"), "form one chain")
	r.read("records.md")
	r.read("executors.md")
	r.steps["fleetlane install "] = func(command string) { r.run(strings.Split(command, "#")[0] + " --help") } // Other tests have charts to install.
	r.steps["fleetlane retire "] = r.steps["fleetlane install "]
	r.read("lifecycle.md")
	r.read("customers.md")
	r.steps["fleetlane bundle "] = r.steps["fleetlane install "] // Other tests have sites.
	r.steps["FLEETLANE_INVITE="] = r.steps["fleetlane install "]
	r.read("offline.md")
	r.read("site.md")
	r.read("architecture.md")
	Contains(t, r.read("remote.md"), "STATUS: deployed", "Revoked")

	r.run("fleetlane key generate lane")
	r.Write("fleet/defaults.yaml", "{labels: {ring: canary}, controlLaneKeySecret: lane, url: 'http://"+lane+"'}")
	ns.Deploy("deployment/meadow", fmt.Sprintf("{containers: [{name: portal, image: %q}]}", first))
	r.SetRecords(fmt.Sprintf(`{id: meadow, product: %s/portal, labels: {ring: main}, controlLaneKeySecret: "",
  executor: {kubernetes: {namespace: %s, workloads: [deployment/meadow]}}}`, registry.Host, ns.Name))
	r.read("releases.md")
	runs(first)

	r.env = append(
		r.env,
		"Hosting__Deployment="+ns.Name,
		"Hosting__ReportTo="+r.Admin.Server,
		"ControlLane__Key="+string(Must(r.Dir.Keys().Get("lane"))(t)),
	)
	in := &instance{plane: &plane{Plane: r.Plane}, url: "http://" + lane}
	application := r.background(examplePortal(t)+" --dir portal --listen "+lane, in.url+"/v1/selfUpdate")
	in.put(nodestore.Node{Path: "Trial", Type: "Space"})
	r.read("lane.md")
	if in.has("Trial") {
		t.Error("the space is still there")
	}
	application.Kill()

	r.env = append(
		r.env,
		"Hosting__ControlInbox__Secret="+string(Must(r.Dir.Keys().Get("fleet"))(t)),
		"SelfUpdate__Registry="+registry.Host,
		"SelfUpdate__PortalRepository=portal",
		"SelfUpdate__CurrentVersion=1.4.0",
	)
	Contains(t, r.read("agent.md"), "verified this install's key", "HandedOver")
	r.read("operations.md")
	Contains(t, r.read("postgresql.md"), "Copied router")
	Contains(t, r.read("kubernetes.md"), "STATUS: deployed", "pod/restore created")
	if len(r.unread) > 0 {
		t.Errorf("nothing tries the examples of %v", r.unread)
	}
}
