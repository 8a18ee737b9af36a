package installs

import (
	"google.golang.org/protobuf/proto"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/config/label"
	"github.com/fleetlane/fleetlane/internal/config/selector"
	"github.com/fleetlane/fleetlane/internal/store/paging"
	"github.com/fleetlane/fleetlane/internal/text"
)

// filter is all that a request asks of the installs in a list.
type filter struct {
	request  *pb.ListDeploymentsRequest
	selector selector.Selector
	// flags are those that an install must all have.
	flags selector.Flags
}

func newFilter(request *pb.ListDeploymentsRequest) (f filter, err error) {
	f.request = request
	if f.selector, err = release.ParseSelector(request.Filter); err != nil {
		return f, err
	}
	only := func(flag selector.Flags, asked bool) {
		if asked {
			f.flags |= flag
		}
	}
	only(selector.Silent, request.OnlySilent)
	only(selector.Drifted, request.OnlyDrifted)
	only(selector.Blocked, request.OnlyBlocked)
	only(selector.ChangedOutside, request.OnlyChangedOutside)
	only(selector.Down, request.OnlyDown)
	return f, nil
}

func (f filter) narrows() bool {
	r := f.request
	return !proto.Equal(r, &pb.ListDeploymentsRequest{PageSize: r.PageSize, PageToken: r.PageToken, Count: r.Count})
}

// needsSights reports whether the filter asks for more than the records say.
func (f filter) needsSights() bool {
	return f.flags != 0 || f.request.Version != nil || f.request.Search != "" || f.selector.NeedsSight()
}

// apply returns the records that may go on a page, and gives the response its counts.
// It looks at the whole fleet only for those, and never reads the ledger.
func (f filter) apply(
	all *fleet.Fleet,
	sights map[string]selector.Sight,
	page paging.Page,
	response *pb.ListDeploymentsResponse,
) (matches []*fleet.Record) {
	records := all.After(page.After)
	countsUnseen := page.After == "" && f.selector.NeedsSight()
	counts := f.request.Count || countsUnseen
	if counts {
		records = all.Records
	}
	for _, record := range records {
		verdict := f.judge(record, func() selector.Sight { return sights[record.ID] })
		if verdict.Unseen && countsUnseen {
			response.Unseen++
		}
		if verdict.Matches && f.request.Count {
			response.TotalSize++
		}
		// One more than fits shows that there is a further page.
		isFull := len(matches) > page.Size()
		if isFull && !counts {
			break
		}
		if verdict.Matches && !isFull && record.ID > page.After {
			matches = append(matches, record)
		}
	}
	return matches
}
func (f filter) judge(r *fleet.Record, sight func() selector.Sight) selector.Verdict {
	request := f.request
	switch {
	case !r.Matches(request.Labels),
		f.flags != 0 && sight().Flags&f.flags != f.flags,
		request.Version != nil && !version.Named(sight().Version).SameName(version.Named(*request.Version)),
		request.Search != "" &&
			!text.Finds(request.Search, r.ID, r.Image, r.PinnedImageTag, sight().Version, label.Format(r.Labels)):
		return selector.Verdict{}
	}
	return f.selector.Judge(asInstall(r, sight))
}
