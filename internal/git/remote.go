// Package git reads and writes single files on a branch of a remote repository, in memory.
//
// It fetches only a branch's head, and pushes only the objects that it made. A push names
// the commit that it follows, so the server refuses it if the branch has moved: nothing is ever forced.
package git

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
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
			if err := request.Capabilities.Set(capability.Shallow); err != nil {
				return nil, err
			}
			pack, err := session.UploadPack(ctx, request)
			if err != nil {
				return nil, err
			}
			defer pack.Close()
			commit := &Commit{objects: newObjects(), hash: head}
			return commit, packfile.UpdateObjectStorage(commit.objects, pack)
		})
	if err != nil {
		return nil, fmt.Errorf("fetching %s of %s: %w", branch, Name(r.Endpoint), err)
	}
	return head, nil
}

// Push moves a branch from the commit's parent to the commit.
func (r Remote) Push(ctx context.Context, branch string, c *Commit) error {
	return r.push(ctx, branch, c.parent, c)
}

// PushNew makes a branch at the commit. It fails with [ErrMoved] if there is one.
func (r Remote) PushNew(ctx context.Context, branch string, c *Commit) error {
	return r.push(ctx, branch, plumbing.ZeroHash, c)
}

func (r Remote) push(ctx context.Context, branch string, expected plumbing.Hash, c *Commit) error {
	pack, err := c.pack()
	if err != nil {
		return err
	}
	name := plumbing.NewBranchReferenceName(branch)
	_, err = converse(
		ctx,
		r,
		transport.Transport.NewReceivePackSession,
		func(ctx context.Context, session transport.ReceivePackSession, refs *packp.AdvRefs) (*packp.ReportStatus, error) {
			if refs.References[name.String()] != expected {
				return nil, ErrMoved
			}
			request := packp.NewReferenceUpdateRequestFromCapabilities(refs.Capabilities)
			request.Commands = []*packp.Command{{Name: name, Old: expected, New: c.hash}}
			request.Packfile = io.NopCloser(bytes.NewReader(pack))
			report, err := session.ReceivePack(ctx, request)
			if report != nil && report.Error() != nil {
				return nil, refusal{report.Error()}
			}
			return report, err
		},
	)
	if _, refused := errors.AsType[refusal](err); refused {
		err = r.explainRefusal(ctx, name, expected, err)
	}
	if err != nil {
		return fmt.Errorf("pushing to %s of %s: %w", branch, Name(r.Endpoint), err)
	}
	return nil
}

// explainRefusal tells a lost race from a considered no, which servers word in many ways.
func (r Remote) explainRefusal(
	ctx context.Context,
	name plumbing.ReferenceName,
	expected plumbing.Hash,
	refused error,
) error {
	head, err := converse(ctx, r, transport.Transport.NewUploadPackSession,
		func(_ context.Context, _ transport.UploadPackSession, refs *packp.AdvRefs) (plumbing.Hash, error) {
			return refs.References[name.String()], nil
		})
	switch {
	case err != nil:
		return err
	case head != expected, text.Finds("lock", refused.Error()), text.Finds("failed to update ref", refused.Error()):
		return ErrMoved
	}
	return fmt.Errorf("%w; if the branch is protected, set executor.git.pullRequest", refused)
}

// refusal is an answer by which the server says no.
type refusal struct{ error }

// classify marks what may pass, which is all but a clear no.
func classify(err error) error {
	if err == nil {
		return nil
	}
	_, refused := errors.AsType[refusal](err)
	if refused || errors.Is(err, ErrNoBranch) || errors.Is(err, errTooLarge) {
		return err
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
		return StatusError(answer.Response.StatusCode, answer.Response.Header, "")
	}
	if message := err.Error(); strings.Contains(message, "knownhosts:") ||
		strings.Contains(message, "unable to authenticate") {
		return fmt.Errorf("%w; check ssh-key and known_hosts", err)
	}
	return web.Classify(err)
}

// StatusError returns the error for an HTTP answer that is no success, with the wait that it asks for.
func StatusError(status int, header http.Header, message string) error {
	err := errors.New(strings.TrimSpace(fmt.Sprintf("the server answered %d %s", status, text.Clip(message, 300))))
	wait, asked := retry.After(header, time.Now())
	limited := asked || header.Get("X-Ratelimit-Remaining") == "0"
	if status >= 500 || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout || limited {
		return &retry.TransientError{Err: err, NotBefore: time.Now().Add(wait)}
	}
	return err
}
