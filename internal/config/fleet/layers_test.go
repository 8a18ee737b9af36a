package fleet_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fleetlane/fleetlane/internal/config/fleet"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
)

// tree is a control plane's directory.
type tree string

func newTree(t *testing.T, files map[string]string) tree {
	dir := tree(t.TempDir())
	Check(t, os.Mkdir(dir.records(), 0o700))
	for name, content := range files {
		dir.write(t, name, content)
	}
	return dir
}

func (d tree) records() string { return filepath.Join(string(d), "fleet") }

func (d tree) write(t *testing.T, name, content string) {
	Check(t, os.WriteFile(filepath.Join(string(d), name), []byte(content), 0o600))
}

var layered = map[string]string{
	"fleet/defaults.yaml": "image: r.test/portal\nexecutor: {helm: {namespace: n, release: r, chart: c, values: {seats: 5, zone: a}}}",
	"fleet/gold.yaml":     "{id: gold, labels: {tier: gold, region: north}, executor: {helm: {values: {zone: own, dbPassword: hunter2}}}}",
	"fleet/plain.yaml":    "{id: plain}",
	"layers.yaml": `layers:
  - {select: tier=gold, executor: {helm: {values: {seats: 500, zone: b}}}, approval: {quorum: 2}}
  - {select: region=north, approval: {quorum: 3}, executor: {operator: operator-north}}
  - {select: "@operator=operator-north", hold: a layer sees nothing that another has set}`,
}

func TestEachSettingComesFromTheLastThatSetsIt(t *testing.T) {
	f := Must(fleet.Load(newTree(t, layered).records()))(t)
	var lines []string
	for _, s := range Must(f.Explain(f.Get("gold")))(t) {
		lines = append(lines, s.Path+" "+s.Shown()+" "+s.Source)
	}
	for _, want := range []string{
		"image r.test/portal defaults.yaml:1",
		"executor.helm.values.seats 500 layers.yaml:2 (tier=gold)",
		"approval.quorum 3 layers.yaml:3 (region=north)",
		`executor.helm.values.zone "own" gold.yaml:1`,
		"executor.helm.values.dbPassword (hidden) gold.yaml:1",
		"executor.timeout 15m0s built in",
		"rollback off built in",
	} {
		if !slices.Contains(lines, want) {
			t.Errorf("%q is not among\n%s", want, strings.Join(lines, "\n"))
		}
	}
	if plain := f.Get(
		"plain",
	); f.Get("gold").Hold != "" || plain.Approval.Quorum != 1 ||
		fmt.Sprint(plain.Executor.Helm.Values["seats"]) != "5" {
		t.Errorf("a layer has reached a record that it does not select")
	}
}

func TestALayerMayChooseAnotherExecutorOrAProduct(t *testing.T) {
	dir := newTree(t, layered)
	dir.write(
		t,
		"layers.yaml",
		`layers: [{select: "@id=plain", product: r.test/suite, executor: {command: {name: ship}}}]`,
	)
	if r := Must(
		fleet.Load(dir.records()),
	)(
		t,
	).Get(
		"plain",
	); r.Executor.Name() != "command" ||
		r.Image != "r.test/suite" {
		t.Errorf("it has the executor %s and the image %s", r.Executor.Name(), r.Image)
	}
}

func TestLayersAsPeopleSaveThem(t *testing.T) {
	dir := newTree(t, layered)
	want := Must(fleet.Load(dir.records()))(t).Hash()
	clean := layered["layers.yaml"]
	for _, variant := range []string{
		"\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"---\n---\n" + clean + "\n---\n",
		strings.NewReplacer("layers", "Layers", "select", "SELECT", "tier=gold", "Tier=Gold").Replace(clean),
	} {
		dir.write(t, "layers.yaml", variant)
		if Must(fleet.Load(dir.records()))(t).Hash() != want {
			t.Errorf("%q gives other records", variant)
		}
	}
	for content, cause := range map[string]string{
		"layers: [{hold: why}]":                                   "layers.yaml:1: a layer needs select",
		"layers: [{select: {tier: gold}}]":                        "a layer needs select",
		"layers: [{select: '@version=1'}]":                        "select:",
		"layers: [{select: a=b, labels: {c: d}}]":                 "cannot set labels",
		"layers: [{select: a=b, aproval: {}}]":                    `unknown setting "aproval"`,
		"layers:\n- {select: tier=gold, approval: {quorum: 0}}":   "layers.yaml:2: approval.quorum must be",
		"- {select: a=b}":                                         "must hold names with values",
		"layers: [" + strings.Repeat("{select: a=b},", 201) + "]": "at most 200",
	} {
		dir.write(t, "layers.yaml", content)
		_, err := fleet.Load(dir.records())
		Contains(t, fmt.Sprint(err), cause)
	}
}

func TestAnEditOfALayerReadsOnlyItsRecordsAgain(t *testing.T) {
	dir := newTree(t, layered)
	loader := &fleet.Loader{}
	before := Must(loader.Load(dir.records(), nil))(t)
	dir.write(t, "layers.yaml", strings.Replace(layered["layers.yaml"], "500", "600", 1))
	after := Must(loader.Load(dir.records(), []string{}))(t)
	if changed := slices.Collect(after.Changed(before)); len(changed) != 1 || changed[0].ID != "gold" {
		t.Errorf("%d records were read again", len(changed))
	}
	Contains(t, fmt.Sprint(fleet.Compare(before, after).Changed), "[{[gold] [{executor.helm.values.seats 500 600}]}]")
}

func TestAnySequenceOfEditsGivesWhatAFreshReadingDoes(t *testing.T) {
	pool := []string{
		"{select: tier=gold, approval: {quorum: 2}}",
		"{select: '*', approval: {quorum: 4}}",
		"{select: '*', approval: {quorum: 1}}",
		"{select: '@id=plain', rollback: auto}",
		"{select: '*', rollback: off}",
		"{select: '*', executor: {helm: {values: {seats: '5'}}}}",
		"{select: '*', executor: {helm: {values: {seats: 5}}}}",
		"{select: region=north, approval: {quorum: 0}}",
		"{select: a=b, unknown: 1}",
	}
	dir := newTree(t, layered)
	loader := &fleet.Loader{}
	random := rand.New(rand.NewPCG(1, 2)) //nolint:gosec // The test must repeat.
	for i := range 300 {
		var chosen []string
		for range random.IntN(4) {
			chosen = append(chosen, pool[random.IntN(len(pool))])
		}
		dir.write(t, "layers.yaml", "layers: ["+strings.Join(chosen, ", ")+"]")
		edited := []string{}
		if random.IntN(4) == 0 {
			dir.write(t, "fleet/plain.yaml", fmt.Sprintf("{id: plain, pattern: p%d}", i))
			edited = append(edited, "plain.yaml")
		}
		got, gotErr := loader.Load(dir.records(), edited)
		want, wantErr := fleet.Load(dir.records())
		if (gotErr == nil) != (wantErr == nil) || gotErr == nil && got.Hash() != want.Hash() {
			t.Fatalf("edit %d, to %s: got %v, want %v", i, chosen, gotErr, wantErr)
		}
	}
}

// BenchmarkEditingALayer has 100,000 records in files of 10, and a layer over one file in a hundred.
func BenchmarkEditingALayer(b *testing.B) {
	dir := filepath.Join(b.TempDir(), "fleet")
	Check(b, os.Mkdir(dir, 0o700))
	for file := range 10_000 {
		var records strings.Builder
		for i := range 10 {
			fmt.Fprintf(&records, "- {id: d%d-%d, labels: {group: g%d}}\n", file, i, file%100)
		}
		Check(b, os.WriteFile(filepath.Join(dir, fmt.Sprint(file, ".yaml")), []byte(records.String()), 0o600))
	}
	loader := &fleet.Loader{}
	b.Run("reading all", func(b *testing.B) {
		for b.Loop() {
			Must(loader.Load(dir, nil))(b)
		}
	})
	b.Run("one edit", func(b *testing.B) {
		for i := 0; b.Loop(); i++ {
			layers := fmt.Appendf(nil, "layers: [{select: group=g7, hold: edit %d}]", i)
			Check(b, os.WriteFile(filepath.Join(dir, "..", "layers.yaml"), layers, 0o600))
			Must(loader.Load(dir, []string{}))(b)
		}
	})
}
