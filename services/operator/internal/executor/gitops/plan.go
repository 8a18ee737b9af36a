package gitops

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/config/yamledit"
	"github.com/fleetlane/fleetlane/internal/git"
	"github.com/fleetlane/fleetlane/internal/git/versions"
	"github.com/fleetlane/fleetlane/internal/oci/image"
)

// replanAge is how old a look at the branch may be for a run's second plan. The commit checks the values again.
const replanAge = 5 * time.Second

func (c *committer) Plan(ctx context.Context, p *pb.Plan) error {
	switch traits := kind.TraitsOf(c.Work); {
	case traits.Creates:
		return c.planFiles(ctx, p)
	case traits.Removes:
		return c.planRetire(ctx, p)
	case !traits.MovesVersion:
		return errors.New("a Restart needs executor.git.observe, which names the workloads")
	}
	return c.planValues(ctx, p)
}

// planningSince returns how recent the look at the branch must be.
func (c *committer) planningSince() time.Time {
	if c.Started.IsZero() {
		return time.Now()
	}
	return time.Now().Add(-replanAge)
}

// planValues adds the commit that sets the version in the record's file.
func (c *committer) planValues(ctx context.Context, p *pb.Plan) error {
	since := c.planningSince()
	b, file, err := c.file(ctx, since)
	if err != nil {
		return err
	}
	places, err := c.query().Find(file)
	if err != nil {
		return err
	}
	replaces := c.query().Present(places)
	if c.Record.FollowsProduct() {
		c.movesChart = versions.NamesChart(places)
		c.replaced = c.written(file)
		replaces = c.replaced.Containers()
	}
	commit := &pb.CommitValues{
		Repository:  c.settings.Repository,
		Branch:      c.settings.Branch,
		File:        c.settings.File,
		PullRequest: c.settings.PullRequest,
		Replaces:    image.Strings(replaces),
	}
	for _, place := range places {
		commit.Values = append(
			commit.Values,
			&pb.ValueChange{Path: place.Path, From: place.Node.Text(), To: place.Wanted},
		)
	}
	p.Steps = append(p.Steps, &pb.Step{Kind: &pb.Step_CommitValues{CommitValues: commit}})
	p.Notes = append(p.Notes, c.notes(places)...)
	head, err := b.headSince(ctx, since)
	if err != nil {
		return err
	}
	return c.checkWriting(ctx, b, head, p)
}

// checkWriting finds out while planning what would keep a commit from the branch.
func (c *committer) checkWriting(ctx context.Context, b *branch, head *git.Commit, p *pb.Plan) error {
	by, err := b.forge.Remote.Credentials.Committer()
	if err != nil {
		return err
	}
	if c.settings.PullRequest {
		return b.checkForge(ctx)
	}
	if head.Signed() && !by.Signs() {
		p.Notes = append(p.Notes, "The branch's last commit is signed, and this one would not be. "+
			"If signatures are demanded, put a signing-key beside the credentials.")
	}
	return nil
}

// head returns the record's branch, and a head that it had at some moment since the given one.
func (c *committer) head(ctx context.Context, since time.Time) (*branch, *git.Commit, error) {
	if err := c.Limits.AllowSource(c.settings.Repository); err != nil {
		return nil, nil, err
	}
	b, err := c.branch()
	if err != nil {
		return nil, nil, err
	}
	head, err := b.headSince(ctx, since)
	return b, head, err
}

// file returns the record's, as such a head has it.
func (c *committer) file(ctx context.Context, since time.Time) (*branch, *yamledit.File, error) {
	b, head, err := c.head(ctx, since)
	if err != nil {
		return nil, nil, err
	}
	content, err := head.Read(c.settings.File)
	if err != nil {
		return nil, nil, err
	}
	file, err := yamledit.Parse(c.settings.File, content)
	return b, file, err
}

// Read implements [executor.Reader].
func (c *committer) Read(ctx context.Context) (written *pb.Version, err error) {
	_, file, err := c.file(ctx, time.Now())
	if err != nil {
		return nil, err
	}
	if c.Record.FollowsProduct() {
		v := c.written(file)
		return version.Version{Tag: v.Tag, Digest: v.Digest}.Proto(), nil
	}
	places, err := c.query().Find(file)
	if ref, found := c.Image.Find(c.query().Present(places)); found && err == nil {
		written = version.OfImages(ref).Proto()
	}
	return written, err
}

func (c *committer) notes(places []versions.Place) (notes []string) {
	for _, place := range places {
		if place.Node.Lent() && !place.Node.Borrowed() {
			notes = append(
				notes,
				fmt.Sprintf("An alias repeats %s (line %d), and changes with it.", place.Path, place.Node.Line()),
			)
		}
	}
	digest := c.Images()[0].Digest
	hasDigest := func(place versions.Place) bool { return strings.Contains(place.Wanted, digest) }
	if pinned := digest != ""; pinned && !slices.ContainsFunc(places, hasDigest) {
		notes = append(notes, "The file takes no digest, so the cluster pulls whatever the tag names by then.")
	}
	if c.settings.Observe == nil {
		notes = append(notes, "The record has no observe, so nothing will show whether the cluster follows.")
	}
	return append(notes, c.productNotes()...)
}
