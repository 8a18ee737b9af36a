package fleet

import (
	"errors"
	"io/fs"
	"path"
	"strings"

	"github.com/fleetlane/fleetlane/internal/config/yamledit"
	"github.com/fleetlane/fleetlane/internal/config/yamlfile"
)

// PinTarget is pins.yaml: where the records are kept, for pull requests that move their pins.
type PinTarget struct {
	Repository string `yaml:"repository"`
	Branch     string `yaml:"branch"`
	// Directory has the records, within the repository.
	Directory   string `yaml:"directory"`
	Credentials string `yaml:"credentials"`
	Forge       string `yaml:"forge"`
}

// LoadPinTarget reads the file. If that is missing or sets nothing, the repository is empty.
func LoadPinTarget(file string) (PinTarget, error) {
	t := PinTarget{Branch: "main", Directory: "fleet"}
	blank := t
	root, _, err := yamlfile.Optional(file, &t)
	if err != nil || t == blank {
		return t, err
	}
	t.Directory = path.Clean(t.Directory)
	t.Forge = strings.ToLower(t.Forge)
	c := &checker{node: root}
	checkRemote(c, "", t.Repository, t.Branch, t.Credentials, t.Forge)
	c.require(fs.ValidPath(t.Directory), "directory", "%q must be a path within the repository", t.Directory)
	return t, errors.Join(c.problems...)
}

// MovePins returns a file of records with new pins, by id. It leaves out a record whose
// pin in that file is no longer the one in force, since somebody has moved that.
func (f *Fleet) MovePins(name string, content []byte, pins map[string]string) ([]byte, error) {
	file, err := yamledit.Parse(name, content)
	if err != nil {
		return nil, err
	}
	moves := map[string]string{}
	for _, node := range recordsIn(file) {
		id, _ := field(node, "id")
		pin, _ := field(node, pinField)
		if record := f.Get(id); record != nil && pins[id] != "" && (pin == "" || pin == record.PinnedImageTag) {
			moves[id] = pins[id]
		}
	}
	return setPins(name, content, moves)
}
