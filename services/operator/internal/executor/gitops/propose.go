package gitops

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/git"
	"github.com/fleetlane/fleetlane/internal/git/forge"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/services/operator/internal/executor"
)

const (
	// A pull request is asked after less often as it grows older, within these bounds.
	shortestPoll = time.Second
	longestPoll  = 30 * time.Second
	// maxBody is within what every forge takes.
	maxBody = 60_000
)

// propose puts a change into a pull request, and waits until that is merged with it.
func (c *committer) propose(ctx context.Context, b *branch, change *change, step executor.Step) error {
	name := step.Proposal
	if name == "" {
		release := c.Release
		if change.files.GetRemoves() {
			release = "" // No commit could take it out of a pull request that it shared.
		}
		name = b.proposalFor(release, fmt.Sprintf("fleetlane-%s-%d", c.Work.ActionId, step.Number))
		if err := step.Propose(name); err != nil {
			return err
		}
	}
	timeout := c.Record.Executor.Timeout
	opening, cancel := context.WithTimeoutCause(
		ctx,
		timeout,
		fmt.Errorf("it passed the record's executor.timeout of %s", timeout),
	)
	defer cancel()
	err := executor.Persist(opening, step.Report, func(ctx context.Context) error {
		return b.proposals.submit(ctx, name, change, c.quiet(proposeQuiet), b.open)
	})
	if err != nil {
		return err
	}
	if change.pullRequest.State == forge.Absent {
		step.Report(change.account())
		return nil
	}
	url := change.pullRequest.URL
	step.AwaitMerge(url)
	ended, err := b.awaitEnd(ctx, name, c.Started, step.Report)
	if err != nil {
		return err
	}
	if err := b.tidy(ctx, name); err != nil {
		step.Report("its branch stays: " + err.Error())
	}
	if ended.State != forge.Merged {
		return executor.Untouched(fmt.Errorf("not rolled, because %s was closed without a merge", url))
	}
	return executor.Persist(
		ctx,
		step.Report,
		func(ctx context.Context) error { return b.checkMerge(ctx, change, ended) },
	)
}

// proposalFor returns the name of the branch in which a release's changes gather now. That is fresh if none do.
func (b *branch) proposalFor(release, fresh string) string {
	if release == "" {
		return fresh
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.gathering[release] == "" {
		b.gathering[release] = fresh
	}
	return b.gathering[release]
}

// open makes sure that a pull request from the named branch holds the changes. It picks up wherever an earlier try stopped.
func (b *branch) open(name string, changes []*change) {
	b.mu.Lock()
	if release := changes[0].job.Release; b.gathering[release] == name {
		delete(b.gathering, release)
	}
	b.mu.Unlock()
	ctx := context.Background() // Each call to the server has a timeout.
	pr, err := b.forge.Find(ctx, name)
	var exists bool
	if err == nil && (pr.State == forge.Absent || pr.State == forge.Open) {
		err = retryRaces(func() (err error) {
			exists, err = b.commitProposal(ctx, name, changes)
			return err
		})
	}
	held := slices.DeleteFunc(slices.Clone(changes), func(c *change) bool { return c.err != nil })
	if err == nil && exists && pr.State == forge.Absent && len(held) > 0 {
		body := "Approved in Fleetlane, which waits for the merge. Closing this leaves the installs as they are.\n\n    "
		pr, err = b.forge.Open(
			ctx,
			name,
			subject(held),
			text.Clip(body+strings.Join(trailers(held), "\n    "), maxBody),
		)
	}
	for _, c := range held {
		c.pullRequest = pr
		c.err = err
	}
}

// commitProposal adds the changes to the named branch, and reports whether there is one by now.
func (b *branch) commitProposal(ctx context.Context, name string, changes []*change) (exists bool, err error) {
	push := b.forge.Remote.Push
	head, err := b.forge.Remote.Fetch(ctx, name, 1, nil)
	exists = err == nil
	if errors.Is(err, git.ErrNoBranch) {
		push = b.forge.Remote.PushNew
		head, err = b.headSince(ctx, time.Now())
	}
	if err != nil {
		return false, err
	}
	if exists {
		// What was proposed before stays as its reviewers have left it.
		history, err := b.proposalHistory(ctx, name)
		if err != nil {
			return true, err
		}
		for _, c := range changes {
			c.commit = c.in(history, actionTrailer)
		}
	}
	err = b.commitOn(head, changes, func(commit *git.Commit) error {
		err := push(ctx, name, commit)
		exists = exists || err == nil
		return err
	}, branchTrailer+name)
	return exists, err
}

// proposalHistory returns the commits that were made for the named branch.
func (b *branch) proposalHistory(ctx context.Context, name string) ([]git.Message, error) {
	deep, err := b.forge.Remote.Fetch(ctx, name, searchDepth, nil)
	if err != nil {
		return nil, err
	}
	history, _, err := deep.History(time.Time{})
	return slices.DeleteFunc(
		history,
		func(m git.Message) bool { return !strings.Contains(m.Text, "\n"+branchTrailer+name+"\n") },
	), err
}

// poll is an answer of the forge's, and when it came.
type poll struct {
	forge.PullRequest
	at time.Time
}

// ask has all who put the same question within keep share one answer.
func (b *branch) ask(question string, keep time.Duration, answer func() (forge.PullRequest, error)) (poll, error) {
	b.mu.Lock()
	shared := b.polls[question]
	if shared == nil {
		shared = sync.OnceValues(func() (poll, error) {
			pr, err := answer()
			time.AfterFunc(max(keep, retry.Delay(err)), func() {
				b.mu.Lock()
				defer b.mu.Unlock()
				delete(b.polls, question)
			})
			return poll{pr, time.Now()}, err
		})
		b.polls[question] = shared
	}
	b.mu.Unlock()
	return shared()
}

// checkForge finds missing rights while planning, and not after an approval.
func (b *branch) checkForge(ctx context.Context) error {
	_, err := b.ask("", shortestPoll, func() (forge.PullRequest, error) {
		return forge.PullRequest{}, b.forge.Check(context.WithoutCancel(ctx))
	})
	return err
}

// tidy deletes the branch of a pull request that has ended, once for all who have waited for that.
func (b *branch) tidy(ctx context.Context, name string) error {
	_, err := b.ask("delete "+name, longestPoll, func() (forge.PullRequest, error) {
		return forge.PullRequest{}, b.forge.Remote.Delete(context.WithoutCancel(ctx), name)
	})
	return err
}

// awaitEnd waits until a pull request is not open. No error ends that, since it can be merged all the same.
func (b *branch) awaitEnd(ctx context.Context, name string, began time.Time, report func(string)) (poll, error) {
	var problem string
	for {
		pause := min(max(time.Since(began)/20, shortestPoll), longestPoll)
		seen, err := b.ask(
			name,
			pause,
			func() (forge.PullRequest, error) { return b.forge.Find(context.WithoutCancel(ctx), name) },
		)
		switch {
		case err == nil && seen.State != forge.Open:
			return seen, nil
		case err != nil && err.Error() != problem:
			problem = err.Error()
			report("trying again: " + problem)
		}
		if !retry.Sleep(ctx, pause) {
			return poll{}, context.Cause(ctx)
		}
	}
}

// checkMerge fails unless the branch has the change's values after the merge.
func (b *branch) checkMerge(ctx context.Context, c *change, merged poll) error {
	head, err := b.headSince(ctx, merged.at)
	if err != nil {
		return err
	}
	if c.files != nil {
		if err := c.checkFilesMerged(head); err != nil {
			return fmt.Errorf("%s was merged, but %w", merged.URL, err)
		}
		return nil
	}
	content, err := head.Read(c.values.File)
	var updated bool
	if err == nil {
		_, updated, err = c.compare(content)
	}
	switch {
	case err != nil:
		return fmt.Errorf("%s was merged with other content: %w", merged.URL, err)
	case !updated:
		return fmt.Errorf("%s was merged, but %s has the old values", merged.URL, c.values.File)
	}
	return nil
}
