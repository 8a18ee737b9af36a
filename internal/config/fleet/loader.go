package fleet

import (
	"iter"
	"maps"
	"path/filepath"
	"slices"
	"time"
)

// DefaultGrace is how long a record may be gone before it counts as removed.
const DefaultGrace = time.Minute

// vanished is the last reading of a record that has gone.
type vanished struct {
	*Record
	until time.Time
}

// Loader reads a directory again and again, and remembers the records that have
// just gone from it, since their file may only be half written. It is not for concurrent use.
type Loader struct {
	// Grace is how long it remembers them.
	Grace time.Duration
	// Layers, if set, is where the file of layers may be instead of beside the directory.
	Layers string
	last   *Fleet
	// files is nil until a reading has got as far as the records.
	files *directory
}

// Load is like the function [Load]. It reads only the entries that were edited since it was last called, or all if that is nil.
func (l *Loader) Load(dir string, edited []string) (*Fleet, error) {
	if err := l.read(dir, edited); err != nil {
		return nil, err
	}
	f, err := l.files.fleet()
	if err != nil {
		return nil, err
	}
	f.paths = append([]string{dir}, l.LayersPaths(dir)...)
	f.vanished = map[string]vanished{}
	if l.last != nil {
		now := time.Now()
		for id, v := range l.last.vanished {
			if f.Get(id) == nil && now.Before(v.until) {
				f.vanished[id] = v
			}
		}
		for _, id := range f.Missing(l.last) {
			f.vanished[id] = vanished{l.last.Get(id), now.Add(l.Grace)}
		}
		f.keepWitnesses(l.last)
	}
	l.last = f
	return f, nil
}

// LayersPaths returns where the file of layers may be.
func (l *Loader) LayersPaths(dir string) []string {
	beside := filepath.Join(dir, "..", layersFile)
	if l.Layers == "" || filepath.Clean(l.Layers) == beside {
		return []string{beside}
	}
	return []string{beside, filepath.Clean(l.Layers)}
}

func (l *Loader) read(dir string, edited []string) error {
	layers, err := readLayers(l.LayersPaths(dir))
	concernsAll := func(name string) bool { return roleOf(name) == holdsDefaults }
	if l.files != nil && edited != nil && !slices.ContainsFunc(edited, concernsAll) {
		if err == nil {
			l.files.takeLayers(layers)
		}
		for _, name := range slices.Concat(l.files.unreadable(), edited) {
			l.files.readAgain(name)
		}
		return err
	}
	l.files = nil
	if err != nil {
		return err
	}
	files := &directory{path: dir, inheritance: inheritance{layers: layers}}
	if err := files.readAll(); err != nil {
		return err
	}
	l.files = files
	return nil
}

// Recent is like [Fleet.Get], but also returns a record that has only just gone.
// It serves work that is under way. Nothing may be started on such a record.
func (f *Fleet) Recent(id string) *Record {
	if v, ok := f.vanished[id]; ok && time.Now().Before(v.until) {
		return v.Record
	}
	return f.Get(id)
}

// Has reports whether there is a record with this id.
func (f *Fleet) Has(id string) bool { return f.Get(id) != nil }

// Vanished yields the ids of the records that had only just gone when f was read.
func (f *Fleet) Vanished() iter.Seq[string] { return maps.Keys(f.vanished) }
