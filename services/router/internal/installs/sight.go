package installs

import (
	"sync"
	"time"

	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/config/selector"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
)

// yardstick is what an install's flags are drawn from, beside its record and its state.
type yardstick struct {
	blocks       Blocks
	firstStarted time.Time
}

// sight returns what a selector may ask of an install.
func (y yardstick) sight(record *fleet.Record, state *stored.Deployment, now time.Time) selector.Sight {
	switch state.GetLife() {
	case NotInstalled:
		return selector.Sight{Flags: selector.NotInstalled}
	case Retired:
		return selector.Sight{Flags: selector.Retired}
	}
	sight := selector.Sight{Version: Shown(state).Tag, Images: state.GetImages()}
	flag := func(flag selector.Flags, applies bool) {
		if applies {
			sight.Flags |= flag
		}
	}
	observes := record.Executor.Abilities().Observe
	flag(selector.Down, down(record, state))
	flag(selector.Blocked, y.blocks.flag(record, state))
	flag(selector.Drifted, drifted(record, state))
	flag(selector.PinBehind, PinBehind(record, state))
	flag(selector.Mixed, state.GetMismatch() != nil || mixedTags(record, state) != nil)
	flag(selector.Silent, silent(record, state, y.firstStarted, now))
	flag(selector.ChangedOutside, state.GetOutsideChange() != "")
	flag(selector.ValuesPending, observes && state.GetValuesPending())
	flag(selector.Unobserved, !observes || state.GetLookTime() == nil || state.GetLookProblem() != "")
	flag(selector.NoVersion, sight.Version == "")
	flag(selector.Held, record.Hold != "")
	return sight
}

func asInstall(record *fleet.Record, sight func() selector.Sight) selector.Install {
	install := record.AsInstall()
	install.Sight = sight
	return install
}

// Lookup returns what shows records to a selector, for as long as a transaction lasts.
func (s *Inventory) Lookup(tx *ledger.Tx, blocks Blocks) func(*fleet.Record) selector.Install {
	y := yardstick{blocks: blocks, firstStarted: s.firstStarted}
	return func(record *fleet.Record) selector.Install {
		return asInstall(record, sync.OnceValue(func() selector.Sight {
			return y.sight(record, State(tx, record.ID), s.cfg.Clock())
		}))
	}
}

// AwaitsFirstLook reports whether an install can be seen, and nobody has tried yet.
func AwaitsFirstLook(record *fleet.Record, state *stored.Deployment) bool {
	return record.Executor.Abilities().Observe && state.GetLookTime() == nil && state.GetLookProblem() == ""
}
