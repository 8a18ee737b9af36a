// Package vectors runs tests over the values that MeshWeaver's own implementation produced.
package vectors

import (
	"cmp"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Run calls check, as a subtest, with each case in the named file. It reads
// testdata/vectors, or the directory in FLEETLANE_VECTORS. Quirks are checked
// like any other case; a test that departs from one embeds [Case] to see it.
func Run[C any](t *testing.T, file string, check func(*testing.T, C)) {
	t.Helper()
	goMod, err := exec.CommandContext(t.Context(), "go", "env", "GOMOD").Output()
	if err != nil {
		t.Fatal(err)
	}
	root := filepath.Dir(string(goMod))
	dir := cmp.Or(os.Getenv("FLEETLANE_VECTORS"), filepath.Join(root, "testdata", "vectors"))
	data, err := os.ReadFile(filepath.Join(dir, file+".json"))
	if err != nil {
		t.Fatal(err)
	}
	var heads []Case
	var cases []C
	if err := cmp.Or(json.Unmarshal(data, &heads), json.Unmarshal(data, &cases)); err != nil || len(cases) == 0 {
		t.Fatalf("%s holds no cases: %v", file, err)
	}
	for i, c := range cases {
		t.Run(heads[i].Name, func(t *testing.T) { check(t, c) })
	}
}

// Case is what all vectors have in common.
type Case struct {
	Name string
	// Quirk marks an accident of .NET that a peer need not copy.
	Quirk bool
}
