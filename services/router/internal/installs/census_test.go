package installs

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/config/selector"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/paging"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/services/router/internal/remotes"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
	"github.com/fleetlane/fleetlane/services/router/internal/txn/txntest"
)

// noBlocks is an approver that has blocked nothing.
type noBlocks struct{ pb.ApprovalServiceClient }

func (noBlocks) ListBlocks(context.Context, *pb.ListBlocksRequest, ...grpc.CallOption) (*pb.ListBlocksResponse, error) {
	return &pb.ListBlocksResponse{}, nil
}

func inventoryOf(env *txn.Env) *Inventory {
	operators := &remotes.Directory{}
	return New(Config{
		Env:         env,
		Approver:    noBlocks{},
		Operators:   operators,
		Remotes:     remotes.New(remotes.Config{Env: env, Operators: operators}),
		OpenActions: func(*ledger.Tx, string) []string { return nil },
	})
}

const observedRecord = "- {id: d%d, image: r.test/app, labels: {ring: r%d}, " +
	"executor: {kubernetes: {namespace: n, workloads: [deployment/app]}}}\n"

// see stores a look at an install that has a cache of some version. Version 0 is that of one that cannot be seen.
func see(t txn.Txn, install, cache int) {
	amend(t, fmt.Sprint("d", install), func(state *stored.Deployment) {
		state.Reset()
		if cache > 0 {
			state.LookTime = timestamppb.New(t.Now)
			state.Running = &pb.Version{Tag: fmt.Sprintf("1.%d.0", cache)}
			state.Images = []string{fmt.Sprint("redis:", cache)}
		}
	})
}

func TestACensusThatIsKeptUpToDateEqualsAFreshOne(t *testing.T) {
	env := txntest.Env(t, "")
	kept := inventoryOf(env)
	random := rand.New(rand.NewPCG(1, 2)) //nolint:gosec // The test is seeded.
	dir := t.TempDir()
	loader := &fleet.Loader{}
	for range 200 {
		file := random.IntN(4)
		var records strings.Builder
		for install := file; install < 40; install += 4 {
			if random.IntN(5) > 0 {
				fmt.Fprintf(&records, observedRecord, install, random.IntN(3))
			}
		}
		name := fmt.Sprint(file, ".yaml")
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(records.String()), 0o600))
		all, err := loader.Load(dir, []string{name})
		must(t, err)
		must(t, env.Decide(t.Context(), func(tx txn.Txn) error {
			see(tx, random.IntN(40), random.IntN(8))
			return nil
		}))

		request := &pb.ListDeploymentsRequest{Count: true, Filter: []string{
			"@image=redis:1", "@image=redis:2,ring=r1", "@version!=1.3.0", "@flag=no-version",
		}[random.IntN(4)]}
		f, err := newFilter(request)
		must(t, err)
		page, _ := paging.Of(request)
		got, want := &pb.ListDeploymentsResponse{}, &pb.ListDeploymentsResponse{}
		var listed, matching []*fleet.Record
		must(t, kept.readCensus(t.Context(), all, nil, func() { listed = f.apply(all, kept.census.sights, page, got) }))
		fresh := &Inventory{cfg: kept.cfg}
		must(t, fresh.readCensus(t.Context(), all, nil, func() {}))
		for _, record := range all.Records {
			sight := func() selector.Sight { return fresh.census.sights.of(record.ID) }
			verdict := f.selector.Judge(asInstall(record, sight))
			if verdict.Matches {
				matching = append(matching, record)
				want.TotalSize++
			}
			if verdict.Unseen {
				want.Unseen++
			}
		}
		if !proto.Equal(kept.census.summary, fresh.census.summary) {
			t.Fatalf("the summary is %v, and a fresh one %v", kept.census.summary, fresh.census.summary)
		}
		if !proto.Equal(got, want) || !slices.Equal(listed, matching) {
			t.Fatalf(
				"%s gives %d records and %v, want %d and %v",
				request.Filter,
				len(listed),
				got,
				len(matching),
				want,
			)
		}
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// BenchmarkImageSelector finds the same 50 installs among 100,000 that a plain page has among 10,000.
func BenchmarkImageSelector(b *testing.B) {
	for _, c := range []struct {
		records int
		filter  string
	}{{10_000, ""}, {100_000, "@image=docker.io/library/redis:1"}} {
		var records strings.Builder
		for install := range c.records {
			fmt.Fprintf(&records, observedRecord, install, install%10)
		}
		env := txntest.Env(b, records.String())
		inventory := inventoryOf(env)
		for first := 0; first < c.records; first += 2000 {
			must(b, env.Decide(b.Context(), func(tx txn.Txn) error {
				see(tx, first, 1)
				for install := first + 1; install < first+2000; install++ {
					see(tx, install, 2+install%30)
				}
				return nil
			}))
		}
		list := func() {
			found, err := inventory.ListDeployments(b.Context(), &pb.ListDeploymentsRequest{Filter: c.filter})
			if len(found.GetDeployments()) != 50 {
				b.Fatal(len(found.GetDeployments()), err)
			}
		}
		list()
		b.Run(fmt.Sprint(c.records, " ", c.filter), func(b *testing.B) {
			for b.Loop() {
				list()
			}
		})
	}
}
