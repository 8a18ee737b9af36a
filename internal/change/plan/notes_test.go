package plan

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
)

func TestASummaryFitsAndKeepsWarningsFirst(t *testing.T) {
	for _, size := range []int{700, 4 << 10, 256 << 10} {
		p := &pb.Plan{Steps: []*pb.Step{{Name: "upgrade"}}}
		for range 3000 {
			p.Notes = append(p.Notes, "Helm changes "+strings.Repeat("é", 150))
		}
		p.Notes = append(p.Notes, "Warning: Helm deletes service/old.")
		Summarize(p, size)
		if proto.Size(p) > size || !strings.Contains(p.Notes[0], "Of its 3001 notes") ||
			!strings.Contains(p.Notes[1], "service/old") {
			t.Errorf("for %d bytes it has %d: %q", size, proto.Size(p), p.Notes[:2])
		}
	}
}
