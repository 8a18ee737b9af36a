package report

import (
	"bytes"
	"context"
	"encoding/csv"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/config/selector"
	"github.com/fleetlane/fleetlane/internal/store/audit"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// The journal has an entry a minute for almost two years. Now and then its clock is wrong by months.
func TestAMonthOfAMillionEntries(t *testing.T) {
	store, err := ledger.OpenFile(filepath.Join(t.TempDir(), "router.db"))
	check(t, err)
	l, err := ledger.Open(store, "router")
	check(t, err)
	defer l.Close()
	random := rand.New(rand.NewPCG(1, 1)) //nolint:gosec // It must repeat.
	events := []string{
		"action.planning",
		"action.queued",
		"action.running",
		"action.done",
		"action.failed",
		"action.refused",
		outsideEvent,
	}
	var want []string
	for batch := range 50 {
		check(t, l.Update(t.Context(), func(tx *ledger.Tx) error {
			for i := batch * 20_000; i < (batch+1)*20_000; i++ {
				at := time.Date(2025, 1, 1, 0, i, 0, 0, time.UTC)
				if i%100_000 == 7 {
					at = time.Date(2025, 6, 15, 0, 0, 0, 0, time.UTC)
				}
				e := &pb.AuditEntry{
					Sequence:   tx.Next(string(ledger.Journal)),
					Time:       timestamppb.New(at),
					Event:      events[random.IntN(len(events))],
					Deployment: fmt.Sprint("i", i%300),
					ActionId:   fmt.Sprint("a", i),
				}
				if i == 4242 {
					e.Details = map[string]string{"reason": "A Needle in the haystack"}
				}
				ledger.Journal.Put(tx, ledger.Number(e.Sequence), e)
				if at.Format("2006-01") == "2025-06" &&
					strings.Contains("action.done action.failed deployment.changed", e.Event) {
					want = append(want, e.ActionId)
				}
			}
			return nil
		}))
	}
	check(t, audit.Index(t.Context(), l))

	pages := 0
	var most uint64
	pager := Pager(func(ctx context.Context, request *pb.ListChangesRequest) (page *pb.ListChangesResponse, err error) {
		if pages++; pages%10 == 0 {
			var memory runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&memory)
			most = max(most, memory.HeapAlloc)
		}
		err = l.View(ctx, func(tx *ledger.Tx) error {
			page, err = List(tx, request, func(id string) selector.Install { return selector.Install{ID: id} })
			return err
		})
		return page, err
	})
	request, err := RequestOf(
		func(name string) string { return map[string]string{"from": "2025-06-01", "to": "2025-06-30"}[name] },
	)
	check(t, err)
	var out bytes.Buffer
	check(t, pager.WriteCSV(t.Context(), request, &out))
	rows, err := csv.NewReader(&out).ReadAll()
	check(t, err)
	sameAction := func(row []string, id string) bool { return row[slices.Index(columns, "action")] == id }
	t.Logf("%d rows in %d pages, with %d MiB of heap", len(want), pages, most>>20)
	if !slices.EqualFunc(rows[1:], want, sameAction) || pages > len(want)/500+2 || most > 64<<20 {
		t.Errorf("it has %d rows, want %d", len(rows)-1, len(want))
	}

	found, err := audit.Server{
		Ledger: l,
	}.ListAuditEntries(t.Context(), &pb.ListAuditEntriesRequest{Search: "needl HAY", NewestFirst: true})
	if err != nil || len(found.Entries) != 1 || found.NextPageToken != "" {
		t.Errorf("the search found %v, %v", found, err)
	}
}

func TestTextStaysTextInASpreadsheet(t *testing.T) {
	for cell, want := range map[string]string{
		"=1+1": "'=1+1", " @SUM(A1)": "' @SUM(A1)", "-2": "'-2", "a;=cmd": "a;'=cmd", "a fix, -ish": "a fix, -ish", "1.2.0-rc": "1.2.0-rc",
	} {
		if got := AsText(cell); got != want {
			t.Errorf("%q became %q", cell, got)
		}
	}
}

func TestAnEarlierReleasesEntrySaysWhatIsNotKnown(t *testing.T) {
	c := changeOf(&pb.AuditEntry{Event: "action.done", Details: map[string]string{"kind": "Roll", "imageTag": "1.2.0"}})
	if c.To != "1.2.0" || !slices.Contains(c.Unknown, "from") || !slices.Contains(c.Unknown, "approved_by") {
		t.Errorf("got %v", c)
	}
}
