package release

import (
	"testing"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/kind"
)

func TestTheKindAndTriggerOfEachRelease(t *testing.T) {
	for _, c := range []struct {
		release *pb.Release
		kind    Kind
		trigger Trigger
		title   string
	}{
		{&pb.Release{Image: "r.test/a", ImageTag: "2"}, Roll, Request, "Release of a 2"},
		{&pb.Release{Image: "r.test/a", ImageTag: "2", Channel: "c"}, Roll, NewTag, "Release of a 2"},
		{&pb.Release{Image: "r.test/a", ImageTag: "2", Channel: "c", FollowsPins: true}, Roll, MovedPins, "Release of a 2"},
		{&pb.Release{Image: "r.test/a", ImageTag: "2", Reverts: "x"}, Revert, Request, "Revert of a 2"},
		{&pb.Release{Kind: "Rollback"}, Rollback, Request, "Rollback in waves"},
		{&pb.Release{Kind: "Restart"}, Restart, Request, "Restart in waves"},
		{&pb.Release{Kind: "RunJob", Target: "reindex"}, Job, Request, "RunJob reindex in waves"},
		{&pb.Release{Kind: "DeleteSpace", Target: "Trial"}, Operation, Request, "DeleteSpace Trial in waves"},
	} {
		r := c.release
		if KindOf(r) != c.kind || TriggerOf(r) != c.trigger || Title(r) != c.title {
			t.Errorf("%v is kind %d, trigger %d, %q", r, KindOf(r), TriggerOf(r), Title(r))
		}
		if members := kind.Of(Action(r, &pb.Member{})); members != TraitsOf(r).Members {
			t.Errorf("%v has members of kind %d", r, members)
		}
	}
}
