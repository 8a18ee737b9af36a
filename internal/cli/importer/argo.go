package importer

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"go.yaml.in/yaml/v3"

	"github.com/fleetlane/fleetlane/internal/helm/values"
	"github.com/fleetlane/fleetlane/internal/oci/image"
)

// fromArgo starts at the label or annotation by which Argo CD tracks what it applies.
func (t *trail) fromArgo(labels, annotations map[string]string) error {
	application, err := t.applicationOf(labels, annotations)
	if err != nil {
		return err
	}
	for _, source := range sourcesOf(application) {
		if t.inSource(source) {
			return t.toArgoManifest(application)
		}
	}
	if t.byChart {
		return fmt.Errorf("%s names no single version of a chart", nameOf(application))
	}
	return t.toFile(application)
}

func (t *trail) applicationOf(labels, annotations map[string]string) (gjson.Result, error) {
	tracked, _, _ := strings.Cut(annotations["argocd.argoproj.io/tracking-id"], ":")
	name := cmp.Or(tracked, labels["argocd.argoproj.io/instance"], labels["app.kubernetes.io/instance"])
	namespace := ""
	if before, after, qualified := strings.Cut(name, "_"); qualified {
		namespace, name = before, after
	}
	return t.find("applications.argoproj.io", namespace, name, "v1alpha1")
}

// A source is one of an Application's, with its path there.
type source struct {
	gjson.Result
	at string
}

// sourcesOf ignores spec.source beside spec.sources, as Argo CD does.
func sourcesOf(application gjson.Result) (sources []source) {
	for i, one := range application.Get("spec.sources").Array() {
		sources = append(sources, source{one, fmt.Sprintf("spec.sources[%d]", i)})
	}
	if len(sources) == 0 {
		sources = []source{{application.Get("spec.source"), "spec.source"}}
	}
	return sources
}

// inSource reports whether a source sets the version itself, over its files. Parameters win over inline values.
func (t *trail) inSource(s source) bool {
	if t.byChart {
		t.chartVersion = s.Get("targetRevision").Str
		t.Set = map[string]string{s.at + ".targetRevision": values.Tag}
		return s.Get("chart").Exists() && exactVersion.MatchString(t.chartVersion)
	}
	for i, override := range s.Get("kustomize.images").Array() {
		rename := override.Str[:strings.Index(override.Str, "=")+1]
		if ref := image.Parse(strings.TrimPrefix(override.Str, rename)); t.ours(ref.Repository) && ref.Tag != "" {
			if t.Set == nil {
				t.Set = map[string]string{}
			}
			at := fmt.Sprintf("%s.kustomize.images[%d]", s.at, i)
			t.Set[at] = rename + ref.Repository + ":" + values.Tag + digestPart(ref.Digest, ref.Repository)
		}
	}
	if len(t.Set) > 0 {
		return true
	}
	leaves := leavesOf(s.Get("helm.valuesObject"))
	if !s.Get("helm.valuesObject").Exists() {
		var inline map[string]any
		_ = yaml.Unmarshal([]byte(s.Get("helm.values").Str), &inline) // Argo CD has read it.
		leaves = values.Leaves(inline)
	}
	all := map[string]any{}
	maps.Copy(all, leaves)
	parameters := s.Get("helm.parameters").Array()
	for _, parameter := range parameters {
		all[parameter.Get("name").Str] = parameter.Get("value").Str
	}
	if !t.inValues(all) {
		return t.ofProduct && s.Get("chart").Exists() // A product's version also sets its chart's.
	}
	// A name that is in both places would be ambiguous, so the record spells out the one that wins.
	for i, parameter := range parameters {
		name := parameter.Get("name").Str
		if _, both := leaves[name]; both && t.Set[name] != "" {
			t.Set[fmt.Sprintf("%s.helm.parameters[%d].value", s.at, i)] = t.Set[name]
			delete(t.Set, name)
		}
	}
	return true
}

// toArgoManifest goes on to the Application that applies another.
func (t *trail) toArgoManifest(application gjson.Result) error {
	metadata := application.Get("metadata")
	unreachable := func(cause error) error {
		return fmt.Errorf("the version is set in %s, which cannot be reached in Git: %w", nameOf(application), cause)
	}
	if set := metadata.Get(`ownerReferences.#(kind=="ApplicationSet").name`); set.Exists() {
		return unreachable(fmt.Errorf("the ApplicationSet %s generates it", set.Str))
	}
	parent, err := t.applicationOf(textsOf(metadata.Get("labels")), textsOf(metadata.Get("annotations")))
	if err != nil {
		return unreachable(err)
	}
	for _, s := range sourcesOf(parent) {
		if s.Get("path").Exists() {
			t.inDocument(application, s.Get("path").Str)
			return t.toRepository(parent, s)
		}
	}
	return unreachable(errors.New(nameOf(parent) + " takes it from a chart"))
}

// toFile goes on to the file of an Application that has the last word.
func (t *trail) toFile(application gjson.Result) error {
	sources := sourcesOf(application)
	kind := application.Get("status.sourceType").Str
	for _, s := range sources {
		dir := s.Get("path").Str
		lastValues := s.Get("helm.valueFiles|@reverse|0").Str
		ref, inOther, _ := strings.Cut(lastValues, "/")
		switch {
		case strings.HasPrefix(ref, "$"):
			i := slices.IndexFunc(sources, func(other source) bool { return "$"+other.Get("ref").Str == ref })
			if i < 0 {
				continue
			}
			s = sources[i]
			t.guessTagPath()
			t.File = pathIn("", inOther)
		case dir == "":
			continue
		case strings.HasPrefix(lastValues, "/"):
			t.guessTagPath()
			t.File = pathIn("", lastValues)
		case s.Get("helm").Exists(), kind == "Helm":
			t.guessTagPath()
			t.File = pathIn(dir, cmp.Or(lastValues, "values.yaml"))
		case s.Get("directory").Exists(), kind == "Directory":
			t.remark("Name the manifest in %s that has its images as executor.git.file.", dir)
			t.File = pathIn(dir, unknownFile)
		default:
			t.File = pathIn(dir, "kustomization.yaml")
		}
		return t.toRepository(application, s)
	}
	return fmt.Errorf("%s takes no values from Git, and sets no tag itself", nameOf(application))
}

var commitID = regexp.MustCompile(`^[0-9a-f]{40}$`)

func (t *trail) toRepository(application gjson.Result, s source) error {
	t.applier = nameOf(application)
	project, err := t.find("appprojects.argoproj.io", "", application.Get("spec.project").Str, "v1alpha1")
	if err == nil && len(project.Get("spec.signatureKeys").Array()) > 0 {
		t.verifier = nameOf(project)
	}
	t.Repository = s.Get("repoURL").Str
	t.Branch = strings.TrimPrefix(s.Get("targetRevision").Str, "refs/heads/")
	switch {
	case t.Branch == "", t.Branch == "HEAD":
		t.Branch = "main"
		t.remark("Its source follows the default branch, so main is a guess.")
	case commitID.MatchString(t.Branch), exactVersion.MatchString(t.Branch),
		strings.HasPrefix(t.Branch, "refs/"), strings.ContainsAny(t.Branch, "*^~<>= "):
		return fmt.Errorf("%s follows no branch, so a commit would have no effect", t.applier)
	}
	return nil
}
