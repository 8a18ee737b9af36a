package manifest

import (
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
	const want = `Helm changes configmap/app: data.file level: 1 -> level: 2; data.url db://(hidden)@db -> db://(hidden)@pool; metadata.namespace (none) -> own.
Helm creates deployment/web.
Helm changes secret/db: data.password (hidden); stringData.password (hidden).
The chart drops persistentvolumeclaim/data, and Helm keeps it.
Warning: Helm deletes service/old in other.`
	if got := strings.Join(sentences(before, after, nil), "\n"); got != want {
		t.Errorf("got\n%s", got)
	}
}
