package channels

import (
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
	"github.com/fleetlane/fleetlane/services/router/internal/txn/txntest"
)

func TestAChannelTriesAgainOnlyWhatCouldNotBePlanned(t *testing.T) {
	now := time.Now()
	txntest.In(t, "", func(tx txn.Txn) {
		tx.Now = now
		for name, c := range map[string]struct {
			state pb.ReleaseState
			ago   time.Duration
			want  bool
		}{
			"just refused": {release.Refused, time.Minute, false},
			"long refused": {release.Refused, reofferAfter, true},
			"rejected":     {release.Rejected, time.Hour, false},
		} {
			ended := &pb.Release{State: c.state, EndTime: timestamppb.New(now.Add(-c.ago))}
			if got := dueAgain(tx, ended); got != c.want {
				t.Errorf("%s is due again: %v", name, got)
			}
		}
	})
}
