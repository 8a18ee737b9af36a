package installs

import (
	"cmp"
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/protobuf/proto"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/config/selector"
)

// countInterval is the latest that the router notices that an install has gone silent.
const countInterval = 30 * time.Second

var flagged = promauto.NewGaugeVec(prometheus.GaugeOpts{
	Name: "fleetlane_deployments",
	Help: "Installs: all, and those that are down, silent, drifted, or on a blocked image. Of the drifted, pin-behind only lag in their pins.",
}, []string{"which"})

// SummarizeFleet implements [pb.RouterServiceServer].
func (s *Inventory) SummarizeFleet(
	ctx context.Context,
	_ *pb.SummarizeFleetRequest,
) (*pb.SummarizeFleetResponse, error) {
	var summary *pb.SummarizeFleetResponse
	err := s.readCensus(ctx, s.cfg.Fleet.Get(), s.ReadBlocks(ctx), func() { summary = proto.CloneOf(s.census.summary) })
	return summary, err
}

func (s *Inventory) readCensus(ctx context.Context, records *fleet.Fleet, blocks Blocks, see func()) error {
	basis := censusBasis{records, yardstick{blocks: blocks, firstStarted: s.firstStarted}}
	return s.census.read(ctx, s.cfg.Ledger, basis, s.cfg.Clock(), see)
}

// count keeps the gauges true and tells of silence, until ctx ends.
func (s *Inventory) count(ctx context.Context) error {
	for {
		summary, err := s.SummarizeFleet(ctx, nil)
		if err != nil {
			return err
		}
		flagged.WithLabelValues("all").Set(float64(summary.Deployments))
		flagged.WithLabelValues("down").Set(float64(summary.Down))
		flagged.WithLabelValues("silent").Set(float64(summary.Silent))
		flagged.WithLabelValues("blocked").Set(float64(summary.Blocked))
		flagged.WithLabelValues("drifted").Set(float64(summary.Drifted))
		flagged.WithLabelValues("pin-behind").Set(float64(summary.PinBehind))
		if err := s.noteSpread(ctx, summary); err != nil {
			return err
		}
		if summary.Silent > 0 {
			if err := s.tellOfSilence(ctx); err != nil {
				return err
			}
		}
		pause := countInterval
		for _, record := range s.cfg.Fleet.Get().Records {
			pause = min(pause, cmp.Or(record.SilentAfter.Abs(), pause))
		}
		if !retry.Sleep(ctx, max(pause, time.Second)) {
			return nil
		}
	}
}

// PinsBehind returns, for each install whose pin is only behind, the tag that it runs.
func (s *Inventory) PinsBehind(ctx context.Context) (map[string]string, error) {
	pins := map[string]string{}
	return pins, s.readCensus(ctx, s.cfg.Fleet.Get(), s.ReadBlocks(ctx), func() {
		for _, c := range s.census.sights.cohorts {
			if !c.Flags.Has(selector.PinBehind) || c.Flags.Has(selector.Blocked) {
				continue
			}
			for id := range c.members {
				pins[id] = c.Version
			}
		}
	})
}

// ByVersion returns the ids of those of the records that are installed, by the version that they are counted under.
func (s *Inventory) ByVersion(ctx context.Context, records []*fleet.Record) (map[string][]string, error) {
	running := map[string][]string{}
	return running, s.readCensus(ctx, s.cfg.Fleet.Get(), s.ReadBlocks(ctx), func() {
		for _, record := range records {
			if entry := s.census.sights.of(record.ID); !entry.Flags.Has(selector.NotInstalled | selector.Retired) {
				running[entry.Version] = append(running[entry.Version], record.ID)
			}
		}
	})
}
