package refusals

import (
	"cmp"
	"context"
	"fmt"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/config/keyring"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// watchFailedSignatures shows the inbox's counts among the refusals. Nothing of them is audited, since
// anyone can cause them.
func (s *Log) watchFailedSignatures(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := s.cfg.Inbox.WatchFailedSignatures(ctx, &pb.WatchFailedSignaturesRequest{})
	if err != nil {
		return err
	}
	for {
		batch, err := stream.Recv()
		if err != nil {
			return err
		}
		err = s.cfg.Decide(ctx, func(t txn.Txn) error {
			for _, failures := range batch.Failures {
				takeFailedSignatures(t, failures)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
}

func takeFailedSignatures(t txn.Txn, failures *pb.FailedSignatures) {
	const cause = "bad-signature"
	record := t.Records.Recent(failures.Deployment)
	key := refusalKey(failures.Deployment, cause)
	r := cmp.Or(table.Get(t.Tx, key), &stored.Refusal{})
	if record == nil || r.Refusal.GetCount() == failures.Count {
		return
	}
	r.Refusal = &pb.Refusal{
		Deployment:      record.ID,
		Cause:           cause,
		Unauthenticated: true,
		Count:           failures.Count,
		FirstTime:       failures.FirstTime,
		LastTime:        failures.LastTime,
		Message: fmt.Sprintf(
			"unauthenticated: deliveries name %s, but no key verifies them, so anyone may have sent them; "+
				"if the install did, set its Hosting:ControlInbox:Secret and "+
				"Hosting:ModuleReportSecret to the value of keys/%s",
			record.ID,
			cmp.Or(record.AnnouncementKeySecret, keyring.Fleet),
		),
	}
	putRefusal(t, key, r)
}
