package installs

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
)

// spread has, by hour, the last count of that hour. An hour in which nothing changed has no row.
const spread ledger.Table[*pb.VersionCounts] = "version-spread"

const (
	day               = 24 * time.Hour
	defaultSpreadDays = 30
	maxSpreadDays     = 90
	maxSpreadVersions = 20
	maxSpreadCounts   = 60
)

// countsOf keeps the most common versions of a summary.
func countsOf(summary *pb.SummarizeFleetResponse, now time.Time) *pb.VersionCounts {
	all := summary.Versions
	byCount := func(a, b string) int { return cmp.Or(cmp.Compare(all[b], all[a]), strings.Compare(b, a)) }
	counts := &pb.VersionCounts{Time: timestamppb.New(now), Versions: map[string]int32{}}
	for i, tag := range slices.SortedFunc(maps.Keys(all), byCount) {
		if i < maxSpreadVersions {
			counts.Versions[tag] = all[tag]
		} else {
			counts.Others += all[tag]
		}
	}
	return counts
}

// noteSpread stores a summary's versions, if they are news.
func (s *Inventory) noteSpread(ctx context.Context, summary *pb.SummarizeFleetResponse) error {
	now := s.cfg.Clock()
	counts := countsOf(summary, now)
	_, last, err := spread.First(ctx, s.cfg.Ledger, ledger.Range{Reverse: true})
	if err != nil || last.GetOthers() == counts.Others && maps.Equal(last.GetVersions(), counts.Versions) {
		return err
	}
	return s.cfg.Ledger.Update(ctx, func(tx *ledger.Tx) error {
		spread.Put(tx, ledger.Time(now.Truncate(time.Hour)), counts)
		// The last row before the longest period stays, since it says how that began.
		var outdated string
		for key := range spread.Scan(tx, ledger.Range{}) {
			if key >= ledger.Time(now.Add(-maxSpreadDays*day)) {
				break
			}
			if outdated != "" {
				spread.Delete(tx, outdated)
			}
			outdated = key
		}
		return nil
	})
}

// GetVersionSpread implements [pb.RouterServiceServer].
func (s *Inventory) GetVersionSpread(
	ctx context.Context,
	request *pb.GetVersionSpreadRequest,
) (*pb.GetVersionSpreadResponse, error) {
	days := cmp.Or(request.Days, defaultSpreadDays)
	if days < 0 || days > maxSpreadDays {
		return nil, status.Errorf(codes.InvalidArgument, "a period has 1 to %d days", maxSpreadDays)
	}
	summary, err := s.SummarizeFleet(ctx, nil)
	if err != nil {
		return nil, err
	}
	now := s.cfg.Clock()
	response := &pb.GetVersionSpreadResponse{}
	return response, s.cfg.Ledger.View(ctx, func(tx *ledger.Tx) error {
		var rows []*pb.VersionCounts
		for _, row := range spread.Scan(tx, ledger.Range{}) {
			rows = append(rows, row)
		}
		response.Counts = append(sample(rows, now, time.Duration(days)*day), countsOf(summary, now))
		return nil
	})
}

// sample returns what the rows say of evenly spaced times before now, at least an hour apart. The rows are oldest first.
func sample(rows []*pb.VersionCounts, now time.Time, period time.Duration) (counts []*pb.VersionCounts) {
	if len(rows) == 0 {
		return nil
	}
	period = min(period, now.Sub(rows[0].Time.AsTime()))
	step := max(period/(maxSpreadCounts-1), time.Hour)
	for age := period.Truncate(step); age > 0; age -= step {
		at := now.Add(-age)
		for len(rows) > 1 && !rows[1].Time.AsTime().After(at) {
			rows = rows[1:]
		}
		counts = append(
			counts,
			&pb.VersionCounts{Time: timestamppb.New(at), Versions: rows[0].Versions, Others: rows[0].Others},
		)
	}
	return counts
}
