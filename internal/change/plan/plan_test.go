package plan

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
)

const helmPlan = `kind: "Roll" deployment: "harbour" image: "r.test/web:2" images: "r.test/worker:2" executor: "helm"
	steps {change_helm_release {release: "portal" revision: 4 from_revision: 3 from_tag: "1" chart: "portal-1.0.0"
		chart_digest: "sha256:c" values_digest: "sha256:v" hooks: "pre-upgrade job" deletions: "service/old"
		workloads {workload: "deployment/web" changes {container: "web" from: "r.test/web:1" to: "r.test/web:2"}}}}
	steps {way_back: true change_helm_release {release: "portal" revision: 5 to_revision: 3 chart: "portal-1.0.0"}}`

const gitPlan = `kind: "Roll" deployment: "harbour" image: "r.test/web:2" executor: "git"
	steps {commit_values {repository: "https://git.test/fleet" branch: "main" file: "a/values.yaml" pull_request: true
		values {path: "image.tag" from: "1" to: "2"} values {path: "job.tag" from: "2" to: "2"} replaces: "r.test/web:1"}}
	steps {await_sync {workload: "deployment/web" context: "eu" images: "r.test/web:2"}}
	steps {way_back: true commit_values {repository: "https://git.test/fleet" branch: "main" file: "a/values.yaml"}}`

const installPlan = `kind: "Install" deployment: "harbour" namespace: "n" image: "r.test/web:2" executor: "helm"
	steps {change_helm_release {release: "portal" chart: "portal-1.0.0" installation {
		creations {api_version: "v1" kind: "Service" name: "web"} adoptions {api_version: "v1" kind: "Secret" name: "web"}
		replacements {api_version: "v1" kind: "Secret" name: "setup" namespace: "other"}}}}
	steps {way_back: true uninstall_helm_release {release: "portal" revision: 1 hooks: "pre-delete job"
		deletions {api_version: "v1" kind: "Service" name: "web"} kept {api_version: "v1" kind: "Secret" name: "web"}}}`

const retirePlan = `kind: "Retire" deployment: "harbour" executor: "git"
	steps {run_job {template: "cronjob/backup" spec_digest: "sha256:1"}}
	steps {commit_files {repository: "https://git.test/fleet" branch: "main" removes: true
		files {path: "a/values.yaml" digest: "sha256:2"} kustomization: "kustomization.yaml" entry: "a"}}
	steps {await_absence {workload: "deployment/web"}}`

const offlinePlan = `kind: "Retire" deployment: "vault" executor: "helm" steps {hand_over {delete_data: true}}`

// firstRelease has each kind of step that the first release planned.
var firstRelease = []string{
	`kind: "Roll" deployment: "a" image: "r.test/web:2" digest_chosen: true
	steps {destructive: true run_job {template: "cronjob/migrate" spec_digest: "sha256:1"}}
	steps {set_images {workload: "deployment/web" context: "e \"u\""
		changes {container: "prepare" init: true from: "r.test/web:1@sha256:2" to: "r.test/web:2"}
		changes {container: "web" from: "r.test/web:1" to: "r.test/web:2"}}}
	steps {set_images {workload: "statefulset/db" context: "eu"}}
	steps {await_rollout {workload: "deployment/web"}}
	steps {check_health {url: "https://a.test/" timeout {seconds: 90}}}
	steps {way_back: true set_images {workload: "deployment/web"
		changes {container: "web" from: "r.test/web:2" to: "r.test/web:1"}}}
	steps {way_back: true await_rollout {workload: "deployment/web"}}`,
	`kind: "Restart" deployment: "a" steps {restart_pods {workload: "deployment/web" context: "eu"}}`,
	`kind: "Roll" deployment: "a" image: "r.test/web:2" digest_chosen: true
	steps {run_command {name: "roll" file_digest: "sha256:1"}}`,
	`kind: "Restart" deployment: "a" steps {dispatch_workflow {repository: "acme/infra" workflow: "roll.yml" ref: "main"}}`,
}

func rendered(t *testing.T, text string) *pb.Plan {
	t.Helper()
	p := &pb.Plan{}
	if err := prototext.Unmarshal([]byte(text), p); err != nil {
		t.Fatal(err)
	}
	if err := Render(p); err != nil {
		t.Fatal(err)
	}
	return p
}

func TestAPlanThatIsOnlyTextGetsItsDataBack(t *testing.T) {
	for _, text := range firstRelease {
		p := rendered(t, text)
		if got := Upgrade(Proto(Wire(p))); !proto.Equal(got, p) {
			t.Errorf("got %v\nwant %v", got, p)
		}
	}
}

// variants returns copies of p that each differ from it in one field.
func variants(p *pb.Plan) map[string]*pb.Plan {
	found := map[string]*pb.Plan{}
	_ = protorange.Range(p.ProtoReflect(), func(path protopath.Values) error {
		message, ok := path.Index(-1).Value.Interface().(protoreflect.Message)
		if !ok {
			return nil
		}
		fields := message.Descriptor().Fields()
		for i := range fields.Len() {
			field := fields.Get(i)
			if field.IsList() || field.IsMap() || field.Message() != nil || field.Enum() != nil {
				continue
			}
			before := message.Get(field)
			switch value := before.Interface().(type) {
			case string:
				message.Set(field, protoreflect.ValueOf(value+"x"))
			case bool:
				message.Set(field, protoreflect.ValueOf(!value))
			case int32:
				message.Set(field, protoreflect.ValueOf(value+1))
			case int64:
				message.Set(field, protoreflect.ValueOf(value+1))
			}
			found[path.Path.String()+"."+string(field.Name())] = proto.CloneOf(p)
			message.Set(field, before)
		}
		return nil
	})
	return found
}

func TestTheDigestBindsEveryField(t *testing.T) {
	kinds := map[protoreflect.Name]bool{}
	kind := (&pb.Step{}).ProtoReflect().Descriptor().Oneofs().ByName("kind")
	for _, text := range append([]string{helmPlan, gitPlan, installPlan, retirePlan, offlinePlan}, firstRelease...) {
		p := rendered(t, text)
		for _, step := range p.Steps {
			kinds[step.ProtoReflect().WhichOneof(kind).Name()] = true
		}
		for field, variant := range variants(p) {
			if Check(variant) == nil && Digest(variant) == Digest(p) {
				t.Errorf("%s can change under the same digest", field)
			}
		}
	}
	if len(kinds) != kind.Fields().Len() {
		t.Errorf("the samples have only the kinds %v", kinds)
	}
}

func TestDataCannotHideInText(t *testing.T) {
	for name, hide := range map[string]func(p *pb.Plan){
		"a change inside another's image": func(p *pb.Plan) {
			images := p.Steps[1].GetSetImages()
			images.Changes[0].To += "\n" + changeOf(images.Changes[1]).String()
			images.Changes = images.Changes[:1]
		},
		"a context inside the workload": func(p *pb.Plan) {
			p.Steps[2].Kind = &pb.Step_SetImages{SetImages: &pb.SetImages{Workload: `statefulset/db in context "eu"`}}
		},
		"a step without its kind":        func(p *pb.Plan) { p.Steps[1].Kind = nil },
		"a chosen digest without flag":   func(p *pb.Plan) { p.DigestChosen = false },
		"a patch passed off as way back": func(p *pb.Plan) { p.Steps[1].WayBack = true },
	} {
		p := rendered(t, firstRelease[0])
		hide(p)
		if Check(Upgrade(p)) == nil {
			t.Errorf("%s passes", name)
		}
	}
}

func TestAnOperationsTextIsNeverReadAsData(t *testing.T) {
	p := Proto(Wire(rendered(t, firstRelease[0])))
	p.Kind = "Flush"
	p = Upgrade(p)
	if Check(p) != nil || len(Changes(p.Steps...)) > 0 || EffectsOf(p).UndoesItself {
		t.Errorf("got %v", p)
	}
	p.Steps[0].WayBack = true
	if err := Check(p); err == nil || !strings.Contains(err.Error(), "only text") {
		t.Errorf("got %v", err)
	}
}

func TestWhereARollComesFrom(t *testing.T) {
	const both = `kind: "Roll" image: "r.test/web:2" images: "r.test/worker:2" images: "r.test/migrate:2" steps {set_images {
		changes {container: "worker" from: "r.test/worker:0" to: "r.test/worker:2"} %s}}`
	for text, want := range map[string]*pb.Version{
		helmPlan:              {Tag: "1", Revision: 3},
		gitPlan:               {Tag: "1"},
		fmt.Sprintf(both, ""): {Tag: "2", Images: []string{"r.test/worker:0"}},
		fmt.Sprintf(both, `changes {container: "web" from: "r.test/web:1" to: "r.test/web:2"}`): {Tag: "1", Images: []string{"r.test/worker:0"}},
	} {
		if got := EffectsOf(rendered(t, text)).From.Proto(); !proto.Equal(got, want) {
			t.Errorf("%s comes from %v, want %v", text, got, want)
		}
	}
}
