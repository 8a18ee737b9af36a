package cosign

import (
	"bytes"
	"encoding/base64"
	"encoding/json"

	"github.com/sigstore/sigstore/pkg/signature"
	"github.com/sigstore/sigstore/pkg/signature/dsse"
	"github.com/tidwall/gjson"
)

const (
	statementType = "application/vnd.in-toto+json"
	// signPredicate tells a signature from an attestation by the same key, such as a scan's report.
	signPredicate = "https://sigstore.dev/cosign/sign/v1"
)

// layer may be a signature. Anyone who can push may have written it.
type layer struct {
	annotations map[string]string
	content     []byte
}

// payloadSigns reads the layer as a payload with its signature in an annotation.
func (l layer) payloadSigns(verifier signature.Verifier, digest string) bool {
	signed, err := base64.StdEncoding.DecodeString(l.annotations["dev.cosignproject.cosign/signature"])
	if err != nil || verifier.VerifySignature(bytes.NewReader(signed), bytes.NewReader(l.content)) != nil {
		return false
	}
	return gjson.GetBytes(l.content, "critical.image.docker-manifest-digest").Str == digest
}

// bundleSigns reads the layer as a Sigstore bundle. Only its envelope counts: the
// rest is for certificates and transparency logs.
func (l layer) bundleSigns(verifier signature.Verifier, digest string) bool {
	envelope := []byte(gjson.GetBytes(l.content, "dsseEnvelope").Raw)
	if !hasOneSignature(envelope) {
		return false
	}
	var payload []byte
	verifier = dsse.WrapVerifier(
		verifier,
		dsse.WithExpectedPayloadType(statementType),
		dsse.WithDecodedPayload(&payload),
	)
	if verifier.VerifySignature(bytes.NewReader(envelope), nil) != nil {
		return false
	}
	var signed statement
	return json.Unmarshal(payload, &signed) == nil && signed.PredicateType == signPredicate && signed.isAbout(digest)
}

// hasOneSignature holds for every true bundle. The payload is hashed anew for each signature, so
// thousands would take minutes. It counts with the verifier's own parser, so that both see the same list.
func hasOneSignature(envelope []byte) bool {
	var counted struct {
		Signatures []struct{} `json:"signatures"`
	}
	return json.Unmarshal(envelope, &counted) == nil && len(counted.Signatures) == 1
}

// statement is the part of an in-toto statement that says what is signed.
type statement struct {
	PredicateType string `json:"predicateType"`
	Subjects      []struct {
		// Digests are by algorithm.
		Digests map[string]string `json:"digest"`
	} `json:"subject"`
}

func (s statement) isAbout(digest string) bool {
	for _, subject := range s.Subjects {
		for algorithm, encoded := range subject.Digests {
			if algorithm+":"+encoded == digest {
				return true
			}
		}
	}
	return false
}
