package waves

import (
	"fmt"
	"slices"
	"testing"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/config/selector"
)

func TestAShareKeepsItsMembersAsTheFleetGrows(t *testing.T) {
	var records, before []*fleet.Record
	for i := range 200 {
		records = append(records, &fleet.Record{ID: fmt.Sprint("i", i)})
		d := Divide(
			[]*pb.Wave{{Percent: 10}, {Percent: 50}},
			records,
			func(*fleet.Record) selector.Install { return selector.Install{} },
		)
		divided, rest := d.Waves, d.Rest
		kept := slices.DeleteFunc(
			slices.Clone(before),
			func(r *fleet.Record) bool { return !slices.Contains(divided[0], r) },
		)
		if len(divided[0]) != i/10+1 || len(kept) < len(before)-1 || len(divided[0])+len(divided[1])+len(rest) != i+1 {
			t.Fatalf("of %d, the first wave has %d, and kept %d of %d", i+1, len(divided[0]), len(kept), len(before))
		}
		before = divided[0]
	}
}
