package operator

import (
	"fmt"
	"strings"
	"testing"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/oci/registry"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/internal/testing/ledgertest"
)

func TestAnOrderTakesUpOnlyTheUnfinishedRunOfItsOwnPlan(t *testing.T) {
	order := &pb.Order{
		Grant: &pb.Grant{ActionId: "used", PlanDigest: "approved"},
		Plan:  &pb.Plan{Deployment: "vault", Kind: "Restart", Steps: []*pb.Step{{}}},
	}
	for name, c := range map[string]struct {
		run     *stored.Run
		refusal string
	}{
		"its own, interrupted":      {&stored.Run{ApprovedDigest: "approved"}, ""},
		"its own, ended":            {&stored.Run{ApprovedDigest: "approved", Result: action.Done}, "applied already"},
		"another plan, interrupted": {&stored.Run{ApprovedDigest: "other"}, "another change"},
		"another plan, ended":       {&stored.Run{ApprovedDigest: "other", Result: action.Done}, "another change"},
		"the site's own way back":   {&stored.Run{}, "another change"},
	} {
		t.Run(name, func(t *testing.T) {
			s := &Service{cfg: Config{Ledger: ledgertest.Open(t, "operator")}}
			err := s.cfg.Ledger.Update(t.Context(), func(tx *ledger.Tx) error {
				c.run.Work = &pb.Work{ActionId: "used", Deployment: "vault"}
				runs.Put(tx, "used", c.run)
				return nil
			})
			if err != nil {
				t.Fatal(err)
			}
			change, err := s.Admit(t.Context(), order, registry.Access{})
			admitted := c.refusal == ""
			if (err == nil) != admitted || change.Interrupted != admitted {
				t.Errorf("it is interrupted: %v, with the error %v", change.Interrupted, err)
			}
			if !strings.Contains(fmt.Sprint(err), c.refusal) {
				t.Errorf("the error is %v, want %q", err, c.refusal)
			}
		})
	}
}
