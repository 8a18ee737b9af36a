// Package versions finds where a file in Git names a deployment's version, and edits it there. It is pure.
package versions

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/fleetlane/fleetlane/internal/change/product"
	"github.com/fleetlane/fleetlane/internal/config/yamledit"
	"github.com/fleetlane/fleetlane/internal/helm/values"
	"github.com/fleetlane/fleetlane/internal/oci/image"
)

// Query says what to look for.
type Query struct {
	// File is the file's path, which tells a kustomization.
	File string
	// Document, if set, limits the search to the documents of one KIND/NAME.
	Document string
	// Set has paths with their templates. Without any, the images are looked for.
	Set map[string]string
	// Images is where the deployment goes, the record's own first.
	Images []image.Ref
	// Product, if it is known, is where the deployment goes instead.
	Product product.Version
}

// Place is one value that names the version.
type Place struct {
	// Path names it, whatever lines others add or remove.
	Path string
	// Wanted is what it should be.
	Wanted string
	Node   yamledit.Node

	// template spells the value with placeholders. Their {tag} is the tag of the repository.
	template, repository string
}

// Find returns the places in a file, in an order that does not depend on its lines.
func (q Query) Find(f *yamledit.File) (places []Place, err error) {
	documents := q.documents(f)
	switch {
	case len(documents) == 0 && q.Document != "":
		return nil, f.Errorf("no document is %s", q.Document)
	case q.Product.Known():
		places, err = q.ofProduct(f, documents)
	case len(q.Set) > 0:
		places, err = q.atPaths(f, documents)
	default:
		places, err = q.ofImages(f, documents)
	}
	if err := cmp.Or(checkSOPS(f, places), err); err != nil {
		return nil, err
	}
	slices.SortStableFunc(places, func(a, b Place) int { return strings.Compare(a.Path, b.Path) })
	return places, check(places)
}

// document is one of a file's, with its KIND/NAME if it has one.
type document struct {
	yamledit.Node
	kind, name string
}

func (d document) path(within string) string {
	if d.name == "" {
		return within
	}
	return d.name + " " + within
}

func (q Query) documents(f *yamledit.File) (chosen []document) {
	for _, node := range f.Documents {
		d := document{Node: node, kind: node.TextAt("kind")}
		if name := node.TextAt("metadata", "name"); d.kind != "" && name != "" {
			d.name = strings.ToLower(d.kind) + "/" + name
		}
		if q.Document == "" || strings.EqualFold(q.Document, d.name) {
			chosen = append(chosen, d)
		}
	}
	return chosen
}

// checkSOPS refuses an edit after which a file would no longer decrypt. Its checksum covers the plain values too, unless it says otherwise.
func checkSOPS(f *yamledit.File, places []Place) error {
	encrypted := func(p Place) bool { return strings.HasPrefix(p.Node.Text(), "ENC[") }
	for _, d := range f.Documents {
		for _, checksum := range d.All("sops", "mac") {
			if d.TextAt("sops", "mac_only_encrypted") != "true" || len(places) == 0 ||
				slices.ContainsFunc(places, encrypted) {
				return checksum.Errorf(
					"SOPS has encrypted the file, and an edit would break it; keep the version in a plain file",
				)
			}
		}
	}
	return nil
}

// check refuses places that cannot be edited by themselves.
func check(places []Place) error {
	for i, p := range places {
		named := slices.ContainsFunc(
			places,
			func(other Place) bool { return other.Node.Same(p.Node) && !other.Node.Borrowed() },
		)
		torn := slices.ContainsFunc(
			places,
			func(other Place) bool { return other.Node.Same(p.Node) && other.Wanted != p.Wanted },
		)
		switch {
		case i > 0 && places[i-1].Path == p.Path:
			return p.Node.Errorf("%s is ambiguous: it is also on line %d", p.Path, places[i-1].Node.Line())
		case !p.Node.Single():
			return p.Node.Errorf("%s is a list or a map; name a single value", p.Path)
		case !named:
			return p.Node.Errorf(
				"%s is an alias of this value, which others may share; name this one too, or give it its own",
				p.Path,
			)
		case torn:
			return p.Node.Errorf("%s is one value with another that is to be different", p.Path)
		}
	}
	return nil
}

var placeholder = regexp.MustCompile(`\{(tag|digest(:[^{}]+)?)\}`)

// Present returns the references that the places name now, as far as they say.
// There are several for an image whose places disagree.
func (q Query) Present(places []Place) (refs []image.Ref) {
	digests := map[string]string{}
	for _, p := range places {
		for name, value := range p.read() {
			if name == values.Tag {
				refs = append(refs, image.Ref{Repository: p.repository, Tag: value})
			} else {
				digests[name] = cmp.Or(digests[name], value)
			}
		}
	}
	digests[values.DigestOf(q.Images[0].Repository)] = cmp.Or(
		digests[values.DigestOf(q.Images[0].Repository)],
		digests[values.Digest],
	)
	var present []image.Ref
	for _, wanted := range q.Images {
		digest := digests[values.DigestOf(wanted.Repository)]
		own := slices.DeleteFunc(
			slices.Clone(refs),
			func(ref image.Ref) bool { return ref.Repository != wanted.Repository },
		)
		if len(own) == 0 && digest != "" {
			own = []image.Ref{{Repository: wanted.Repository}}
		}
		for _, ref := range own {
			ref.Digest = digest
			if ref.Tag+ref.Digest != "" && !slices.Contains(present, ref) {
				present = append(present, ref)
			}
		}
	}
	return present
}

// read returns what the place's value has where its template has placeholders.
func (p Place) read() map[string]string {
	// A reference that has no digest yet still tells its tag.
	template := strings.ReplaceAll(p.template, "@{digest", "{digest")
	names := placeholder.FindAllString(template, -1)
	var pattern strings.Builder
	for i, literal := range placeholder.Split(template, -1) {
		pattern.WriteString(regexp.QuoteMeta(literal))
		switch {
		case i == len(names):
		case names[i] == values.Tag:
			pattern.WriteString(`(\w[\w.-]*)?`)
		default:
			pattern.WriteString(`@?(sha256:[0-9a-f]{64})?`)
		}
	}
	found := map[string]string{}
	if match := regexp.MustCompile("^" + pattern.String() + "$").FindStringSubmatch(p.Node.Text()); match != nil {
		for i, name := range names {
			found[name] = match[i+1]
		}
	}
	return found
}

// Edit returns the content with values at the places, by their paths. It reads the result, and fails unless that has them.
func (q Query) Edit(content []byte, wanted map[string]string) ([]byte, error) {
	f, places, err := q.Read(content)
	if err != nil {
		return nil, err
	}
	for _, p := range places {
		if text, ok := wanted[p.Path]; ok && text != p.Node.Text() {
			if err := p.Node.Set(text); err != nil {
				return nil, err
			}
		}
	}
	edited := f.Bytes()
	_, after, err := q.Read(edited)
	if err != nil {
		return nil, fmt.Errorf("the edit would break the file: %w", err)
	}
	for path, text := range wanted {
		if !slices.ContainsFunc(after, func(p Place) bool { return p.Path == path && p.Node.Text() == text }) {
			return nil, f.Errorf("%s cannot be edited as it is written", path)
		}
	}
	return edited, nil
}

// Read parses the content, and finds the places in it.
func (q Query) Read(content []byte) (*yamledit.File, []Place, error) {
	f, err := yamledit.Parse(q.File, content)
	if err != nil {
		return nil, nil, err
	}
	places, err := q.Find(f)
	return f, places, err
}

func (q Query) kustomization(d document) bool {
	named := slices.Contains(
		[]string{"kustomization.yaml", "kustomization.yml", "kustomization"},
		strings.ToLower(path.Base(q.File)),
	)
	return named || d.kind == "Kustomization" || d.kind == "Component"
}
