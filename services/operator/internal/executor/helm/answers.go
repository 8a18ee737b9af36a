package helm

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"

	"github.com/fleetlane/fleetlane/internal/helm/chart"
)

// answers keeps what Helm last made of each file or directory, so that the members of a release share one process for it.
type answers[T any] struct {
	mu     sync.Mutex
	latest map[string]answer[T]
}

type answer[T any] struct {
	fingerprint string
	value       T
}

// of returns the answer about a path, and asks anew unless the path's fingerprint is as it was then.
func (a *answers[T]) of(path, fingerprint string, ask func() (T, error)) (T, error) {
	a.mu.Lock()
	known, found := a.latest[path]
	a.mu.Unlock()
	if found && known.fingerprint == fingerprint {
		return known.value, nil
	}
	value, err := ask()
	if err != nil {
		return value, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.latest == nil {
		a.latest = map[string]answer[T]{}
	}
	a.latest[path] = answer[T]{fingerprint, value}
	return value, nil
}

var errNoFingerprint = errors.New("the directory is too large, or has more than plain files")

// fingerprintOf covers the names and contents of all files in a chart's directory.
func fingerprintOf(dir string) (string, error) {
	files := os.DirFS(dir)
	sum := sha256.New()
	var size int64
	err := fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		size += info.Size()
		if size > chart.MaxArchive || !info.Mode().IsRegular() {
			return errNoFingerprint
		}
		content, err := fs.ReadFile(files, name)
		_, _ = fmt.Fprintf(sum, "%q %x\n", name, sha256.Sum256(content))
		return err
	})
	return string(sum.Sum(nil)), err
}
