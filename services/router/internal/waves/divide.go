package waves

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/config/selector"
)

// Division is how waves take records. All keep their order.
type Division struct {
	// Waves has each record in the first wave that takes it, and Rest has the others.
	Waves [][]*fleet.Record
	Rest  []*fleet.Record
	// Unseen counts those of the rest that a wave might have taken, if it could be seen what they run.
	Unseen int32
}

// Divide takes waves that have been checked. lookup shows a record to a selector.
func Divide(waves []*pb.Wave, records []*fleet.Record, lookup func(*fleet.Record) selector.Install) (d Division) {
	taken := map[*fleet.Record]bool{}
	unseen := map[*fleet.Record]bool{}
	for _, wave := range waves {
		selection, malformed := release.SelectorOf(wave)
		var members []*fleet.Record
		selected := 0
		for _, r := range records {
			verdict := selection.Judge(lookup(r))
			if verdict.Unseen {
				unseen[r] = true
			}
			if !verdict.Matches || malformed != nil {
				continue
			}
			selected++
			if !taken[r] {
				members = append(members, r)
			}
		}
		if wave.Percent > 0 {
			members = first(members, (selected*int(wave.Percent)+99)/100)
		}
		for _, r := range members {
			taken[r] = true
		}
		d.Waves = append(d.Waves, members)
	}
	for _, r := range records {
		if taken[r] {
			continue
		}
		d.Rest = append(d.Rest, r)
		if unseen[r] {
			d.Unseen++
		}
	}
	return d
}

// first goes by a hash of the id, which spreads a share over the fleet and keeps it from one release to the next.
func first(records []*fleet.Record, n int) []*fleet.Record {
	if n >= len(records) {
		return records
	}
	ranks := map[*fleet.Record]string{}
	for _, r := range records {
		ranks[r] = fmt.Sprintf("%x", sha256.Sum256([]byte(strings.ToLower(r.ID))))
	}
	limit := slices.Sorted(maps.Values(ranks))[n]
	return slices.DeleteFunc(records, func(r *fleet.Record) bool { return ranks[r] >= limit })
}
