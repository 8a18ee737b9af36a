package console

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/web/signin"
)

const (
	sessionCookie = "session"
	sessionLife   = 12 * time.Hour
)

var errSignedOut = status.Error(codes.Unauthenticated, "the session has ended; sign in again")

// ticket is the random value of the session cookie. The session's id and its key are derived from it,
// so that a copy of the router's ledger yields no token.
type ticket string

func (t ticket) id() string { return fmt.Sprintf("%x", sha256.Sum256([]byte("id "+t))) }

func (t ticket) cipher() cipher.AEAD {
	key := sha256.Sum256([]byte("key " + t))
	block, _ := aes.NewCipher(key[:])              // The size is right.
	aead, _ := cipher.NewGCMWithRandomNonce(block) // The block is AES.
	return aead
}

func (t ticket) seal(s signin.Session) []byte {
	plain, _ := json.Marshal(s) // It is text and a time.
	return t.cipher().Seal(nil, nil, plain, nil)
}

func (t ticket) open(sealed []byte) (s signin.Session, err error) {
	plain, err := t.cipher().Open(nil, nil, sealed, nil)
	if err != nil || json.Unmarshal(plain, &s) != nil {
		return s, errSignedOut
	}
	return s, nil
}

// beginSession first ends the session that the browser has, which no sign-out could reach afterwards.
func (c *console) beginSession(w http.ResponseWriter, r *http.Request, person string, s signin.Session) error {
	if err := c.dropSession(r, person); err != nil {
		return err
	}
	t := ticket(rand.Text())
	_, err := c.Sessions.CreateSession(
		r.Context(),
		&pb.CreateSessionRequest{Id: t.id(), Person: person, Sealed: t.seal(s)},
	)
	if err == nil {
		c.keep(w, r, sessionCookie, string(t), sessionLife)
	}
	return err
}

func (c *console) endSession(w http.ResponseWriter, r *http.Request) error {
	err := c.dropSession(r, "")
	if err == nil {
		c.keep(w, r, sessionCookie, "", -time.Second)
	}
	return err
}

// dropSession ends the browser's session for every copy of the cookie, and has the provider forget its refresh
// token. It spares the token of a person who is signing in again, since some providers revoke all of theirs with it.
func (c *console) dropSession(r *http.Request, successor string) error {
	t := ticket(c.recall(r, sessionCookie))
	if t == "" {
		return nil
	}
	ended, err := c.Sessions.DeleteSession(r.Context(), &pb.DeleteSessionRequest{Id: t.id()})
	if err != nil {
		return err
	}
	if s, err := t.open(ended.Sealed); err == nil && (successor == "" || ended.Person != successor) {
		c.revoke(r, s)
	}
	return nil
}

func (c *console) revoke(r *http.Request, s signin.Session) {
	flow, err := c.flow(r)
	if err == nil {
		err = flow.Revoke(r.Context(), s)
	}
	if err != nil && s.Refresh != "" {
		slog.Warn("a session has ended, but its refresh token was not revoked", "error", err)
	}
}

// token returns the person's bearer token. It waits for the provider only if the token has expired.
func (c *console) token(r *http.Request) (string, error) {
	t := ticket(c.recall(r, sessionCookie))
	if t == "" {
		return "", errSignedOut
	}
	request := &pb.GetSessionRequest{Id: t.id()}
	for {
		kept, err := c.Sessions.GetSession(r.Context(), request)
		if status.Code(err) == codes.NotFound {
			return "", errSignedOut
		} else if err != nil {
			return "", err
		}
		s, err := t.open(kept.Sealed)
		switch {
		case err != nil || !s.Due():
			return s.Token, err
		case request.Renew == nil:
			request.Renew = kept.Sealed
			continue
		case kept.MayRenew && s.Expired():
			return c.renew(r, t, s)
		case kept.MayRenew:
			go c.renew(r, t, s) //nolint:errcheck // The next request tries again.
		}
		if !s.Expired() {
			return s.Token, nil
		}
		// Another request is renewing it, and a provider may take a refresh token only once.
		request.Renew = kept.Sealed
		if !retry.Sleep(r.Context(), 200*time.Millisecond) {
			return "", status.Error(codes.Unavailable, signin.ErrUnreachable.Error())
		}
	}
}

// renew outlives the request, because the provider may have spent the old refresh token.
func (c *console) renew(r *http.Request, t ticket, s signin.Session) (token string, err error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), signin.Patience+5*time.Second)
	defer cancel()
	flow, err := c.flow(r)
	if err == nil {
		s, err = flow.Renew(ctx, s)
	}
	if err != nil && !errors.Is(err, signin.ErrUnreachable) {
		slog.Warn("a session cannot be renewed", "error", err)
		s.Refresh = ""
	}
	_, notKept := c.Sessions.UpdateSession(ctx, &pb.UpdateSessionRequest{Id: t.id(), Sealed: t.seal(s)})
	if status.Code(notKept) == codes.NotFound { // The person signed out meanwhile.
		c.revoke(r.WithContext(ctx), s)
		notKept = errSignedOut
	}
	if errors.Is(err, signin.ErrUnreachable) {
		return "", status.Error(codes.Unavailable, err.Error())
	}
	return s.Token, notKept
}
