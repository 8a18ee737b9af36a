package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
)

var (
	propertySeed   = flag.Uint64("property-seed", 1, "the seed of the property tests")
	propertyRounds = flag.Int("property-rounds", 3, "how many cases each property test tries with each Helm")
)

func TestAHelmRollChangesOnlyWhatTheRecordAsksFor(t *testing.T) {
	inWorkshops(t, map[string]func(*testing.T, *workshop){
		"any installed values render as they did": installedValuesRenderAlike,
		"a small integer stays one":               smallIntegerStaysOne,
		"a list of the chart keeps its items":     listKeepsItsItems,
		"an old digest does not stay":             oldDigestIsRefused,
		"overrides can be taken out":              overridesCanBeTakenOut,
		"the history is kept":                     historyIsKept,
		"the release's own chart stands in":       ownChartStandsIn,
	})
}

// randomValue returns what a file of values can hold.
func randomValue(random *rand.Rand, depth int) any {
	scalars := []any{
		true,
		false,
		0,
		3,
		-7,
		0.5,
		1e21,
		52428800,
		-1000000,
		1000000 + random.IntN(1<<40),
		int64(9007199254740993),
		"",
		"1.10",
		"007",
		"no",
		"null",
		"1e3",
		"a,b=c",
		"two\nlines\r\n",
		"ü😀",
		"{tag}",
		"~",
		[]any{},
		map[string]any{},
	}
	switch choice := random.IntN(4); {
	case depth == 0 || choice < 2:
		return scalars[random.IntN(len(scalars))]
	case choice == 2:
		return []any{randomValue(random, depth-1), randomValue(random, depth-1)}
	}
	return map[string]any{"a.b": randomValue(random, depth-1), "c,d=[e]": randomValue(random, depth-1)}
}

func installedValuesRenderAlike(t *testing.T, w *workshop) {
	w.writeChart(plainDefaults+"\ngone: default", plainWeb+`
---
apiVersion: v1
kind: ConfigMap
metadata: {name: values}
data:
  gone: {{ .Values.gone | toJson | quote }}
  {{- range $name, $value := .Values.shown }}
  {{ $name }}: {{ printf "%v" $value | quote }}
  {{ $name }}.json: {{ toJson $value | quote }}
  {{- end }}
  {{- range $name, $value := .Values.hashed }}
  {{ $name }}.sum: {{ printf "%v" $value | sha256sum }}
  {{- end }}
---
apiVersion: v1
kind: Secret
metadata: {name: values}
data: {account: {{ printf "%v" .Values.account | b64enc }}}`)
	w.install()
	for round := range *propertyRounds {
		seed := *propertySeed + uint64(round)
		random := rand.New(rand.NewPCG(seed, 0)) //nolint:gosec // It must repeat itself.
		shown := map[string]any{}
		for i := range 6 {
			shown[fmt.Sprint("v", i)] = randomValue(random, 2)
		}
		given := map[string]any{
			"shown":  shown,
			"hashed": map[string]any{"filed": 1000000 + random.IntN(1<<30)},
			"gone":   nil,
		}
		file := filepath.Join(t.TempDir(), "values.json")
		Check(t, os.WriteFile(file, Must(json.Marshal(given))(t), 0o600))
		w.run("upgrade", "shop", w.chartDir(), "--reset-values", "--values", file, "--set", fmt.Sprintf(
			`account=9007199254740993,shown.limit=52428800,shown.list[1].a\.b=%d,hashed.set=%d`,
			-random.Int64(), random.Int64()))

		before := w.run("get", "manifest", "shop")
		done := w.rollTo("1.0.0")
		if after := w.run("get", "manifest", "shop"); after != before || len(done.Plan.Differences) > 0 {
			t.Fatalf(
				"with the seed %d, the plan said\n%s\nand the manifest went from\n%s\nto\n%s",
				seed,
				notes(done),
				before,
				after,
			)
		}
	}
}

func smallIntegerStaysOne(t *testing.T, w *workshop) {
	w.writeChart(
		plainDefaults,
		webOf("web", "{{ .Values.image.tag }}", `{{ if eq .Values.size 2 }}2{{ else }}1{{ end }}`),
	)
	w.install("--set", "image.tag=1.0.0,size=2")
	w.rollTo("1.1.0")
	Contains(t, w.ns.Get(web1, "spec.replicas"), "2")
}

func listKeepsItsItems(t *testing.T, w *workshop) {
	w.writeChart("apps: [{name: web, tag: 1.0.0, replicas: 2}, {name: mailer, tag: fixed, replicas: 1}]",
		"{{ with index .Values.apps 0 }}"+webOf("web", "{{ .tag }}", "{{ .replicas }}")+`{{ end }}
{{- range .Values.apps }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .name }}}}
{{- end }}`)
	w.install()
	w.describe("", `set: {"apps[0].tag": "{tag}"}`)
	done := w.rollTo("1.1.0")
	if d := done.Plan.Differences; len(d) != 1 || len(d[0].Fields) != 1 {
		t.Errorf("more than the tag changed:\n%s", notes(done))
	}
	w.writeFile("values.yaml", "apps: [{name: web, replicas: 2}, {name: mailer}, {name: sms}]")
	Contains(t, notes(w.rollTo("1.2.0")), "Helm creates configmap/sms")
}

func oldDigestIsRefused(t *testing.T, w *workshop) {
	w.writeChart(plainDefaults, webOf("web", "{{ .Values.image.tag }}@{{ .Values.image.digest }}", "1"))
	w.install("--set", "image.tag=1.0.0,image.digest=sha256:"+strings.Repeat("a", 64))
	Contains(t, w.refusal("1.1.0"), "the chart would run")
	w.describe("pinDigest: false,", setsTag)
	Contains(t, w.refusal("1.1.0"), "whose digest is that of the old tag")
	const setsBoth = `set: {image.tag: "{tag}", image.digest: "{digest}"}`
	w.describe("pinDigest: false,", setsBoth)
	Contains(t, w.refusal("1.1.0"), "have pinDigest on")
	w.describe("pinDigest: true,", setsBoth)
	Contains(t, w.rollTo("1.1.0").Message, "rolled to "+w.ns.Image(web1))
}

func overridesCanBeTakenOut(t *testing.T, w *workshop) {
	w.writeChart(`image: {tag: 1.0.0}`, webOf("web", "{{ .Values.image.tag }}", "1"))
	w.install()
	w.describe("", setsTag+", values: {level: debug}")
	if done := w.rollTo("1.1.0"); strings.Contains(done.Message, "sha256") {
		t.Errorf("the chart takes no digest, and the ending is %q", done.Message)
	}

	w.writeFile("values.yaml", `image: {tag: 1.2.0}`)
	byChart := w.publish("2.0.0", "1.2.0")
	w.describe("", byChart)
	done := w.rollTo("2.0.0")
	Contains(t, notes(done), "no longer sets image.tag, so the chart's default", "no longer sets level, which stays")
	Contains(t, done.Message, "its workloads run "+w.image("web:1.2.0"))

	w.run("upgrade", "shop", w.chartDir(), "--reuse-values", "--set", "image.tag=1.0.0")
	pinned := w.planned("2.0.0")
	Contains(t, notes(pinned), "own value image.tag keeps "+w.image("web:1.0.0"))
	Must(w.Cancel(w.Admin, pinned))(t)
	w.describe("", byChart+", values: {image: {tag: null}}")
	Contains(t, w.refusal("2.0.0"), "executor.helm.unset")
	w.describe("", byChart+", unset: [image.tag, level]")
	w.rollTo("2.0.0")
	got := w.ns.Image(web1) + w.run("get", "values", "shop")
	if !strings.Contains(got, ":1.2.0") || strings.Contains(got, "level") {
		t.Errorf("after unset: %s", got)
	}
}

func historyIsKept(t *testing.T, w *workshop) {
	w.writeChart(plainDefaults, plainWeb)
	w.install()
	for range 10 {
		w.run("upgrade", "shop", w.chartDir(), "--history-max=0")
	}
	revisions := func() int {
		return len(strings.Fields(w.ns.Kubectl("get", "secrets", "-l", "owner=helm", "-o", "name")))
	}
	w.rollTo("1.1.0")
	if revisions() != 12 {
		t.Errorf("%d revisions are left", revisions())
	}
	w.describe("", setsTag+", historyMax: 5")
	Contains(t, notes(w.rollTo("1.2.0")), "deletes the oldest 8 revisions")
	if revisions() != 5 {
		t.Errorf("%d revisions are left", revisions())
	}
}

func ownChartStandsIn(t *testing.T, w *workshop) {
	w.writeChart(plainDefaults, plainWeb)
	w.install()
	named := func(chart string) { w.describe("image: "+w.image("web")+",", setsTag+", chart: "+chart) }
	named("shop-0.9.0")
	Contains(t, w.refusal("1.1.0"), "there is no charts/shop-0.9.0", "oci://")
	w.run("package", w.chartDir(), "--version", "0.9.0", "-d", w.Dir.Charts())
	w.rollTo("1.1.0")
	w.Remove("charts/shop-0.9.0.tgz")
	Contains(t, notes(w.rollTo("1.2.0")), "the release's own copy")
	Contains(t, w.ns.Image(web1), ":1.2.0")
}
