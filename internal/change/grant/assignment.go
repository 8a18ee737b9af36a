package grant

import (
	"crypto/ed25519"
	"crypto/sha256"
	"errors"
	"fmt"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
)

// Each signed text below has a prefix of its own, so that no signature passes for another kind.

func recordText(g *pb.Grant) []byte {
	return fmt.Appendf(nil, "fleetlane-grant-record/v1;%x;%q", g.GetSignature(), g.GetRecordHash())
}

func contentsText(g *pb.Grant, digest string) []byte {
	return fmt.Appendf(nil, "fleetlane-grant-contents/v1;%x;%q", g.GetSignature(), digest)
}

func endorsementText(next []byte) []byte {
	return fmt.Appendf(nil, "fleetlane-next-grant-key/v1;%x", next)
}

func assignmentText(a *pb.Assignment) []byte {
	text := fmt.Appendf(
		nil,
		"fleetlane-assignment/v1;%q;%d;%d",
		a.Operator,
		a.IssueTime.GetSeconds(),
		a.IssueTime.GetNanos(),
	)
	for _, record := range a.Records {
		text = fmt.Appendf(text, ";%x", sha256.Sum256(record))
	}
	return text
}

// BindRecord has a signed grant hold only under the record with this hash.
func BindRecord(g *pb.Grant, hash string, key ed25519.PrivateKey) {
	g.RecordHash = hash
	g.RecordSignature = ed25519.Sign(key, recordText(g))
}

// CheckRecord says why the grant's record hash is not the word of the key.
func CheckRecord(g *pb.Grant, key ed25519.PublicKey) error {
	if !ed25519.Verify(key, recordText(g), g.GetRecordSignature()) {
		return errors.New("the grant does not bind a record")
	}
	return nil
}

// BindContents has a signed grant hold only in a bundle whose index has this digest.
func BindContents(g *pb.Grant, digest string, key ed25519.PrivateKey) {
	g.ContentsSignature = ed25519.Sign(key, contentsText(g, digest))
}

// CheckContents says why a grant does not belong in a bundle whose index has this digest.
func CheckContents(g *pb.Grant, digest string, key ed25519.PublicKey) error {
	if !ed25519.Verify(key, contentsText(g, digest), g.GetContentsSignature()) {
		return errors.New("its artifacts are not those that were handed over")
	}
	return nil
}

// SignAssignment adds the key, the way to it from earlier ones, and its signature.
func (f PrivateKeyFile) SignAssignment(a *pb.Assignment) error {
	key, endorsements, err := f.readAll()
	if err != nil {
		return err
	}
	a.Key = public(key)
	a.Endorsements = endorsements
	a.Signature = ed25519.Sign(key, assignmentText(a))
	return nil
}

// VerifyAssignment returns the key that signed it, which must be the trusted one or follow from that.
func VerifyAssignment(a *pb.Assignment, trusted ed25519.PublicKey) (ed25519.PublicKey, error) {
	for _, e := range a.GetEndorsements() {
		if len(e.NextKey) == ed25519.PublicKeySize && ed25519.Verify(trusted, endorsementText(e.NextKey), e.Signature) {
			trusted = e.NextKey
		}
	}
	if a == nil || !ed25519.Verify(trusted, assignmentText(a), a.Signature) {
		return nil, errors.New("the records are not signed with the grant key that this operator trusts, " +
			"nor with one that `fleetlane key grant activate` made its successor; invite the operator again")
	}
	return trusted, nil
}
