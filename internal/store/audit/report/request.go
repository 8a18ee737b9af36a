package report

import (
	"context"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
)

// Pager answers one request for changes.
type Pager func(context.Context, *pb.ListChangesRequest) (*pb.ListChangesResponse, error)

// Each calls see with every page of a report.
func (p Pager) Each(ctx context.Context, request *pb.ListChangesRequest, see func([]*pb.Change) error) error {
	request.PageSize = 500
	for {
		page, err := p(ctx, request)
		if err == nil {
			err = see(page.Changes)
		}
		if err != nil || page.NextPageToken == "" {
			return err
		}
		request.PageToken = page.NextPageToken
	}
}

// ParsePeriod reads two bounds, each a day in UTC or a time, or empty. The last day is included.
func ParsePeriod(from, to string) (fromTime, untilTime *timestamppb.Timestamp, err error) {
	parse := func(bound string, intoDay time.Duration) *timestamppb.Timestamp {
		bound = strings.ToUpper(strings.TrimSpace(bound))
		if day, notDay := time.Parse(time.DateOnly, bound); notDay == nil {
			return timestamppb.New(day.Add(intoDay))
		}
		if bound != "" && timeOf(bound) == nil {
			err = status.Errorf(
				codes.InvalidArgument,
				"%.40q must be a day such as 2027-01-31, or a time such as 2027-01-31T12:00:00Z",
				bound,
			)
		}
		return timeOf(bound)
	}
	fromTime, untilTime = parse(from, 0), parse(to, 24*time.Hour)
	if fromTime != nil && untilTime != nil && !fromTime.AsTime().Before(untilTime.AsTime()) {
		err = status.Error(codes.InvalidArgument, "the period ends before it begins")
	}
	return fromTime, untilTime, err
}

// RequestOf reads the filters from, to, install, person and selector.
func RequestOf(filter func(name string) string) (request *pb.ListChangesRequest, err error) {
	request = &pb.ListChangesRequest{
		Deployment: strings.TrimSpace(filter("deployment")),
		Person:     strings.TrimSpace(filter("person")),
		Selector:   filter("selector"),
	}
	request.FromTime, request.UntilTime, err = ParsePeriod(filter("from"), filter("to"))
	return request, err
}
