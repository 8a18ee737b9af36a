package cosign

import (
	"crypto/ed25519"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/sigstore/sigstore/pkg/signature"
	"github.com/sigstore/sigstore/pkg/signature/dsse"
	"github.com/tidwall/gjson"
)

func TestWhichBundlesSignAnImage(t *testing.T) {
	own := newKey(t)
	ours := strings.Repeat("a", 64)
	other := strings.Repeat("b", 64)
	signs := statementOf(signPredicate, "sha256", ours)
	genuine := envelope(t, own, statementType, signs)
	// This has the key's signature for another image, and a payload that names ours.
	forOther := envelope(t, own, statementType, statementOf(signPredicate, "sha256", other))
	forged := fmt.Sprintf(`"payload":%q`, base64.StdEncoding.EncodeToString([]byte(signs)))
	signed := `"payload":` + gjson.Get(forOther, "payload").Raw
	two := "[{}," + gjson.Get(genuine, "signatures.0").Raw + "]"
	endingIn := func(member string) string { return strings.TrimSuffix(genuine, "}") + "," + member + "}" }

	for _, c := range []struct {
		name, envelope string
		want           bool
	}{
		{"a signature", genuine, true},
		{"of several images", envelope(t, own, statementType, statementOf(signPredicate, "sha256", other, ours)), true},
		{"by another key", envelope(t, newKey(t), statementType, signs), false},
		{"of another image", forOther, false},
		{"of no image", envelope(t, own, statementType, statementOf(signPredicate, "sha256")), false},
		{"under another algorithm", envelope(t, own, statementType, statementOf(signPredicate, "sha3_256", ours)), false},
		{"an attestation", envelope(t, own, statementType, statementOf("https://spdx.dev/Document", "sha256", ours)), false},
		{"another type of payload", envelope(t, own, "application/json", signs), false},
		{"a payload that is not JSON", envelope(t, own, statementType, signs+"}"), false},
		{"a replaced payload", strings.Replace(forOther, signed, forged, 1), false},
		{"a second payload before", strings.Replace(forOther, signed, forged+","+signed, 1), false},
		{"a second payload after", strings.Replace(forOther, signed, signed+","+forged, 1), false},
		{"without signatures", fmt.Sprintf(`{"payloadType":%q,%s,"signatures":[]}`, statementType, forged), false},
		{"two signatures", strings.Replace(genuine, `"signatures":[`, `"signatures":[{},`, 1), false},
		{"two in a second list", endingIn(`"signatures":` + two), false},
		{"two under another letter case", endingIn(`"Signatures":` + two), false},
		{"no envelope", "null", false},
	} {
		bundle := `{"mediaType": "application/vnd.dev.sigstore.bundle.v0.3+json", ` +
			`"verificationMaterial": {"publicKey": {"hint": "a"}}, "dsseEnvelope": ` + c.envelope + `}`
		if got := (layer{content: []byte(bundle)}).bundleSigns(own, "sha256:"+ours); got != c.want {
			t.Errorf("%s: it is valid: %t", c.name, got)
		}
	}
}

func FuzzBundle(f *testing.F) {
	key, err := signature.LoadED25519SignerVerifier(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))
	if err != nil {
		f.Fatal(err)
	}
	f.Add(`{"dsseEnvelope": ` + envelope(f, key, statementType, statementOf(signPredicate, "sha256", "a")) + `}`)
	f.Add(`{"dsseEnvelope": ` + envelope(f, key, statementType, statementOf("a scan", "sha256", "b")) + `}`)
	f.Fuzz(func(t *testing.T, bundle string) {
		if (layer{content: []byte(bundle)}).bundleSigns(key, "sha256:b") {
			t.Error("it passes for an image that the key has never signed")
		}
	})
}

func newKey(t *testing.T) signature.SignerVerifier {
	key, _, err := signature.NewDefaultECDSASignerVerifier()
	if err != nil {
		t.Fatal(err)
	}
	return key
}

func statementOf(predicateType, algorithm string, digests ...string) string {
	var subjects []string
	for _, digest := range digests {
		subjects = append(subjects, fmt.Sprintf(`{"digest": {%q: %q}}`, algorithm, digest))
	}
	return fmt.Sprintf(
		`{"_type": "https://in-toto.io/Statement/v1", "subject": [%s], "predicateType": %q, "predicate": {}}`,
		strings.Join(subjects, ","),
		predicateType,
	)
}

func envelope(t testing.TB, key signature.Signer, payloadType, payload string) string {
	signed, err := dsse.WrapSigner(key, payloadType).SignMessage(strings.NewReader(payload))
	if err != nil {
		t.Fatal(err)
	}
	return string(signed)
}
