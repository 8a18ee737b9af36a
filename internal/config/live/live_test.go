package live_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/config/live"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
)

func TestReadingOnlyWhatWasEditedGivesWhatReadingAllDoes(t *testing.T) {
	dir := t.TempDir()
	elsewhere := filepath.Join(t.TempDir(), "linked.yaml")
	write := func(path, content string) { Check(t, os.WriteFile(path, []byte(content), 0o600)) }
	write(elsewhere, "id: linked")
	write(filepath.Join(dir, "still.yaml"), "id: still")
	Check(t, os.Symlink(elsewhere, filepath.Join(dir, "linked.yaml")))
	value := Must(live.WatchDir(t.Context(), dir, new(fleet.Loader).Load))(t)

	before := value.Get()
	write(filepath.Join(dir, "0.yaml"), "id: d0")
	Eventually(t, "the edit is in force", func() bool { return value.Get().Has("d0") })
	if value.Get().Get("still") != before.Get("still") {
		t.Error("a file that was not edited was read again")
	}

	random := rand.New(rand.NewPCG(1, 2)) //nolint:gosec // It must be repeatable.
	file := func() string { return filepath.Join(dir, fmt.Sprint(random.IntN(4), ".yaml")) }
	for step := range 24 {
		switch step % 8 {
		case 1:
			_ = os.Remove(file())
		case 2:
			_ = os.Rename(file(), file())
		case 3:
			write(filepath.Join(dir, "defaults.yaml"), fmt.Sprintf("labels: {step: s%d}", step))
		case 4:
			write(elsewhere, fmt.Sprintf("{id: linked, pinnedImageTag: v%d}", step)) // This raises no event.
		case 5:
			write(file(), "id: [")
		default:
			write(file(), fmt.Sprintf("{id: d%d, pinnedImageTag: v%d}", random.IntN(5), step))
		}
		want, problem := fleet.Load(dir)
		Eventually(t, fmt.Sprint("step ", step, " is in force"), func() bool {
			got := value.Fresh()
			return fmt.Sprint(value.Problem()) == fmt.Sprint(problem) && (problem != nil || got.Hash() == want.Hash())
		})
	}
}

func TestAFollowerHearsOfAnEditThatWasUndoneWhileItWasBusy(t *testing.T) {
	dir := t.TempDir()
	write := func(content string) {
		Check(t, os.WriteFile(filepath.Join(dir, "records.yaml"), []byte(content), 0o600))
	}
	write("id: harbour")
	value := Must(live.WatchDir(t.Context(), dir, new(fleet.Loader).Load))(t)
	var calls atomic.Int32
	goOn := make(chan struct{})
	go func() {
		_ = value.Follow(t.Context(), func(*fleet.Fleet, error) error {
			calls.Add(1)
			<-goOn
			return nil
		})
	}()
	Eventually(t, "the follower is busy", func() bool { return calls.Load() == 1 })
	for _, id := range []string{"meadow", "harbour"} {
		write("id: " + id)
		Eventually(t, id+" is in force", func() bool { return value.Fresh().Has(id) })
	}
	close(goOn)
	Eventually(t, "it is called again", func() bool { return calls.Load() == 2 })
}
