package console

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"sync"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/store/audit/report"
)

// journalPage is a page of one journal, or the latest of all.
type journalPage struct {
	*pb.ListAuditEntriesResponse
	// More is true if the journals together have matches beyond these.
	More bool
	// Unread has, by service, why its journal is missing here.
	Unread map[string]*problem
	// Remotes are the operators whose journals are with them.
	Remotes []string
}

func (c *console) audit(v visit) (string, any, error) {
	page := journalPage{ListAuditEntriesResponse: &pb.ListAuditEntriesResponse{}, Unread: map[string]*problem{}}
	operators, _ := c.allOperators(v) // The menu can do without them.
	for _, o := range operators.GetOperators() {
		if o.JoinTime != nil && !o.Offline {
			page.Remotes = append(page.Remotes, o.Name)
		}
	}
	if service := v.FormValue("service"); service != "" {
		found, err := c.searchJournal(v, service, v.page())
		if err != nil {
			page.Unread[service] = problemOf(err)
		} else {
			page.ListAuditEntriesResponse = found
		}
		return "Audit", page, nil
	}
	c.addLatest(v, &page)
	return "Audit", page, nil
}

// addLatest asks all services at once, so that one which hangs takes nobody else's time.
func (c *console) addLatest(v visit, page *journalPage) {
	ctx, cancel := context.WithTimeout(v.Context(), 2*patience)
	defer cancel()
	v.Request = v.WithContext(ctx)
	var mu sync.Mutex
	var searches sync.WaitGroup
	for _, service := range v.Status.Services {
		searches.Go(func() {
			found, err := c.searchJournal(v, service, "")
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				page.Unread[service] = problemOf(err)
				return
			}
			page.Entries = append(page.Entries, found.Entries...)
			page.More = page.More || found.NextPageToken != "" || len(page.Entries) > pageSize
		})
	}
	searches.Wait()
	slices.SortFunc(page.Entries, func(a, b *pb.AuditEntry) int {
		return cmp.Or(
			b.Time.AsTime().Compare(a.Time.AsTime()),
			cmp.Compare(a.Service, b.Service),
			cmp.Compare(b.Sequence, a.Sequence),
		)
	})
	page.Entries = page.Entries[:min(len(page.Entries), pageSize)]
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

func (c *console) downloadReport(w http.ResponseWriter, v visit) error {
	pager := report.Pager(func(_ context.Context, request *pb.ListChangesRequest) (*pb.ListChangesResponse, error) {
		return unhurried(v, c.Router.ListChanges, request)
	})
	return pager.ServeCSV(v.lasting, w, v.Form)
}
