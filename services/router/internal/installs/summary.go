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
)

// countInterval is the latest that the router notices that an install has gone silent.
const countInterval = 30 * time.Second

var flagged = promauto.NewGaugeVec(prometheus.GaugeOpts{
	Name: "fleetlane_deployments",
	Help: "Installs: all, and those that are down, silent, drifted, or on a blocked image.",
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
