// Package simulation runs the real services in one process, on a fake clock, over model installs whose true
// state it knows. A seeded walk does what people and machines do to a fleet, in any order, and after each step
// all that the API claims is held against that truth.
//
// A seed fixes the fleet and the walk's choices. It does not fix the order in which goroutines run within one
// instant, so a failure may take a few runs of its seed to come again.
//
// The main walk mixes releases, channels, pins, reverts, break-glass, gates, checks, overrides, record edits, holds,
// trespassers, outside changes, scaling to zero, crashing images, absent operators and restarts. Every other one follows a product
// with required stops, every third has promotion, and half have customers. Its installs use the kubernetes executor,
// and its restarts are graceful. A second walk installs and retires through a real Git repository, and a third
// exchanges bundles and receipts with a model of a site, every other time under promotion.
// A new feature adds its steps and its claims.
package simulation

import (
	"flag"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"runtime/debug"
	"slices"
	"testing"

	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/test/peer"
)

var (
	firstSeed     = flag.Uint64("seed", 1, "the seed of the first walk")
	totalSteps    = flag.Int("steps", 2000, "about how many steps all kinds of walk take together")
	historyLength = flag.Int("history", 60, "how many lines of history a failure prints")
	keepGoing     = flag.Bool("keep-going", false, "take the remaining walks after one has failed")
	showLogs      = flag.Bool("logs", false, "show the services' logs")
)

// walkLength keeps a failure's history short, and has many fleets tried.
const walkLength = 250

// ownTempDir is the machine's, in which programs may be run.
var ownTempDir = os.TempDir()

func TestMain(m *testing.M) {
	flag.Parse()
	if !*showLogs {
		slog.SetDefault(slog.New(slog.DiscardHandler))
	}
	settings := map[string]string{"GOGC": "400", "GOMEMLIMIT": "2GiB"} // With these, no service tunes the collector.
	if info, err := os.Stat("/dev/shm"); err == nil && info.IsDir() {
		settings["TMPDIR"] = "/dev/shm" // The ledgers would spend most of the time on syncing a disk.
	}
	for name, value := range settings {
		if err := os.Setenv(name, value); err != nil {
			panic(err)
		}
	}
	debug.SetGCPercent(400)
	m.Run()
}

// takeWalks spends a percentage of all steps on walks of one length, with one seed after another.
// It takes at least one, and without -keep-going none after a failure.
func takeWalks(t *testing.T, percent, length int, walk func(t *testing.T, seed uint64)) {
	clear(tried)
	seed := *firstSeed
	for range max(*totalSteps*percent/100/length, 1) {
		if !t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { walk(t, seed) }) {
			t.Errorf("to walk this way again: go test ./test/simulation -run '%s$' -seed %d -steps 1", t.Name(), seed)
		}
		if t.Failed() && !*keepGoing {
			return
		}
		seed++
	}
	for _, name := range slices.Sorted(maps.Keys(tried)) {
		t.Logf("%7d times: %s", tried[name], name)
	}
}

func TestEveryClaimHoldsOnRandomWalks(t *testing.T) { takeWalks(t, 60, walkLength, walkWith) }

func TestEveryClaimHoldsOnRandomWalksOfInstallsThatComeAndGo(t *testing.T) {
	peer.Require(t, "git")
	takeWalks(t, 15, lifeWalkLength, walkThroughLives)
}

func TestEveryClaimHoldsOnRandomWalksWithASiteThatOnlyFilesReach(t *testing.T) {
	takeWalks(t, 25, siteWalkLength, walkWithSite)
}

func walkWith(t *testing.T, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 0)) //nolint:gosec // It must repeat itself.
	installs, channels := randomFleet(random)
	for _, i := range installs {
		i.ofProduct = seed%2 == 0
		i.promotes = seed%3 == 0
	}
	if seed%4 < 2 {
		installs[1].terms = object{"required": true}
		installs[3].terms = object{"notice": notice.String()}
	}
	inWorld(t, installs, channels, func(w *world) {
		t := w.t
		t.Cleanup(func() {
			if t.Failed() {
				t.Logf("the channels: %s\nthe records:\n%s", channels, ReadFile(t, w.Dir.Path("fleet/records.yaml")))
			}
		})
		walk := newWalk(w, random)
		for range walkLength {
			pick(random, walk.deck...).take(walk)
			w.wait(pick(random, 0, tick/4, tick, 3*tick))
			w.check()
		}
		w.heal()
	})
}
