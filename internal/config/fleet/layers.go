package fleet

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/fleetlane/fleetlane/internal/config/selector"
	"github.com/fleetlane/fleetlane/internal/config/yamlfile"
)

const (
	layersFile = "layers.yaml"
	// maxLayers bounds what reading one record may cost.
	maxLayers = 200
)

// layer has settings for the records that it selects. They lie over the defaults, and under the record's own.
type layer struct {
	// selection is as it was written.
	selection string
	selector  selector.Selector
	settings  yamlfile.Node
	// gist is the same for two layers that do the same.
	gist string
}

// layers are those of one file, in order. The path is empty if there is no file.
type layers struct {
	path string
	list []layer
}

// readLayers reads whichever of the paths exists.
func readLayers(paths []string) (read layers, err error) {
	var found yamlfile.File
	for _, path := range paths {
		file, err := yamlfile.Read(path)
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return read, err
		case found.Path != "" && !bytes.Equal(found.Data, file.Data):
			return read, fmt.Errorf("%s:1: there is also %s; keep one", path, found.Path)
		default:
			found = file
		}
	}
	var content struct {
		Layers []yamlfile.Node `yaml:"layers"`
	}
	root, err := found.Decode(&content)
	if err != nil {
		return read, err
	}
	if len(content.Layers) > maxLayers {
		return read, root.Errorf("there may be at most %d layers", maxLayers)
	}
	read.path = found.Path
	var problems []error
	for _, node := range content.Layers {
		l, err := readLayer(node)
		read.list = append(read.list, l)
		problems = append(problems, err)
	}
	return read, errors.Join(problems...)
}

// readLayer checks a layer by itself, so that a mistake is reported once, and even if it selects no record yet.
func readLayer(node yamlfile.Node) (l layer, err error) {
	at, found := node.Find("select")
	if found {
		err = at.Decode(&l.selection)
	}
	if err != nil || strings.TrimSpace(l.selection) == "" {
		return l, at.Errorf(
			`a layer needs select, which is text such as tier=gold; quote it if it has a comma or an @, and write "*" for all`,
		)
	}
	if l.selector, err = selector.ParseStatic(l.selection); err != nil {
		return l, at.Errorf("select: %w", err)
	}
	for _, name := range []string{"id", "labels"} {
		if at, found := node.Find(name); found {
			return l, at.Errorf("a layer cannot set %s, by which layers and people's rights select", name)
		}
	}
	l.settings = node.Without("select")
	alone := newRecord()
	if err := l.settings.Decode(alone); err != nil {
		return l, err
	}
	// The record does not show a setting that is switched off, and the text does not show a value's type.
	gist, err := json.Marshal(alone)
	if err != nil {
		return l, node.Errorf("%w", err)
	}
	err = node.Flatten(func(path []string, value string, _ yamlfile.Node) error {
		gist = fmt.Appendf(gist, "%q%q", path, value)
		return nil
	})
	l.gist = hash(gist)
	return l, err
}

// selecting returns the layers that select an install.
func (ls layers) selecting(install selector.Install) (chosen []layer) {
	for _, l := range ls.list {
		if l.selector.Matches(install) {
			chosen = append(chosen, l)
		}
	}
	return chosen
}

// between returns the layers of both readings that are not in a run which the two share at either end.
// A record that none of them selects is the same under both.
func between(before, after layers) layers {
	a, b := before.list, after.list
	for len(a) > 0 && len(b) > 0 && a[0].gist == b[0].gist {
		a, b = a[1:], b[1:]
	}
	for len(a) > 0 && len(b) > 0 && a[len(a)-1].gist == b[len(b)-1].gist {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	return layers{list: slices.Concat(a, b)}
}

// asSelected returns what layers see of the record, which is nothing that they have set.
func (r *Record) asSelected() selector.Install {
	return selector.Install{ID: r.ID, Operator: r.ownOperator, Labels: r.Labels}
}

// takeLayers reads those entries again whose records an edit of the layers may change.
func (d *directory) takeLayers(edited layers) {
	differing := between(d.layers, edited)
	d.layers = edited
	if len(differing.list) == 0 {
		return
	}
	isAffected := func(r *Record) bool { return len(differing.selecting(r.asSelected())) > 0 }
	for i, e := range d.entries {
		if e.problem != nil || slices.ContainsFunc(e.records, isAffected) {
			d.entries[i] = d.read(e.name, false)
		}
	}
}
