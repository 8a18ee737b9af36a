package git

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/transport"

	"github.com/fleetlane/fleetlane/internal/text"
)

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
			return send(ctx, session, refs, request)
		},
	)
	if refused, ok := errors.AsType[refusal](err); ok {
		err = r.explainRefusal(ctx, name, expected, refused)
	}
	if err != nil {
		return fmt.Errorf("pushing to %s of %s: %w", branch, Name(r.Endpoint), err)
	}
	return nil
}

// send makes a push. If that is refused, the error has what the server's hooks have printed.
func send(
	ctx context.Context,
	session transport.ReceivePackSession,
	refs *packp.AdvRefs,
	request *packp.ReferenceUpdateRequest,
) (*packp.ReportStatus, error) {
	printed := &printout{}
	if refs.Capabilities.Supports(capability.Sideband64k) {
		request.Progress = printed
		if err := request.Capabilities.Set(capability.Sideband64k); err != nil {
			return nil, err
		}
	}
	report, err := session.ReceivePack(ctx, request)
	if report != nil && report.Error() != nil {
		return nil, refusal{report.Error(), serverText(printed.text.String())}
	}
	return report, err
}

// printout keeps the beginning of what is written to it.
type printout struct{ text strings.Builder }

func (p *printout) Write(more []byte) (int, error) {
	if p.text.Len() < 4*maxServerText {
		p.text.Write(more)
	}
	return len(more), nil
}

const maxServerText = 500

// serverText makes a server's own words fit for an error.
func serverText(said string) string {
	return text.Clip(text.Line(strings.Join(strings.Fields(said), " ")), maxServerText)
}

// Delete removes a branch, if it is there.
func (r Remote) Delete(ctx context.Context, branch string) error {
	name := plumbing.NewBranchReferenceName(branch)
	_, err := converse(
		ctx,
		r,
		transport.Transport.NewReceivePackSession,
		func(ctx context.Context, session transport.ReceivePackSession, refs *packp.AdvRefs) (*packp.ReportStatus, error) {
			head, exists := refs.References[name.String()]
			if !exists {
				return packp.NewReportStatus(), nil
			}
			request := packp.NewReferenceUpdateRequestFromCapabilities(refs.Capabilities)
			request.Commands = []*packp.Command{{Name: name, Old: head}}
			return send(ctx, session, refs, request)
		},
	)
	if err != nil {
		return fmt.Errorf("deleting %s of %s: %w", branch, Name(r.Endpoint), err)
	}
	return nil
}

// explainRefusal tells a lost race from a considered no, which servers word in many ways.
func (r Remote) explainRefusal(
	ctx context.Context,
	name plumbing.ReferenceName,
	expected plumbing.Hash,
	refused refusal,
) error {
	head, err := converse(ctx, r, transport.Transport.NewUploadPackSession,
		func(_ context.Context, _ transport.UploadPackSession, refs *packp.AdvRefs) (plumbing.Hash, error) {
			return refs.References[name.String()], nil
		})
	switch {
	case err != nil:
		return err
	case head != expected, lostRace.MatchString(refused.status.Error()):
		return ErrMoved
	case aboutCommitter.MatchString(refused.Error()):
		return fmt.Errorf("%w; `committer` and `signing-key` beside the credentials say who commits", refused)
	}
	return fmt.Errorf("%w; if the branch is protected, set executor.git.pullRequest", refused)
}

var (
	lostRace       = regexp.MustCompile(`(?i)\block\b|failed to update ref`)
	aboutCommitter = regexp.MustCompile(`(?i)committer|author\b|signed|signature|verified`)
)

// refusal is an answer by which the server says no.
type refusal struct {
	status  error
	printed string
}

func (r refusal) Error() string {
	if r.printed == "" {
		return r.status.Error()
	}
	return fmt.Sprintf("%v; the server says: %s", r.status, r.printed)
}

// Refused reports whether a server has turned a push down.
func Refused(err error) bool {
	_, refused := errors.AsType[refusal](err)
	return refused
}
