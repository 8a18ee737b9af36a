package console

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
)

// colours is how many versions have one of their own.
const colours = 7

// byCount returns the versions, the most common first.
func byCount(versions map[string]int32) []string {
	return slices.SortedFunc(maps.Keys(versions), func(a, b string) int {
		return cmp.Or(cmp.Compare(versions[b], versions[a]), strings.Compare(b, a))
	})
}

// spread divides the versions, the most common first.
func spread(versions map[string]int32) (common, rare, drawn []segment) {
	var rest segment
	for _, version := range byCount(versions) {
		s := segment{Name: version, Count: versions[version]}
		if len(common) < colours {
			common = append(common, s)
		} else {
			rare = append(rare, s)
			rest.Count += s.Count
		}
	}
	return common, rare, bar(append(slices.Clone(common), rest))
}

// chart is the picture of how versions spread in time.
type chart struct {
	// Versions are those that have a colour. Each column has a segment for each, and a last one for all others.
	Versions []string
	Columns  []column
	// Most is how many installs the full height stands for.
	Most int32
}

// column is one time. Its segments run upwards, and Left and Width are percentages.
type column struct {
	Time        *timestamppb.Timestamp
	Left, Width float64
	Segments    []segment
}

// Last returns the column of the present.
func (c chart) Last() column { return c.Columns[len(c.Columns)-1] }

func (c *console) spread(v visit) (string, any, error) {
	days, _ := strconv.ParseInt(v.field("days"), 10, 32) // Anything else means the default.
	found, err := c.Router.GetVersionSpread(v.Context(), &pb.GetVersionSpreadRequest{Days: int32(days)})
	return "Versions over time", drawChart(found.GetCounts()), err
}

// drawChart gives the colours to the versions that had the most installs at any one time.
func drawChart(history []*pb.VersionCounts) (drawn chart) {
	peaks := map[string]int32{}
	totals := make([]int32, len(history))
	for i, counts := range history {
		totals[i] = counts.Others
		for version, count := range counts.Versions {
			peaks[version] = max(peaks[version], count)
			totals[i] += count
		}
		drawn.Most = max(drawn.Most, totals[i])
	}
	delete(peaks, "")
	drawn.Versions = byCount(peaks)[:min(len(peaks), colours)]
	width := 100 / float64(len(history))
	for i, counts := range history {
		rest := segment{Count: totals[i]}
		var segments []segment
		for _, version := range drawn.Versions {
			segments = append(segments, segment{Name: version, Count: counts.Versions[version]})
			rest.Count -= counts.Versions[version]
		}
		headroom := segment{Count: drawn.Most - totals[i]}
		segments = bar(append(segments, rest, headroom))
		drawn.Columns = append(
			drawn.Columns,
			column{counts.Time, float64(i) * width, width, segments[:len(segments)-1]},
		)
	}
	return drawn
}
