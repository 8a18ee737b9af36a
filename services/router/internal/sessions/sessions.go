// Package sessions keeps the console's sessions. Each is sealed with a key that only its cookie yields.
package sessions

import (
	"bytes"
	"context"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
)

const (
	// table is keyed by id.
	table ledger.Table[*stored.Session] = "sessions"

	sessionLife = 12 * time.Hour
	// maxSessions is for each person.
	maxSessions    = 50
	maxSessionSize = 64 << 10
	// renewalLease outlasts a gateway's patience with a sign-in provider.
	renewalLease = 45 * time.Second
)

var errSessionEnded = status.Error(codes.NotFound, "the session has ended; sign in again")

// Store keeps the console's sessions in the router's ledger.
type Store struct {
	pb.UnimplementedSessionServiceServer
	Ledger *ledger.Ledger
}

// CreateSession implements [pb.SessionServiceServer].
func (s Store) CreateSession(
	ctx context.Context,
	request *pb.CreateSessionRequest,
) (*pb.CreateSessionResponse, error) {
	if request.Id == "" || len(request.Id) > 64 || len(request.Sealed) > maxSessionSize {
		return nil, status.Errorf(codes.InvalidArgument,
			"a session needs an id, and holds at most %d bytes; have the provider send fewer groups", maxSessionSize)
	}
	return &pb.CreateSessionResponse{}, s.Ledger.Update(ctx, func(tx *ledger.Tx) error {
		makeRoomForSession(tx, request.Person)
		table.Put(tx, request.Id, &stored.Session{
			Person:     request.Person,
			Sealed:     request.Sealed,
			ExpireTime: timestamppb.New(time.Now().Add(sessionLife)),
		})
		return nil
	})
}

// makeRoomForSession deletes all that have expired, and the person's oldest if they have too many.
func makeRoomForSession(tx *ledger.Tx, person string) {
	var own []string
	expiry := map[string]time.Time{}
	for id, session := range table.Scan(tx, ledger.Range{}) {
		if expired(session) {
			table.Delete(tx, id)
		} else if session.Person == person {
			own = append(own, id)
			expiry[id] = session.ExpireTime.AsTime()
		}
	}
	if len(own) >= maxSessions {
		table.Delete(tx, slices.MinFunc(own, func(a, b string) int { return expiry[a].Compare(expiry[b]) }))
	}
}

func expired(session *stored.Session) bool {
	return session.GetExpireTime().AsTime().Before(time.Now())
}

// GetSession implements [pb.SessionServiceServer].
func (s Store) GetSession(ctx context.Context, request *pb.GetSessionRequest) (*pb.GetSessionResponse, error) {
	transact := s.Ledger.View
	if len(request.Renew) > 0 {
		transact = s.Ledger.Update
	}
	response := &pb.GetSessionResponse{}
	return response, transact(ctx, func(tx *ledger.Tx) error {
		session := table.Get(tx, request.Id)
		if expired(session) {
			return errSessionEnded
		}
		leased := session.LeaseTime.AsTime().After(time.Now())
		response.Sealed = session.Sealed
		response.MayRenew = !leased && len(request.Renew) > 0 && bytes.Equal(request.Renew, session.Sealed)
		if response.MayRenew {
			session.LeaseTime = timestamppb.New(time.Now().Add(renewalLease))
			table.Put(tx, request.Id, session)
		}
		return nil
	})
}

// UpdateSession implements [pb.SessionServiceServer].
func (s Store) UpdateSession(
	ctx context.Context,
	request *pb.UpdateSessionRequest,
) (*pb.UpdateSessionResponse, error) {
	return &pb.UpdateSessionResponse{}, s.Ledger.Update(ctx, func(tx *ledger.Tx) error {
		session := table.Get(tx, request.Id)
		if expired(session) || len(request.Sealed) > maxSessionSize {
			return errSessionEnded
		}
		session.Sealed = request.Sealed
		session.LeaseTime = nil
		table.Put(tx, request.Id, session)
		return nil
	})
}

// DeleteSession implements [pb.SessionServiceServer].
func (s Store) DeleteSession(
	ctx context.Context,
	request *pb.DeleteSessionRequest,
) (*pb.DeleteSessionResponse, error) {
	response := &pb.DeleteSessionResponse{}
	return response, s.Ledger.Update(ctx, func(tx *ledger.Tx) error {
		session := table.Get(tx, request.Id)
		response.Sealed = session.GetSealed()
		response.Person = session.GetPerson()
		table.Delete(tx, request.Id)
		return nil
	})
}

// Recover ends all sessions in a restored ledger, since their people may have signed out since.
func Recover(tx *ledger.Tx) { table.Clear(tx, ledger.Range{}) }
