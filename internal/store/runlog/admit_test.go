package runlog

import (
	"errors"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/testing/ledgertest"
)

func TestWhenARunIsAdmitted(t *testing.T) {
	valid := &pb.Grant{ExpireTime: timestamppb.Now()}
	denied := Denial(errors.New("it is forged"))
	for name, c := range map[string]struct {
		Admission
		started bool
		want    codes.Code
		did     string
	}{
		"with a grant":               {Admission{Grant: valid}, false, codes.OK, "start"},
		"a dry run":                  {Admission{DryRun: true}, false, codes.OK, "start"},
		"joining":                    {Admission{}, true, codes.OK, ""},
		"a repeat, its grant spent":  {Admission{Grant: valid, Refusal: denied}, true, codes.OK, ""},
		"nothing to join":            {Admission{}, false, codes.NotFound, ""},
		"a grant that does not hold": {Admission{Grant: valid, Refusal: denied}, false, codes.PermissionDenied, "it is forged"},
		"one that cannot be checked": {Admission{Grant: valid, Refusal: Denial(retry.Transient(errors.New("later")))}, false, codes.Unavailable, ""},
	} {
		var did string
		c.Started = func(*ledger.Tx) (bool, error) { return c.started, nil }
		c.Start = func(*ledger.Tx) { did = "start" }
		c.Refuse = func(_ *ledger.Tx, why string) { did = why }
		if err := c.Admit(t.Context(), ledgertest.Open(t, "operator")); status.Code(err) != c.want || did != c.did {
			t.Errorf("%s: %v, and it did %q", name, err, did)
		}
	}
}
