package importer

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"go.yaml.in/yaml/v3"
)

// trailAmong looks among objects in YAML, by kind and name.
func trailAmong(t *testing.T, objects ...string) *trail {
	find := func(resource, _, name string, _ ...string) (gjson.Result, error) {
		for _, object := range objects {
			var tree any
			if err := yaml.Unmarshal([]byte(object), &tree); err != nil {
				t.Fatal(object, err)
			}
			encoded, _ := json.Marshal(tree)
			found := gjson.ParseBytes(encoded)
			kind := strings.TrimSuffix(strings.ToLower(found.Get("kind").Str), "y")
			if strings.HasPrefix(resource, kind) && found.Get("metadata.name").Str == name {
				return found, nil
			}
		}
		return gjson.Result{}, errors.New("none")
	}
	return &trail{find: find, tag: "1.0.0", repositories: []string{"r.test/web"}}
}

func checkTrail(t *testing.T, given string, found *trail, err error, want string) {
	t.Helper()
	got := fmt.Sprint(
		found.Repository,
		" ",
		found.Branch,
		" ",
		found.File,
		" ",
		found.Document,
		found.Set,
		found.verifier,
	)
	if err != nil {
		got = err.Error()
	}
	if !strings.Contains(got, want) {
		t.Errorf("%s:\n got %s\nwant %s", given, got, want)
	}
}

func TestWhichSettingOfAnApplicationWins(t *testing.T) {
	const (
		parent = `{kind: Application, metadata: {name: root}, spec: {source: {repoURL: p, targetRevision: live, path: apps}}}`
		signed = `{kind: AppProject, metadata: {name: signed, namespace: cd}, spec: {signatureKeys: [{keyID: A}]}}`
		inApp  = "p live apps/" + unknownFile + " Application/shop"
		child  = `annotations: {argocd.argoproj.io/tracking-id: "root:argoproj.io/Application:cd/shop"}`
	)
	for _, c := range []struct{ metadata, spec, want string }{
		{"", `source: {repoURL: r, path: apps/a}`, "r main apps/a/kustomization.yaml"},
		{"", `source: {repoURL: r, path: chart, helm: {}}`, "r main chart/values.yaml"},
		{"", `source: {repoURL: r, path: chart, helm: {valueFiles: [a.yaml, ../b.yaml]}}`, "r main b.yaml"},
		{"", `source: {repoURL: r, path: a, directory: {}}`, "r main a/" + unknownFile},
		{"", `sources: [{repoURL: c, chart: c, helm: {valueFiles: [$own/a/v.yaml]}}, {repoURL: r, ref: own}]`, "r main a/v.yaml"},
		{"", `source: {repoURL: c, chart: c, helm: {values: "a: b"}}`, "takes no values from Git"},
		{"", `source: {repoURL: r, path: a, targetRevision: v1.2.3}`, "follows no branch"},
		{"", `source: {repoURL: r, path: a, targetRevision: refs/heads/live}`, "r live a/"},
		{"", `project: signed, source: {repoURL: r, path: a}`, "the AppProject cd/signed"},
		{child, `source: {path: c, helm: {valuesObject: {image: {tag: 1.0.0}}}}`, inApp + "map[image.tag:{tag}]"},
		{child, `source: {path: c, helm: {values: "web: {tag: 1.0.0}"}}`, inApp + "map[web.tag:{tag}]"},
		{child, `source: {path: c, helm: {parameters: [{name: image.tag, value: 1.0.0}]}}`, inApp + "map[image.tag:{tag}]"},
		{
			child, `source: {path: c, helm: {valuesObject: {image: {tag: old}}, parameters: [{name: image.tag, value: 1.0.0}]}}`,
			inApp + "map[spec.source.helm.parameters[0].value:{tag}]",
		},
		{
			child, `source: {path: c, kustomize: {images: ["redis:7", "web=r.test/web:1.0.0"]}}`,
			inApp + "map[spec.source.kustomize.images[1]:web=r.test/web:{tag}]",
		},
		{"", `source: {path: c, helm: {valuesObject: {image: {tag: 1.0.0}}}}`, "cannot be reached in Git"},
		{
			`ownerReferences: [{kind: ApplicationSet, name: all}]`, `source: {path: c, helm: {valuesObject: {image: {tag: 1.0.0}}}}`,
			"the ApplicationSet all generates it",
		},
	} {
		found := trailAmong(
			t,
			parent,
			signed,
			fmt.Sprintf(`{kind: Application, metadata: {name: shop, %s}, spec: {%s}}`, c.metadata, c.spec),
		)
		err := found.fromArgo(map[string]string{"argocd.argoproj.io/instance": "shop"}, nil)
		checkTrail(t, c.spec, found, err, c.want)
	}
}

func TestWhichSettingOfFluxWins(t *testing.T) {
	const (
		applied = `labels: {kustomize.toolkit.fluxcd.io/name: root}`
		root    = `{kind: Kustomization, metadata: {name: root}, spec: {path: ./clusters/a, sourceRef: {kind: GitRepository, name: fleet}}}`
		above   = "u master clusters/a/" + unknownFile
	)
	for _, c := range []struct{ source, kustomization, release, want string }{
		{want: "u master apps/shop/kustomization.yaml"},
		{source: `ref: {branch: live}`, want: "u live "},
		{source: `ref: {branch: live, name: refs/heads/production}`, want: "u production "},
		{source: `ref: {branch: live, tag: v1}`, want: "follows no branch"},
		{source: `ref: {semver: ">1"}`, want: "follows no branch"},
		{source: `ref: {name: refs/tags/v1}`, want: "follows no branch"},
		{source: `ref: {branch: live, commit: abc}`, want: "follows no branch"},
		{source: `verify: {secretRef: {name: keys}}`, want: "the GitRepository /fleet"},
		{kustomization: `images: [{name: redis, newTag: "7"}]`, want: "apps/shop/kustomization.yaml"},
		{kustomization: `images: [{name: web, newName: r.test/web, newTag: 1.0.0}]`, want: above + " Kustomization/shop"},
		{kustomization: `postBuild: {substitute: {web: 1.0.0, b: c}}`, want: "map[spec.postBuild.substitute.web:{tag}]"},
		{kustomization: `patches: [{patch: "image: r.test/web:1.0.0"}]`, want: "cannot be reached"},
		{release: `values: {web: {tag: 1.0.0}}`, want: above + " HelmRelease/shopmap[web.tag:{tag}]"},
		{release: `chart: {spec: {version: 1.0.0}}`, want: "map[spec.chart.spec.version:{tag}]"},
		{release: `valuesFrom: [{kind: Secret, name: s}]`, want: "cannot be reached"},
		{release: `values: {tag: 1.0.0}, valuesFrom: [{kind: Secret, name: s, targetPath: tag}]`, want: "takes tag from the Secret s"},
		{release: `postRenderers: [{kustomize: {images: [{name: r.test/web, newTag: 1.0.0}]}}]`, want: "a post-renderer"},
	} {
		found := trailAmong(t, root,
			fmt.Sprintf(`{kind: GitRepository, metadata: {name: fleet}, spec: {url: u, %s}}`, c.source),
			fmt.Sprintf(`{kind: HelmRelease, metadata: {name: shop, %s}, spec: {%s}}`, applied, c.release),
			fmt.Sprintf(`{kind: Kustomization, metadata: {name: shop, %s},
				spec: {path: apps/shop, sourceRef: {kind: GitRepository, name: fleet}, %s}}`, applied, c.kustomization))
		label := "kustomize.toolkit.fluxcd.io/name"
		if c.release != "" {
			label = "helm.toolkit.fluxcd.io/name"
		}
		err := found.fromFlux(map[string]string{label: "shop"})
		checkTrail(t, cmp.Or(c.source, c.kustomization, c.release), found, err, c.want)
	}
}

func TestInstallsWithOneValueGetNoExecutor(t *testing.T) {
	for _, c := range []struct {
		files, appliers [2]string
		shared          bool
	}{
		{[2]string{"a/kustomization.yaml", "a/kustomization.yaml"}, [2]string{"x", "y"}, true},
		{[2]string{"a/kustomization.yaml", "a/kustomization.yaml"}, [2]string{"x", "x"}, true},
		{[2]string{"a/kustomization.yaml", "b/kustomization.yaml"}, [2]string{"x", "y"}, false},
		{[2]string{"a/" + unknownFile, "a/" + unknownFile}, [2]string{"x", "y"}, true},
		{[2]string{"a/" + unknownFile, "a/" + unknownFile}, [2]string{"x", "x"}, false},
	} {
		installs := []*Install{{namespace: "canary"}, {namespace: "production"}}
		for i, in := range installs {
			in.applier = c.appliers[i]
			in.Record.Executor.Git = &Git{File: c.files[i]}
		}
		separate(installs)
		for _, in := range installs {
			said := strings.Join(in.Remarks, "")
			namesBoth := strings.Contains(said, "canary") && strings.Contains(said, "production")
			if (in.Record.Executor.Git == nil) != c.shared || namesBoth != c.shared {
				t.Errorf("%v: %s has %v, and says %q", c, in.namespace, in.Record.Executor.Git, said)
			}
		}
	}
}
