package installs

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
)

func TestTheSpreadCarriesEachCountForwardUntilTheNext(t *testing.T) {
	now := time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)
	row := func(ago time.Duration, mark int32) *pb.VersionCounts {
		return &pb.VersionCounts{Time: timestamppb.New(now.Add(-ago)), Others: mark}
	}
	for name, c := range map[string]struct {
		rows   []*pb.VersionCounts
		period time.Duration
		want   string
	}{
		"no count yet":        {nil, day, ""},
		"less than an hour":   {[]*pb.VersionCounts{row(time.Minute, 1)}, day, ""},
		"a few hours":         {[]*pb.VersionCounts{row(4*time.Hour, 1), row(150*time.Minute, 2)}, day, "1122"},
		"from before its day": {[]*pb.VersionCounts{row(9*day, 1), row(3*day, 2), row(time.Hour, 3)}, day, strings.Repeat("2", 23) + "3"},
		"a long period":       {[]*pb.VersionCounts{row(80*day, 1), row(9*day, 2)}, 59 * day, strings.Repeat("1", 50) + strings.Repeat("2", 9)},
	} {
		var got strings.Builder
		for _, counts := range sample(c.rows, now, c.period) {
			fmt.Fprint(&got, counts.Others)
		}
		if got.String() != c.want {
			t.Errorf("%s gives %s, want %s", name, &got, c.want)
		}
	}
}
