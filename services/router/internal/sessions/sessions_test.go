package sessions

import (
	"fmt"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/services/router/internal/txn/txntest"
)

func TestOnePersonsManySessionsEndOnlyTheirOwnOldest(t *testing.T) {
	s := Store{Ledger: txntest.Env(t, "").Ledger}
	begin := func(id, person string) {
		if _, err := s.CreateSession(t.Context(), &pb.CreateSessionRequest{Id: id, Person: person}); err != nil {
			t.Fatal(err)
		}
	}
	begin("other", "second")
	for i := range maxSessions + 1 {
		begin(fmt.Sprint(i), "first")
	}
	for id, want := range map[string]codes.Code{"other": codes.OK, "0": codes.NotFound, "1": codes.OK} {
		if _, err := s.GetSession(t.Context(), &pb.GetSessionRequest{Id: id}); status.Code(err) != want {
			t.Errorf("session %s: %v", id, err)
		}
	}
}
