package fleet

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"testing"
)

func TestAfterAnyEditTheWitnessesAreThoseOfAFreshReading(t *testing.T) {
	dir := t.TempDir()
	random := rand.New(rand.NewPCG(1, 2)) //nolint:gosec // The test is seeded.
	choices := [][]string{
		{"image: r.test/web", "image: r.test/other"},
		{"pinnedImageTag: 1.0.0", "pinnedImageTag: 1.1.0"},
		{"labels: {env: live}", "labels: {env: staging}"},
		{"promotion: off", "promotion: {after: env=staging}", "promotion: {after: env=staging, for: 1h}"},
	}
	var records [4][4]int
	loader := &Loader{}
	for range 150 {
		install := random.IntN(len(records))
		setting := random.IntN(len(choices))
		records[install][setting] = random.IntN(len(choices[setting]))
		text := fmt.Sprintf("id: d%d\n", install)
		for setting, chosen := range records[install] {
			text += choices[setting][chosen] + "\n"
		}
		name := fmt.Sprintf("d%d.yaml", install)
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		edited, err := loader.Load(dir, []string{name})
		if err != nil {
			t.Fatal(err)
		}
		fresh, err := Load(dir)
		if err != nil {
			t.Fatal(err)
		}
		if !reflect.DeepEqual(edited.Demands(), fresh.Demands()) {
			t.Fatalf("after %q the demands are %v, want %v", text, edited.Demands(), fresh.Demands())
		}
		for _, r := range fresh.Records {
			if got, want := edited.Witnesses(r), fresh.Witnesses(r); !reflect.DeepEqual(got, want) {
				t.Fatalf("after %q the witnesses of %s are %v, want %v", text, r.ID, got, want)
			}
		}
	}
}

func TestAProcessThatNeverAsksForWitnessesNeverFindsThem(t *testing.T) {
	dir := t.TempDir()
	loader := &Loader{}
	for _, tag := range []string{"1.0.0", "1.1.0"} {
		text := "{id: live, image: r.test/web, promotion: {after: env=staging}, pinnedImageTag: " + tag + "}"
		if err := os.WriteFile(filepath.Join(dir, "live.yaml"), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		f, err := loader.Load(dir, []string{"live.yaml"})
		if err != nil {
			t.Fatal(err)
		}
		if f.witnesses.found.Load() {
			t.Errorf("reading the pin %s has found them", tag)
		}
	}
}
