package helm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/helm/history"
	"github.com/fleetlane/fleetlane/internal/kube/objects"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/services/operator/internal/executor"
)

// retireLabel holds, on a revision, the id of the action that is uninstalling it.
const retireLabel = "fleetlane-retire"

// uninstall is one step's removal of the release.
type uninstall struct {
	*upgrader
	*pb.UninstallHelmRelease
	history history.Release
	step    executor.Step
	process process
}

var errNothingMade = errors.New("the install made no revision, so there is nothing to take back")

func (c uninstall) run(ctx context.Context) error {
	started := c.step.Launched
	err := executor.Persist(ctx, c.step.Report, func(ctx context.Context) error {
		if started {
			if err := c.outcome(ctx); !errors.Is(err, errNotUninstalled) {
				return err
			}
		}
		exit, err := c.start(ctx, started)
		if exit == nil || err != nil {
			return err
		}
		started = true
		if err := c.outcome(ctx); !errors.Is(err, errNotUninstalled) {
			return err
		}
		return c.complaint(c.process.dir, "uninstall", cmp.Or(<-exit, errNotUninstalled))
	})
	if !errors.Is(context.Cause(ctx), executor.ErrShutdown) {
		c.process.forget()
	}
	if errors.Is(err, errNothingMade) {
		c.step.Report(err.Error())
		return nil
	}
	if err != nil {
		return err
	}
	// Helm does not wait, and leaves what it does not know of.
	err = c.Attempt(ctx, c.step, func(ctx context.Context) error {
		return objects.Remove(ctx, c.history.Namespace, c.Deletions, c.step.Report)
	})
	if err != nil || !kind.TraitsOf(c.Work).Removes {
		return err
	}
	return executor.Persist(ctx, c.step.Report, c.checkKept)
}

// checkKept has the ending say what was seen to stay.
func (c uninstall) checkKept(ctx context.Context) error {
	var there, lost []string
	for _, o := range c.Kept {
		live, err := objects.Read(ctx, c.history.Namespace, o)
		switch {
		case err != nil:
			return err
		case live == nil || live.GetDeletionTimestamp() != nil:
			lost = append(lost, objects.Name(o))
		default:
			there = append(there, objects.Name(o))
		}
	}
	if len(lost) > 0 {
		return fmt.Errorf("the release is gone, but so is %s, which was to be kept", text.List(lost, maxList))
	}
	if len(there) > 0 {
		c.step.Qualify(executor.Caveat{Text: "kept " + text.List(there, maxList)})
	}
	return nil
}

// start checks that the plan still holds, spares what is to stay, and starts Helm. With no release it starts nothing.
func (c uninstall) start(ctx context.Context, startedBefore bool) (exit <-chan error, err error) {
	_, latest, err := c.latestIfAny(ctx)
	switch {
	case err != nil:
		return nil, err
	case c.step.WayBack && latest.Number == 0:
		return nil, errNothingMade
	case latest.Number != c.Revision:
		return nil, fmt.Errorf("%w: the release is at revision %d", executor.ErrChanged, latest.Number)
	case c.step.WayBack && latest.Labels[actionLabel] != c.Work.ActionId,
		startedBefore && latest.Labels[retireLabel] != c.Work.ActionId:
		return nil, errors.New("something else has installed the release meanwhile; see `helm history`")
	}
	if err := c.Confirm(ctx); err != nil {
		return nil, retry.Transient(err)
	}
	if err := c.spare(ctx, latest); err != nil || latest.Number == 0 {
		return nil, err
	}
	args := []string{"uninstall", c.Release}
	if len(c.Hooks) == 0 {
		args = append(args, "--no-hooks")
	}
	if err := c.process.prepare(); err != nil {
		return nil, err
	}
	cmd, closeFiles, err := c.command(c.process.dir, nil, withDeadline(ctx, args)...)
	if err != nil {
		return nil, err
	}
	defer closeFiles()
	if err := c.step.Launch("Helm"); err != nil {
		return nil, err
	}
	return c.process.start(cmd)
}

// spare keeps Helm and Kubernetes from deleting anything but what the step lists.
func (c uninstall) spare(ctx context.Context, latest rendering) error {
	kept := slices.Clone(c.Kept)
	// An Install's way back cannot list the hooks, whose names may be random. A second try must know them as its own.
	for _, r := range c.hooksThatRan(latest) {
		if !objects.Among(r.Object(), c.Deletions) {
			kept = append(kept, r.Object())
		}
	}
	if err := objects.Spare(ctx, c.history.Namespace, c.Release, kept, c.Deletions); err != nil {
		return err
	}
	var documents []string
	for _, r := range latest.resources.Sorted() {
		object := r.Unstructured()
		if !objects.Among(r.Object(), c.Deletions) {
			object.SetAnnotations(labels.Merge(object.GetAnnotations(), labels.Set{objects.Policy: "keep"}))
		}
		document, err := yaml.Marshal(object.Object)
		if err != nil {
			return err
		}
		documents = append(documents, "---\n"+string(document))
	}
	amended := sparingData(latest, c.Kept)
	amended.Manifest = strings.Join(documents, "")
	return c.history.Replace(ctx, *amended.Revision, retireLabel, c.Work.ActionId)
}

// errNotUninstalled means that Helm has ended, the release is there, and starting Helm again would run no hook twice.
var errNotUninstalled = errors.New("the release is still there")

// outcome waits for the step's Helm to end. Of one that another machine may have started, only the history tells.
func (c uninstall) outcome(ctx context.Context) error {
	patience := time.Now().Add(2 * stopPatience)
	if c.process.known() {
		if err := c.process.wait(ctx); err != nil {
			return err
		}
		patience = time.Time{}
	}
	for {
		_, latest, err := c.latestIfAny(ctx)
		switch {
		case err != nil || latest.Number == 0:
			return err
		case time.Now().Before(patience):
		case len(c.Hooks) == 0 || latest.Info.Status != history.Uninstalling:
			return errNotUninstalled
		case c.process.known():
			said := cmp.Or(c.tell(lastWords(c.process.dir)), "outcome unknown: it was stopped half way")
			return fmt.Errorf("helm uninstall: %s; it is not run again, since its hooks have begun", said)
		}
		if !retry.Sleep(ctx, time.Second) {
			return context.Cause(ctx)
		}
	}
}
