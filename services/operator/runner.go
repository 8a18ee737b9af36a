package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/change/product"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/services/operator/internal/executor"
)

// runner carries out one run.
type runner struct {
	*Service
	run        *stored.Run
	deployment string
	roll       bool
	// proposing is true while a step has left something for people to merge.
	proposing atomic.Bool
	// confirmed is closed when the router has named the run's claim.
	confirmed   chan struct{}
	confirmOnce sync.Once
	stop        context.CancelCauseFunc
	// life outlasts a stop, so that the ending is stored. Only shutdown ends it.
	life context.Context
	done chan struct{}
}

// execute takes the run from wherever it stands to its last event.
func (r *runner) execute(ctx context.Context) *pb.RunEvent {
	var job executor.Job
	err := executor.Persist(ctx, r.report, func(context.Context) (err error) {
		job, err = r.newJob(r.deployment, r.run.Work)
		return err
	})
	if err != nil {
		return r.ending(ctx, err)
	}
	job = r.describe(job)
	planning, cancel := r.withTimeout(ctx, job.Record, r.interruptedStep())
	defer cancel()
	e, err := r.checkPlan(planning, job)
	if err != nil {
		return r.ending(planning, err)
	}
	if r.run.Failure != "" {
		return r.goBack(ctx, e, job.Record)
	}
	if failure, err := r.steps(ctx, e, job.Record, plan.Forward(r.run.Plan)); err != nil {
		// A run that was told to stop does no more.
		if ctx.Err() != nil || failure.StepOutcome != pb.StepOutcome_STEP_OUTCOME_FAILED || !r.canGoBack() {
			return r.withLeftovers(e, failure)
		}
		r.turnBack(failure, err)
		return r.goBack(ctx, e, job.Record)
	}
	message := strings.Join(append([]string{accomplished(r.run)}, r.run.Caveats...), "; ")
	return &pb.RunEvent{Result: action.Done, Message: message, Partial: r.run.Partial}
}

// interruptedStep returns the step that an earlier process began and did not finish, or nil.
func (r *runner) interruptedStep() *pb.Step {
	if r.run.StartedStep <= r.run.FinishedStep {
		return nil
	}
	return r.run.Plan.Steps[r.run.StartedStep-1]
}

// describe adds to a job what only a run knows.
func (r *runner) describe(job executor.Job) executor.Job {
	job.Started = r.run.StartTime.AsTime()
	job.Release = r.run.Release
	job.Approvers = r.run.Approvers
	job.ShowsLogs = r.showsLogs()
	return job
}

// withTimeout bounds a step, which may be nil. The way back has the timeout anew, and so has what follows a merge.
func (r *runner) withTimeout(
	ctx context.Context,
	record *fleet.Record,
	step *pb.Step,
) (context.Context, context.CancelFunc) {
	start := cmp.Or(r.run.MergeTime, r.run.FailureTime, r.run.StartTime).AsTime()
	if resumed := r.run.ResumeTime.AsTime(); resumed.After(start) {
		start = resumed
	}
	timeout := record.Executor.Timeout
	cause := fmt.Errorf("it passed the record's executor.timeout of %s", timeout)
	if plan.EffectsOfStep(step).AwaitsMerge {
		timeout = record.Approval.ExpiresAfter
		cause = fmt.Errorf("nobody merged it within the record's approval.expiresAfter of %s", timeout)
	}
	return context.WithDeadlineCause(ctx, start.Add(timeout), cause)
}

// steps takes those of the steps that have not finished. With an error, it returns the event that says so.
func (r *runner) steps(
	ctx context.Context,
	e executor.Executor,
	record *fleet.Record,
	steps []*pb.Step,
) (*pb.RunEvent, error) {
	for _, step := range steps[r.run.FinishedStep:] {
		ctx, cancel := r.withTimeout(ctx, record, step)
		defer cancel()
		if err := r.step(ctx, e, record, step); err != nil {
			return r.ending(ctx, err), err
		}
	}
	return nil, nil //nolint:nilnil // Only an error has an event.
}

// canGoBack reports whether the plan has a way back, and the run may have changed an image.
func (r *runner) canGoBack() bool {
	begun := r.run.Plan.Steps[:r.run.StartedStep]
	setsVersion := func(step *pb.Step) bool { return plan.EffectsOfStep(step).SetsVersion }
	return plan.EffectsOf(r.run.Plan).UndoesItself && slices.ContainsFunc(begun, setsVersion)
}

// turnBack stores that the run goes on with its way back.
func (r *runner) turnBack(failure *pb.RunEvent, cause error) {
	r.run.Failure = text.Clip(cause.Error(), action.MaxText/2)
	r.run.FailureTime = timestamppb.New(r.cfg.Clock())
	r.run.MergeTime = nil
	r.setProposal("")
	r.run.FinishedStep = int32(len(plan.Forward(r.run.Plan)))
	message := r.run.Failure + "; rolling back"
	r.emit(&pb.RunEvent{Step: failure.Step, StepOutcome: failure.StepOutcome, Message: message}, nil)
}

// goBack takes the way back, which has a timeout of its own, and returns the last event.
func (r *runner) goBack(ctx context.Context, e executor.Executor, record *fleet.Record) *pb.RunEvent {
	if last, err := r.steps(ctx, e, record, r.run.Plan.Steps); err != nil {
		last.Message = r.run.Failure + "; the rollback failed too: " + last.Message
		return r.withLeftovers(e, last)
	}
	last := &pb.RunEvent{Result: action.Failed, RolledBack: true, Message: "rolled back, because of " + r.run.Failure}
	return r.withLeftovers(e, last)
}

type planChangedError struct {
	granted string
	now     *pb.Plan
}

func (e planChangedError) Error() string {
	return fmt.Sprintf("the plan changed after approval: it was %s and is now %s; ask again to see the new one",
		e.granted, plan.Digest(e.now))
}

// checkPlan checks that the granted plan is still what would happen, and returns the executor for it.
func (r *runner) checkPlan(ctx context.Context, job executor.Job) (executor.Executor, error) {
	if r.run.StartedStep > 0 {
		// Half of the plan may have happened, so it cannot be made again.
		if job.Record.RunHash() != r.run.ExecutorHash {
			return nil, errors.New("the record's executor changed while the run was interrupted")
		}
		job.Product.To = product.Of(r.run.Plan.Product.GetTo())
		if err := r.checkLimitsAgain(ctx, job); err != nil {
			return nil, err
		}
		job.Image.Digest = image.Parse(r.run.Plan.Image).Digest
		job.Further = image.ParseAll(r.run.Plan.Images)
		return r.executorFor(job), plan.Check(r.run.Plan)
	}
	var p *pb.Plan
	var e executor.Executor
	// The many members of a release first try what their watches have seen. Only a fresh look refuses a run.
	job.MayRecall = job.Release != ""
	err := executor.Persist(ctx, r.report, func(ctx context.Context) (err error) {
		p, e, err = r.plan(ctx, job)
		if job.MayRecall && !retry.IsTransient(err) && (err != nil || plan.Digest(p) != r.run.GrantedDigest) {
			job.MayRecall = false
			p, e, err = r.plan(ctx, job)
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("planning again: %w", err)
	}
	if plan.Digest(p) != r.run.GrantedDigest {
		return nil, planChangedError{granted: r.run.GrantedDigest, now: p}
	}
	r.run.Plan = p
	r.run.ExecutorHash = job.Record.RunHash()
	return e, nil
}

func (r *runner) step(ctx context.Context, e executor.Executor, record *fleet.Record, step *pb.Step) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	ctx, span := r.cfg.Tracer.Start(
		ctx,
		step.Name,
		trace.WithAttributes(attribute.String("fleetlane.action", r.run.Work.ActionId)),
	)
	defer span.End()
	resumed := r.run.StartedStep == step.Number
	message := step.Name
	if resumed {
		message += ": resuming after a restart of the operator"
	}
	r.run.StartedStep = step.Number
	begun := &pb.RunEvent{Step: step.Number, StepOutcome: pb.StepOutcome_STEP_OUTCOME_RUNNING, Message: message}
	begun.Claim = r.claim()
	if !r.emit(begun, nil) {
		return executor.ErrShutdown
	}
	if err := r.awaitConfirmation(ctx); err != nil {
		return err
	}
	run := e.Run
	if step.GetCheckHealth() != nil {
		run = checkHealth
	}
	err := run(ctx, r.stepFor(step, resumed))
	if err == nil && int(step.Number) == len(plan.Forward(r.run.Plan)) {
		err = r.checkKept(ctx, record)
	}
	if err != nil {
		span.RecordError(err)
		return fmt.Errorf("%s: %w", step.Name, err)
	}
	r.run.FinishedStep = step.Number
	if plan.EffectsOfStep(step).AwaitsMerge {
		r.run.MergeTime = timestamppb.New(r.cfg.Clock())
		r.setProposal("")
	}
	r.emit(
		&pb.RunEvent{Step: step.Number, StepOutcome: pb.StepOutcome_STEP_OUTCOME_DONE, Message: step.Name + ": done"},
		nil,
	)
	return nil
}

// stepFor returns a step with the means to tell of it.
func (r *runner) stepFor(step *pb.Step, resumed bool) executor.Step {
	return executor.Step{
		Step:       step,
		Resumed:    resumed,
		Launch:     r.noteLaunch,
		Launched:   r.run.LaunchedStep == step.Number,
		Report:     func(message string) { r.emit(&pb.RunEvent{Step: step.Number, Message: message}, nil) },
		Qualify:    r.qualify,
		Saw:        r.noteImages,
		Keep:       r.keep,
		Proposal:   r.run.Proposal,
		Propose:    r.propose,
		AwaitMerge: r.awaitMerge,
	}
}

func (r *runner) noteLaunch(program string) error {
	if r.run.LaunchedStep == r.run.StartedStep {
		return nil
	}
	r.run.LaunchedStep = r.run.StartedStep
	if !r.emit(&pb.RunEvent{Step: r.run.StartedStep, Message: "starting " + program}, nil) {
		return executor.ErrShutdown
	}
	return nil
}

// qualify keeps a caveat, which is stored with the step's end.
func (r *runner) qualify(caveat executor.Caveat) {
	if !slices.Contains(r.run.Caveats, caveat.Text) {
		r.run.Caveats = append(r.run.Caveats, caveat.Text)
	}
	r.run.Partial = r.run.Partial || caveat.Partial
}

// report adds a line to the action's log that is about no step.
func (r *runner) report(message string) { r.emit(&pb.RunEvent{Message: message}, nil) }

func (r *runner) finish(last *pb.RunEvent) {
	r.emit(last, func(tx *ledger.Tx) {
		tx.OnCommit(func() { r.cfg.Processes.Forget(r.run.Work.ActionId, r.run.StartedStep) })
		if to := plan.EffectsOf(r.run.Plan).To; last.Result == action.Done && to.Known() {
			rolled.Put(tx, r.deployment, to.Own().Proto())
		}
		noteProductRoll(tx, r.run, last)
		if last.Result == action.Done && kind.TraitsOf(r.run.Work).Removes {
			rolled.Delete(tx, r.deployment)
			productRolls.Delete(tx, r.deployment)
		}
	})
}

// emit stores the run with an event, and also what `also` writes. A full disk
// holds the run up until there is room; only shutdown makes emit give up.
func (r *runner) emit(event *pb.RunEvent, also func(*ledger.Tx)) bool {
	return retry.Until(r.life, "storing a run's progress", func(ctx context.Context) error {
		run := proto.CloneOf(r.run)
		return r.cfg.Ledger.Update(ctx, func(tx *ledger.Tx) error {
			record(tx, run, event)
			if also != nil {
				also(tx)
			}
			tx.OnCommit(func() { r.run.LastSequence = run.LastSequence })
			return nil
		})
	})
}
