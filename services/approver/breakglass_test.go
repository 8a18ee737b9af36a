package approver

import (
	"cmp"
	"strings"
	"testing"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/oci/tags"
	"github.com/fleetlane/fleetlane/internal/store/stored"
)

// A version that ends in ! came with an irreversible migration. The requester has named a digest that follows @@.
func rollBetween(from, to string) *pb.Approval {
	to, irreversible := strings.CutSuffix(to, "!")
	_, chosen, _ := strings.Cut(to, "@@")
	to = strings.Replace(to, "@@", "@", 1)
	change := &pb.ImageChange{From: "r.test/a:" + strings.TrimSuffix(from, "!"), To: "r.test/a:" + to}
	p := &pb.Plan{
		Image: change.To,
		Steps: []*pb.Step{{Kind: &pb.Step_SetImages{SetImages: &pb.SetImages{Changes: []*pb.ImageChange{change}}}}},
	}
	if irreversible {
		p.Steps = append(p.Steps, &pb.Step{Destructive: true, Kind: &pb.Step_RunJob{RunJob: &pb.RunJob{}}})
	}
	work := &pb.Work{Kind: "Roll", ImageTag: image.Parse(change.To).Tag, ImageDigest: chosen}
	return &pb.Approval{Plan: p, Work: work}
}

func TestWhereBreakGlassMayGo(t *testing.T) {
	// The last version is the one asked for.
	for versions, want := range map[string]string{
		"1.0.0 2.0.0 1.0.0":                         "",
		"1.0.0 2.0.0 3.0.0 1.0.0":                   "",
		"1.0.0 2.0.0 1.5.0":                         "not known to have run",
		"1.0.0@sha256:a 2.0.0 1.0.0@sha256:b":       "not known to have run",
		"1.0.0 2.0.0 1.0.0 2.0.0":                   "has gone back from it",
		"2.0.0 1.0.0 2.0.0":                         "is newer than",
		"1.0.0 2.0.0 1.0.0@sha256:a":                "",
		"1.0.0 2.0.0 1.0.0@@sha256:a":               "not known to have run",
		"1.0.0@sha256:a 2.0.0 1.0.0@@sha256:a":      "",
		"1.0.0@sha256:a 2.0.0 1.0.0":                "not known to have run",
		"2.0.0@sha256:b 1.0.0 0.1.0@@sha256:b":      "not known to have run",
		"1.0.0@sha256:a 1.0.0 2.0.0 1.0.0@sha256:b": "not known to have run",
		"good bad good":                             "",
		"good bad good bad":                         "has gone back from it",
		"good bad good bad good":                    "",
		"1.0.0 2.0.0! 1.0.0":                        "not known to have run",
		"1.0.0 2.0.0! 3.0.0 2.0.0":                  "",
		"1.0.0 2.0.0 1.0.0!":                        "destructive",
	} {
		all := strings.Fields(versions)
		history := &stored.History{}
		for i := range len(all) - 2 {
			noteRoll(history, rollBetween(all[i], all[i+1]))
		}
		asked := rollBetween(all[len(all)-2], all[len(all)-1])
		got := beyondBreakGlass(asked.Work, asked.Plan, &fleet.Record{Versioning: tags.Semver}, history)
		if !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("%s: %q, want %q", versions, got, want)
		}
	}
}

func TestBreakGlassNamesNoOtherContentForAFurtherImage(t *testing.T) {
	history := &stored.History{Ran: []*pb.Version{{Tag: "1.0.0", Digest: "sha256:a"}}}
	for further, want := range map[string]bool{"": true, "r.test/b:1.0.0@sha256:x": false, "r.test/b:9.0.0": false} {
		work := &pb.Work{ImageTag: "1.0.0", ImageDigest: "sha256:a", Images: strings.Fields(further)}
		p := &pb.Plan{Image: "r.test/a:1.0.0@sha256:a", Images: []string{cmp.Or(further, "r.test/b:1.0.0@sha256:b")}}
		if got := plan.EffectsOf(p).To.HasRun(versionsOf(history.Ran), version.Asked(work)); got != want {
			t.Errorf("with %q it counts as having run: %v", further, got)
		}
	}
}
