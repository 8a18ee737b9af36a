package gitops

import (
	"crypto/sha256"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/fleetlane/fleetlane/internal/git"
)

const (
	maxTemplateFiles = 100
	maxTemplateSize  = 1 << 20
)

var (
	templatePlaceholder = regexp.MustCompile(`\{(id|namespace|label:[\w./-]+)\}`)
	// plainWord can stand anywhere in a file without changing its structure.
	plainWord = regexp.MustCompile(`^\w[\w.-]*$`)
)

// templateNames returns the paths of the template's files, within its directory.
func (c *committer) templateNames(head *git.Commit) ([]string, error) {
	names, err := head.List(c.settings.Template)
	switch {
	case err != nil:
		return nil, err
	case len(names) > maxTemplateFiles:
		return nil, fmt.Errorf("the template %s has more than %d files", c.settings.Template, maxTemplateFiles)
	case !slices.Contains(names, path.Base(c.settings.File)):
		return nil, fmt.Errorf("the branch has no %s, from which the record's file would be made",
			path.Join(c.settings.Template, path.Base(c.settings.File)))
	}
	return names, nil
}

// render returns the install's files by their paths. The record's own has the version, as a Roll would set it.
func (c *committer) render(head *git.Commit) (map[string][]byte, error) {
	names, err := c.templateNames(head)
	if err != nil {
		return nil, err
	}
	files := map[string][]byte{}
	size := 0
	for _, name := range names {
		source := path.Join(c.settings.Template, name)
		content, err := head.Read(source)
		if err != nil {
			return nil, err
		}
		if size += len(content); size > maxTemplateSize {
			return nil, fmt.Errorf("the template %s has more than %d KiB", c.settings.Template, maxTemplateSize>>10)
		}
		if files[path.Join(c.dir(), name)], err = c.fill(source, content); err != nil {
			return nil, err
		}
	}
	_, places, err := c.query().Read(files[c.settings.File])
	if err != nil {
		return nil, fmt.Errorf("as it is made from the template, %w", err)
	}
	wanted := map[string]string{}
	for _, place := range places {
		wanted[place.Path] = place.Wanted
	}
	files[c.settings.File], err = c.query().Edit(files[c.settings.File], wanted)
	return files, err
}

func (c *committer) fill(name string, content []byte) (filled []byte, err error) {
	_, namespace := c.Record.Executor.Workplace()
	known := map[string]string{"{id}": c.Record.ID, "{namespace}": namespace}
	for label, value := range c.Record.Labels {
		known["{label:"+strings.ToLower(label)+"}"] = value
	}
	filled = templatePlaceholder.ReplaceAllFunc(content, func(placeholder []byte) []byte {
		value := known[strings.ToLower(string(placeholder))]
		if !plainWord.MatchString(value) {
			err = fmt.Errorf(
				"%s has %s, for which the record needs a value of letters, digits, '.', '_' and '-'",
				name,
				placeholder,
			)
		}
		return []byte(value)
	})
	return append([]byte{}, filled...), err // An empty file is not one to remove.
}

// dir returns the install's own directory.
func (c *committer) dir() string { return path.Dir(c.settings.File) }

func digestOf(content []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(content)) }
