package releases

import (
	"cmp"
	"os"
	"path/filepath"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/services/router/internal/actions"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
	"github.com/fleetlane/fleetlane/services/router/internal/txn/txntest"
)

func TestWhenOneCustomersApproverMayEndAWholeRelease(t *testing.T) {
	path := filepath.Join(t.TempDir(), "access.yaml")
	err := os.WriteFile(path, []byte("people: [{name: birch-it, role: approver, labels: {customer: birch}}]"), 0o600)
	rules, loadErr := access.Load(path)
	if err := cmp.Or(err, loadErr); err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		cedar  pb.ActionState
		soak   time.Duration
		soaked int32
		want   bool
	}{
		"the other has yet to start": {cedar: action.Queued},
		"the other runs":             {cedar: action.Running},
		"the other is done":          {cedar: action.Done, want: true},
		"the other is being watched": {cedar: action.Done, soak: time.Hour},
		"the other has been watched": {cedar: action.Done, soak: time.Hour, soaked: 1, want: true},
		"the other was cancelled":    {cedar: action.Cancelled, soak: time.Hour, want: true},
	} {
		txntest.In(t, "[{id: birch, labels: {customer: birch}}, {id: cedar}]", func(tx txn.Txn) {
			wave := &pb.Wave{Soak: durationpb.New(c.soak)}
			for id, state := range map[string]pb.ActionState{"birch": action.Queued, "cedar": c.cedar} {
				actions.Put(tx, &stored.Action{Action: &pb.Action{Id: id, Deployment: id, State: state}})
				wave.Members = append(wave.Members, &pb.Member{Deployment: id, ActionId: id})
			}
			r := &pb.Release{RequestedBy: "somebody", Waves: []*pb.Wave{wave}}
			authority := release.AuthorityOver(r, rules.Named("birch-it", nil))
			if got := mayEnd(tx, authority, &stored.Release{Release: r, Soaked: c.soaked}); got != c.want {
				t.Errorf("%s: %v", name, got)
			}
		})
	}
}
