package gitops

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/git"
	"github.com/fleetlane/fleetlane/internal/git/forge"
	"github.com/fleetlane/fleetlane/internal/git/versions"
	"github.com/fleetlane/fleetlane/services/operator/internal/executor"
)

// The trailers of a commit. Each change that it holds or takes back has one of the first two.
const (
	actionTrailer    = "Fleetlane-Action: "
	withdrawnTrailer = "Fleetlane-Withdrawn: "
	releaseTrailer   = "Fleetlane-Release: "
	branchTrailer    = "Fleetlane-Branch: "
)

// change is one step's part of a commit. While it is submitted, its batch owns it.
type change struct {
	job   executor.Job
	query versions.Query
	// Either values is set, or files. render makes those from their template.
	values *pb.CommitValues
	files  *pb.CommitFiles
	render func(*git.Commit) (map[string][]byte, error)
	// id names the step in a trailer.
	id      string
	trailer string
	wayBack bool
	// mayHaveLanded is true once a push of it may have succeeded unseen.
	mayHaveLanded bool

	// ctx is the step's. A change whose step has ended is left out.
	ctx context.Context
	// err, commit and pullRequest say what became of it.
	err         error
	commit      string
	pullRequest forge.PullRequest
}

func (c *committer) newChange(step executor.Step) *change {
	return &change{
		job:           c.Job,
		query:         c.query(),
		values:        step.GetCommitValues(),
		files:         step.GetCommitFiles(),
		render:        c.render,
		id:            fmt.Sprintf("%s step=%d", c.Work.ActionId, step.Number),
		trailer:       actionTrailer,
		wayBack:       step.WayBack,
		mayHaveLanded: step.Resumed,
	}
}

// quiet returns how long a change waits for others. Only a release has any.
func (c *committer) quiet(inRelease time.Duration) time.Duration {
	if c.Release == "" {
		return 0
	}
	return inRelease
}

func differs(v *pb.ValueChange) bool { return v.From != v.To }

func (c *change) changesAnything() bool {
	return c.files != nil || slices.ContainsFunc(c.values.Values, differs)
}

func reversed(commit *pb.CommitValues) *pb.CommitValues {
	undo := proto.CloneOf(commit)
	undo.Replaces = nil
	for _, v := range undo.Values {
		v.From, v.To = v.To, v.From
	}
	return undo
}

// compare reports whether a file has all the change's old values, and whether it has all the new ones.
// If it has neither, the error says where.
func (c *change) compare(content []byte) (old, updated bool, err error) {
	file, places, err := c.query.Read(content)
	if err != nil {
		return false, false, err
	}
	samePath := func(p versions.Place, v *pb.ValueChange) bool { return p.Path == v.Path }
	if !slices.EqualFunc(places, c.values.Values, samePath) {
		return false, false, file.Errorf("the version now stands in other places")
	}
	old, updated = true, true
	for i, v := range c.values.Values {
		text := places[i].Node.Text()
		old = old && text == v.From
		updated = updated && text == v.To
		if !old && !updated {
			return false, false, places[i].Node.Errorf("%s is now %q", v.Path, text)
		}
	}
	return old, updated, nil
}

// applyTo returns the file with the new values, or nil if it has them already.
func (c *change) applyTo(content []byte) ([]byte, error) {
	_, updated, err := c.compare(content)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", executor.ErrChanged, err)
	}
	if updated {
		return nil, nil
	}
	wanted := map[string]string{}
	for _, v := range c.values.Values {
		wanted[v.Path] = v.To
	}
	return c.query.Edit(content, wanted)
}

// in returns the commit whose message has this trailer for the change, or "".
func (c *change) in(history []git.Message, trailer string) string {
	for _, message := range history {
		if strings.Contains(message.Text, "\n"+trailer+c.id+" ") {
			return message.Commit
		}
	}
	return ""
}

func (c *change) account() string {
	if c.commit == "" && c.files != nil {
		return "the branch is so already, so nothing was committed"
	}
	if c.commit == "" {
		return "the file already has these values, so nothing was committed"
	}
	return "committed as " + c.commit
}

func (c *change) title() string {
	switch {
	case c.trailer == withdrawnTrailer:
		return "Withdraw %s"
	case c.wayBack:
		return "Roll %s back"
	case kind.TraitsOf(c.job.Work).Removes:
		return "Retire %s"
	case kind.TraitsOf(c.job.Work).Creates:
		return "Install %s at " + c.job.Image.Tag
	}
	return "Roll %s to " + cmp.Or(c.job.Image.Tag, c.job.Image.Digest)
}

// subject says in a line what the changes do.
func subject(changes []*change) string {
	first := changes[0]
	if len(changes) == 1 {
		return fmt.Sprintf(first.title(), first.job.Record.ID)
	}
	many := fmt.Sprintf("%d installs", len(changes))
	if slices.ContainsFunc(changes, func(c *change) bool { return c.title() != first.title() }) {
		return "Roll " + many
	}
	return fmt.Sprintf(first.title(), many)
}

// trailers names each change's action and people. People's names are quoted, so that they stay on their line.
func trailers(changes []*change) (lines []string) {
	var releases []string
	for _, c := range changes {
		lines = append(
			lines,
			fmt.Sprintf(
				"%s%s deployment=%s requested-by=%q approved-by=%q",
				c.trailer,
				c.id,
				c.job.Record.ID,
				cmp.Or(c.job.Work.RequestedBy, "an announcement"),
				cmp.Or(strings.Join(c.job.Approvers, ", "), "the record"),
			),
		)
		if line := releaseTrailer + c.job.Release; c.job.Release != "" && !slices.Contains(releases, line) {
			releases = append(releases, line)
		}
	}
	return append(lines, releases...)
}
