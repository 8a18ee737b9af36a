package batch

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/types/known/wrapperspb"
)

func TestACrowdSharesCallsAndEachGetsItsOwnAnswerOrNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var batches atomic.Int32
		q := New(func(_ context.Context, requests []*wrapperspb.Int32Value) (answers []*int32) {
			batches.Add(1)
			time.Sleep(time.Millisecond)
			for _, request := range requests {
				if request.Value < 0 {
					return nil
				}
				answers = append(answers, new(2*request.Value))
			}
			return answers
		})
		q.Start(t.Context())
		var crowd sync.WaitGroup
		for n := range int32(200) {
			crowd.Go(func() {
				if got := q.Do(t.Context(), wrapperspb.Int32(n)); got == nil || *got != 2*n {
					t.Errorf("%d got another's answer, or none", n)
				}
			})
		}
		crowd.Wait()
		// The first batches leave at once, and the next ones share all who have come since.
		if batches.Load() > 2*inFlight {
			t.Errorf("it took %d calls", batches.Load())
		}
		if q.Do(t.Context(), wrapperspb.Int32(-1)) != nil {
			t.Error("a call that failed has an answer")
		}
	})
}
