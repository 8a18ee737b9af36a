package gitops

import (
	"path"
	"slices"

	"github.com/fleetlane/fleetlane/internal/config/yamledit"
	"github.com/fleetlane/fleetlane/internal/git"
)

var kustomizationNames = []string{"kustomization.yaml", "kustomization.yml", "Kustomization"}

// kustomizationIn returns the path of a directory's, or "".
func kustomizationIn(head *git.Commit, dir string) string {
	for _, name := range kustomizationNames {
		if _, err := head.Read(path.Join(dir, name)); err == nil {
			return path.Join(dir, name)
		}
	}
	return ""
}

// listing returns a kustomization that has an entry among its resources, or that lacks it. It returns nil if that is so already.
func listing(name string, content []byte, entry string, listed bool) ([]byte, error) {
	file, err := yamledit.Parse(name, content)
	if err != nil {
		return nil, err
	}
	if len(file.Documents) != 1 {
		return nil, file.Errorf("a kustomization must be one document")
	}
	root := file.Documents[0]
	var items []yamledit.Node
	resources, has := root.Member("resources")
	if has {
		items = resources.Items()
	}
	i := slices.IndexFunc(items, func(item yamledit.Node) bool { return path.Clean(item.Text()) == entry })
	switch {
	case listed == (i >= 0):
		return nil, nil
	case listed:
		err = root.AppendText("resources", entry)
	default:
		err = resources.RemoveText(items[i])
	}
	return file.Bytes(), err
}
