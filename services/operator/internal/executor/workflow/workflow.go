// Package workflow is the executor that has a GitHub Actions workflow make the change, in one step.
package workflow

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/github"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/services/operator/internal/executor"
)

// cancelTimeout is how long a stopped run tries to have GitHub stop too.
const cancelTimeout = 5 * time.Second

type dispatcher struct {
	executor.Job
	workflow github.Workflow
}

// New returns the executor that acts as the given App.
func New(app *github.App) executor.Factory {
	return func(job executor.Job) executor.Executor {
		settings := job.Record.Executor.GitHub
		return dispatcher{job, github.Workflow{
			App: app, Repository: settings.Repository, File: settings.Workflow, Ref: settings.Ref,
		}}
	}
}

func (d dispatcher) Plan(ctx context.Context, p *pb.Plan) error {
	w := d.workflow
	if err := d.Limits.AllowSource("https://github.com/" + w.Repository); err != nil {
		return err
	}
	dispatch := &pb.DispatchWorkflow{Repository: w.Repository, Workflow: w.File, Ref: w.Ref, Image: d.Image.String()}
	p.Steps = append(p.Steps, &pb.Step{Kind: &pb.Step_DispatchWorkflow{DispatchWorkflow: dispatch}})
	p.Notes = append(p.Notes, fmt.Sprintf("The workflow runs as it stands at %s when it is dispatched.", w.Ref))
	return w.Check(ctx)
}

func (d dispatcher) Run(ctx context.Context, step executor.Step) error {
	id, err := d.start(ctx, step)
	if err != nil {
		return err
	}
	run, err := d.workflow.Follow(ctx, id, func(run github.Run) {
		step.Report(fmt.Sprintf("%s is %s", run.URL, run.Status))
	})
	if err != nil {
		if ctx.Err() != nil && !errors.Is(context.Cause(ctx), executor.ErrShutdown) {
			step.Report("cancelling the run: " + d.cancel(ctx, id))
		}
		return err
	}
	if run.Conclusion != "success" {
		return fmt.Errorf("%s ended as %s", run.URL, run.Conclusion)
	}
	return nil
}

// start returns the id of the action's run. It never dispatches a second one.
func (d dispatcher) start(ctx context.Context, step executor.Step) (id int64, err error) {
	if !step.Resumed {
		inputs := map[string]string{
			"kind":       d.Work.Kind,
			"deployment": d.Record.ID,
			"image":      d.Image.String(),
			"action":     d.Work.ActionId,
		}
		if len(d.Further) > 0 || d.Product.To.Known() { // GitHub refuses an input that the workflow does not declare.
			inputs["images"] = strings.Join(image.Strings(d.Images()), " ")
		}
		// An error from Dispatch means that there is no run, so it is safe to repeat.
		err = d.Attempt(ctx, step, func(ctx context.Context) (err error) {
			id, err = d.workflow.Dispatch(ctx, inputs)
			return err
		})
		if err != nil {
			return 0, fmt.Errorf("%w: it was not dispatched: %w", executor.ErrChanged, err)
		}
	}
	if id != 0 {
		return id, nil
	}
	id, err = d.workflow.Find(ctx, d.Work.ActionId, d.Started)
	if err != nil {
		return 0, fmt.Errorf("outcome unknown, and it is not dispatched again: %w", err)
	}
	return id, nil
}

// cancel asks GitHub to stop the run, and says how that went.
func (d dispatcher) cancel(ctx context.Context, id int64) string {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cancelTimeout)
	defer cancel()
	if err := d.workflow.Cancel(ctx, id); err != nil {
		return err.Error()
	}
	return "GitHub took the request"
}
