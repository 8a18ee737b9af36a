package operator

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/fleetlane/fleetlane/internal/change/vote"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/testing/ledgertest"
)

type dialsOut struct{ Remote }

func TestARunIsKeptForAsLongAsItsSignaturesCouldBeUsedAgain(t *testing.T) {
	const day = 24 * time.Hour
	dir := t.TempDir()
	write := func(name, text string) string {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	write("signers", "owner ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g")
	unsigned := write("unsigned.yaml", "{}")
	signed := write("signed.yaml", "signers: {file: signers}")
	broken := write("broken.yaml", "signers: [")

	for _, c := range []struct {
		name      string
		cfg       Config
		age, keep time.Duration
		removed   int
	}{
		{"without signers", Config{Limits: unsigned}, 2 * day, day, 1},
		{"with signers", Config{Limits: signed}, vote.MaxLife, day, 0},
		{"with limits that cannot be read", Config{Limits: broken}, vote.MaxLife, day, 0},
		{"on a remote operator", Config{Limits: unsigned, Remote: dialsOut{}}, vote.MaxLife, day, 0},
		{"once no signature can hold", Config{Limits: signed}, vote.MaxLife + day, day, 1},
		{"within a longer retention", Config{Limits: signed}, vote.MaxLife + day, 365 * day, 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			now := time.Now().Add(c.age)
			s := &Service{cfg: c.cfg}
			s.cfg.Ledger = ledgertest.Open(t, "operator")
			s.cfg.Clock = func() time.Time { return now }
			if _, err := s.readLimits(t.Context()); (err != nil) != (c.cfg.Limits == broken) {
				t.Fatalf("reading the limits: %v", err)
			}
			var removed int
			err := s.cfg.Ledger.Update(t.Context(), func(tx *ledger.Tx) error {
				finished.Mark(tx, "run")
				removed = s.sweepRuns(tx, now.Add(-c.keep))
				return nil
			})
			if err != nil || removed != c.removed {
				t.Errorf("it removed %d, want %d: %v", removed, c.removed, err)
			}
		})
	}
}
