package installs

import (
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
	"github.com/fleetlane/fleetlane/services/router/internal/txn/txntest"
)

func TestADeliveryThatWaitedDoesNotReplaceLaterNews(t *testing.T) {
	at := func(second int64) *pb.Delivery {
		return &pb.Delivery{ReceiveTime: timestamppb.New(time.Unix(second, 0))}
	}
	for name, c := range map[string]struct {
		parked bool
		second int64
		want   string
	}{
		"parked and overtaken":        {true, 10, "first"},
		"parked and later":            {true, 30, "second"},
		"after a clock has gone back": {false, 10, "second"},
	} {
		txntest.In(t, "", func(tx txn.Txn) {
			Heard(tx, name, Word{Delivery: at(20), Reported: "first"})
			Heard(tx, name, Word{Delivery: at(c.second), WasParked: c.parked, Reported: "second"})
			if got := State(tx.Tx, name).ReportedVersion; got != c.want {
				t.Errorf("%s: the version is %q, and not %q", name, got, c.want)
			}
		})
	}
}

func TestWorkloadsOnDifferentTagsAreDrift(t *testing.T) {
	record := &fleet.Record{Image: "registry.test/portal", Images: []string{"registry.test/worker"}}
	for worker, want := range map[string][]string{
		"registry.test/worker:1.1.0":                       nil,
		"registry.test/worker:1.1.0 registry.test/proxy:9": nil,
		"missing":                    nil,
		"registry.test/worker:1.0.0": {"1.0.0", "1.1.0"},
	} {
		state := &stored.Deployment{Facts: map[string]string{"web": "registry.test/portal:1.1.0", "worker": worker}}
		if got := mixedTags(record, state); !slices.Equal(got, want) || drifted(record, state) != (want != nil) {
			t.Errorf("with %s the tags are %v", worker, got)
		}
	}
}
