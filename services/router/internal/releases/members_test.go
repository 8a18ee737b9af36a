package releases

import (
	"fmt"
	"testing"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
)

func TestTheGatesOfAnEmptyWaveStandBeforeTheNext(t *testing.T) {
	full := []*pb.Member{{}}
	kept := WithoutEmpty(
		[]*pb.Wave{{Members: full}, {Gate: true, GateChecks: []string{"e2e"}}, {Members: full}, {Members: full}},
	)
	if len(kept) != 3 || !kept[1].Gate || fmt.Sprint(kept[1].GateChecks, kept[2].GateChecks) != "[e2e] []" {
		t.Errorf("it keeps %v", kept)
	}
}
