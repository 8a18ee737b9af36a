package server

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/fleetlane/fleetlane/internal/oci/image"
)

// mirror is what a site keeps of its own registry, in one file. It changes only while nothing runs.
type mirror struct {
	path string
	// Registry is a host, and perhaps a path, below which each artifact keeps its own path.
	Registry string `json:"registry"`
	// Narrowed has, by an image's digest, that of the one platform of it which is here.
	Narrowed map[string]string `json:"narrowed"`
}

// openMirror takes the registry of the first bundle for good. After that it may be empty.
func openMirror(path, registry string) (*mirror, error) {
	registry = strings.TrimSuffix(strings.TrimPrefix(registry, "oci://"), "/")
	m := &mirror{path: path, Registry: registry, Narrowed: map[string]string{}}
	data, err := os.ReadFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return nil, err
	case json.Unmarshal(data, m) != nil:
		return nil, fmt.Errorf("%s is damaged; put it back from a copy", path)
	case registry != "" && registry != m.Registry:
		return nil, fmt.Errorf("this site's installs run from %s, so --registry must stay that", m.Registry)
	}
	if registry == "" {
		return m, nil
	}
	host, _, _ := strings.Cut(registry, "/")
	if parsed, _ := image.Split(registry + "/any"); !image.ValidRepository(registry+"/any") || parsed != host {
		return nil, errors.New("--registry must be HOST/PATH in lower case, as in registry.example.com/vendor")
	}
	return m, nil
}

func (m *mirror) repository(source string) string {
	_, path := image.Split(source)
	return m.Registry + "/" + path
}

func (m *mirror) Relocate(ref image.Ref) image.Ref {
	ref.Repository = m.repository(ref.Repository)
	if part, isNarrowed := m.Narrowed[ref.Digest]; isNarrowed {
		ref.Digest = part
	}
	return ref
}

func (m *mirror) Signed(ref image.Ref) image.Ref {
	for whole, part := range m.Narrowed {
		if part == ref.Digest {
			ref.Digest = whole
			break
		}
	}
	return ref
}

// store adds to the narrowed images. A bundle for another platform corrects an earlier one.
func (m *mirror) store(narrowed map[string]string) error {
	maps.Copy(m.Narrowed, narrowed)
	data, err := json.Marshal(m)
	if err != nil {
		return err
	}
	return renameio.WriteFile(m.path, data, 0o600)
}
