package bundle

import (
	"bytes"
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protojson"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/text"
)

// The limits of one receipt.
const (
	MaxReceipt = 512 << 10
	MaxRuns    = 200
)

// receiptFile is a receipt as it travels.
type receiptFile struct {
	Receipt json.RawMessage   `json:"receipt"`
	Key     ed25519.PublicKey `json:"key"`
	// Invited proves that the holder of the invitation has made the key.
	Invited   []byte `json:"invited"`
	Signature []byte `json:"signature"`
}

// signedText leaves out white space, which an editor or a mail may have changed.
func (f receiptFile) signedText() []byte {
	signed := bytes.NewBufferString("fleetlane-receipt/v1;")
	_ = json.Compact(signed, f.Receipt) // It has been parsed, or written, as JSON.
	return signed.Bytes()
}

func proof(key ed25519.PublicKey, invitationHash []byte) []byte {
	mac := hmac.New(sha256.New, invitationHash)
	mac.Write(key)
	return mac.Sum(nil)
}

// SignReceipt returns a receipt's file, which is JSON that a person can read.
func SignReceipt(receipt *pb.Receipt, key ed25519.PrivateKey, invitationHash []byte) ([]byte, error) {
	content, err := protojson.Marshal(receipt)
	if err != nil {
		return nil, err
	}
	public := key.Public().(ed25519.PublicKey)
	f := receiptFile{Receipt: content, Key: public, Invited: proof(public, invitationHash)}
	f.Signature = ed25519.Sign(key, f.signedText())
	var file bytes.Buffer
	encoder := json.NewEncoder(&file)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false) // That would change what is signed.
	if err := encoder.Encode(f); err != nil {
		return nil, err
	}
	if file.Len() > MaxReceipt {
		return nil, fmt.Errorf("the receipt would have more than %d KiB", MaxReceipt>>10)
	}
	return file.Bytes(), nil
}

// Signed is a receipt whose signature holds. Whose key that is remains to be seen.
type Signed struct {
	*pb.Receipt
	Key     ed25519.PublicKey
	invited []byte
}

// ReadReceipt verifies a file against the key that it names.
func ReadReceipt(file []byte) (Signed, error) {
	if len(file) > MaxReceipt {
		return Signed{}, fmt.Errorf("a receipt has at most %d KiB", MaxReceipt>>10)
	}
	var f receiptFile
	if json.NewDecoder(text.Decode(bytes.NewReader(file))).Decode(&f) != nil || len(f.Key) != ed25519.PublicKeySize {
		return Signed{}, errors.New("this is not a whole receipt")
	}
	if !ed25519.Verify(f.Key, f.signedText(), f.Signature) {
		return Signed{}, errors.New("the receipt has been changed since its site signed it")
	}
	receipt := &pb.Receipt{}
	err := protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(f.Receipt, receipt)
	if err != nil || !receipt.CreateTime.IsValid() || len(receipt.Runs) > MaxRuns {
		return Signed{}, errors.New("the receipt is malformed")
	}
	return Signed{Receipt: receipt, Key: f.Key, invited: f.Invited}, nil
}

// WasInvited reports whether its signer has had the invitation.
func (s Signed) WasInvited(invitationHash []byte) bool {
	return len(invitationHash) > 0 && hmac.Equal(s.invited, proof(s.Key, invitationHash))
}
