package gitops

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/git"
	"github.com/fleetlane/fleetlane/internal/git/forge"
	"github.com/fleetlane/fleetlane/services/operator/internal/executor"
)

const (
	// lookPause spaces the looks at a branch, so that each serves many plans.
	lookPause = 100 * time.Millisecond
	// keepHead is how long an unused head is kept.
	keepHead = 10 * time.Minute
	// racesInARow is how often a batch tries again at once, before its runs report a delay.
	racesInARow = 8
	// searchDepth is how many commits are searched for a change's trailer.
	searchDepth = 500
	// clockSlack allows for other committers' clocks.
	clockSlack = time.Hour
)

// branch is one that records name, shared by all their jobs.
type branch struct {
	forge forge.Forge

	// looking is held during a look at the branch, and guards what that saw.
	looking chan struct{}
	head    *git.Commit
	headErr error
	seen    time.Time
	forget  *time.Timer

	pushes, proposals, withdrawals batches

	mu sync.Mutex
	// gathering has the name of each release's next pull request.
	gathering map[string]string
	// polls has the recent questions to the forge.
	polls map[string]func() (poll, error)
}

func newBranch(f forge.Forge) *branch {
	turn := make(chan struct{}, 1)
	b := &branch{
		forge:       f,
		looking:     make(chan struct{}, 1),
		pushes:      batches{turn: turn, open: map[string]*batch{}},
		proposals:   batches{turn: turn, open: map[string]*batch{}},
		withdrawals: batches{turn: turn, open: map[string]*batch{}},
		gathering:   map[string]string{},
		polls:       map[string]func() (poll, error){},
	}
	b.forget = time.AfterFunc(keepHead, func() { b.setHead(nil, time.Time{}) })
	return b
}

// headSince returns a head that the branch has had at some time after since.
func (b *branch) headSince(ctx context.Context, since time.Time) (*git.Commit, error) {
	select {
	case b.looking <- struct{}{}:
		defer func() { <-b.looking }()
	case <-ctx.Done():
		return nil, retry.Transient(context.Cause(ctx))
	}
	b.forget.Reset(keepHead)
	if b.seen.After(since) && (b.headErr == nil || time.Since(b.seen) < lookPause+time.Second) {
		return b.head, b.headErr
	}
	time.Sleep(time.Until(b.seen.Add(lookPause)))
	b.seen = time.Now()
	// Others wait for this look too, so it outlasts its caller.
	b.head, b.headErr = b.forge.Remote.Fetch(context.WithoutCancel(ctx), b.forge.Base, 1, b.head)
	return b.head, b.headErr
}

func (b *branch) setHead(head *git.Commit, seen time.Time) {
	b.looking <- struct{}{}
	b.head, b.headErr, b.seen = head, nil, seen
	<-b.looking
}

// push puts a batch on the branch itself.
func (b *branch) push(_ string, changes []*change) {
	ctx := context.Background() // Each call to the server has a timeout.
	fail(changes, retryRaces(func() error {
		head, err := b.headSince(ctx, time.Now())
		if err != nil {
			return err
		}
		if err := b.findLanded(ctx, pending(changes)); err != nil {
			return err
		}
		return b.commitOn(head, changes, func(commit *git.Commit) error {
			began := time.Now()
			err := b.forge.Remote.Push(ctx, b.forge.Base, commit)
			if err == nil {
				b.setHead(commit, began)
			}
			return err
		})
	}))
	for _, c := range changes {
		if c.err != nil && !retry.IsTransient(c.err) && !c.mayHaveLanded && c.ctx.Err() == nil {
			c.err = executor.Untouched(c.err)
		}
	}
}

func retryRaces(try func() error) error {
	err := try()
	for races := 1; errors.Is(err, git.ErrMoved) && races < racesInARow; races++ {
		time.Sleep(rand.N(time.Duration(races) * 50 * time.Millisecond)) //nolint:gosec // It only parts two writers.
		err = try()
	}
	return err
}

// findLanded looks for the commits of changes that may have one. Their values alone do not
// tell, since somebody may have taken the commit back. It must follow the look at the head
// that the next push builds on: a commit that lands later makes that push lose.
func (b *branch) findLanded(ctx context.Context, changes []*change) error {
	changes = slices.DeleteFunc(changes, func(c *change) bool { return !c.mayHaveLanded })
	if len(changes) == 0 {
		return nil
	}
	deep, err := b.forge.Remote.Fetch(ctx, b.forge.Base, searchDepth, nil)
	if err != nil {
		return err
	}
	oldest := slices.MinFunc(changes, func(a, b *change) int { return a.job.Started.Compare(b.job.Started) })
	history, complete, err := deep.History(oldest.job.Started.Add(-clockSlack))
	if err != nil {
		return err
	}
	for _, c := range changes {
		c.commit = c.in(history, actionTrailer)
		if c.commit == "" && !complete {
			c.err = fmt.Errorf("outcome unknown: its commit is not among the last %d, but may be older", searchDepth)
		}
		c.mayHaveLanded = c.err != nil
	}
	return nil
}

// commitOn makes one commit of the changes that head still needs, and has it pushed.
func (b *branch) commitOn(
	head *git.Commit,
	changes []*change,
	push func(*git.Commit) error,
	moreTrailers ...string,
) error {
	next := draft{head: head, edits: map[string][]byte{}}
	var included []*change
	for _, c := range pending(changes) {
		var edits map[string][]byte
		if edits, c.err = c.editsFor(next); c.err == nil && len(edits) > 0 {
			maps.Copy(next.edits, edits)
			included = append(included, c)
		}
	}
	if len(included) == 0 {
		return nil
	}
	message := subject(included) + "\n\n" + strings.Join(append(trailers(included), moreTrailers...), "\n") + "\n"
	by, err := b.forge.Remote.Credentials.Committer()
	if err != nil {
		return err
	}
	commit, err := head.Child(next.edits, message, by, time.Now())
	if err != nil {
		return err
	}
	if err := included[0].job.Confirm(context.WithoutCancel(included[0].ctx)); err != nil {
		return retry.Transient(err)
	}
	err = push(commit)
	for _, c := range included {
		if err == nil {
			c.commit = commit.ID()
		}
		c.mayHaveLanded = c.mayHaveLanded || retry.IsTransient(err) && !errors.Is(err, git.ErrMoved)
	}
	return err
}
