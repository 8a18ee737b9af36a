package plan

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/version"
)

func TestEachKindOfStepHasItsEffects(t *testing.T) {
	kinds := (&pb.Step{}).ProtoReflect().Descriptor().Oneofs().ByName("kind").Fields()
	for i := range kinds.Len() {
		step := &pb.Step{}
		step.ProtoReflect().Mutable(kinds.Get(i))
		if EffectsOfStep(step).unknown {
			t.Errorf("EffectsOfStep does not know %s", kinds.Get(i).Name())
		}
	}
}

func TestWhatAPlanDoes(t *testing.T) {
	const to = `kind: "Roll" image: "r.test/web:2" `
	const patch = `steps {set_images {changes {from: "r.test/web:3" to: "r.test/web:2"}}} `
	for steps, want := range map[string]string{
		`steps {run_command {}}`: "",
		patch:                    "GoesBack Observed",
		patch + `steps {way_back: true set_images {}}`:               "GoesBack Observed UndoesItself",
		`steps {run_job {}}`:                                         "Migrates",
		`steps {destructive: true run_job {}}`:                       "Destroys Irreversible Migrates",
		`steps {change_helm_release {from_tag: "1"}}`:                "Observed Reconfigures",
		`steps {change_helm_release {from_tag: "2" to_revision: 4}}`: "KeepsVersion Observed",
		`steps {commit_values {pull_request: true}}`:                 "AwaitsMerge Observed Unseen",
		`steps {commit_values {}} steps {await_sync {}}`:             "Observed",
	} {
		p := &pb.Plan{}
		if err := prototext.Unmarshal([]byte(to+steps), p); err != nil {
			t.Fatal(err)
		}
		effects := EffectsOf(p)
		var got []string
		for field, value := range reflect.ValueOf(effects).Fields() {
			if value.Kind() == reflect.Bool && value.Bool() {
				got = append(got, field.Name)
			}
		}
		if _, back := effects.GoesBack(version.Order{}); back {
			got = append(got, "GoesBack")
		}
		slices.Sort(got)
		if strings.Join(got, " ") != want {
			t.Errorf("%s: %v, want %s", steps, got, want)
		}
	}
}
