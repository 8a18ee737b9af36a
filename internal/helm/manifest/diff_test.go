package manifest

import (
	"slices"
	"strings"
	"testing"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/plan"
)

func parse(t *testing.T, text string) Resources {
	t.Helper()
	resources, err := Parse(text, "own")
	if err != nil {
		t.Fatal(err)
	}
	return resources
}

// sentences returns the notes that a plan gets.
func sentences(before, after Resources, public []string) []string {
	p := &pb.Plan{}
	for _, d := range Differences(before, after, public) {
		plan.AddDifference(p, d)
	}
	return p.Notes
}

func TestTheDifferenceNamesEachResourceAndNoSecret(t *testing.T) {
	before := parse(t, `---
# Source: empty.yaml
---
{kind: Secret, metadata: {name: db}, data: {password: b2xkLXNlY3JldA==}}
---
{kind: ConfigMap, metadata: {name: app}, data: {url: "db://app:old-secret@db", file: "same\nlevel: 1"}}
---
{kind: List, items: [{kind: Service, metadata: {name: old, namespace: other}}]}
---
{kind: PersistentVolumeClaim, metadata: {name: data, annotations: {helm.sh/resource-policy: keep}}}`)
	after := parse(t, `
{kind: Secret, metadata: {name: db}, stringData: {password: new-secret}}
---
{kind: ConfigMap, metadata: {name: app, namespace: own}, data: {url: "db://app:new-secret@pool", file: "same\nlevel: 2"}}
---
{kind: Deployment, metadata: {name: web}}`)
	const want = `Helm changes configmap/app: data.file level: 1 -> level: 2; data.url db://(hidden)@db -> db://(hidden)@pool.
Helm creates deployment/web.
Helm changes secret/db: data.password (hidden); stringData.password (hidden).
The chart drops persistentvolumeclaim/data, and Helm keeps it.
Warning: Helm deletes service/old in other.`
	if got := strings.Join(sentences(before, after, nil), "\n"); got != want {
		t.Errorf("got\n%s", got)
	}
}

func TestObjectsAreComparedAsKubernetesDoes(t *testing.T) {
	pod := func(spec string) string {
		return "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: " + spec + "}"
	}
	for _, c := range []struct{ before, after, want string }{
		{pod(`{}`), pod(`{}, status: {phase: Running}`), ""},
		{pod(`{a: 1}`), pod(`{a: "1"}`), `spec.a 1 -> "1"`},
		{pod(`{}`), pod(`{emptyDir: {}}`), "spec.emptyDir (none) -> {}"},
		{pod(`{a: []}`), pod(`{a: null}`), "spec.a [] -> null"},
		{pod(`{a: []}`), pod(`{a: [1]}`), "spec.a[0] (none) -> 1"},
		{pod(`{a: 1}`), pod(`{a: {b: 2}}`), "spec.a 1 -> (none); spec.a.b (none) -> 2"},
		{pod(`{port: 9007199254740992}`), pod(`{port: 9007199254740993}`), "spec.port 9007199254740992 -> 9007199254740993"},
		{pod(`{env: [{name: B}, {name: C}]}`), pod(`{env: [{name: A}, {name: B}, {name: C}]}`), "spec.env[0].name (none) -> A"},
		{pod(`{env: [{name: A}, {name: B}]}`), pod(`{env: [{name: B}, {name: A}]}`), "spec.env (one order) -> (another order)"},
	} {
		got := strings.Join(sentences(parse(t, c.before), parse(t, c.after), nil), "\n")
		if got = strings.TrimSuffix(strings.TrimPrefix(got, "Helm changes pod/p: "), "."); got != c.want {
			t.Errorf("from %s to %s: got %s", c.before, c.after, got)
		}
	}
}

func TestObjectsOfTwoGroupsMayShareAName(t *testing.T) {
	const core = "{apiVersion: v1, kind: Service, metadata: {name: web}}"
	both := parse(t, core+"\n---\n{apiVersion: serving.knative.dev/v1, kind: Service, metadata: {name: web}}")
	got := sentences(both, parse(t, core), nil)
	if !slices.Equal(got, []string{"Warning: Helm deletes service.serving.knative.dev/web."}) {
		t.Errorf("got %q", got)
	}
}

func TestOnlyWhatTheChartLeavesAsItWasIsOverwritten(t *testing.T) {
	read := func(spec string) Resource { return parse(t, "{kind: Pod, spec: "+spec+"}").Sorted()[0] }
	got := Overwritten(
		read(`{replicas: 6, args: [a, byHand], image: old, ports: [{port: 1, protocol: TCP}]}`),
		read(`{replicas: 2, args: [a], image: new}`),
		read(`{replicas: 2, args: [a], image: old, ports: [{port: 1}]}`),
		read(`{replicas: 2, args: [a], image: new}`),
	)
	if !slices.Equal(got, []string{"spec.args[1]", "spec.replicas"}) {
		t.Errorf("got %q", got)
	}
}
