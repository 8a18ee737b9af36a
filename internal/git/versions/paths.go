package versions

import (
	"maps"
	"slices"
	"strings"

	"github.com/fleetlane/fleetlane/internal/config/yamledit"
	"github.com/fleetlane/fleetlane/internal/helm/values"
	"github.com/fleetlane/fleetlane/internal/oci/image"
)

// atPaths finds each path of the query in exactly one place.
func (q Query) atPaths(f *yamledit.File, documents []document) (places []Place, err error) {
	placeholders := values.Placeholders(q.Images)
	if q.Product.Known() {
		placeholders = q.Product.Placeholders()
	}
	for _, path := range slices.Sorted(maps.Keys(q.Set)) {
		var found []Place
		for _, d := range documents {
			nodes, err := d.at(path)
			if err != nil {
				return nil, err
			}
			for _, node := range nodes {
				found = append(found, Place{Path: d.path(path), Node: node})
			}
		}
		if len(found) == 0 {
			return nil, missing(f, documents, path)
		}
		if len(found) > 1 {
			return nil, found[1].Node.Errorf(
				"%s is ambiguous: it is also on line %d; keep one, or choose with executor.git.document",
				path,
				found[0].Node.Line(),
			)
		}
		if err := q.checkDigestBeside(documents, path); err != nil {
			return nil, err
		}
		p := found[0]
		p.template = q.Set[path]
		p.repository = q.repositoryOf(p.template)
		p.Wanted = placeholders.Replace(p.template)
		if strings.Contains(p.template, "@{digest") {
			p.Wanted = strings.TrimSuffix(p.Wanted, "@") // Without pinDigest there is none.
		}
		places = append(places, p)
	}
	return places, nil
}

// checkDigestBeside refuses to move a tag while the digest beside it stays, since the digest decides what runs.
func (q Query) checkDigestBeside(documents []document, path string) error {
	parent, isTag := strings.CutSuffix("."+path, ".tag")
	beside := strings.TrimPrefix(parent+".digest", ".")
	if _, moves := q.Set[beside]; moves || !isTag || !strings.Contains(q.Set[path], "{tag") {
		return nil
	}
	for _, d := range documents {
		nodes, _ := d.at(beside) // The tag's own search has reported what cannot be read.
		for _, node := range nodes {
			if image.ValidDigest(node.Text()) {
				return node.Errorf(
					`%s would keep the old image running; name it under executor.git.set as "{digest}"`,
					beside,
				)
			}
		}
	}
	return nil
}

// repositoryOf returns the image that a template spells out, or else the record's own.
func (q Query) repositoryOf(template string) string {
	before, _, _ := strings.Cut(template, ":"+values.Tag)
	if ref, ok := (image.Ref{Repository: before}).Find(q.Images); ok {
		return ref.Repository
	}
	return q.Images[0].Repository
}

// at follows a path from the top of the document, and from the top of any Helm values in it.
func (d document) at(path string) (found []yamledit.Node, err error) {
	roots := []yamledit.Node{d.Node}
	if d.kind == "HelmRelease" {
		roots = append(roots, d.All("spec", "values")...)
	}
	for _, helm := range d.applicationSources("helm") {
		roots = append(roots, helm.All("valuesObject")...)
		for _, text := range helm.All("values") {
			embedded, err := text.Embedded()
			if err != nil && text.Text() != "" {
				return nil, err
			}
			roots = append(roots, embedded...)
		}
		for _, parameter := range items(helm, "parameters") {
			if parameter.TextAt("name") == path {
				found = append(found, parameter.All("value")...)
			}
		}
	}
	for _, root := range roots {
		found = append(found, root.All(values.Names(path)...)...)
	}
	return found, nil
}

// applicationSources returns the settings for one tool in the sources of an Argo CD Application.
func (d document) applicationSources(tool string) (settings []yamledit.Node) {
	if d.kind != "Application" {
		return nil
	}
	for _, source := range append(d.All("spec", "source"), items(d.Node, "spec", "sources")...) {
		settings = append(settings, source.All(tool)...)
	}
	return settings
}

func items(n yamledit.Node, names ...string) (all []yamledit.Node) {
	for _, list := range n.All(names...) {
		all = append(all, list.Items()...)
	}
	return all
}

// missing points at the last part of the path that there is.
func missing(f *yamledit.File, documents []document, path string) error {
	names := values.Names(path)
	for known := len(names) - 1; known >= 0; known-- {
		for _, d := range documents {
			parents := d.All(names[:known]...)
			if len(parents) == 0 {
				continue
			}
			for _, m := range parents[0].Members() {
				if strings.EqualFold(m.Name, names[known]) {
					return m.Value.Errorf(
						"%s is missing; %s differs in letter case, which matters to Helm",
						path,
						m.Name,
					)
				}
			}
			return parents[0].Errorf("%s is missing; add it to the file", path)
		}
	}
	return f.Errorf("%s is missing, since the file is empty", path)
}
