package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fleetlane/fleetlane/internal/background/bounded"
	"github.com/fleetlane/fleetlane/internal/telemetry"
	"github.com/fleetlane/fleetlane/wire"
)

const (
	planTimeout = 5 * time.Minute
	// maxPlan leaves room in a report for the rest.
	maxPlan = 256 << 10
	// maxDryRuns may plan at once. Real runs take turns.
	maxDryRuns = 4
	// closeGrace is how long Close lets runs go on.
	closeGrace = 10 * time.Second
)

// Operation is something that the control plane may have planned and run inside the install.
type Operation struct {
	// Name is the kind of the actions that ask for it.
	Name string
	// Check, if set, refuses a request by its shape, before anything is stored.
	Check func(wire.Request) error
	// Plan says what the operation would do, and writes nothing. The same state
	// must give the same steps. An error refuses the request.
	Plan func(context.Context, wire.Request) (Plan, error)
}

// Plan is what an [Operation] would do.
type Plan struct {
	// Steps are what an approval binds. The agent numbers them.
	Steps []wire.Step
	// Notes may change without a new approval.
	Notes []string
	// Execute is called at most once, and only if Steps are the approved ones.
	Execute func(context.Context, Progress) error
}

// Progress records and reports a line about a run. If step is not 0, it also
// says that the step with this number has finished. After an error, the run must stop.
type Progress func(step int, message string) error

// operations are the claimed names, and the runs under way.
type operations struct {
	plans map[string]func(context.Context, wire.Request) (Plan, error)
	rules map[string]func(wire.Request) error

	dryRuns, realRuns chan struct{}
	life              context.Context
	end               context.CancelCauseFunc
	running           sync.WaitGroup
}

func newOperations(list []Operation) (*operations, error) {
	o := &operations{
		plans:    map[string]func(context.Context, wire.Request) (Plan, error){},
		rules:    map[string]func(wire.Request) error{},
		dryRuns:  make(chan struct{}, maxDryRuns),
		realRuns: make(chan struct{}, 1),
	}
	for _, operation := range list {
		if operation.Name == "" || operation.Plan == nil {
			return nil, errors.New("agent: an operation needs a Name and a Plan")
		}
		if o.plans[operation.Name] != nil {
			return nil, fmt.Errorf("agent: two executors claim the operation %s; keep one", operation.Name)
		}
		o.plans[operation.Name] = operation.Plan
		o.rules[operation.Name] = operation.Check
	}
	o.life, o.end = context.WithCancelCause(context.Background())
	return o, nil
}

func (o *operations) close() {
	defer time.AfterFunc(closeGrace, func() { o.end(errors.New("the instance shut down")) }).Stop()
	o.running.Wait()
	o.end(nil)
}

func (a *Agent) start(traceparent string, r wire.Request) {
	a.operations.running.Go(func() {
		ctx, span := a.tracer.Start(telemetry.Resume(a.operations.life, traceparent), "operation "+r.Operation)
		defer span.End()
		// If this is lost too, the next start reports the run as cut short.
		if err := a.report(ctx, r.ID, a.perform(ctx, r)); err != nil {
			a.log.ErrorContext(ctx, "the end of a lane request was not recorded", "id", r.ID, "error", err)
		}
	})
}

// perform plans, compares and executes, and returns the last report.
func (a *Agent) perform(ctx context.Context, r wire.Request) wire.Report {
	refuse := func(format string, args ...any) wire.Report {
		return wire.Report{Status: wire.StatusRefused, Message: fmt.Sprintf(format, args...)}
	}
	turns := a.operations.realRuns
	if r.DryRun {
		turns = a.operations.dryRuns
	}
	select {
	case turns <- struct{}{}:
		defer func() { <-turns }()
	case <-time.After(time.Until(r.ExpiresAt)):
		return refuse("it expired behind another operation")
	case <-ctx.Done():
		return refuse("%v", context.Cause(ctx))
	}

	plan, err := bounded.Get(
		ctx,
		planTimeout,
		func(ctx context.Context) (Plan, error) { return a.operations.plans[r.Operation](ctx, r) },
	)
	if err != nil {
		return refuse("%v", err)
	}
	sent := wire.Plan{
		Kind:       r.Operation,
		Deployment: r.Deployment,
		Executor:   wire.LaneExecutor,
		Steps:      slices.Clone(plan.Steps),
		Notes:      plan.Notes,
	}
	for i := range sent.Steps {
		sent.Steps[i].Number = int32(i + 1)
	}
	planned := wire.Report{
		Status:     wire.StatusPlanned,
		Plan:       &sent,
		PlanDigest: sent.Digest(),
		Message:    "planned " + sent.Digest(),
	}
	switch {
	case len(planned.Encode()) > maxPlan:
		return refuse("the plan is larger than %d KiB; it should hold queries and counts, not listings", maxPlan>>10)
	case r.DryRun:
		return planned
	}
	if err := a.report(ctx, r.ID, planned); err != nil {
		return refuse("the plan could not be recorded: %v", err)
	}
	if planned.PlanDigest != r.PlanDigest {
		return refuse("the plan changed after approval: it was %s and is now %s", r.PlanDigest, planned.PlanDigest)
	}
	return a.execute(ctx, r, plan)
}

func (a *Agent) execute(ctx context.Context, r wire.Request, plan Plan) wire.Report {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var finished atomic.Int32
	progress := func(step int, message string) error {
		err := a.report(ctx, r.ID, wire.Report{Status: wire.StatusProgress, Step: int32(step), Message: message})
		if err != nil {
			stop(fmt.Errorf("its progress could not be recorded: %w", err))
		} else if step > 0 {
			finished.Store(int32(step))
		}
		return context.Cause(ctx)
	}
	err := bounded.Do(ctx, 24*time.Hour, func(ctx context.Context) error { return plan.Execute(ctx, progress) })
	if err == nil {
		err = progress(0, fmt.Sprintf("audit: %s of %s ran as plan %s, requested by %s and approved by %s, because: %s",
			r.Operation, r.Target, r.PlanDigest, cmp.Or(r.RequestedBy, "nobody"), r.ApprovedBy, r.Reason))
	}
	if err != nil {
		return wire.Report{Status: wire.StatusFailed, Step: finished.Load() + 1, Message: err.Error()}
	}
	return wire.Report{Status: wire.StatusDone, Message: fmt.Sprintf("%s of %s is done", r.Operation, r.Target)}
}
