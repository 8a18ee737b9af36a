package operator

import (
	"context"
	"fmt"
	"reflect"
	"strings"
	"testing"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/kube"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/oci/registry"
	"github.com/fleetlane/fleetlane/services/operator/internal/executor"
)

// fake replaces the image of one container, and can migrate and go back.
type fake struct {
	executor.Executor
	job     executor.Job
	running string
}

func (f fake) Plan(_ context.Context, p *pb.Plan) error {
	images := &pb.SetImages{Workload: "deployment/web"}
	if from := "r.test/web:" + f.running; from != f.job.Image.String() {
		images.Changes = []*pb.ImageChange{{Container: "web", From: from, To: f.job.Image.String()}}
	}
	p.Steps = append(p.Steps, &pb.Step{Kind: &pb.Step_SetImages{SetImages: images}})
	return nil
}

func (fake) PlanMigration(context.Context) (*pb.Step, error) {
	return &pb.Step{Kind: &pb.Step_RunJob{RunJob: &pb.RunJob{Template: "job/migrate"}}}, nil
}

func (fake) WayBack([]*pb.Step) []*pb.Step {
	return []*pb.Step{{Kind: &pb.Step_SetImages{SetImages: &pb.SetImages{Workload: "deployment/web"}}}}
}

func TestHowAPlanIsPutTogether(t *testing.T) {
	migrates := fleet.Record{Migration: &fleet.Migration{}, Rollback: fleet.RollbackAuto, Health: &fleet.Health{}}
	irreversible := fleet.Record{Migration: &fleet.Migration{Irreversible: true}, Rollback: fleet.RollbackAuto}
	for _, c := range []struct {
		name                 string
		record               fleet.Record
		running, tag, digest string
		steps, note          string
	}{
		{name: "plain", running: "1.0.0", tag: "1.1.0", steps: "patch"},
		{"forwards", migrates, "1.0.0", "1.1.0", "", "migrate patch check restore", ""},
		{"to what runs", migrates, "1.0.0", "1.0.0", "", "patch check restore", ""},
		{"backwards", migrates, "1.1.0", "1.0.0", "", "patch check restore", "no migration runs"},
		{"to another hash", migrates, "abc", "def", "", "migrate patch check restore", ""},
		{"back to a hash", migrates, "def", "abc", "sha256:1", "patch check restore", "no migration runs"},
		{"irreversibly", irreversible, "1.0.0", "1.1.0", "", "migrate! patch", "no automatic rollback"},
		{"back over that", irreversible, "1.1.0", "1.0.0", "", "patch!", "may not work on the migrated data"},
	} {
		job := executor.Job{
			Work:   &pb.Work{Kind: "Roll", ImageTag: c.tag, ImageDigest: c.digest},
			Record: &c.record,
			Image:  image.Ref{Repository: "r.test/web", Tag: c.tag, Digest: c.digest},
		}
		p := &pb.Plan{}
		if err := assemble(t.Context(), fake{job: job, running: c.running}, job, p); err != nil {
			t.Fatalf("%s: %v", c.name, err)
		}
		var verbs []string
		for _, step := range p.Steps {
			verb, _, _ := strings.Cut(step.Name, " ")
			if step.Destructive {
				verb += "!"
			}
			verbs = append(verbs, verb)
		}
		if got := strings.Join(verbs, " "); got != c.steps || !strings.Contains(fmt.Sprint(p.Notes), c.note) {
			t.Errorf("%s: the steps are %s, with the notes %v", c.name, got, p.Notes)
		}
	}
}

func TestEachExecutorCanDoWhatItsSettingsDeclare(t *testing.T) {
	executors := newExecutors(Config{}, &kube.Clusters{}, registry.Access{})
	for field := range reflect.TypeFor[fleet.Executor]().Fields() {
		if field.Type.Kind() != reflect.Pointer || field.Type.Elem().Kind() != reflect.Struct {
			continue
		}
		record := &fleet.Record{}
		reflect.ValueOf(&record.Executor).Elem().FieldByIndex(field.Index).Set(reflect.New(field.Type.Elem()))
		factory := executors[record.Executor.Name()]
		if factory == nil {
			t.Fatalf("no executor serves the settings %s", field.Name)
		}
		e := factory(executor.Job{Record: record})
		can := fleet.Abilities{Deferred: record.Executor.Abilities().Deferred} // That takes no method.
		_, can.Observe = e.(executor.Observer)
		_, can.GoBack = e.(executor.Reverser)
		_, surveys := e.(executor.Surveyor)
		can.Lifecycle = surveys && record.Executor.Git == nil // That also takes a template.
		_, can.Migrate = e.(executor.Migrator)
		if declared := record.Executor.Abilities(); can != declared {
			t.Errorf("%s declares %+v, and can do %+v", field.Name, declared, can)
		}
	}
}
