package yamledit

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func edited(t *testing.T, content string, change func(root Node) error) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file.yaml")
	err := os.WriteFile(path, []byte(content), 0o600)
	if err == nil {
		err = Update(path, "list:", func(string) error { return nil }, change)
	}
	after, _ := os.ReadFile(path)
	if err != nil {
		return err.Error()
	}
	return string(after)
}

func TestAppendingKeepsEveryOtherByte(t *testing.T) {
	for before, want := range map[string]string{
		"# none yet":                             "# none yet\nlist:\n  - a: x\n    b: \"1.10\"",
		"other: 1 # kept\n":                      "other: 1 # kept\nlist:\n  - a: x\n    b: \"1.10\"\n",
		"List: # kept\nother: 1\n":               "List: # kept\n  - a: x\n    b: \"1.10\"\nother: 1\n",
		"list: ~\n":                              "list: \n  - a: x\n    b: \"1.10\"\n",
		"list:\n- a: >\n    y\n\n# next\nz: 1\n": "list:\n- a: >\n    y\n- a: x\n  b: \"1.10\"\n\n# next\nz: 1\n",
		"\ufefflist:\r\n    - {a: y}\r\n---\r\n": "\ufefflist:\r\n    - {a: y}\r\n    - a: x\r\n      b: \"1.10\"\r\n---\r\n",
		"list: []":                               `list: [{a: x, b: "1.10"}]`,
		"list: &l [{a: y}]":                      `list: &l [{a: x, b: "1.10"}, {a: y}]`,
		"{}":                                     `{list: [{a: x, b: "1.10"}]}`,
		"{z: 1}":                                 `{list: [{a: x, b: "1.10"}], z: 1}`,
		"list: {a: '}'} # lone":                  `list: [{a: '}'}, {a: x, b: "1.10"}] # lone`,
		"list:\n  a: y\n  b: z\nz: 1":            "list:\n  - a: y\n    b: z\n  - a: x\n    b: \"1.10\"\nz: 1",
		"\xff\xfez\x00:\x00 \x001\x00":           "z: 1\nlist:\n  - a: x\n    b: \"1.10\"",
	} {
		got := edited(t, before, func(root Node) error { return root.Append("list", "a", "x", "b", "1.10") })
		if got != want {
			t.Errorf("%q became %q, want %q", before, got, want)
		}
	}
}

func TestRemovingTakesOnlyTheEntries(t *testing.T) {
	for before, want := range map[string]string{
		"list:\n  - a: x\n    b: 1\n  - a: y\n  - {a: x} # gone\nz: 1\n": "list:\n  - a: y\nz: 1\n",
		"list:\r\n- a: x\r\n- a: x\r\n":                                  "list:\r\n",
		"list: [{a: x}, {a: y}, {a: x}]":                                 "list: [{a: y}, ]",
		"list: {a: x}\nz: 1":                                             "list: \nz: 1",
		"list:\n  a: x\n  b: 1\nz: 1":                                    "list:\n  \nz: 1",
	} {
		got := edited(t, before, func(root Node) (err error) {
			list, _ := root.Member("list")
			for _, entry := range list.Entries() {
				if entry.TextAt("a") == "x" {
					err = errors.Join(err, list.Remove(entry))
				}
			}
			return err
		})
		if got != want {
			t.Errorf("%q became %q, want %q", before, got, want)
		}
	}
}

func TestSettingTrue(t *testing.T) {
	for before, want := range map[string]string{
		"a: 1\n": "a: 1\non: true\n", "On: false # why": "On: true # why", "on:\n": "on: true\n", "{on: 'no'}": "{on: true}",
	} {
		got := edited(t, before, func(root Node) error {
			root.SetTrue("on")
			return nil
		})
		if got != want {
			t.Errorf("%q became %q, want %q", before, got, want)
		}
	}
}
