// Package executor is what the operator asks of a way of rolling and restarting.
//
// Each executor is a package below this one. It implements [Executor], and those
// of [Observer], [Reverser] and [Migrator] that its settings declare in their
// [fleet.Abilities]. The runner does all else: grants, storing each step before
// it begins, timeouts, health checks, and when to take the way back.
//
// An error says whether trying again can help: one that may pass is a
// [retry.TransientError], and any other is a considered no.
//
// A new executor needs no change to the runner, the router or the approver. It takes:
//
//   - its settings, their checks and its abilities, in internal/config/fleet/executor.go;
//   - a kind of step in plan.proto, if none fits, with its wording and its effects in package plan;
//   - a package below this one, and a line in services/operator/executors.go.
//
// Tests fail if the digest does not bind a field of a step, if an executor lacks an ability that it declares, or if a
// new setting changes the hash of records that do not use it.
package executor

import (
	"context"
	"errors"
	"fmt"
	"time"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/config/limits"
	"github.com/fleetlane/fleetlane/internal/kube/workload"
	"github.com/fleetlane/fleetlane/internal/oci/image"
)

// Job is an action's work, with what the record adds to it.
type Job struct {
	// Work is nil when the install is only observed.
	Work   *pb.Work
	Record *fleet.Record
	// Image is where a Roll goes. For a Restart it has only the repository.
	Image image.Ref
	// Further is where the record's further images go.
	Further []image.Ref
	Product Product
	// Started is when the run was admitted.
	Started time.Time
	// EverRolled is set for planning an Install, if this operator has finished one or a Roll here since the last Retire.
	EverRolled bool
	// MayRecall lets a plan rest on what was last seen, if its first step fails where that is out of date.
	// It lets a look rest on what was seen a moment ago.
	MayRecall bool
	// Probing has an [Observer] look at the pods too.
	Probing bool
	// WantsLastWords has it say why they do not come up.
	WantsLastWords bool
	// Limits are the owner's. They are set for planning, and the job's own images are within them.
	Limits limits.Limits
	// ShowsLogs is true if a run may report what a failed container has written.
	ShowsLogs bool
	// Release is the id of the release that a run belongs to, and Approvers are who approved it.
	Release   string
	Approvers []string
	// Confirm fails if another replica has taken over. A step that tries more than once asks before each effect.
	Confirm func(context.Context) error
}

// Factory makes an executor for one job, so that a run can reuse what its planning has read.
type Factory func(Job) Executor

// Executor plans and runs one job.
type Executor interface {
	// Plan adds steps with their kinds, and notes, to p. It writes nothing.
	Plan(ctx context.Context, p *pb.Plan) error
	// Run carries out one step.
	Run(ctx context.Context, step Step) error
}

// Step is a step that is about to run.
type Step struct {
	*pb.Step
	// Resumed is true if an earlier process began the step. The executor must
	// then look for its effect, and never cause that a second time.
	Resumed bool
	// Launch stores that the step is about to start a program, and Launched is true if an earlier process
	// did so. A step that calls it therefore knows, when it is resumed, whether that program may be running.
	Launch   func(program string) error
	Launched bool
	// Report adds a line to the action's log.
	Report func(message string)
	// Qualify adds a caveat to the action's ending, for a step that succeeds with less than a reader would assume.
	Qualify func(Caveat)
	// Saw tells the ending of the images of a workload that has rolled out.
	Saw func([]image.Ref)
	// Keep says that a workload has rolled out, and must still have these images when the run ends.
	Keep func(workload.Name, []image.Ref)
	// Proposal is what an earlier process gave to Propose, if it did.
	Proposal string
	// Propose stores the name of something that the step is about to leave for people to merge. See [Withdrawer].
	Propose func(name string) error
	// AwaitMerge says that the step now only waits for people, at the page with this URL.
	AwaitMerge func(url string)
}

// Caveat is something that a Done action must say.
type Caveat struct {
	Text string
	// Partial is true if some of the install still runs the old version.
	Partial bool
}

// Observer is an executor that sees what runs.
type Observer interface {
	// Observe leaves out what only the registry can say.
	Observe(ctx context.Context) (*pb.ObserveResponse, error)
	// Follow calls changed whenever Observe may say something new, until ctx ends or it cannot go on.
	Follow(ctx context.Context, changed func()) error
}

// Reader is an executor that cannot see what runs, and can read what is meant to.
type Reader interface {
	// Read returns nil if that is not written down.
	Read(ctx context.Context) (*pb.Version, error)
}

// Reverser is an executor that can undo a Roll that fails.
type Reverser interface {
	// WayBack returns the steps that undo the given ones.
	WayBack(forward []*pb.Step) []*pb.Step
}

// Withdrawer is an executor that can take back a step's proposal, when its run ends early.
type Withdrawer interface {
	// Withdraw returns nil only if nothing of the step has taken effect, or will.
	Withdraw(ctx context.Context, step Step) error
}

// Surveyor is an executor that can say what is left after an Install or a Retire has failed.
type Surveyor interface {
	// Leftovers names what exists now of all that the begun steps were to create or delete.
	Leftovers(ctx context.Context, begun []*pb.Step) ([]string, error)
}

// Migrator is an executor that can run a record's migration.
type Migrator interface {
	PlanMigration(ctx context.Context) (*pb.Step, error)
}

var (
	// ErrChanged means that a step found the world other than planned, and did nothing.
	ErrChanged = Untouched(errors.New("the plan no longer holds"))
	// ErrShutdown is the cause of a step's context when the next process will resume the run.
	ErrShutdown = errors.New("the operator shut down")
	// ErrLedgerLost is the shutdown after which this very program may resume the run.
	ErrLedgerLost = fmt.Errorf("%w, having lost its ledger", ErrShutdown)
)

// Persist calls try until it succeeds or fails for good, or until ctx ends. It reports each new cause of delay.
func Persist(ctx context.Context, report func(string), try func(context.Context) error) error {
	var last string
	return retry.WhileTransient(ctx, "a step", func(ctx context.Context) error {
		err := try(ctx)
		if retry.IsTransient(err) && ctx.Err() == nil && err.Error() != last {
			last = err.Error()
			report("trying again: " + last)
		}
		return err
	})
}

// Attempt is like [Persist], for an effect on the world. Before each try it confirms that no other replica has taken over.
func (j Job) Attempt(ctx context.Context, step Step, effect func(context.Context) error) error {
	return Persist(ctx, step.Report, func(ctx context.Context) error {
		if err := j.Confirm(ctx); err != nil {
			return retry.Transient(err)
		}
		return effect(ctx)
	})
}

type untouchedError struct{ error }

func (e *untouchedError) Unwrap() error { return e.error }

// Untouched marks err as that of a step which is known to have had no effect.
func Untouched(err error) error { return &untouchedError{err} }

// IsUntouched reports whether err has that mark.
func IsUntouched(err error) bool {
	_, marked := errors.AsType[*untouchedError](err)
	return marked
}

// Restarting returns the job for an executor that restarts workloads, on behalf of one that cannot.
func (j Job) Restarting(settings fleet.Kubernetes) Job {
	record := *j.Record
	record.Executor = fleet.Executor{
		Operator:   record.Executor.Operator,
		Timeout:    record.Executor.Timeout,
		Settle:     record.Executor.Settle,
		Kubernetes: &settings,
	}
	j.Record = &record
	return j
}
