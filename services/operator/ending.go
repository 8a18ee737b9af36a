package operator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/services/operator/internal/executor"
)

// maxSeenImages bounds those that a run keeps for its ending.
const maxSeenImages = 100

// noteImages keeps those of a workload that has rolled out, which are stored with the step's end.
func (r *runner) noteImages(images []image.Ref) {
	for _, reference := range image.Strings(images) {
		if !slices.Contains(r.run.SeenImages, reference) && len(r.run.SeenImages) < maxSeenImages {
			r.run.SeenImages = append(r.run.SeenImages, reference)
		}
	}
}

// accomplished says what a run has done that took all its steps. It names a digest only if that was written or seen.
func accomplished(run *stored.Run) string {
	effects := plan.EffectsOf(run.Plan)
	switch {
	case kind.Of(run.Work) == kind.Job:
		return "the job " + run.Work.Target + " has completed"
	case kind.Of(run.Work) == kind.Retire && effects.Unseen:
		return "its files are removed; it was not seen to go, because the record has no observe"
	case kind.Of(run.Work) == kind.Retire:
		return "retired"
	case !kind.TraitsOf(run.Work).MovesVersion:
		return "restarted"
	}
	done := "rolled to "
	if kind.Of(run.Work) == kind.Install {
		done = "installed at "
	}
	target := image.Parse(run.Plan.Image)
	seen, isRun := target.Find(image.ParseAll(run.SeenImages))
	if isRun && seen.Digest == "" || !isRun && effects.ByTagAlone {
		target.Digest = ""
	}
	switch {
	case effects.Unseen:
		return fmt.Sprintf("committed %s; it was not seen to run, because the record has no observe", target)
	case !isRun && len(run.SeenImages) > 0:
		return fmt.Sprintf("%s%s; its workloads run %s", done, target, text.List(run.SeenImages, 600))
	}
	return done + target.String()
}

// ending says how far a run got that cannot go on.
func (r *runner) ending(ctx context.Context, cause error) *pb.RunEvent {
	started := r.run.StartedStep
	finished := r.run.FinishedStep
	switch {
	case started == 0 && ctx.Err() != nil:
		if !errors.Is(cause, context.Cause(ctx)) {
			cause = context.Cause(ctx)
		}
		return &pb.RunEvent{Result: action.Failed, Message: cause.Error() + "; nothing was touched"}
	case started == 0, started == 1 && executor.IsUntouched(cause):
		changed, _ := errors.AsType[planChangedError](cause)
		return &pb.RunEvent{
			Result:      action.Refused,
			Message:     cause.Error() + "; nothing was touched",
			ChangedPlan: changed.now,
		}
	}
	event := &pb.RunEvent{
		Result:      action.Failed,
		Step:        finished + 1,
		StepOutcome: pb.StepOutcome_STEP_OUTCOME_FAILED,
		Message:     cause.Error(),
	}
	shutdown := errors.Is(context.Cause(ctx), executor.ErrShutdown) || errors.Is(cause, executor.ErrShutdown)
	if r.run.Proposal != "" && !shutdown {
		err := r.withdraw()
		if err == nil {
			event.StepOutcome = pb.StepOutcome_STEP_OUTCOME_SKIPPED
			event.Message += "; no open pull request holds its change"
			return event
		}
		event.Message += "; its change could not be withdrawn: " + err.Error()
	}
	if started > finished && errors.Is(cause, context.Cause(ctx)) {
		event.Message += fmt.Sprintf(
			"; outcome unknown: step %d was cut short, and what it began may still take effect",
			started,
		)
	}
	return event
}

// leftoverTimeout bounds the look at what a failed Install or Retire has left.
const leftoverTimeout = 5 * time.Second

// withLeftovers adds to the ending of a failed Install or Retire what is there now.
func (r *runner) withLeftovers(e executor.Executor, last *pb.RunEvent) *pb.RunEvent {
	surveyor, can := e.(executor.Surveyor)
	if !can || last.Result != action.Failed || !kind.TraitsOf(r.run.Work).ChangesLife() {
		return last
	}
	ctx, cancel := context.WithTimeout(r.life, leftoverTimeout)
	defer cancel()
	forward := plan.Forward(r.run.Plan)
	left, err := surveyor.Leftovers(ctx, forward[:min(int(r.run.StartedStep), len(forward))])
	last.Message = text.Clip(last.Message, action.MaxText/2)
	switch {
	case err != nil:
		last.Message += "; what is left could not be seen, and may be all that the plan lists"
	case len(left) > 0:
		last.Message += fmt.Sprintf(
			"; left are %s; a second %s deals with them",
			text.List(left, action.MaxText/3),
			r.run.Work.Kind,
		)
	}
	return last
}
