// Package grant keeps the approver's Ed25519 keys in files, and carries grants
// between the API and the wire format.
//
// Only the approver holds the private key. Executors hold a list of public
// keys, so that the next key can be trusted before it is used.
package grant

import (
	"bytes"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/google/renameio/v2"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/wire"
)

// PrivateKeyFile is the path of the approver's key, in PKCS #8 PEM. It is read at each use.
type PrivateKeyFile string

// PublicKeysFile is the path of the trusted keys, in PEM. It is read at each use.
type PublicKeysFile string

// Read returns the key.
func (f PrivateKeyFile) Read() (ed25519.PrivateKey, error) {
	key, _, err := f.readAll()
	return key, err
}

// endorsementBlock is the type of the PEM blocks after the key. Each holds a public key and its predecessor's signature.
const endorsementBlock = "FLEETLANE KEY ENDORSEMENT"

func (f PrivateKeyFile) readAll() (key ed25519.PrivateKey, endorsements []*pb.KeyEndorsement, err error) {
	data, err := os.ReadFile(string(f))
	if err != nil {
		return nil, nil, fmt.Errorf("reading the grant key: %w", err)
	}
	first, rest := pem.Decode(data)
	if first != nil {
		key = parsePrivateKey(first.Bytes)
	}
	if key == nil {
		return nil, nil, fmt.Errorf("%s is not an Ed25519 private key in PEM", f)
	}
	for block, rest := pem.Decode(rest); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == endorsementBlock && len(block.Bytes) > ed25519.PublicKeySize {
			endorsements = append(endorsements, &pb.KeyEndorsement{
				NextKey:   block.Bytes[:ed25519.PublicKeySize],
				Signature: block.Bytes[ed25519.PublicKeySize:],
			})
		}
	}
	return key, endorsements, nil
}

type parsedKey struct {
	der []byte
	key ed25519.PrivateKey
}

// lastParsed serves a wave's many grants. Parsing a key, and preparing it for its first signature, each cost as much as signing.
var lastParsed atomic.Pointer[parsedKey]

// parsePrivateKey returns nil for anything but an Ed25519 key.
func parsePrivateKey(der []byte) ed25519.PrivateKey {
	if last := lastParsed.Load(); last != nil && bytes.Equal(last.der, der) {
		return last.key
	}
	parsed, _ := x509.ParsePKCS8PrivateKey(der)
	key, _ := parsed.(ed25519.PrivateKey)
	lastParsed.Store(&parsedKey{der, key})
	return key
}

// Read returns the keys.
func (f PublicKeysFile) Read() ([]ed25519.PublicKey, error) {
	data, err := os.ReadFile(string(f))
	if err != nil {
		return nil, fmt.Errorf("reading the approver's public keys: %w", err)
	}
	keys, err := ParsePublicKeys(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f, err)
	}
	return keys, nil
}

// ParsePublicKeys reads one or more Ed25519 public keys in PEM.
func ParsePublicKeys(data []byte) (keys []ed25519.PublicKey, err error) {
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		parsed, _ := x509.ParsePKIXPublicKey(block.Bytes)
		key, ok := parsed.(ed25519.PublicKey)
		if !ok {
			return nil, errors.New("holds something other than an Ed25519 public key")
		}
		keys = append(keys, key)
	}
	if len(keys) == 0 {
		return nil, errors.New("holds no public key in PEM")
	}
	return keys, nil
}

// Ensure creates whichever of the two files is missing.
func Ensure(private PrivateKeyFile, trusted PublicKeysFile) error {
	key, fresh, err := private.ensure()
	if err != nil {
		return err
	}
	if _, err := trusted.Read(); !fresh && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return trusted.write(public(key))
}

func (f PrivateKeyFile) ensure() (key ed25519.PrivateKey, fresh bool, err error) {
	key, err = f.Read()
	if !errors.Is(err, fs.ErrNotExist) {
		return key, false, err
	}
	_, key, _ = ed25519.GenerateKey(nil) // The system's source of randomness does not fail.
	return key, true, f.write(key)
}

func (f PrivateKeyFile) write(key ed25519.PrivateKey, endorsements ...*pb.KeyEndorsement) error {
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return err
	}
	data := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})
	for _, e := range endorsements {
		data = append(
			data,
			pem.EncodeToMemory(&pem.Block{Type: endorsementBlock, Bytes: slices.Concat(e.NextKey, e.Signature)})...)
	}
	return renameio.WriteFile(string(f), data, 0o600)
}

func (f PublicKeysFile) write(keys ...ed25519.PublicKey) error {
	var data []byte
	for _, key := range keys {
		der, err := x509.MarshalPKIXPublicKey(key)
		if err != nil {
			return err
		}
		data = append(data, pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der})...)
	}
	return renameio.WriteFile(string(f), data, 0o644)
}

// Verify says why g does not allow the work to start at the time now.
func (f PublicKeysFile) Verify(g *pb.Grant, work *pb.Work, now time.Time) error {
	keys, err := f.Read()
	if err != nil {
		return retry.Transient(err) // The file may be being replaced.
	}
	return Verify(g, keys, work, now)
}

// Verify is like [PublicKeysFile.Verify], for keys at hand.
func Verify(g *pb.Grant, keys []ed25519.PublicKey, work *pb.Work, now time.Time) error {
	if err := Wire(g).Verify(keys, work.GetDeployment(), now); err != nil {
		return err
	}
	if g.GetActionId() != work.GetActionId() {
		return fmt.Errorf("the grant is for action %s, not for this one", g.GetActionId())
	}
	return nil
}

// Wire returns g as the lane carries it.
func Wire(g *pb.Grant) wire.Grant {
	return wire.Grant{
		ActionID:   g.GetActionId(),
		Deployment: g.GetDeployment(),
		PlanDigest: g.GetPlanDigest(),
		Approvers:  g.GetApprovers(),
		KeyID:      g.GetKeyId(),
		Expires:    g.GetExpireTime().GetSeconds(),
		Signature:  g.GetSignature(),
	}
}

// Proto returns g as the API carries it.
func Proto(g wire.Grant) *pb.Grant {
	return &pb.Grant{
		ActionId: g.ActionID, Deployment: g.Deployment, PlanDigest: g.PlanDigest, Approvers: g.Approvers,
		KeyId: g.KeyID, ExpireTime: timestamppb.New(time.Unix(g.Expires, 0)), Signature: g.Signature,
	}
}

// Sign gives g its key id and signature.
func Sign(g *pb.Grant, key ed25519.PrivateKey) {
	signed := Wire(g).Signed(key)
	g.KeyId = signed.KeyID
	g.Signature = signed.Signature
}

// KeyID returns the id that the key's grants carry.
func KeyID(key ed25519.PrivateKey) string { return wire.GrantKeyID(public(key)) }

// Life is how long a grant holds. It covers the hop to the executor, and clocks that differ a little.
const Life = 5 * time.Minute

// CheckAfter refuses a grant from before a restore, which the executor no longer knows to be spent.
func CheckAfter(g *pb.Grant, restored time.Time) error {
	if g.GetExpireTime().AsTime().Add(-Life).Before(restored) {
		return errors.New("the grant is from before the ledger was restored; ask again")
	}
	return nil
}

// Outlast returns how long an executor keeps a run when actions are kept for keep:
// at least until its grant has expired, since the run is what marks that as spent.
func Outlast(keep time.Duration) time.Duration {
	if keep == 0 {
		return 0
	}
	return max(keep, 3*Life)
}
