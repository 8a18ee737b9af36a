package versions

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/fleetlane/fleetlane/internal/change/product"
	"github.com/fleetlane/fleetlane/internal/config/yamledit"
	"github.com/fleetlane/fleetlane/internal/helm/values"
	"github.com/fleetlane/fleetlane/internal/oci/image"
)

// ofProduct finds where a file names a product version: at the record's paths, or else at the
// version's own, or else wherever its images stand. Its chart is found beside those.
func (q Query) ofProduct(f *yamledit.File, documents []document) (places []Place, err error) {
	if err := q.Product.CheckPlaceholders(q.Set); err != nil {
		return nil, f.Errorf("in executor.git.set, %w", err)
	}
	q.Images = q.Product.Containers()
	charts := q.ofChart(documents)
	if len(q.Set) == 0 {
		if places, err = q.findImages(documents); err != nil {
			return nil, err
		}
		// A file with only the chart leaves the images to that.
		if hasAnyPath(documents, q.Product.Set) || len(places)+len(charts) == 0 {
			q.Set = q.Product.Set
		}
	}
	if len(q.Set) > 0 {
		if places, err = q.atPaths(f, documents); err != nil {
			return nil, err
		}
	}
	for _, chart := range charts {
		if !slices.ContainsFunc(places, func(p Place) bool { return p.Node.Same(chart.Node) }) {
			places = append(places, chart)
		}
	}
	if len(places) == 0 {
		return nil, f.Errorf("nothing names the chart or an image of %s; say where they are with executor.git.set",
			q.Product.Tag)
	}
	return places, nil
}

func hasAnyPath(documents []document, set map[string]string) bool {
	for path := range maps.Keys(set) {
		for _, d := range documents {
			if nodes, _ := d.at(path); len(nodes) > 0 { // The search itself reports what cannot be read.
				return true
			}
		}
	}
	return false
}

// ofChart finds the version of the product's chart where Flux, Argo CD and an umbrella chart have it.
func (q Query) ofChart(documents []document) (places []Place) {
	if !q.Product.HasChart() {
		return nil
	}
	chart := q.Product.Chart
	name := q.Product.ChartName().Repository
	version := image.ChartVersion(chart.Tag)
	isChart := func(url string) bool { return image.Parse(strings.TrimPrefix(url, "oci://")).In(chart.Repository) }
	for _, d := range documents {
		add := func(path, wanted string, nodes []yamledit.Node) {
			for _, node := range nodes {
				places = append(places, Place{Path: d.path(path), Wanted: wanted, Node: node, template: values.Chart})
			}
		}
		switch {
		case d.kind == "HelmRelease" && d.TextAt("spec", "chart", "spec", "chart") == name:
			add("spec.chart.spec.version", version, d.All("spec", "chart", "spec", "version"))
		case d.kind == "OCIRepository" && isChart(d.TextAt("spec", "url")):
			add("spec.ref.tag", chart.Tag, d.All("spec", "ref", "tag"))
			add("spec.ref.semver", version, d.All("spec", "ref", "semver"))
			add("spec.ref.digest", chart.Digest, d.All("spec", "ref", "digest"))
		case d.kind == "Application":
			for _, source := range append(d.All("spec", "source"), items(d.Node, "spec", "sources")...) {
				if source.TextAt("chart") == name || isChart(source.TextAt("repoURL")) {
					add("source["+name+"].targetRevision", version, source.All("targetRevision"))
				}
			}
		case d.kind == "":
			for _, dependency := range items(d.Node, "dependencies") {
				if dependency.TextAt("name") == name {
					alias := cmp.Or(dependency.TextAt("alias"), name)
					add("dependencies["+alias+"].version", version, dependency.All("version"))
				}
			}
		}
	}
	return places
}

// NamesChart reports whether any of the places holds the version of a product's chart.
func NamesChart(places []Place) bool {
	return slices.ContainsFunc(places, func(p Place) bool { return strings.Contains(p.template, values.Chart) })
}

var digestSuffix = regexp.MustCompile(`@sha256:[0-9a-f]{64}$`)

// Identify returns the first of the candidates whose values a file has, with or without their digests.
func (q Query) Identify(f *yamledit.File, candidates []product.Version) (product.Version, []Place) {
	differs := func(p Place) bool {
		written := p.Node.Text()
		return written != p.Wanted && written != digestSuffix.ReplaceAllString(p.Wanted, "")
	}
	for _, v := range candidates {
		q.Product = v
		if places, err := q.Find(f); err == nil && !slices.ContainsFunc(places, differs) {
			return v, places
		}
	}
	return product.Version{}, nil
}
