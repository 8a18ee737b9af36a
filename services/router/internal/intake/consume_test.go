package intake

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/config/keyring"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
	"github.com/fleetlane/fleetlane/services/router/internal/txn/txntest"
	"github.com/fleetlane/fleetlane/wire"
)

func TestWhatIsDecidedOfADeliveryAtOnce(t *testing.T) {
	announce := func(id, tag string) *pb.Delivery {
		event := wire.Announcement{Event: wire.EventUpdateAvailable, Deployment: id, NewVersion: tag}
		return &pb.Delivery{
			Target: wire.TargetBuilds, Event: event.Event, Body: event.Encode(),
			Signer: &pb.Signer{Key: keyring.Fleet}, ReceiveTime: timestamppb.Now(),
		}
	}
	unsigned := announce("harbour", "1.1.0")
	unsigned.Signer = nil
	for want, delivery := range map[string]*pb.Delivery{
		"looking at what": announce("harbour", "1.1.0"),
		"no record of":    announce("nobody", "1.1.0"),
		"not an image":    announce("harbour", "a b"),
		"an unsigned":     unsigned,
	} {
		txntest.In(t, "{id: harbour, image: r.test/portal}", func(tx txn.Txn) {
			v := receive(tx, delivery, false)
			waits := len(ledger.Index(announcements).FirstParts(tx.Tx)) > 0
			if !strings.Contains(v.Message, want) || waits != (v.Disposition == pb.Disposition_DISPOSITION_PENDING) {
				t.Errorf("got %+v, want %q; it waits: %v", v, want, waits)
			}
		})
	}
}
