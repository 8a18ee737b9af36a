package live

import (
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/fsnotify/fsnotify"
)

// stamp changes when a file does. That of a missing file is the zero value.
type stamp struct{ size, modified int64 }

func stampOf(path string) stamp {
	info, err := os.Stat(path)
	if err != nil {
		return stamp{}
	}
	return stamp{info.Size(), info.ModTime().UnixNano()}
}

func stampEach(paths []string) (each []stamp) {
	for _, path := range paths {
		each = append(each, stampOf(path))
	}
	return each
}

// stamps has the stamp of each entry of a directory by name, or under "." that of a file.
type stamps map[string]stamp

func stampAll(path string) stamps {
	entries, err := os.ReadDir(path)
	if err != nil {
		return stamps{".": stampOf(path)}
	}
	all := make(stamps, len(entries))
	for _, entry := range entries {
		all.update(path, entry.Name())
	}
	return all
}

func (s stamps) update(dir, name string) {
	s[name] = stampOf(filepath.Join(dir, name))
	if s[name] == (stamp{}) {
		delete(s, name)
	}
}

func (s stamps) outdated(path string) bool { return !maps.Equal(s, stampAll(path)) }

// edits is what is known to have happened to a path.
type edits struct {
	// names are the directory's entries that events have named.
	names map[string]bool
	// unknown is true if anything may have changed, and suspected if only the stamps can tell.
	unknown, suspected bool
}

// note takes in an event, and reports whether it concerns the path.
func (e *edits) note(path string, event fsnotify.Event) bool {
	name := filepath.Clean(event.Name)
	switch {
	case name == path,
		filepath.Base(name) == "..data": // The kubelet updates a mounted ConfigMap by swapping that link.
		e.unknown = true
	case filepath.Dir(name) != path:
		return false
	case e.names == nil:
		e.names = map[string]bool{filepath.Base(name): true}
	default:
		e.names[filepath.Base(name)] = true
	}
	return true
}

// restamp returns the stamps after the edits. It looks at every file only if events may not have told all.
func (e *edits) restamp(path string, before stamps) stamps {
	if e.unknown {
		return stampAll(path)
	}
	after := maps.Clone(before)
	for name := range e.names {
		after.update(path, name)
		// Other entries may be reached through a link or a folder.
		if info, err := os.Lstat(filepath.Join(path, name)); err == nil && !info.Mode().IsRegular() {
			e.suspected = true
		}
	}
	if !e.suspected {
		return after
	}
	all := stampAll(path)
	e.unknown = !maps.Equal(after, all)
	return all
}

// take returns the names of what was edited, or nil if that is not known, and starts afresh.
func (e *edits) take() (names []string) {
	if !e.unknown {
		names = slices.AppendSeq([]string{}, maps.Keys(e.names))
	}
	*e = edits{}
	return names
}
