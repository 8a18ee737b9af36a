package versions

import (
	"strings"
	"testing"

	"github.com/fleetlane/fleetlane/internal/change/product"
	"github.com/fleetlane/fleetlane/internal/config/yamledit"
	"github.com/fleetlane/fleetlane/internal/oci/image"
)

func productVersion(tag, chart, web, worker string) product.Version {
	digest := "@sha256:" + strings.Repeat(tag[:1], 64)
	return product.Version{
		Tag:   tag,
		Chart: image.Parse("r.test/charts/portal:" + chart + digest),
		Images: map[string]image.Ref{
			"web":    image.Parse("r.test/web:" + web + digest),
			"worker": image.Parse("r.test/worker:" + worker + digest),
		},
		Set: map[string]string{"web.tag": "{tag:web}", "worker.tag": "{tag:worker}"},
	}
}

func TestWhereAFileNamesAProductVersion(t *testing.T) {
	old := productVersion("2.0.0", "5.0.0", "4.0.0", "0.7.0")
	next := productVersion("3.0.0", "6.2.0", "5.1.0", "0.8.0")
	moved := strings.NewReplacer("5.0.0", "6.2.0", "4.0.0", "5.1.0", "0.7.0", "0.8.0")
	const helmValues = "{web: {tag: 4.0.0}, worker: {tag: 0.7.0}}"
	for name, c := range map[string]struct {
		content string
		set     map[string]string
		chart   bool
	}{
		"plain values": {content: helmValues},
		"a HelmRelease": {chart: true, content: `{kind: HelmRelease, metadata: {name: a},
  spec: {chart: {spec: {chart: portal, version: 5.0.0}}, values: ` + helmValues + "}}"},
		"only its chart": {chart: true, content: `{kind: OCIRepository, metadata: {name: a},
  spec: {url: "oci://r.test/charts/portal", ref: {tag: 5.0.0}}}`},
		"an Application": {chart: true, content: `{kind: Application, metadata: {name: a}, spec: {sources: [
  {chart: redis, targetRevision: 1.0.0}, {chart: portal, targetRevision: 5.0.0, helm: {valuesObject: ` + helmValues + "}}]}}"},
		"an umbrella chart": {chart: true, content: "dependencies: [{name: portal, version: 5.0.0}, {name: redis, version: 1.0.0}]"},
		"a kustomization":   {content: "{kind: Kustomization, images: [{name: r.test/worker, newTag: 0.7.0}]}"},
		"the record's paths": {
			chart:   true,
			content: "{app: 4.0.0, base: 5.0.0}",
			set:     map[string]string{"app": "{tag:web}", "base": "{chart}"},
		},
	} {
		q := Query{File: "file.yaml", Set: c.set, Product: next}
		file, places, err := q.Read([]byte(c.content))
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if written, _ := q.Identify(
			file,
			[]product.Version{next, old},
		); written.Tag != old.Tag ||
			NamesChart(places) != c.chart {
			t.Errorf("%s names %q, in %v", name, written.Tag, places)
		}
		wanted := map[string]string{}
		for _, p := range places {
			wanted[p.Path] = p.Wanted
		}
		if edited, err := q.Edit([]byte(c.content), wanted); string(edited) != moved.Replace(c.content) {
			t.Errorf("%s becomes %s, %v", name, edited, err)
		}
	}
}

func TestAFileThatCannotTakeAProductVersion(t *testing.T) {
	for content, want := range map[string]string{
		"{web: {tag: 4.0.0}}": "worker.tag is missing",
		"{replicas: 2}":       "web.tag is missing",
		"{web: {tag: 4.0.0, digest: 'sha256:" + strings.Repeat("2", 64) + "'}}": "would keep the old image running",
	} {
		file, _ := yamledit.Parse("values.yaml", []byte(content))
		_, err := Query{Product: productVersion("3.0.0", "6.2.0", "5.1.0", "0.8.0")}.Find(file)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", content, err)
		}
	}
}
