package operator

import (
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/store/stored"
)

func TestAResumedRunHasTheDeadlineOfWhereItStood(t *testing.T) {
	start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	after := func(d time.Duration) *timestamppb.Timestamp { return timestamppb.New(start.Add(d)) }
	record := &fleet.Record{}
	record.Executor.Timeout = time.Hour
	record.Approval.ExpiresAfter = 72 * time.Hour
	propose := &pb.Step{Kind: &pb.Step_CommitValues{CommitValues: &pb.CommitValues{PullRequest: true}}}
	observe := &pb.Step{Kind: &pb.Step_AwaitSync{AwaitSync: &pb.AwaitSync{}}}

	for _, c := range []struct {
		name string
		run  *stored.Run
		want time.Duration
	}{
		{"before its first step", &stored.Run{}, time.Hour},
		{"waiting for a merge", &stored.Run{StartedStep: 1}, 72 * time.Hour},
		{"just merged", &stored.Run{StartedStep: 1, FinishedStep: 1, MergeTime: after(5 * time.Hour)}, 6 * time.Hour},
		{"observing", &stored.Run{StartedStep: 2, FinishedStep: 1, MergeTime: after(5 * time.Hour)}, 6 * time.Hour},
		{"turning back", &stored.Run{StartedStep: 2, FinishedStep: 2, FailureTime: after(time.Hour)}, 2 * time.Hour},
		{"proposing that", &stored.Run{StartedStep: 3, FinishedStep: 2, FailureTime: after(time.Hour)}, 73 * time.Hour},
	} {
		r := &runner{run: c.run}
		r.run.StartTime = after(0)
		r.run.Plan = &pb.Plan{Steps: []*pb.Step{propose, observe, propose}}
		ctx, cancel := r.withTimeout(t.Context(), record, r.interruptedStep())
		deadline, _ := ctx.Deadline()
		cancel()
		if got := deadline.Sub(start); got != c.want {
			t.Errorf("%s: it has until %s after its start, want %s", c.name, got, c.want)
		}
	}
}
