// Package batch lets calls that come at the same time share one. A lone call waits for nothing.
package batch

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"
)

const (
	// inFlight is how many batches are on their way: one that is being stored, and one that is being checked.
	inFlight = 2
	// overdue is when a batch stops counting as one of those, since its peer may be the replica that hangs.
	overdue = 250 * time.Millisecond
	// A batch ends at either bound.
	maxCalls, maxBytes = 256, 1 << 20
)

// Queue sends, each time, all requests that have come since the last.
type Queue[Q proto.Message, A any] struct {
	send  func(context.Context, []Q) []*A
	calls chan *call[Q, A]
}

type call[Q, A any] struct {
	request Q
	answer  chan *A
}

// New returns a queue. send returns the answers in order, or fewer if the peer did not give them.
func New[Q proto.Message, A any](send func(context.Context, []Q) []*A) *Queue[Q, A] {
	return &Queue[Q, A]{send: send, calls: make(chan *call[Q, A])}
}

// Start has the queue served until ctx ends.
func (q *Queue[Q, A]) Start(ctx context.Context) {
	for range inFlight {
		go q.serve(ctx)
	}
}

// Do returns nil if there was no answer. The request may have had its effect all the same.
func (q *Queue[Q, A]) Do(ctx context.Context, request Q) *A {
	c := &call[Q, A]{request, make(chan *A, 1)}
	select {
	case q.calls <- c:
		return <-c.answer
	case <-ctx.Done():
		return nil
	}
}

func (q *Queue[Q, A]) serve(ctx context.Context) {
	for {
		var calls []*call[Q, A]
		select {
		case first := <-q.calls:
			calls = q.gather(first)
		case <-ctx.Done():
			return
		}
		replacement := time.AfterFunc(overdue, func() { q.serve(ctx) })
		q.answer(ctx, calls)
		if !replacement.Stop() {
			return
		}
	}
}

func (q *Queue[Q, A]) gather(first *call[Q, A]) []*call[Q, A] {
	calls := []*call[Q, A]{first}
	for size := proto.Size(first.request); size < maxBytes && len(calls) < maxCalls; {
		select {
		case next := <-q.calls:
			calls = append(calls, next)
			size += proto.Size(next.request)
		default:
			return calls
		}
	}
	return calls
}

func (q *Queue[Q, A]) answer(ctx context.Context, calls []*call[Q, A]) {
	requests := make([]Q, len(calls))
	for i, c := range calls {
		requests[i] = c.request
	}
	answers := q.send(ctx, requests)
	for i, c := range calls {
		if i < len(answers) {
			c.answer <- answers[i]
		}
		close(c.answer)
	}
}
