package helm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/helm/history"
	"github.com/fleetlane/fleetlane/services/operator/internal/executor"
)

// actionLabel holds, on a revision, the id of the action whose upgrade made it.
const actionLabel = "fleetlane-action"

// change is one step's change to the release. It makes the revision after the planned one.
type change struct {
	*upgrader
	*pb.ChangeHelmRelease
	history history.Release
	step    executor.Step
	process process
}

func (u *upgrader) Run(ctx context.Context, step executor.Step) error {
	if kind.Of(u.Work) == kind.Restart {
		return u.restarter(nil).Run(ctx, step)
	}
	release, err := u.release()
	if err != nil {
		return err
	}
	if removal := step.GetUninstallHelmRelease(); removal != nil {
		return uninstall{u, removal, release, step, processOf(u.Work.ActionId, step.Number)}.run(ctx)
	}
	c := change{u, step.GetChangeHelmRelease(), release, step, processOf(u.Work.ActionId, step.Number)}
	made, err := c.make(ctx)
	if !errors.Is(context.Cause(ctx), executor.ErrShutdown) {
		defer c.process.forget()
	}
	if made.Revision == nil {
		return err
	}
	if err != nil {
		return c.withHook(ctx, made, err)
	}
	step.Report(fmt.Sprintf("Helm has deployed revision %d", made.Number))
	return c.await(ctx, made)
}

// make returns the step's revision once it is deployed. Helm is started again only if it is
// known to have ended without making one, so no hook runs twice.
func (c change) make(ctx context.Context) (made rendering, err error) {
	started := c.step.Launched
	err = executor.Persist(ctx, c.step.Report, func(ctx context.Context) (err error) {
		if started {
			if made, err = c.outcome(ctx); !errors.Is(err, errNoRevision) {
				return err
			}
		}
		exit, err := c.start(ctx)
		if errors.Is(err, errNothingToUndo) {
			c.step.Report(err.Error())
			return nil
		}
		if err != nil {
			return err
		}
		started = true
		made, err = c.outcome(ctx)
		if errors.Is(err, errNoRevision) {
			return c.refusal(<-exit)
		}
		return err
	})
	return made, err
}

// refusal is why Helm ended before it had touched anything.
func (c change) refusal(exit error) error {
	complaint := c.complaint(c.process.dir, "changed nothing", cmp.Or(exit, errNoRevision))
	if retry.IsTransient(complaint) || len(c.Definitions) > 0 ||
		c.Installation.GetCreatesNamespace() { // Those have been applied.
		return complaint
	}
	return fmt.Errorf("%w: %w", executor.ErrChanged, complaint)
}

var (
	errNoRevision    = errors.New("it made no revision")
	errNothingToUndo = errors.New("the upgrade made no revision, so there is nothing to roll back")
)

// start checks that the plan still holds, and starts Helm.
func (c change) start(ctx context.Context) (exit <-chan error, err error) {
	_, latest, err := c.latestIfAny(ctx)
	switch {
	case err != nil:
		return nil, err
	case c.step.WayBack && latest.Number == c.Revision-1:
		return nil, errNothingToUndo
	case latest.Number != c.Revision || latest.Pending():
		return nil, fmt.Errorf(
			"%w: the release is at revision %d, which is %s",
			executor.ErrChanged,
			latest.Number,
			latest.Info.Status,
		)
	case c.step.WayBack && c.Work.Revision == 0 && latest.Labels[actionLabel] != c.Work.ActionId:
		return nil, fmt.Errorf("%w: revision %d is not this action's", executor.ErrChanged, latest.Number)
	}
	if err := c.process.prepare(); err != nil {
		return nil, err
	}
	args, input, err := c.arguments(ctx, latest)
	if err != nil {
		return nil, err
	}
	cmd, closeFiles, err := c.command(c.process.dir, input, withDeadline(ctx, args)...)
	if err != nil {
		return nil, err
	}
	defer closeFiles()
	if err := c.step.Launch("Helm"); err != nil {
		return nil, err
	}
	if err := c.Confirm(ctx); err != nil {
		return nil, retry.Transient(err)
	}
	if err := c.applyDefinitions(ctx); err != nil {
		return nil, err
	}
	if c.Installation.GetCreatesNamespace() {
		if err := c.createNamespace(ctx, c.history, c.upgrade.rendering.resources, false); err != nil {
			return nil, err
		}
	}
	return c.process.start(cmd)
}

// withDeadline has Helm give up when the step does.
func withDeadline(ctx context.Context, args []string) []string {
	if deadline, ok := ctx.Deadline(); ok {
		return append(args, "--timeout="+time.Until(deadline).String())
	}
	return args
}

// arguments returns Helm's, and its input.
func (c change) arguments(ctx context.Context, latest rendering) (args []string, input []byte, err error) {
	var target, basis *history.Revision
	if c.ToRevision != 0 {
		target, err = c.history.Get(ctx, c.ToRevision)
		if err == nil && target == nil {
			err = fmt.Errorf("%w: revision %d has left the history", executor.ErrChanged, c.ToRevision)
		}
		basis = target
		args = []string{"rollback", c.Release, fmt.Sprint(c.ToRevision)}
	} else if args, input, err = c.upgradeArguments(ctx, latest); err == nil {
		target = c.upgrade.rendering.Revision
		basis = latest.Revision
	}
	if err != nil {
		return nil, nil, err
	}
	if c.Installation == nil {
		args = append(args, fmt.Sprint("--history-max=", c.settings.Revisions()))
	}
	if c.waitsForHooks(target) {
		args = append(args, "--wait")
	}
	flags, err := c.overwriting(ctx, basis)
	return append(args, flags...), input, err
}

func (c change) upgradeArguments(ctx context.Context, latest rendering) (args []string, input []byte, err error) {
	current := noRevision()
	if c.Installation == nil {
		if current, err = c.read(c.history.Current(ctx)); err != nil {
			return nil, nil, err
		}
	}
	next, err := c.prepare(ctx, current)
	if err != nil {
		return nil, nil, err
	}
	if c.chart.Digest != c.ChartDigest || c.valuesDigest(current.Revision) != c.ValuesDigest {
		return nil, nil, fmt.Errorf("%w: the chart or the values have changed", executor.ErrChanged)
	}
	args, input, err = c.upgradeCommand(c.process.dir, next)
	return append(args, "--labels="+next.labels(latest, c.Work.ActionId)), input, err
}

// outcome waits for the step's Helm to end, and returns its revision if that was deployed.
func (c change) outcome(ctx context.Context) (rendering, error) {
	if !c.process.known() {
		return c.outcomeElsewhere(ctx)
	}
	stopped := c.process.wait(ctx)
	if errors.Is(stopped, executor.ErrShutdown) {
		return rendering{}, stopped
	}
	// Even a run that was stopped must not leave the release pending.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopPatience)
	defer cancel()
	made, err := c.own(ctx)
	switch {
	case err == nil && made.Pending():
		why := "Helm was stopped half way"
		if said := lastWords(c.process.dir); said != "" {
			why += " (" + c.tell(said) + ")"
		}
		if err := c.history.MarkFailed(ctx, made.Number, why); err != nil {
			return made, fmt.Errorf("revision %d is left pending; %s: %w", made.Number, c.remedy(c.FromRevision), err)
		}
		return made, cmp.Or(
			stopped,
			fmt.Errorf("outcome unknown: %s, and is not run again; a hook may still be running. "+
				"Revision %d is now marked as failed, so the release can be upgraded or rolled back", why, made.Number),
		)
	case stopped != nil:
		return made, stopped
	case err != nil:
		return made, err
	}
	return made, c.verdict(made)
}

// outcomeElsewhere follows a Helm that another machine may have started. Only the history can say that it has ended.
func (c change) outcomeElsewhere(ctx context.Context) (rendering, error) {
	for waited := time.Duration(0); ; waited += time.Second {
		made, err := c.own(ctx)
		switch {
		case errors.Is(err, errNoRevision) && waited >= 2*stopPatience:
			return made, errors.New(
				"outcome unknown: the operator stopped as it started Helm, which has made no revision so far; ask again",
			)
		case errors.Is(err, errNoRevision):
		case err != nil:
			return made, err
		case !made.Pending():
			return made, c.verdict(made)
		case waited == 0:
			c.step.Report(fmt.Sprintf("revision %d is still pending; %s", made.Number, c.remedy(c.FromRevision)))
		}
		if !retry.Sleep(ctx, time.Second) {
			return made, fmt.Errorf(
				"%w; if the release is still pending, %s",
				context.Cause(ctx),
				c.remedy(c.FromRevision),
			)
		}
	}
}

// own returns the revision after the planned one, if it is this step's.
func (c change) own(ctx context.Context) (rendering, error) {
	number := c.Revision + 1
	made, err := c.history.Get(ctx, number)
	if err != nil || made == nil {
		return rendering{}, cmp.Or(err, errNoRevision)
	}
	ours := made.Labels[actionLabel] == c.Work.ActionId
	if c.ToRevision != 0 { // A rollback takes no label.
		ours = made.Restores() == int(c.ToRevision) || made.Info.Status == history.Failed
	}
	if !ours {
		return rendering{}, fmt.Errorf("something else made revision %d meanwhile; see `helm history`", number)
	}
	return c.read(made, nil)
}

func (c change) verdict(made rendering) error {
	if made.Succeeded() {
		return nil
	}
	if c.ToRevision != 0 && made.Info.Status == history.Superseded {
		return fmt.Errorf(
			"outcome unknown: revision %d was superseded before it was seen deployed; see `helm history`",
			made.Number,
		)
	}
	return fmt.Errorf("revision %d is %s: %s", made.Number, made.Info.Status, c.tell(made.Info.Description))
}
