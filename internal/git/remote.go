// Package git reads and writes single files on a branch of a remote repository.
//
// It fetches only a branch's head, and pushes only the objects that it made. A push names
// the commit that it follows, so the server refuses it if the branch has moved: nothing is ever forced.
package git

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/transport"
	githttp "github.com/go-git/go-git/v5/plumbing/transport/http"
	gitssh "github.com/go-git/go-git/v5/plumbing/transport/ssh"

	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/internal/web"
)

const sessionTimeout = 2 * time.Minute

var (
	// ErrMoved means that somebody else pushed first.
	ErrMoved = retry.Transient(errors.New("the branch moved"))
	// ErrNoBranch means that the repository has no such branch.
	ErrNoBranch = errors.New("there is no such branch")
)

// Remote is a repository on a server.
type Remote struct {
	Endpoint    *transport.Endpoint
	Credentials Credentials
}

// NewRemote takes an https, ssh or scp-like address.
func NewRemote(address string, credentials Credentials) (Remote, error) {
	endpoint, err := transport.NewEndpoint(address)
	return Remote{endpoint, credentials}, err
}

// converse runs a session with the server, and another with a new token if the server no longer takes the old.
func converse[S transport.Session, T any](
	ctx context.Context,
	r Remote,
	open func(transport.Transport, *transport.Endpoint, transport.AuthMethod) (S, error),
	talk func(context.Context, S, *packp.AdvRefs) (T, error),
) (result T, err error) {
	r.Credentials.Renewing(Name(r.Endpoint), contentsPermission, func() bool {
		result, err = converseOnce(ctx, r, open, talk)
		return errors.Is(err, transport.ErrAuthenticationRequired)
	})
	return result, err
}

// converseOnce runs one session. An SSH handshake heeds no context, so it is left behind when ctx ends.
func converseOnce[S transport.Session, T any](
	ctx context.Context,
	r Remote,
	open func(transport.Transport, *transport.Endpoint, transport.AuthMethod) (S, error),
	talk func(context.Context, S, *packp.AdvRefs) (T, error),
) (none T, err error) {
	ctx, cancel := context.WithTimeout(ctx, sessionTimeout)
	defer cancel()
	auth, err := r.Credentials.auth(ctx, r.Endpoint)
	if err != nil {
		return none, err
	}
	client := githttp.NewClient(&http.Client{Transport: web.Client.Transport})
	if r.Endpoint.Protocol == "ssh" {
		client = gitssh.DefaultClient
	}
	var result T
	done := make(chan error, 1)
	go func() {
		done <- func() error {
			endpoint := *r.Endpoint // A redirect changes it.
			session, err := open(client, &endpoint, auth)
			if err != nil {
				return err
			}
			defer session.Close()
			refs, err := session.AdvertisedReferencesContext(ctx)
			if err != nil {
				return err
			}
			result, err = talk(ctx, session, refs)
			return err
		}()
	}()
	select {
	case err := <-done:
		return result, classify(err)
	case <-ctx.Done():
		return none, retry.Transient(context.Cause(ctx))
	}
}

// Fetch returns a branch's head with its last depth commits. If known is that already, it is returned.
func (r Remote) Fetch(ctx context.Context, branch string, depth int, known *Commit) (*Commit, error) {
	head, err := converse(ctx, r, transport.Transport.NewUploadPackSession,
		func(ctx context.Context, session transport.UploadPackSession, refs *packp.AdvRefs) (*Commit, error) {
			head, exists := refs.References[plumbing.NewBranchReferenceName(branch).String()]
			if !exists {
				return nil, ErrNoBranch
			}
			if known != nil && known.hash == head {
				return known, nil
			}
			request := packp.NewUploadPackRequest()
			request.Wants = []plumbing.Hash{head}
			request.Depth = packp.DepthCommits(depth)
			// Azure DevOps insists on multi_ack. It changes nothing for a client that has no commits to offer.
			for _, offered := range []capability.Capability{capability.Shallow, capability.MultiACK} {
				if err := request.Capabilities.Set(offered); err != nil {
					return nil, err
				}
			}
			pack, err := session.UploadPack(ctx, request)
			if err != nil {
				return nil, err
			}
			defer pack.Close()
			fetched, err := unpack(pack)
			return &Commit{objects: fetched, hash: head}, err
		})
	if err != nil {
		return nil, fmt.Errorf("fetching %s of %s: %w", branch, Name(r.Endpoint), err)
	}
	return head, nil
}

// longerHash matches the library's complaint about a first hash that goes on after 40 digits.
var longerHash = regexp.MustCompile(`no space after hash|malformed zero-id`)

// classify marks what may pass, which is all but a clear no.
func classify(err error) error {
	if err == nil {
		return nil
	}
	if Refused(err) || errors.Is(err, ErrNoBranch) || errors.Is(err, errTooLarge) || retry.IsTransient(err) {
		return err
	}
	if longerHash.MatchString(err.Error()) {
		return errors.New("the repository names its objects by SHA-256, and only SHA-1 repositories can be used")
	}
	for _, no := range []error{
		transport.ErrAuthenticationRequired, transport.ErrAuthorizationFailed, transport.ErrRepositoryNotFound, transport.ErrEmptyRemoteRepository,
	} {
		if errors.Is(err, no) { // The rest of the error is the server's page.
			return fmt.Errorf("%w; check executor.git.repository and credentials", no)
		}
	}
	if unexpected, ok := errors.AsType[*plumbing.UnexpectedError](err); ok {
		err = unexpected.Err
	}
	if answer, ok := errors.AsType[*githttp.Err](err); ok {
		return StatusError(answer.Response.StatusCode, answer.Response.Header, plainReason(answer))
	}
	if message := err.Error(); strings.Contains(message, "knownhosts:") ||
		strings.Contains(message, "unable to authenticate") {
		return fmt.Errorf("%w; check ssh-key and known_hosts", err)
	}
	return web.Classify(err)
}

// plainReason returns what a server has said beside its status, unless that is a page.
func plainReason(answer *githttp.Err) string {
	if !strings.HasPrefix(answer.Response.Header.Get("Content-Type"), "text/plain") {
		return ""
	}
	return serverText(answer.Reason)
}

// StatusError returns the error for an HTTP answer that is no success, with the wait that it asks for.
func StatusError(status int, header http.Header, message string) error {
	err := errors.New(strings.TrimSpace(fmt.Sprintf("the server answered %d %s", status, text.Clip(message, 300))))
	wait, asked := retry.After(header, time.Now())
	if !asked {
		wait, _ = retry.UntilReset(header, time.Now())
	}
	limited := asked || header.Get("X-Ratelimit-Remaining") == "0"
	if status >= 500 || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout || limited {
		return &retry.TransientError{Err: err, NotBefore: time.Now().Add(wait)}
	}
	return err
}
