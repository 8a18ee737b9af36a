package tunnel

import (
	"crypto/ed25519"
	"encoding/base64"
	"encoding/json"
	"errors"
	"strings"
)

// prefix lets secret scanners find a leaked invitation.
const prefix = "fli_"

// Invitation lets one operator join, and tells it whom it is joining.
type Invitation struct {
	Name   string `json:"name"`
	Secret string `json:"secret"`
	// TrustDomain and Authorities, which are in DER, identify the router.
	TrustDomain string   `json:"trustDomain"`
	Authorities [][]byte `json:"authorities"`
	// GrantKey is the approver's.
	GrantKey ed25519.PublicKey `json:"grantKey"`
	// Offline is true for a site that only files reach.
	Offline bool `json:"offline,omitempty"`
}

// Encode returns the invitation as one word.
func (i Invitation) Encode() string {
	encoded, _ := json.Marshal(i) //nolint:gosec // The secret is what it is for.
	return prefix + base64.RawURLEncoding.EncodeToString(encoded)
}

// ParseInvitation takes no notice of white space, which a mail or a terminal may have added.
func ParseInvitation(text string) (i Invitation, err error) {
	encoded, ok := strings.CutPrefix(strings.Join(strings.Fields(text), ""), prefix)
	data, err := base64.RawURLEncoding.DecodeString(encoded)
	if !ok || err != nil || json.Unmarshal(data, &i) != nil || len(i.GrantKey) != ed25519.PublicKeySize ||
		i.Secret == "" {
		return i, errors.New("this is not a whole invitation; copy all that `fleetlane operator invite` printed")
	}
	return i, nil
}
