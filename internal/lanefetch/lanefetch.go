// Package lanefetch is how an install that can only dial out gets its lane's envelopes.
//
// It posts a signed [Call] to the gateway, which answers with the next envelope, or with 204 after a
// while. The next call carries the answer to that envelope. Envelopes and answers are those of the lane itself.
package lanefetch

import (
	"time"

	"github.com/fleetlane/fleetlane/wire"
)

const (
	// Path is followed by the install's id.
	Path = "/connect/lane/"
	// TicketHeader names the attempt that an envelope belongs to.
	TicketHeader = "Fleetlane-Ticket"
	// MaxBody bounds a call.
	MaxBody = 16 << 10
	// Wait is how long a call is held, which is within the timeouts of proxies.
	Wait = 25 * time.Second
	// MaxSkew bounds how old a call may be, by the control plane's clock.
	MaxSkew = 5 * time.Minute
)

// Call asks for the next envelope.
type Call struct {
	Time time.Time `json:"time"`
	// Nonce keeps a call from being used twice.
	Nonce  string  `json:"nonce"`
	Answer *Answer `json:"answer,omitempty"`
}

// Answer is what the install would have answered over HTTP.
type Answer struct {
	Ticket    string `json:"ticket"`
	Status    int    `json:"status"`
	Body      []byte `json:"body"`
	Signature string `json:"signature"`
}

// signedText keeps the signature of a call from passing for that of an envelope, a report or another install's call.
func signedText(deployment string, body []byte) []byte {
	return append([]byte("fleetlane-lane-fetch/v1 "+deployment+"\n"), body...)
}

// Sign returns the signature of a call.
func Sign(key, deployment string, body []byte) string {
	return wire.Sign(key, signedText(deployment, body))
}

// Verify reports whether the key signed the call.
func Verify(key, deployment string, body []byte, signature string) bool {
	return wire.Verify(key, signedText(deployment, body), signature)
}
