package report

import (
	"context"
	"encoding/csv"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/text"
)

var columns = []string{
	"time", "deployment", "kind", "target", "from", "to", "requested_by", "approved_by", "reason", "outcome", "marks",
	"requested", "started", "action", "release", "message", "unknown", "sequence", "notes",
	"evidence", "consent",
}

// WriteCSV streams a report. It writes nothing before the first page has come.
func (p Pager) WriteCSV(ctx context.Context, request *pb.ListChangesRequest, out io.Writer) error {
	w := csv.NewWriter(out)
	rows := [][]string{columns}
	return p.Each(ctx, request, func(changes []*pb.Change) error {
		for _, c := range changes {
			rows = append(rows, row(c))
		}
		err := w.WriteAll(rows)
		rows = nil
		return err
	})
}

func row(c *pb.Change) []string {
	cells := []string{
		stamp(c.Time),
		c.Deployment,
		c.Kind,
		c.Target,
		c.From,
		c.To,
		c.RequestedBy,
		strings.Join(c.ApprovedBy, " "),
		c.Reason,
		c.Outcome,
		strings.Join(c.Marks, " "),
		stamp(c.CreateTime),
		stamp(c.StartTime),
		c.ActionId,
		c.Release,
		c.Message,
		strings.Join(c.Unknown, " "),
		fmt.Sprint(c.Sequence),
		c.Notes,
		c.Evidence,
		c.Consent,
	}
	for i, cell := range cells {
		cells[i] = AsText(cell)
	}
	return cells
}

func stamp(t *timestamppb.Timestamp) string {
	if t == nil {
		return ""
	}
	return t.AsTime().Format(time.RFC3339)
}

// formula finds where a spreadsheet would begin one: at a cell's start or, where it splits at semicolons or tabs, after those.
var formula = regexp.MustCompile(`(^|[;\t])(\s*[=+@＝＋＠－-])`)

// AsText keeps a cell from running as a formula, and on one line.
func AsText(cell string) string { return formula.ReplaceAllString(text.Line(cell), "$1'$2") }

// ServeCSV answers with a download. An error that comes before any of it is returned. A later one breaks the
// connection, so that half a report cannot pass for a whole one.
func (p Pager) ServeCSV(ctx context.Context, w http.ResponseWriter, query url.Values) error {
	request, err := RequestOf(query.Get)
	if err != nil {
		return err
	}
	begun := false
	first := Pager(func(ctx context.Context, request *pb.ListChangesRequest) (*pb.ListChangesResponse, error) {
		page, err := p(ctx, request)
		if err == nil && !begun {
			begun = true
			w.Header().Set("Content-Type", "text/csv; charset=utf-8")
			w.Header().Set("Content-Disposition", `attachment; filename="changes.csv"`)
			w.Header().Set("Cache-Control", "no-store")
		}
		return page, err
	})
	if err = first.WriteCSV(ctx, request, w); err != nil && begun {
		panic(http.ErrAbortHandler)
	}
	return err
}
