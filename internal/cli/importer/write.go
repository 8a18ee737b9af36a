package importer

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"go.yaml.in/yaml/v3"

	"github.com/fleetlane/fleetlane/internal/config/home"
	"github.com/fleetlane/fleetlane/internal/helm/chart"
	"github.com/fleetlane/fleetlane/internal/helm/history"
	"github.com/fleetlane/fleetlane/internal/text"
)

// YAML returns the install's record, with its remarks as comments.
func (in *Install) YAML() ([]byte, error) {
	var out bytes.Buffer
	for _, remark := range in.Remarks {
		fmt.Fprintln(&out, "#", text.Line(remark))
	}
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(in.Record), encoder.Close())
	return out.Bytes(), err
}

// Write saves the record in a new file, and its chart unless that is there already. It returns the record's path.
func (in *Install) Write(dir home.Dir) (string, error) {
	if in.Chart != nil {
		if err := saveChart(dir.Charts(), in.Record.Executor.Helm.Chart, in.Chart); err != nil {
			return "", fmt.Errorf("saving the chart of %s: %w", in.Record.ID, err)
		}
	}
	content, err := in.YAML()
	if err != nil {
		return "", err
	}
	// A link never replaces a file, and a running control plane never sees half of one.
	path := filepath.Join(dir.Fleet(), in.Record.ID+".yaml")
	draft := filepath.Join(dir.Fleet(), "."+rand.Text())
	defer os.Remove(draft)
	if err := os.WriteFile(draft, content, 0o644); err != nil { //nolint:gosec // A record holds no secret.
		return "", err
	}
	err = os.Link(draft, path)
	if errors.Is(err, fs.ErrExist) {
		err = fmt.Errorf("%s exists, and holds no record of this install; rename it", path)
	}
	return path, err
}

// saveChart writes through a root, since the names come from the cluster.
func saveChart(charts, name string, kept *history.Chart) error {
	if err := os.MkdirAll(charts, 0o750); err != nil {
		return err
	}
	all, err := os.OpenRoot(charts)
	if err != nil {
		return err
	}
	defer all.Close()
	if _, err := all.Stat(name); err == nil {
		return nil
	}
	files, err := chart.Files(*kept)
	if err != nil {
		return err
	}
	// The chart gets its name only when it is whole, or the next import would take half of one as done.
	draft := "." + name + ".draft"
	problems := []error{all.RemoveAll(draft)}
	defer all.RemoveAll(draft) //nolint:errcheck // The next import tries again.
	for _, file := range files {
		path := filepath.Join(draft, file.Name)
		problems = append(problems, all.MkdirAll(filepath.Dir(path), 0o750), all.WriteFile(path, file.Data, 0o644))
	}
	if err := errors.Join(problems...); err != nil {
		return err
	}
	return all.Rename(draft, name)
}
