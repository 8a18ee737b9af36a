// Package ledgertest opens ledgers for tests.
package ledgertest

import (
	"path/filepath"
	"testing"

	"github.com/fleetlane/fleetlane/internal/store/ledger"
)

// Open returns an empty ledger in a file, until the test ends.
func Open(t testing.TB, service string) *ledger.Ledger {
	t.Helper()
	store, err := ledger.OpenFile(filepath.Join(t.TempDir(), service+".db"))
	if err != nil {
		t.Fatal(err)
	}
	l, err := ledger.Open(store, service)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close() })
	return l
}
