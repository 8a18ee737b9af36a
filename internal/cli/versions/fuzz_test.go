package versions

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func FuzzVersionFile(f *testing.F) {
	f.Add(
		"chart: oci://r.test/charts/portal:6.2.0\nimages: {web: 'r.test/web:5'}\nset: {web.tag: '{tag:web}'}\nupgradeFrom: 1.10",
	)
	path := filepath.Join(f.TempDir(), "version.yaml")
	f.Fuzz(func(t *testing.T, content string) {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		switch draft, err := readDraft(path, "2.0.0"); {
		case err != nil && !strings.HasPrefix(err.Error(), path):
			t.Errorf("the error names no file: %v", err)
		case err == nil && draft.CheckDraft() != nil:
			t.Errorf("%v was taken", draft)
		}
	})
}
