package waves

import (
	"cmp"
	"testing"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/store/stored"
)

func TestWhoIsTakenBackAndWhereTo(t *testing.T) {
	tagged := func(tag string) *pb.Version {
		if tag == "" {
			return nil
		}
		return &pb.Version{Tag: tag}
	}
	for name, c := range map[string]struct {
		roll, last                  pb.ActionState
		replaced, running, previous string
		want                        string
	}{
		"rolled":                     {action.Done, action.Done, "old", "bad", "old", "old"},
		"running":                    {action.Running, 0, "old", "old", "older", "old"},
		"failed half way":            {action.Failed, action.Failed, "old", "old", "older", "old"},
		"not reached":                {action.Cancelled, 0, "", "old", "older", "left alone"},
		"moved on":                   {action.Done, action.Done, "old", "hotfix", "bad", "left alone"},
		"failed, and then moved on":  {action.Failed, action.Failed, "old", "hotfix", "old", "left alone"},
		"a canary of an earlier one": {action.Done, action.Done, "bad", "bad", "old", "old"},
		"such a canary, not reached": {action.Cancelled, action.Done, "", "bad", "old", "old"},
		"put there from outside":     {action.Cancelled, 0, "", "bad", "older", "not known"},
		"its first Roll of any":      {action.Done, action.Done, "", "bad", "", "not known"},
	} {
		to, needed := WayBack(version.Named("bad"), Member{
			Roll:       &stored.Action{Action: &pb.Action{State: c.roll}, Replaces: tagged(c.replaced)},
			State:      &stored.Deployment{Running: tagged(c.running), Previous: tagged(c.previous)},
			LastEnding: c.last,
		})
		got := cmp.Or(to.GetTag(), "not known")
		if !needed {
			got = "left alone"
		}
		if got != c.want {
			t.Errorf("%s: %s, want %s", name, got, c.want)
		}
	}
}

func TestWhoseValuesAreTakenBack(t *testing.T) {
	started := timestamppb.Now()
	for name, c := range map[string]struct {
		roll    *pb.Action
		running string
		want    bool
	}{
		"applied":          {&pb.Action{State: action.Done, StartTime: started}, "1.0", true},
		"failed":           {&pb.Action{State: action.Failed, StartTime: started}, "1.0", true},
		"undone by itself": {&pb.Action{State: action.Failed, StartTime: started, RolledBack: true}, "1.0", false},
		"refused":          {&pb.Action{State: action.Refused, StartTime: started}, "1.0", false},
		"not reached":      {&pb.Action{State: action.Cancelled}, "1.0", false},
		"moved on":         {&pb.Action{State: action.Done, StartTime: started}, "1.1", false},
	} {
		member := Member{
			Roll:  &stored.Action{Action: c.roll},
			State: &stored.Deployment{Running: &pb.Version{Tag: c.running}},
		}
		if _, needed := WayBackFromValues(version.Named("1.0"), member); needed != c.want {
			t.Errorf("%s: %v", name, needed)
		}
	}
}
