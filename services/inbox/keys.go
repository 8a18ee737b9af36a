package inbox

import (
	"context"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/config/keyring"
	"github.com/fleetlane/fleetlane/internal/mesh"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/paging"
)

// Both are keyed by fingerprint. They are here, and not in the key directory, because that may be read-only.
const (
	// ends holds when a value stops being accepted.
	ends ledger.Table[*timestamppb.Timestamp] = "key-ends"
	// uses holds when it last signed a delivery.
	uses ledger.Table[*timestamppb.Timestamp] = "key-uses"
)

// overlap is how long an old value outlasts the first use of the new: as long as a sender waits for an answer.
const overlap = 30 * time.Second

func (s *Service) ended(tx *ledger.Tx, fingerprint string) bool {
	end := ends.Get(tx, fingerprint)
	return end != nil && !s.cfg.Clock().Before(end.AsTime())
}

// checkCurrent refuses a value that was revoked, or that its key has finished rotating away from.
func (s *Service) checkCurrent(tx *ledger.Tx, signer *pb.Signer) error {
	if signer != nil && s.ended(tx, signer.Fingerprint) {
		return status.Errorf(codes.Unauthenticated, "the value %s of keys/%s has been revoked or replaced",
			signer.Fingerprint, signer.Key)
	}
	return nil
}

// noteUse ends a rotation when an install first uses its new value. A shared
// secret has many holders, so only a person can end that one's.
func (s *Service) noteUse(tx *ledger.Tx, signer *pb.Signer) {
	last := uses.Get(tx, signer.Fingerprint)
	if last != nil && s.cfg.Clock().Sub(last.AsTime()) < time.Minute {
		return
	}
	uses.Put(tx, signer.Fingerprint, timestamppb.New(s.cfg.Clock()))
	previous, _ := s.cfg.Keys.Previous(signer.Key) // A later use tries again.
	old := previous.Fingerprint()
	if signer.Deployment != "" && old != "" && old != signer.Fingerprint && ends.Get(tx, old) == nil {
		ends.Put(tx, old, timestamppb.New(s.cfg.Clock().Add(overlap)))
		tx.Audit(&pb.AuditEntry{
			Event:      "key.rotated",
			Deployment: signer.Deployment,
			Details:    map[string]string{"key": signer.Key, "from": old, "to": signer.Fingerprint},
		})
	}
}

// ListKeys implements [pb.InboxServiceServer].
func (s *Service) ListKeys(ctx context.Context, request *pb.ListKeysRequest) (*pb.ListKeysResponse, error) {
	page, err := paging.Of(request)
	if err != nil {
		return nil, err
	}
	values, err := s.cfg.Keys.All(ctx)
	if err != nil {
		return nil, err
	}
	keys := s.cfg.Fleet.Get().DescribeKeys(values)
	rows := func(yield func(string, *pb.Key) bool) {
		for _, key := range keys {
			if key.Name > page.After &&
				(request.Deployment == "" || slices.Contains(key.ClaimedBy, request.Deployment)) &&
				!yield(key.Name, key) {
				return
			}
		}
	}
	response := &pb.ListKeysResponse{Writable: s.cfg.Keys.Writable()}
	return response, s.cfg.Ledger.View(ctx, func(tx *ledger.Tx) error {
		response.Keys, response.NextPageToken = paging.Fill(page, rows, func(key *pb.Key) *pb.Key {
			key.LastUseTime = uses.Get(tx, key.Fingerprint)
			key.Revoked = s.ended(tx, key.Fingerprint)
			if s.ended(tx, key.PreviousFingerprint) {
				key.PreviousFingerprint = ""
			}
			return key
		})
		return nil
	})
}

// GenerateKey implements [pb.InboxServiceServer].
func (s *Service) GenerateKey(ctx context.Context, request *pb.GenerateKeyRequest) (*pb.GenerateKeyResponse, error) {
	if err := keyring.CheckName(request.Name); err != nil {
		return nil, status.Errorf(codes.InvalidArgument, "name %v", err)
	}
	key := &pb.Key{Name: request.Name}
	err := s.cfg.Keys.Edit(ctx, func(keys keyring.Keys) error {
		err := keys.Generate(key.Name)
		key.Fingerprint = keys[key.Name].Fingerprint()
		return err
	})
	if err != nil {
		return nil, status.Error(codes.FailedPrecondition, err.Error())
	}
	return &pb.GenerateKeyResponse{Key: key}, s.cfg.Ledger.Update(ctx, func(tx *ledger.Tx) error {
		tx.Audit(&pb.AuditEntry{
			Event:   "key.generated",
			Actor:   mesh.Caller(ctx).Name,
			Details: map[string]string{"key": key.Name, "fingerprint": key.Fingerprint},
		})
		return nil
	})
}

// RevokeKey implements [pb.InboxServiceServer].
func (s *Service) RevokeKey(ctx context.Context, request *pb.RevokeKeyRequest) (*pb.RevokeKeyResponse, error) {
	if err := keyring.CheckFingerprint(request.Fingerprint); err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	return &pb.RevokeKeyResponse{}, s.cfg.Ledger.Update(ctx, func(tx *ledger.Tx) error {
		ends.Put(tx, request.Fingerprint, &timestamppb.Timestamp{}) // No clock is behind 1970.
		tx.Audit(&pb.AuditEntry{
			Event:   "key.revoked",
			Actor:   mesh.Caller(ctx).Name,
			Details: map[string]string{"fingerprint": request.Fingerprint},
		})
		return nil
	})
}
