package plan

import (
	"strings"
	"testing"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
)

func TestAProductsPlanSaysWhereItStarts(t *testing.T) {
	digest := "sha256:" + strings.Repeat("a", 64)
	for _, c := range []struct{ kind, from, want string }{
		{"Roll", "1.0.0", "from the version 1.0.0 (" + digest + ")"},
		{"Roll", "", "from a version that is not known"},
		{"Install", "", "to the version 2.0.0, which has"},
	} {
		change := &pb.ProductChange{To: &pb.ProductVersion{
			Tag:    "2.0.0",
			Digest: digest,
			Images: map[string]string{"web": "registry.test/web:5.0.0@" + digest},
		}}
		if c.from != "" {
			change.FromTag = c.from
			change.FromDigest = digest
		}
		lines, err := productLines(&pb.Plan{
			Kind:    c.kind,
			Image:   "registry.test/portal:2.0.0@" + digest,
			Product: change,
			Steps:   []*pb.Step{{Kind: &pb.Step_HandOver{}}},
		})
		if err != nil || lines[0] != c.want {
			t.Errorf("%s from %q: %q, %v", c.kind, c.from, lines, err)
		}
	}
}
