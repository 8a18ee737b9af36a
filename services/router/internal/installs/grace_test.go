package installs

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
	"github.com/fleetlane/fleetlane/services/router/internal/txn/txntest"
)

func TestAClockThatJumpsDoesNotEndARecordsGrace(t *testing.T) {
	const grace = time.Minute
	now := time.Now()
	for name, c := range map[string]struct {
		readings []string
		uptime   time.Duration
		waits    bool
	}{
		"it has just seen the record":   {[]string{"{id: harbour}", ""}, time.Hour, true},
		"it has just started":           {[]string{""}, time.Second, true},
		"it has long missed the record": {[]string{""}, time.Hour, false},
	} {
		dir := t.TempDir()
		loader := &fleet.Loader{Grace: grace}
		var records *fleet.Fleet
		for _, text := range c.readings {
			err := os.WriteFile(filepath.Join(dir, "records.yaml"), []byte(text), 0o600)
			if err == nil {
				records, err = loader.Load(dir, nil)
			}
			if err != nil {
				t.Fatal(err)
			}
		}
		txntest.In(t, "", func(tx txn.Txn) {
			tx.Records = records
			tx.Now = now
			tx.Started = now.Add(-c.uptime)
			tx.RecordGrace = grace
			absences.Mark(tx.Tx, "harbour", now.Add(-2*grace))
			if removed := countsAsRemoved(tx, "harbour"); removed == c.waits {
				t.Errorf("%s, and counts as removed: %v", name, removed)
			}
			waits := false
			for range ledger.Index(removals).Scan(tx.Tx, ledger.Range{}) {
				waits = true
			}
			if waits != c.waits {
				t.Errorf("%s, and waits: %v", name, waits)
			}
		})
	}
}
