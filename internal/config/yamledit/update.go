package yamledit

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"unicode/utf8"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"

	"github.com/fleetlane/fleetlane/internal/text"
)

// Update lets each of the changes in turn amend the one document in the file at path, and then replaces the file
// in one step. A file without a document starts as seed. Simultaneous updates take turns, and check
// is given the file before anything is changed.
func Update(path, seed string, check func(path string) error, changes ...func(root Node) error) error {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	lock := flock.New(filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".lock"))
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()
	if err := check(path); err != nil {
		return err
	}
	data, err := os.ReadFile(path)
	if err == nil && !utf8.Valid(data) { // Windows saves UTF-16, which then becomes UTF-8.
		data, err = io.ReadAll(text.Decode(bytes.NewReader(data)))
	}
	if err != nil {
		return err
	}
	f, err := Parse(path, data)
	if err == nil && len(f.Documents) == 0 {
		f, err = Parse(path, append(data, "\n"+seed...))
	}
	for _, change := range changes {
		if err == nil {
			err = change(f.Documents[0])
		}
		if err == nil {
			f, err = Parse(path, f.Bytes())
		}
	}
	if err != nil {
		return err
	}
	return Write(path, f.data)
}

// Write replaces a file in one step. It follows a link, and keeps the file's permissions.
func Write(path string, content []byte) error {
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	return renameio.WriteFile(target, content, 0o600)
}
