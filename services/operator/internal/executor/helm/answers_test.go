package helm

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestAChartIsPackagedAgainOnlyWhenItsFilesChange(t *testing.T) {
	dir := t.TempDir()
	values, renamed := filepath.Join(dir, "values.yaml"), filepath.Join(dir, "other.yaml")
	var archives answers[int]
	packaged := 0
	for _, step := range []struct {
		what string
		do   func() error
		want int
	}{
		{"the first time", func() error { return os.WriteFile(values, []byte("a: 1"), 0o600) }, 1},
		{"the same content", func() error { return os.WriteFile(values, []byte("a: 1"), 0o600) }, 1},
		{"other content of the same size", func() error { return os.WriteFile(values, []byte("a: 2"), 0o600) }, 2},
		{"another name", func() error { return os.Rename(values, renamed) }, 3},
	} {
		if err := step.do(); err != nil {
			t.Fatal(err)
		}
		fingerprint, err := fingerprintOf(dir)
		if err != nil {
			t.Fatal(err)
		}
		got, _ := archives.of(dir, fingerprint, func() (int, error) {
			packaged++
			return packaged, nil
		})
		if got != step.want {
			t.Errorf("after %s, it has package %d, want %d", step.what, got, step.want)
		}
	}

	if err := os.Symlink(t.TempDir(), filepath.Join(dir, "templates")); err != nil {
		t.Fatal(err)
	}
	if _, err := fingerprintOf(dir); !errors.Is(err, errNoFingerprint) {
		t.Errorf("a directory with a link, which Helm follows, has a fingerprint: %v", err)
	}
}
