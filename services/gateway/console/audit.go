package console

import (
	"context"
	"net/http"
	"slices"
	"strings"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/store/audit/report"
)

// journalPage is a page of one journal, or the latest of all.
type journalPage struct {
	*pb.ListAuditEntriesResponse
	// More is true if the journals together have matches beyond these.
	More bool
}

func (c *console) audit(v visit) (string, any, error) {
	if service := v.FormValue("service"); service != "" {
		found, err := c.searchJournal(v, service, v.page())
		return "Audit", journalPage{ListAuditEntriesResponse: found}, err
	}
	all := journalPage{ListAuditEntriesResponse: &pb.ListAuditEntriesResponse{}}
	for _, service := range v.Status.Services {
		found, err := c.searchJournal(v, service, "")
		if err != nil {
			return "", nil, err
		}
		all.Entries = append(all.Entries, found.Entries...)
		all.More = all.More || found.NextPageToken != "" || len(all.Entries) > pageSize
	}
	slices.SortFunc(all.Entries, func(a, b *pb.AuditEntry) int { return b.Time.AsTime().Compare(a.Time.AsTime()) })
	all.Entries = all.Entries[:min(len(all.Entries), pageSize)]
	return "Audit", all, nil
}

// ofRelease reports whether an entry's ActionId is that of a release.
func ofRelease(entry *pb.AuditEntry) bool {
	return strings.HasPrefix(entry.Event, "release.") || entry.Details["kind"] == release.ApprovalKind
}

func (c *console) searchJournal(v visit, service, token string) (*pb.ListAuditEntriesResponse, error) {
	g := &gather{ctx: v.Context()}
	request := &pb.ListAuditEntriesRequest{Service: service, Search: v.field("q"), NewestFirst: true, PageToken: token}
	found := list(g, c.Audit.ListAuditEntries, request, pageSize)
	return found, g.err
}

type changesPage struct {
	*pb.ListChangesResponse
	Problem *problem
}

func (c *console) changes(v visit) (string, any, error) {
	request, err := report.RequestOf(v.FormValue)
	request.PageToken = v.page()
	g := &gather{ctx: v.Context(), err: err}
	page := changesPage{ListChangesResponse: list(g, c.Router.ListChanges, request, pageSize)}
	page.Problem, err = mistake(g.err)
	return "Report of changes", page, err
}

// downloadReport gives each page its own time, so that a long report is not cut off.
func (c *console) downloadReport(w http.ResponseWriter, v visit) error {
	pager := report.Pager(func(ctx context.Context, request *pb.ListChangesRequest) (*pb.ListChangesResponse, error) {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		return c.Router.ListChanges(ctx, request)
	})
	return pager.ServeCSV(context.WithoutCancel(v.Context()), w, v.Form)
}
