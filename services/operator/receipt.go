package operator

import (
	"context"
	"maps"
	"slices"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/bundle"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/runlog"
	"github.com/fleetlane/fleetlane/internal/store/stored"
)

// Receipt looks at each of a site's installs, and says how its latest runs have ended.
// Messages may quote a value or a log, so they are left out unless the site asks for details.
func (s *Service) Receipt(ctx context.Context, details bool) (*pb.Receipt, error) {
	receipt := &pb.Receipt{Operator: s.cfg.Name, CreateTime: timestamppb.New(s.cfg.Clock())}
	for _, record := range s.cfg.Fleet.Get().Records {
		install := &pb.SiteInstall{Deployment: record.ID}
		var err error
		if install.Seen, err = s.Observe(ctx, &pb.ObserveRequest{Deployment: record.ID}); err != nil && details {
			install.Problem = status.Convert(err).Message()
		}
		receipt.Installs = append(receipt.Installs, install)
	}
	return receipt, s.cfg.Ledger.Update(ctx, func(tx *ledger.Tx) error {
		byID := maps.Collect(runs.Scan(tx, ledger.Range{}))
		all := slices.SortedFunc(maps.Values(byID), func(a, b *stored.Run) int {
			return a.StartTime.AsTime().Compare(b.StartTime.AsTime())
		})
		receipt.Runs = nil
		for _, run := range all[max(0, len(all)-bundle.MaxRuns):] {
			last := runlog.Last(tx, run.Work.ActionId)
			told := &pb.SiteRun{
				ActionId:   run.Work.ActionId,
				Deployment: run.Work.Deployment,
				Kind:       run.Work.Kind,
				ImageTag:   run.Work.ImageTag,
				Result:     run.Result,
				RolledBack: last.GetRolledBack(),
				Partial:    last.GetPartial(),
			}
			if details {
				told.Message = last.GetMessage()
			}
			receipt.Runs = append(receipt.Runs, told)
		}
		tx.Audit(&pb.AuditEntry{Event: "receipt.written", Actor: "site"})
		receipt.JournalSequence, receipt.JournalHash = tx.Head()
		return nil
	})
}
