package kind_test

import (
	"testing"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/kind"
)

func TestAnOperationMayBeCalledInstallOrRetire(t *testing.T) {
	typed := []*pb.Step{{Kind: &pb.Step_RunCommand{RunCommand: &pb.RunCommand{}}}}
	for _, c := range []struct {
		message kind.Worded
		want    kind.Kind
	}{
		{&pb.Work{Kind: "Install", ImageTag: "1.0.0"}, kind.Install},
		{&pb.Work{Kind: "Install", Target: "a plugin"}, kind.Operation},
		{&pb.Action{Kind: "Retire"}, kind.Retire},
		{&pb.Action{Kind: "Retire", Target: "a space"}, kind.Operation},
		{&pb.Release{Kind: "Retire", Target: "a space"}, kind.Operation},
		{&pb.Plan{Kind: "Retire", Steps: typed}, kind.Retire},
		{&pb.Plan{Kind: "Retire", Steps: []*pb.Step{{Command: "archive the space"}}}, kind.Operation},
		{&pb.Work{Kind: "RunJob", Target: "backup"}, kind.Job},
	} {
		if got := kind.Of(c.message); got != c.want {
			t.Errorf("%v is of kind %d, want %d", c.message, got, c.want)
		}
	}
}
