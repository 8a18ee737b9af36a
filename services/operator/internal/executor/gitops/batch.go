package gitops

import (
	"context"
	"slices"
	"sync"
	"time"
)

const (
	// A batch waits until no change has joined it for so long. A wave's members are granted one by one.
	pushQuiet    = 300 * time.Millisecond
	proposeQuiet = 3 * time.Second
	// longestGathering is how many such periods it waits at most.
	longestGathering = 10
)

// batches gathers changes, and hands each batch over when no other is under way.
type batches struct {
	// turn is held while a batch is under way. The batches of one branch share it.
	turn chan struct{}

	mu   sync.Mutex
	open map[string]*batch
}

type batch struct {
	changes []*change
	// ready is when it stops waiting for more.
	ready, latest time.Time
	done          chan struct{}
}

// submit adds a change to the batch of that name, and returns what became of it.
func (b *batches) submit(
	ctx context.Context,
	name string,
	c *change,
	quiet time.Duration,
	handle func(name string, changes []*change),
) error {
	now := time.Now()
	c.ctx = ctx
	c.err = nil
	b.mu.Lock()
	joined := b.open[name]
	if joined == nil {
		joined = &batch{latest: now.Add(longestGathering * quiet), done: make(chan struct{})}
		b.open[name] = joined
		go b.run(name, joined, handle)
	}
	joined.changes = append(joined.changes, c)
	joined.ready = now.Add(quiet)
	b.mu.Unlock()
	select {
	case <-joined.done:
		return c.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (b *batches) run(name string, gathered *batch, handle func(string, []*change)) {
	defer close(gathered.done)
	for {
		b.mu.Lock()
		left := min(time.Until(gathered.ready), time.Until(gathered.latest))
		b.mu.Unlock()
		if left <= 0 {
			break
		}
		time.Sleep(left)
	}
	b.turn <- struct{}{}
	defer func() { <-b.turn }()
	b.mu.Lock()
	delete(b.open, name)
	b.mu.Unlock()
	handle(name, gathered.changes)
}

// pending returns the changes that nothing has ended yet.
func pending(changes []*change) []*change {
	return slices.DeleteFunc(slices.Clone(changes), func(c *change) bool {
		if c.err == nil {
			c.err = context.Cause(c.ctx)
		}
		return c.err != nil || c.commit != ""
	})
}

func fail(changes []*change, err error) {
	for _, c := range pending(changes) {
		c.err = err
	}
}
