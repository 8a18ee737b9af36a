package installs

import (
	"maps"
	"slices"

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

// needsRecords reports whether the filter asks for anything that the records say.
func (f filter) needsRecords() bool {
	return len(f.request.Labels) > 0 || f.request.Search != "" || f.selector.NeedsRecord()
}

// apply returns the records that may go on a page, and gives the response its counts.
// It looks beyond the page only for those, and never reads the ledger.
func (f filter) apply(
	all *fleet.Fleet,
	seen sights,
	page paging.Page,
	response *pb.ListDeploymentsResponse,
) (matches []*fleet.Record) {
	countsUnseen := page.After == "" && f.selector.NeedsSight()
	counts := f.request.Count || countsUnseen
	records := all.After(page.After)
	if counts {
		records = all.Records
	}
	if few, unseen, ok := f.shortlist(all, seen); ok {
		records = few
		if countsUnseen {
			response.Unseen = unseen
		}
	}
	for _, record := range records {
		verdict := f.judge(record, func() selector.Sight { return seen.of(record.ID) })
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

// shortlist returns, in order, the only records that need judging, and how many of the others count as unseen.
// It gives up if they are so many that going through the whole fleet is quicker than sorting them.
func (f filter) shortlist(all *fleet.Fleet, seen sights) (few []*fleet.Record, unseen int32, ok bool) {
	if !f.needsSights() {
		return nil, 0, false
	}
	var ids []string
	for _, c := range seen.cohorts {
		switch verdict := f.selector.JudgeSight(c.Sight); {
		case !f.takes(c.Sight):
		case verdict.Matches, verdict.Unseen && f.needsRecords():
			if len(ids)+len(c.members) > len(all.Records)/4 {
				return nil, 0, false
			}
			ids = slices.AppendSeq(ids, maps.Keys(c.members))
		case verdict.Unseen:
			unseen += int32(len(c.members))
		}
	}
	slices.Sort(ids)
	for _, id := range ids {
		few = append(few, all.Get(id))
	}
	return few, unseen, true
}

// takes reports whether a sight has the flags and the version that the request's own fields ask for.
func (f filter) takes(sight selector.Sight) bool {
	wanted := f.request.Version
	return sight.Flags&f.flags == f.flags &&
		(wanted == nil || version.Named(sight.Version).SameName(version.Named(*wanted)))
}

func (f filter) judge(r *fleet.Record, sight func() selector.Sight) selector.Verdict {
	search := f.request.Search
	switch {
	case !r.Matches(f.request.Labels),
		f.needsSights() && !f.takes(sight()),
		search != "" && !text.Finds(search, r.ID, r.Image, r.PinnedImageTag, sight().Version, label.Format(r.Labels)):
		return selector.Verdict{}
	}
	return f.selector.Judge(asInstall(r, sight))
}
