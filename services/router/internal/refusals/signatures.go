package refusals

import (
	"cmp"
	"context"
	"fmt"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/config/keyring"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
	"github.com/fleetlane/fleetlane/wire"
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

// The causes of refusals for which nothing shows who was refused.
const (
	causeBadSignature = "bad-signature"
	causeUnknownName  = "unknown-name"
)

func takeFailedSignatures(t txn.Txn, failures *pb.FailedSignatures) {
	refusal := &pb.Refusal{
		Deployment:      failures.Deployment,
		Unauthenticated: true,
		Count:           failures.Count,
		FirstTime:       failures.FirstTime,
		LastTime:        failures.LastTime,
	}
	switch record := t.Records.Recent(failures.Deployment); {
	case failures.Unknown && !wire.ValidDeployment(failures.Deployment):
		refusal.Deployment = ""
		refusal.Cause = causeUnknownName
		refusal.Message = "unauthenticated: deliveries name more installs without a record than can be listed"
	case failures.Unknown:
		refusal.Cause = causeUnknownName
		refusal.Message = fmt.Sprintf("unauthenticated: deliveries name %s, which has no record, so no key of its own "+
			"was tried, and anyone may have sent them; if it is yours, add a record that names its key", failures.Deployment)
	case record != nil:
		refusal.Cause = causeBadSignature
		refusal.Message = fmt.Sprintf(
			"unauthenticated: deliveries name %s, but no key verifies them, so anyone may have sent them; "+
				"if the install did, set its Hosting:ControlInbox:Secret and "+
				"Hosting:ModuleReportSecret to the value of keys/%s",
			record.ID,
			cmp.Or(record.AnnouncementKeySecret, keyring.Fleet),
		)
	default:
		return
	}
	key := refusalKey(failures.Deployment, refusal.Cause)
	r := cmp.Or(table.Get(t.Tx, key), &stored.Refusal{})
	if r.Refusal.GetCount() != failures.Count {
		r.Refusal = refusal
		putRefusal(t, key, r)
	}
}
