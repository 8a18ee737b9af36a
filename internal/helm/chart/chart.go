// Package chart reads a packaged Helm chart, and packages the one that a release keeps.
package chart

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/fleetlane/fleetlane/internal/helm/history"
	"github.com/fleetlane/fleetlane/internal/helm/values"
)

// The limits of a chart, with its subcharts.
const (
	MaxArchive  = 20 << 20
	maxUnpacked = 100 << 20
	maxDepth    = 10
)

var errTooLarge = fmt.Errorf("it unpacks to more than %d MiB", maxUnpacked>>20)

// Chart is a packaged chart.
type Chart struct {
	Archive []byte
	// Digest covers the files' names and contents, and not when they were packaged.
	Digest string
	*content
}

// content is what is read of a chart or a subchart.
type content struct {
	metadata    metadata
	values      map[string]any
	definitions []history.File
	subcharts   []*content
}

type metadata struct {
	Name         string       `json:"name"`
	Dependencies []dependency `json:"dependencies"`
}

type dependency struct {
	Name      string   `json:"name"`
	Alias     string   `json:"alias"`
	Condition string   `json:"condition"`
	Tags      []string `json:"tags"`
}

// Read takes an archive.
func Read(archive []byte) (*Chart, error) {
	u := &unpacker{left: maxUnpacked}
	files, err := u.unpack(archive)
	if err != nil {
		return nil, err
	}
	var lines []string
	for _, file := range files {
		lines = append(lines, fmt.Sprintf("%q %x", file.Name, sha256.Sum256(file.Data)))
	}
	slices.Sort(lines)
	listing, _ := json.Marshal(lines) // It is text.
	c := &Chart{Archive: archive, Digest: fmt.Sprintf("sha256:%x", sha256.Sum256(listing))}
	c.content, err = u.read(files, 0)
	return c, err
}

// unpacker counts the bytes of a chart and its subcharts together.
type unpacker struct{ left int64 }

func (u *unpacker) unpack(archive []byte) (files []history.File, err error) {
	unzipped, err := gzip.NewReader(bytes.NewReader(archive))
	if err != nil {
		return nil, err
	}
	limited := &io.LimitedReader{R: unzipped, N: u.left}
	entries := tar.NewReader(limited)
	for {
		header, err := entries.Next()
		if err == nil {
			file := history.File{Name: header.Name}
			file.Data, err = io.ReadAll(entries)
			files = append(files, file)
		}
		u.left = limited.N
		switch {
		case u.left == 0:
			return nil, errTooLarge
		case errors.Is(err, io.EOF):
			return files, nil
		case err != nil:
			return nil, err
		}
	}
}

// read takes the files of one chart, whose names begin with its directory.
func (u *unpacker) read(files []history.File, depth int) (*content, error) {
	if depth > maxDepth {
		return nil, fmt.Errorf("its subcharts are more than %d deep", maxDepth)
	}
	c := &content{}
	subcharts := map[string][]history.File{}
	for _, file := range files {
		_, name, _ := strings.Cut(file.Name, "/")
		inner, inSubchart := strings.CutPrefix(name, "charts/")
		subchart, _, inDirectory := strings.Cut(inner, "/")
		var err error
		switch {
		case name == "Chart.yaml", name == "requirements.yaml":
			err = yaml.Unmarshal(file.Data, &c.metadata)
		case name == "values.yaml":
			err = yaml.Unmarshal(file.Data, &c.values, keepDigits)
		case IsDefinition(name):
			c.definitions = append(c.definitions, history.File{Name: name, Data: file.Data})
		case !inSubchart || strings.IndexAny(subchart, "._") == 0:
		case inDirectory:
			subcharts[subchart] = append(subcharts[subchart], history.File{Name: inner, Data: file.Data})
		case path.Ext(subchart) == ".tgz":
			subcharts[subchart], err = u.unpack(file.Data)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file.Name, err)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(subcharts)) {
		subchart, err := u.read(subcharts[name], depth+1)
		if err != nil {
			return nil, err
		}
		c.subcharts = append(c.subcharts, subchart)
	}
	return c, nil
}

func keepDigits(decoder *json.Decoder) *json.Decoder {
	decoder.UseNumber()
	return decoder
}

// IsDefinition reports whether Helm takes a file of a chart for custom resource definitions.
func IsDefinition(name string) bool {
	return strings.HasPrefix(name, "crds/") &&
		slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(path.Ext(name)))
}

// uses returns the ways in which the chart uses a subchart, each with an alias. One that it does not list is used as it is.
func (c *content) uses(subchart *content) (uses []dependency) {
	for _, d := range c.metadata.Dependencies {
		if d.Name == subchart.metadata.Name {
			d.Alias = cmp.Or(d.Alias, d.Name)
			uses = append(uses, d)
		}
	}
	if len(uses) == 0 {
		return []dependency{{Alias: subchart.metadata.Name}}
	}
	return uses
}

// Defaults returns the chart's values, with those of its subcharts beneath them.
func (c *content) Defaults() map[string]any {
	beneath := map[string]any{}
	for _, subchart := range c.subcharts {
		for _, use := range c.uses(subchart) {
			beneath[use.Alias] = subchart.Defaults()
		}
	}
	return values.Merge(beneath, c.values)
}

// Definitions returns the files in crds/ of the chart, and of each subchart that a release's values turn on.
func (c *content) Definitions(given map[string]any) []history.File {
	all := values.Merge(c.Defaults(), given)
	tags, _ := all["tags"].(map[string]any)
	return c.enabledDefinitions(all, tags)
}

func (c *content) enabledDefinitions(all, tags map[string]any) []history.File {
	files := slices.Clone(c.definitions)
	for _, subchart := range c.subcharts {
		for _, use := range c.uses(subchart) {
			if !use.enabled(all, tags) {
				continue
			}
			own, _ := all[use.Alias].(map[string]any)
			for _, file := range subchart.enabledDefinitions(own, tags) {
				file.Name = path.Join("charts", use.Alias, file.Name)
				files = append(files, file)
			}
		}
	}
	return files
}

// enabled goes by the first condition that has a value. Without one, only tags that are all off turn a subchart off.
func (d dependency) enabled(all, tags map[string]any) bool {
	for condition := range strings.SplitSeq(d.Condition, ",") {
		value, _ := values.Find(all, strings.Split(strings.TrimSpace(condition), "."))
		if on, decided := value.(bool); decided {
			return on
		}
	}
	anyTagIs := func(wanted any) bool {
		return slices.ContainsFunc(d.Tags, func(tag string) bool { return tags[tag] == wanted })
	}
	return anyTagIs(true) || !anyTagIs(false)
}
