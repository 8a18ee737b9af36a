package importer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/fleetlane/fleetlane/internal/helm/values"
)

// fromFlux starts at the labels that Flux gives what it applies.
func (t *trail) fromFlux(labels map[string]string) error {
	if name := labels["helm.toolkit.fluxcd.io/name"]; name != "" {
		namespace := labels["helm.toolkit.fluxcd.io/namespace"]
		release, err := t.find("helmreleases.helm.toolkit.fluxcd.io", namespace, name, "v2", "v2beta2")
		if err != nil {
			return err
		}
		if err := t.inHelmRelease(release); err != nil {
			return err
		}
		return t.toFluxManifest(release)
	}
	if t.byChart {
		return errors.New("--by-chart is for Helm releases, and this is none")
	}
	kustomization, err := t.kustomizationOf(labels)
	if err != nil {
		return err
	}
	overrides, err := t.inKustomization(kustomization)
	if err != nil {
		return err
	}
	if overrides {
		return t.toFluxManifest(kustomization)
	}
	t.File = pathIn(kustomization.Get("spec.path").Str, "kustomization.yaml")
	return t.toGitRepository(kustomization)
}

func (t *trail) kustomizationOf(labels map[string]string) (gjson.Result, error) {
	return t.find("kustomizations.kustomize.toolkit.fluxcd.io",
		labels["kustomize.toolkit.fluxcd.io/namespace"], labels["kustomize.toolkit.fluxcd.io/name"], "v1")
}

// inHelmRelease finds the setting that wins: a post-renderer, then a value with a target path, then the inline values.
func (t *trail) inHelmRelease(release gjson.Result) error {
	spec := release.Get("spec")
	for _, entry := range spec.Get("postRenderers.#.kustomize.images|@flatten").Array() {
		if t.setsVersion(entry) {
			return fmt.Errorf("a post-renderer of %s sets the image; move the tag to its values", nameOf(release))
		}
	}
	chartVersion := spec.Get("chart.spec.version").Str
	switch {
	case t.byChart && !exactVersion.MatchString(chartVersion):
		return fmt.Errorf("%s names no single version in spec.chart.spec.version", nameOf(release))
	case t.byChart:
	case t.inValues(leavesOf(spec.Get("values"))):
		for _, from := range spec.Get("valuesFrom").Array() {
			if target := from.Get("targetPath").Str; t.Set[target] != "" {
				return fmt.Errorf("%s takes %s from the %s %s, which cannot be reached",
					nameOf(release), target, from.Get("kind").Str, from.Get("name").Str)
			}
		}
		return nil
	case spec.Get("valuesFrom").Exists():
		return fmt.Errorf("the values of %s do not hold the tag, and those in its valuesFrom cannot be reached",
			nameOf(release))
	case chartVersion != t.tag:
		t.guessTagPath()
		return nil
	}
	t.chartVersion = chartVersion
	t.Set = map[string]string{"spec.chart.spec.version": values.Tag}
	return nil
}

// setsVersion reports whether an entry of a kustomization's images gives one of ours a tag or a digest.
func (t *trail) setsVersion(entry gjson.Result) bool {
	return t.ours(cmp.Or(entry.Get("newName").Str, entry.Get("name").Str)) &&
		(entry.Get("newTag").Exists() || entry.Get("digest").Exists())
}

// inKustomization reports whether a Kustomization sets the version itself, over the files that it applies.
func (t *trail) inKustomization(kustomization gjson.Result) (overrides bool, err error) {
	spec := kustomization.Get("spec")
	if slices.ContainsFunc(spec.Get("images").Array(), t.setsVersion) {
		return true, nil
	}
	for _, patch := range spec.Get("patches.#.patch").Array() {
		if t.tag != "" && strings.Contains(patch.Str, t.repositories[0]+":"+t.tag) {
			return false, fmt.Errorf("a patch of %s sets the image, which cannot be reached; use spec.images",
				nameOf(kustomization))
		}
	}
	for name, value := range textsOf(spec.Get("postBuild.substitute")) {
		if value == t.tag && t.tag != "" {
			if t.Set == nil {
				t.Set = map[string]string{}
			}
			t.Set["spec.postBuild.substitute."+name] = values.Tag
		}
	}
	return len(t.Set) > 0, nil
}

// toFluxManifest goes on to the Kustomization that applies an object.
func (t *trail) toFluxManifest(object gjson.Result) error {
	parent, err := t.kustomizationOf(textsOf(object.Get("metadata.labels")))
	if err != nil {
		return fmt.Errorf("the version is set in %s, which cannot be reached in Git: %w", nameOf(object), err)
	}
	t.inDocument(object, parent.Get("spec.path").Str)
	return t.toGitRepository(parent)
}

func (t *trail) toGitRepository(kustomization gjson.Result) error {
	t.applier = nameOf(kustomization)
	source := kustomization.Get("spec.sourceRef")
	if kind := source.Get("kind").Str; kind != "GitRepository" {
		return fmt.Errorf("the source of %s is of the kind %s", t.applier, kind)
	}
	namespace := cmp.Or(source.Get("namespace").Str, kustomization.Get("metadata.namespace").Str)
	repository, err := t.find("gitrepositories.source.toolkit.fluxcd.io", namespace, source.Get("name").Str, "v1")
	if err != nil {
		return err
	}
	if verify := repository.Get("spec.verify"); verify.Exists() && verify.Get("mode").Str != "Tag" {
		t.verifier = nameOf(repository)
	}
	t.Repository = repository.Get("spec.url").Str
	ref := textsOf(repository.Get("spec.ref"))
	branch, isBranch := strings.CutPrefix(ref["name"], "refs/heads/")
	switch { // This is Flux's order of precedence.
	case ref["commit"] != "":
	case isBranch:
		t.Branch = branch
	case ref["name"]+ref["semver"]+ref["tag"] == "":
		t.Branch = cmp.Or(ref["branch"], "master")
	}
	if t.Branch == "" {
		return fmt.Errorf("%s follows no branch, so a commit would have no effect", nameOf(repository))
	}
	return nil
}
