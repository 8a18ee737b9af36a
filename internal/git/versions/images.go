package versions

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fleetlane/fleetlane/internal/config/yamledit"
	"github.com/fleetlane/fleetlane/internal/helm/values"
	"github.com/fleetlane/fleetlane/internal/oci/image"
)

// ofImages fails unless the file names the record's own image.
func (q Query) ofImages(f *yamledit.File, documents []document) ([]Place, error) {
	places, err := q.findImages(documents)
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(places, func(p Place) bool { return p.repository == q.Images[0].Repository }) {
		return nil, f.Errorf("nothing names the image %s; for Helm values, say where the tag is with executor.git.set",
			q.Images[0].Repository)
	}
	return places, nil
}

// findImages finds the query's images in kustomizations and manifests.
func (q Query) findImages(documents []document) (places []Place, err error) {
	for _, d := range documents {
		if !q.kustomization(d) {
			places = append(places, q.inManifest(d, d.Node, "")...)
			continue
		}
		// Flux's resource of that kind has the same list in its spec.
		for _, entry := range append(items(d.Node, "images"), items(d.Node, "spec", "images")...) {
			found, err := q.inEntry(d, entry)
			if err != nil {
				return nil, err
			}
			places = append(places, found...)
		}
	}
	return places, nil
}

// inEntry returns the places in one entry of a kustomization's images. A digest is written only where there is one.
func (q Query) inEntry(d document, entry yamledit.Node) (places []Place, err error) {
	name := entry.TextAt("name")
	to, ours := image.Parse(cmp.Or(entry.TextAt("newName"), name)).Find(q.Images)
	if !ours {
		return nil, nil
	}
	digest := values.DigestOf(to.Repository)
	add := func(field, template, wanted string, node yamledit.Node) {
		path := d.path(fmt.Sprintf("images[%s].%s", name, field))
		places = append(
			places,
			Place{Path: path, Wanted: wanted, Node: node, template: template, repository: to.Repository},
		)
	}
	for _, node := range entry.All("newTag") {
		wanted := to.Tag
		if strings.Contains(node.Text(), "@") && to.Digest != "" {
			wanted += "@" + to.Digest
		}
		add("newTag", values.Tag+"@"+digest, wanted, node)
	}
	for _, node := range entry.All("digest") {
		if to.Digest == "" {
			return nil, node.Errorf("the image is named by digest, so the record needs pinDigest")
		}
		add("digest", digest, to.Digest, node)
	}
	if len(places) == 0 {
		return nil, entry.Errorf("the entry for %s has no newTag; add one", name)
	}
	return places, nil
}

// inManifest returns each `image` below a node that is one of the query's. An alias is found where it is written.
func (q Query) inManifest(d document, n yamledit.Node, path string) (places []Place) {
	if n.Borrowed() {
		return nil
	}
	for i, item := range n.Items() {
		places = append(
			places,
			q.inManifest(d, item, fmt.Sprintf("%s[%s]", path, cmp.Or(item.TextAt("name"), fmt.Sprint(i))))...)
	}
	for _, m := range n.Members() {
		below := strings.TrimPrefix(path+"."+m.Name, ".")
		written := image.Parse(m.Value.Text())
		to, ours := written.Find(q.Images)
		if m.Name != "image" || !ours {
			places = append(places, q.inManifest(d, m.Value, below)...)
			continue
		}
		places = append(places, Place{
			Path:       d.path(below),
			Wanted:     image.Ref{Repository: written.Repository, Tag: to.Tag, Digest: to.Digest}.String(),
			Node:       m.Value,
			template:   written.Repository + ":" + values.Tag + "@" + values.DigestOf(to.Repository),
			repository: to.Repository,
		})
	}
	return places
}
