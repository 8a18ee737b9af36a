package fleet

import (
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/fleetlane/fleetlane/internal/config/yamledit"
)

const pinField = "pinnedImageTag"

// WritePins sets the pins of records, by id, and changes no other byte. It writes
// nothing unless it can set them all, and returns the files that it changed.
func WritePins(dir string, pins map[string]string) (written []string, err error) {
	records, err := Load(dir)
	if err != nil {
		return nil, err
	}
	edited := map[string][]byte{}
	for _, id := range slices.Sorted(maps.Keys(pins)) {
		record := records.Get(id)
		if record == nil {
			return nil, fmt.Errorf("%s has no record of %s; name the control plane's files with --dir", dir, id)
		}
		path := record.File()
		if edited[path] != nil || record.PinnedImageTag == pins[id] {
			continue
		}
		content, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		if edited[path], err = setPins(path, content, pins); err != nil {
			return nil, err
		}
	}
	for _, path := range slices.Sorted(maps.Keys(edited)) {
		if err := yamledit.Write(path, edited[path]); err != nil {
			return written, err
		}
		written = append(written, path)
	}
	return written, nil
}

func setPins(name string, content []byte, pins map[string]string) ([]byte, error) {
	before, err := yamledit.Parse(name, content)
	if err != nil {
		return nil, err
	}
	var wanted []string
	for _, record := range recordsIn(before) {
		id, _ := field(record, "id")
		pin, has := field(record, pinField)
		tag, moves := pins[id]
		if !moves {
			tag = pin
		}
		wanted = append(wanted, tag)
		switch {
		case tag == pin:
		case has != nil:
			err = has.Set(tag)
		default:
			err = record.Add(pinField, tag)
		}
		if err != nil {
			return nil, err
		}
	}
	after, err := yamledit.Parse(name, before.Bytes())
	if err != nil {
		return nil, err
	}
	for i, record := range recordsIn(after) {
		if pin, _ := field(record, pinField); pin != wanted[i] {
			return nil, record.Errorf("this record shares its pin with another through an alias; give each its own")
		}
	}
	return before.Bytes(), nil
}

func recordsIn(f *yamledit.File) (records []yamledit.Node) {
	for _, document := range f.Documents {
		if items := document.Items(); items != nil {
			records = append(records, items...)
		} else {
			records = append(records, document)
		}
	}
	return records
}

// field returns a record's field, in any letter case, with its node if it has one.
func field(record yamledit.Node, name string) (string, *yamledit.Node) {
	if value, has := record.Member(name); has {
		return value.Text(), &value
	}
	return "", nil
}
