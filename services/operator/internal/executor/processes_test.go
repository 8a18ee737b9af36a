package executor

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
)

func TestAResultIsKeptUntilItsRunHasEndedAndNoLonger(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var processes Processes
		job := Job{Work: &pb.Work{ActionId: "a"}}
		failure := errors.New("exit status 1")
		run := func(resumed bool) error {
			step := Step{Step: &pb.Step{Number: 2}, Resumed: resumed}
			return processes.Run(t.Context(), job, step, func(context.Context, func(string)) error { return failure })
		}
		if first, again := run(false), run(true); !errors.Is(first, failure) || !errors.Is(again, failure) {
			t.Errorf("the process ends with %v, and for a resumed step with %v", first, again)
		}
		processes.Forget("a", 2)
		synctest.Wait()
		if err := run(true); !errors.Is(err, ErrNoProcess) {
			t.Errorf("after its run's end, a step finds %v", err)
		}
	})
}
