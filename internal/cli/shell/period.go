package shell

import (
	"net/url"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/store/audit/report"
)

// PeriodFlags adds the filters of the audit report to a command.
func PeriodFlags(cmd *cobra.Command) {
	cmd.Flags().String("from", "", "only from this day in UTC, or this time")
	cmd.Flags().String("to", "", "only up to and including this day, or before this time")
	cmd.Flags().String("person", "", "only what this person asked for or approved")
}

// FiltersOf reads the flags that [PeriodFlags] has added.
func FiltersOf(cmd *cobra.Command) (*pb.ListChangesRequest, error) {
	return report.RequestOf(func(name string) string {
		value, _ := cmd.Flags().GetString(name) // A command without the flag does not filter by it.
		return value
	})
}

// WithPeriod adds a request's bounds to a query.
func WithPeriod(query url.Values, filters *pb.ListChangesRequest) url.Values {
	for name, bound := range map[string]*timestamppb.Timestamp{"fromTime": filters.FromTime, "untilTime": filters.UntilTime} {
		if bound != nil {
			query.Set(name, bound.AsTime().Format(time.RFC3339Nano))
		}
	}
	return query
}
