package operator

import (
	"context"
	"errors"
	"fmt"
	"slices"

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
	switch {
	case kind.Of(run.Work) == kind.Job:
		return "the job " + run.Work.Target + " has completed"
	case !kind.TraitsOf(run.Work).MovesVersion:
		return "restarted"
	}
	effects := plan.EffectsOf(run.Plan)
	target := image.Parse(run.Plan.Image)
	seen, isRun := target.Find(image.ParseAll(run.SeenImages))
	if isRun && seen.Digest == "" || !isRun && effects.ByTagAlone {
		target.Digest = ""
	}
	switch {
	case effects.Unseen:
		return fmt.Sprintf("committed %s; it was not seen to run, because the record has no observe", target)
	case !isRun && len(run.SeenImages) > 0:
		return fmt.Sprintf("rolled to %s; its workloads run %s", target, text.List(run.SeenImages, 600))
	}
	return "rolled to " + target.String()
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
