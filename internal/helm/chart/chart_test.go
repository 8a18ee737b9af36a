package chart

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/fleetlane/fleetlane/internal/helm/history"
)

func pack(t *testing.T, name string, contents map[string]string) []byte {
	var files []history.File
	for name, content := range contents {
		files = append(files, history.File{Name: name, Data: []byte(content)})
	}
	archive, err := Package(name, files)
	if err != nil {
		t.Fatal(err)
	}
	return archive
}

func TestSubchartsCountAsTheChartUsesThem(t *testing.T) {
	files := map[string]string{
		"Chart.yaml": `{name: shop, dependencies: [
			{name: db, alias: store, condition: "no.such, store.enabled"}, {name: queue, tags: [extras]}]}`,
		"values.yaml":              "\ufeffstore:\r\n  size: 9007199254740993\r\n",
		"crds/shop.yaml":           "",
		"crds/README.md":           "",
		"charts/queue/Chart.yaml":  "name: queue",
		"charts/queue/crds/q.yaml": "",
		"charts/db-1.0.0.tgz": string(pack(t, "db", map[string]string{
			"Chart.yaml": "name: db", "values.yaml": "{enabled: true, size: 1, hosts: [a]}", "crds/db.yml": "",
		})),
	}
	c, err := Read(pack(t, "shop", files))
	if err != nil {
		t.Fatal(err)
	}
	defaults, _ := json.Marshal(c.Defaults())
	if string(defaults) != `{"queue":{},"store":{"enabled":true,"hosts":["a"],"size":9007199254740993}}` {
		t.Errorf("the defaults are %s", defaults)
	}
	for given, want := range map[string]string{
		`{}`: "crds/shop.yaml charts/store/crds/db.yml charts/queue/crds/q.yaml",
		`{"store": {"enabled": false}, "tags": {"extras": false}}`: "crds/shop.yaml",
	} {
		var tree map[string]any
		_ = json.Unmarshal([]byte(given), &tree)
		var names []string
		for _, file := range c.Definitions(tree) {
			names = append(names, file.Name)
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("with %s: got %s", given, got)
		}
	}
	if again, _ := Read(pack(t, "shop", files)); again.Digest != c.Digest {
		t.Error("the digest depends on the order of the files")
	}
}

func TestSubchartsMayNotNestWithoutEnd(t *testing.T) {
	archive := pack(t, "inner", map[string]string{"Chart.yaml": "name: inner"})
	for range maxDepth + 1 {
		archive = pack(t, "outer", map[string]string{"charts/inner.tgz": string(archive)})
	}
	if _, err := Read(archive); err == nil || !strings.Contains(err.Error(), "deep") {
		t.Errorf("got %v", err)
	}
}
