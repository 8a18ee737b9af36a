package executor

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/fleetlane/fleetlane/internal/background/retry"
)

// keepResult is how long the result of a process waits for the ledger to come back, and its run's end to be stored.
const keepResult = 24 * time.Hour

// ErrNoProcess means that another program began the step, or an earlier start of this one.
var ErrNoProcess = errors.New("the step's process is not known here")

// Processes runs steps whose effect cannot be looked up afterwards, such as a
// command. They go on while the ledger is away, and a resumed step joins them.
type Processes struct {
	// running holds a *process for each step, by its stepKey.
	running sync.Map
}

type stepKey struct {
	action string
	number int32
}

type process struct {
	stop context.CancelCauseFunc
	// result is set before done is closed.
	result error
	done   chan struct{}
	// forget ends the keeping of the result.
	forget context.CancelFunc

	mu sync.Mutex
	// lines have not been reported yet, and a signal on more says so.
	lines []string
	more  chan struct{}
}

// Run calls start, unless the step is resumed, and waits for its result. The
// context that start gets ends with ctx, except when the ledger was lost.
func (ps *Processes) Run(
	ctx context.Context,
	job Job,
	step Step,
	start func(context.Context, func(string)) error,
) error {
	key := stepKey{job.Work.ActionId, step.Number}
	if !step.Resumed {
		ps.start(ctx, key, start)
	}
	found, ok := ps.running.Load(key)
	if !ok {
		return ErrNoProcess
	}
	p := found.(*process)
	defer p.report(step.Report)
	for {
		select {
		case <-p.more:
			p.report(step.Report)
		case <-p.done:
			return p.result
		case <-ctx.Done():
			if cause := context.Cause(ctx); errors.Is(cause, ErrLedgerLost) {
				return cause
			}
			p.stop(context.Cause(ctx))
			<-p.done
			return p.result
		}
	}
}

func (ps *Processes) start(ctx context.Context, key stepKey, start func(context.Context, func(string)) error) {
	life, stop := context.WithCancelCause(context.WithoutCancel(ctx))
	kept, forget := context.WithCancel(context.Background())
	p := &process{stop: stop, forget: forget, done: make(chan struct{}), more: make(chan struct{}, 1)}
	ps.running.Store(key, p)
	go func() {
		defer stop(nil)
		// If no step joins the process again, it still ends at its deadline.
		if deadline, ok := ctx.Deadline(); ok {
			defer time.AfterFunc(time.Until(deadline)+time.Second, func() { stop(context.DeadlineExceeded) }).Stop()
		}
		p.result = start(life, p.note)
		close(p.done)
		retry.Sleep(kept, keepResult)
		ps.running.Delete(key)
	}()
}

// Forget drops the results of an action's steps up to the given one, once nothing can resume them. ps may be nil.
func (ps *Processes) Forget(action string, lastStep int32) {
	for number := int32(1); ps != nil && number <= lastStep; number++ {
		if found, known := ps.running.Load(stepKey{action, number}); known {
			found.(*process).forget()
		}
	}
}

func (p *process) note(line string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lines = append(p.lines, line)
	select {
	case p.more <- struct{}{}:
	default:
	}
}

func (p *process) report(report func(string)) {
	p.mu.Lock()
	lines := p.lines
	p.lines = nil
	p.mu.Unlock()
	for _, line := range lines {
		report(line)
	}
}
