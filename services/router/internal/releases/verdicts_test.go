package releases

import (
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/services/router/internal/actions"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
	"github.com/fleetlane/fleetlane/services/router/internal/txn/txntest"
	"github.com/fleetlane/fleetlane/services/router/internal/waves"
)

func TestTheEndOfASoakLeavesALateCanaryNoMomentToStartUnwatched(t *testing.T) {
	for name, c := range map[string]struct {
		canaryLeft string
		late       pb.ActionState
		wantState  pb.ReleaseState
		wantWave   int32
		wantSoaked int32
	}{
		"the canary came through":       {"", action.Queued, release.Running, 2, 1},
		"it failed, and the late waits": {"it has left", action.Queued, release.Halted, 1, 1},
		"it failed, and the late runs":  {"it has left", action.Running, release.Running, 1, 0},
		"it failed, and the late ended": {"it has left", action.Done, release.Running, 1, 0},
	} {
		txntest.In(t, "[{id: canary}, {id: late}]", func(tx txn.Txn) {
			canary := &pb.Action{Id: "canary", Deployment: "canary", State: action.Done}
			late := &pb.Action{Id: "late", Deployment: "late", State: c.late}
			if c.late == action.Queued {
				late.Condition = pb.Condition_CONDITION_CONSENT
			}
			wave := &pb.Wave{
				Soak:              durationpb.New(time.Minute),
				EndTime:           timestamppb.New(tx.Now.Add(-time.Minute)),
				ToleratedFailures: 1,
			}
			for _, a := range []*pb.Action{canary, late} {
				actions.Put(tx, &stored.Action{Action: a})
				wave.Members = append(wave.Members, &pb.Member{Deployment: a.Deployment, ActionId: a.Id})
			}
			r := &pb.Release{Id: "release", State: release.Running, Wave: 1, Waves: []*pb.Wave{wave, {}}}
			table.Put(tx.Tx, r.Id, &stored.Release{Release: r, Forgiven: waves.NotResumed})

			witness := waves.Witness{Install: "canary", Own: true, Through: c.canaryLeft == ""}
			new(Manager).takeVerdicts(tx, r, []*soaked{{Witness: witness, action: canary, left: c.canaryLeft}}, true)

			got := table.Get(tx.Tx, r.Id)
			if got.Release.State != c.wantState || got.Release.Wave != c.wantWave || got.Soaked != c.wantSoaked {
				t.Errorf("%s: %v", name, got)
			}
		})
	}
}
