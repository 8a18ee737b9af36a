// Package txntest gives the tests of the router's parts an environment with a real ledger, in which nothing runs by itself.
package txntest

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"go.opentelemetry.io/otel/trace/noop"

	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/config/channels"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/config/live"
	"github.com/fleetlane/fleetlane/internal/notify"
	"github.com/fleetlane/fleetlane/internal/testing/ledgertest"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// Env returns an environment with the given records.
func Env(t testing.TB, records string) *txn.Env {
	t.Helper()
	dir := t.TempDir()
	check(t, os.Mkdir(filepath.Join(dir, "fleet"), 0o700))
	check(t, os.WriteFile(filepath.Join(dir, "fleet", "records.yaml"), []byte(records), 0o600))
	check(t, os.WriteFile(filepath.Join(dir, "access.yaml"), access.First("admin", access.NewToken()), 0o600))
	l := ledgertest.Open(t, "router")
	return &txn.Env{
		Ledger:   l,
		Fleet:    watch(t, filepath.Join(dir, "fleet"), fleet.Load),
		Access:   watch(t, filepath.Join(dir, "access.yaml"), access.Load),
		Channels: watch(t, filepath.Join(dir, "channels.yaml"), channels.Load),
		Outbox:   notify.New(l, watch(t, filepath.Join(dir, "notifications.yaml"), notify.Load), "", ""),
		Clock:    time.Now,
		Tracer:   noop.NewTracerProvider().Tracer(""),
		Settings: txn.Settings{Started: time.Now(), RecordGrace: time.Minute, ReviewWithin: time.Hour},
	}
}

// In calls change in a transaction of a new environment with the given records.
func In(t testing.TB, records string, change func(txn.Txn)) {
	t.Helper()
	check(t, Env(t, records).Decide(t.Context(), func(tx txn.Txn) error {
		change(tx)
		return nil
	}))
}

func watch[T live.Content](t testing.TB, path string, load func(string) (T, error)) *live.Value[T] {
	value, err := live.Watch(t.Context(), path, load)
	check(t, err)
	return value
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
