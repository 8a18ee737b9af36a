package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/helm/manifest"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/test/peer"
)

// objectMaker draws objects of several kinds. Two that it draws under one name differ in any way that their kind allows.
type objectMaker struct {
	*rand.Rand
	namespace string
}

type tree = map[string]any

func (m objectMaker) one(choices ...any) any { return choices[m.IntN(len(choices))] }

// some returns any of the choices, in any order.
func (m objectMaker) some(choices ...any) []any {
	m.Shuffle(len(choices), func(i, j int) { choices[i], choices[j] = choices[j], choices[i] })
	return choices[:m.IntN(len(choices)+1)]
}

func (m objectMaker) texts() tree {
	texts := tree{}
	for _, name := range m.some("a", "b", "example.com") {
		texts[name.(string)] = m.one("1", "2", "")
	}
	return texts
}

var drawnObjects = []string{
	"configmap/one", "configmap/two", "secret/one", "service/one", "deployment/one", "role/one", "clusterrole/",
	"gadget/one", "service.shop.example.com/one",
}

func (m objectMaker) draw(name string) tree {
	kind, name, _ := strings.Cut(name, "/")
	object := tree{"metadata": tree{"name": cmp.Or(name, m.namespace), "labels": m.texts(), "annotations": m.texts()}}
	with := func(api, kind string, fields tree) tree {
		maps.Copy(object, fields)
		object["apiVersion"], object["kind"] = api, kind
		return object
	}
	rules := m.some(
		tree{"apiGroups": []any{""}, "resources": []any{"pods"}, "verbs": append(m.some("list", "watch"), "get")},
		tree{"apiGroups": []any{"apps"}, "resources": []any{"deployments"}, "verbs": []any{"get"}},
	)
	switch kind {
	case "configmap":
		return with("v1", "ConfigMap", tree{"data": m.texts()})
	case "secret":
		return with("v1", "Secret", tree{"stringData": m.texts()})
	case "service":
		ports := append(
			m.some(tree{"name": "b", "port": 81}, tree{"name": "c", "port": 82, "targetPort": m.one(8082, "c")}),
			tree{"name": "a", "port": 80},
		)
		return with("v1", "Service", tree{"spec": tree{"clusterIP": "None", "ports": ports, "selector": m.texts()}})
	case "deployment":
		return with("apps/v1", "Deployment", tree{"spec": m.deployment()})
	case "role":
		return with("rbac.authorization.k8s.io/v1", "Role", tree{"rules": rules})
	case "clusterrole":
		object["metadata"].(tree)["namespace"] = m.one("", m.namespace, "stray")
		return with("rbac.authorization.k8s.io/v1", "ClusterRole", tree{"rules": rules})
	case "gadget":
		return with("shop.example.com/v1", "Gadget", tree{"spec": tree{"a": randomValue(m.Rand, 2), "b": m.texts()}})
	}
	return with("shop.example.com/v1", "Service", tree{"spec": tree{"a": randomValue(m.Rand, 1)}})
}

func (m objectMaker) deployment() tree {
	variable := func(name string) any { return tree{"name": name, "value": m.one("1", "2")} }
	container := tree{
		"name": "main", "image": m.one("other:1", "other:2"), "args": m.some("a", "b"),
		"env":       m.some(variable("A"), variable("B"), variable("C")),
		"resources": m.one(tree{}, tree{"limits": tree{"cpu": m.one("0.5", "500m", "1")}}),
	}
	return tree{
		"replicas": 0, "selector": tree{"matchLabels": tree{"app": "one"}},
		"template": tree{"metadata": tree{"labels": tree{"app": "one"}}, "spec": tree{
			"containers": append(m.some(tree{"name": "side", "image": "side:1"}), container),
			"volumes":    m.some(tree{"name": "scratch", "emptyDir": m.one(tree{}, tree{"medium": "Memory"})}),
		}},
	}
}

func (m objectMaker) template(t *testing.T) string {
	template := webOf("web", "{{ .Values.image.tag | default .Chart.AppVersion }}", "0")
	for _, name := range drawnObjects {
		if m.IntN(5) > 0 {
			template += "\n---\n" + string(Must(json.MarshalIndent(m.draw(name), "", " "))(t))
		}
	}
	return template
}

// meddle does to some of the objects what people do with kubectl. An edit may be invalid, or its object absent.
func (m objectMaker) meddle(t *testing.T, ns peer.Namespace) {
	for _, name := range drawnObjects {
		drawn := m.draw(name)
		delete(drawn["metadata"].(tree), "namespace")
		name = path.Join(path.Dir(name), drawn["metadata"].(tree)["name"].(string))
		command := m.one(
			nil, nil, nil,
			[]string{"delete", name},
			[]string{"annotate", name, "helm.sh/resource-policy=keep"},
			[]string{"patch", name, "--type=merge", "-p", string(Must(json.Marshal(drawn))(t))},
			[]string{"patch", name, "--type=merge", "-p", string(Must(json.Marshal(drawn))(t))},
		)
		if args, given := command.([]string); given {
			peer.Exec(t, nil, append([]string{"kubectl", "--kubeconfig", ns.Kubeconfig, "-n", ns.Name}, args...)...)
		}
	}
}

// liveObjects returns all that a drawn chart can touch, and for each the fields that only Helm and people write.
func (w *workshop) liveObjects() (manifest.Resources, map[manifest.ID]string) {
	listing := w.ns.Kubectl("get", "-o", "json", "-l", "app.kubernetes.io/managed-by=Helm",
		"configmaps,secrets,services,deployments,roles,clusterroles,gadgets,services.shop.example.com")
	resources := manifest.Resources{}
	contents := map[manifest.ID]string{}
	for _, item := range gjson.Get(listing, "items").Array() {
		var object tree
		decoder := json.NewDecoder(strings.NewReader(item.Raw))
		decoder.UseNumber()
		Check(w.T, decoder.Decode(&object))
		metadata := object["metadata"].(tree)
		annotations := metadata["annotations"].(tree)
		if annotations["meta.helm.sh/release-namespace"] != w.ns.Name {
			continue
		}
		delete(object, "status")
		delete(annotations, "deployment.kubernetes.io/revision")
		object["metadata"] = tree{"name": metadata["name"], "labels": metadata["labels"], "annotations": annotations}
		r := manifest.Read(Must(json.Marshal(object))(w.T), w.ns.Name)
		resources[r.ID] = r
		contents[r.ID] = string(r.JSON())
	}
	return resources, contents
}

func plannedDifferenceIsTheActualOne(t *testing.T, w *workshop) {
	w.define("shop.example.com", "v1", "Gadget")
	w.define("shop.example.com", "v1", "Service")
	random := rand.New(rand.NewPCG(*propertySeed, 1)) //nolint:gosec // It must repeat itself.
	m := objectMaker{random, w.ns.Name}
	w.writeChart(plainDefaults, m.template(t))
	w.install()
	w.describe("", setsTag+`, show: ["*"]`)
	for round := range *propertyRounds {
		w.writeChart(plainDefaults, m.template(t))
		m.meddle(t, w.ns)
		before, contentsBefore := w.liveObjects()
		if round%3 == 2 {
			if !w.planRollback() {
				continue
			}
		} else {
			w.ask(w.ns, []string{"1.1.0", "1.2.0"}[round%3], action.Awaiting)
		}
		a := w.Await(w.Actions(w.ns.Name)[0].Id, action.Awaiting)
		Check(t, w.Vote(w.Person(fmt.Sprint("approver", round), access.Approver), a))
		w.Await(a.Id, action.Done)
		after, contentsAfter := w.liveObjects()

		var planned, actual, plannedSubjects, changed, deleted []string
		for _, d := range a.Plan.Differences {
			if d.Kind != pb.DifferenceKind_DIFFERENCE_KIND_KEPT {
				planned = append(planned, unqualified(plan.Sentence(d)))
				plannedSubjects = append(plannedSubjects, unqualified(d.Subject))
			}
		}
		for _, d := range manifest.Differences(before, after, []string{"*"}) {
			actual = append(actual, unqualified(plan.Sentence(d)))
		}
		all := maps.Clone(before)
		maps.Copy(all, after)
		for id := range all {
			if contentsBefore[id] != contentsAfter[id] {
				changed = append(changed, id.String())
			}
			if contentsAfter[id] == "" {
				deleted = append(deleted, id.String())
			}
		}
		step := a.Plan.Steps[0]
		for what, pair := range map[string][2][]string{
			"differences": {planned, actual},
			"objects":     {plannedSubjects, changed},
			"deletions":   {strings.Fields(unqualified(strings.Join(step.GetChangeHelmRelease().Deletions, " "))), deleted},
		} {
			slices.Sort(pair[0])
			slices.Sort(pair[1])
			if !slices.Equal(pair[0], pair[1]) || step.Destructive != (len(deleted) > 0) {
				t.Fatalf("in round %d of the seed %d, the planned %s were\n%s\nand the actual ones\n%s",
					round, *propertySeed, what, strings.Join(pair[0], "\n"), strings.Join(pair[1], "\n"))
			}
		}
	}
}

// planRollback reports false if the plan is refused because this Helm could not carry it out.
func (w *workshop) planRollback() bool {
	w.command("rollback", w.ns.Name, "--reason", "a test", "--confirm", w.ns.Name)
	var a *pb.Action
	Eventually(w.T, "the rollback is planned", func() bool {
		a = w.Actions(w.ns.Name)[0]
		return a.State != action.Planning
	})
	return !strings.Contains(a.Message, "would fail halfway")
}

// unqualified leaves out the group, which a name has only while its namesake is part of the release.
func unqualified(text string) string { return strings.ReplaceAll(text, ".shop.example.com", "") }
