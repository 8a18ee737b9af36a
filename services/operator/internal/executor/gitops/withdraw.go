package gitops

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/git"
	"github.com/fleetlane/fleetlane/internal/git/forge"
	"github.com/fleetlane/fleetlane/services/operator/internal/executor"
)

// Withdraw implements [executor.Withdrawer]. It closes the pull request or, if that
// holds others' changes too, adds a commit that takes this one out.
func (c *committer) Withdraw(ctx context.Context, step executor.Step) error {
	b, err := c.branch()
	if err != nil {
		return err
	}
	undo := c.newChange(step)
	if undo.files != nil {
		undo.files = reversedFiles(undo.files)
	} else {
		undo.values = reversed(undo.values)
	}
	undo.trailer = withdrawnTrailer
	return executor.Persist(ctx, step.Report, func(ctx context.Context) error {
		return b.withdrawals.submit(ctx, step.Proposal, undo, c.quiet(pushQuiet), b.withdraw)
	})
}

func (b *branch) withdraw(name string, changes []*change) {
	ctx := context.Background() // Each call to the server has a timeout.
	pr, err := b.forge.Find(ctx, name)
	// Without a pull request there may be a branch, from which others are about to open one.
	if err == nil && (pr.State == forge.Open || pr.State == forge.Absent) {
		err = retryRaces(func() error { return b.takeOut(ctx, name, pr, changes) })
		if err == nil {
			pr, err = b.forge.Find(ctx, name) // Somebody may have been quicker.
		}
	}
	if err == nil && pr.State == forge.Closed {
		_ = b.tidy(ctx, name) // A branch that stays does no harm.
	}
	if err == nil && pr.State == forge.Merged {
		err = fmt.Errorf("%s is merged", pr.URL)
	}
	for _, c := range changes {
		if c.err == nil {
			c.err = err
		}
	}
}

func (b *branch) takeOut(ctx context.Context, name string, pr forge.PullRequest, changes []*change) error {
	history, err := b.proposalHistory(ctx, name)
	if errors.Is(err, git.ErrNoBranch) && pr.State == forge.Absent {
		return nil
	}
	if err != nil {
		return err
	}
	changes = slices.DeleteFunc(slices.Clone(changes), func(c *change) bool {
		return c.in(history, actionTrailer) == "" || c.in(history, withdrawnTrailer) != ""
	})
	left := -len(changes)
	for _, message := range history {
		left += strings.Count(message.Text, "\n"+actionTrailer) - strings.Count(message.Text, "\n"+withdrawnTrailer)
	}
	if left <= 0 && pr.State == forge.Open {
		return b.forge.Close(ctx, pr)
	}
	head, err := b.forge.Remote.Fetch(ctx, name, 1, nil)
	if err != nil {
		return err
	}
	push := func(commit *git.Commit) error { return b.forge.Remote.Push(ctx, name, commit) }
	err = b.commitOn(head, changes, push, branchTrailer+name)
	if err != nil && !retry.IsTransient(err) && pr.State == forge.Open {
		// A merge queue locks the branch. The others' changes must then go too, or this one would be merged.
		return b.forge.Close(ctx, pr)
	}
	return err
}
