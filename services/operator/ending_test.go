package operator

import (
	"strings"
	"testing"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/store/stored"
)

func TestAnEndingNamesOnlyADigestThatWasWrittenOrSeen(t *testing.T) {
	const tagged, pinned = "r.test/web:2", "r.test/web:2@sha256:aa"
	for _, c := range []struct{ written, seen, want string }{
		{"2", tagged, "rolled to " + tagged},
		{"2@sha256:aa", pinned, "rolled to " + pinned},
		{"2", "", "rolled to " + tagged},
		{"2", "r.test/other:7", "rolled to " + tagged + "; its workloads run r.test/other:7"},
	} {
		commit := &pb.CommitValues{Values: []*pb.ValueChange{{To: c.written}}}
		steps := []*pb.Step{
			{Kind: &pb.Step_CommitValues{CommitValues: commit}},
			{Kind: &pb.Step_AwaitSync{AwaitSync: &pb.AwaitSync{}}},
		}
		run := &stored.Run{
			Work:       &pb.Work{Kind: "Roll"},
			Plan:       &pb.Plan{Image: pinned, Steps: steps},
			SeenImages: strings.Fields(c.seen),
		}
		if got := accomplished(run); got != c.want {
			t.Errorf("%v: %s", c, got)
		}
	}
}
