package remotes

import (
	"errors"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/internal/tunnel"
	"github.com/fleetlane/fleetlane/services/router/internal/txn/txntest"
)

func TestWhoIsAdmitted(t *testing.T) {
	for name, c := range map[string]struct {
		key, secret string
		restored    bool
		want        error
	}{
		"its key":                       {key: "known"},
		"another key":                   {key: "new", want: errStranger},
		"an invitation":                 {key: "new", secret: "invited"},
		"its key, after a restore":      {key: "known", restored: true, want: errNotReadmitted},
		"another key, after a restore":  {key: "new", restored: true, want: errStranger},
		"an invitation from the backup": {key: "new", secret: "invited", restored: true, want: errStranger},
	} {
		env := txntest.Env(t, "")
		err := env.Ledger.Update(t.Context(), func(tx *ledger.Tx) error {
			expiry := timestamppb.New(time.Now().Add(time.Hour))
			o := &pb.RemoteOperator{Name: "operator-far", Key: "known", InvitationExpireTime: expiry}
			table.Put(tx, o.Name, &stored.RemoteOperator{Operator: o, InvitationHash: hashText("invited")})
			if c.restored {
				Recover(tx)
			}
			return nil
		})
		if err == nil {
			err = New(Config{Env: env}).admit(t.Context(), tunnel.Hello{Name: "operator-far", Secret: c.secret}, c.key)
		}
		if !errors.Is(err, c.want) {
			t.Errorf("%s: %v", name, err)
		}
	}
}
