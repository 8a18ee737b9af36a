package version

import (
	"strings"
	"testing"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/oci/image"
)

// parse reads references to r.test, of which the first is the record's own, as in "a:1@x b:1".
func parse(references string) Version {
	var refs []image.Ref
	for reference := range strings.FieldsSeq(references) {
		refs = append(refs, image.Parse("r.test/"+reference))
	}
	return OfImages(refs[0], refs[1:]...)
}

func TestWhatAPlanMayFillIn(t *testing.T) {
	for _, c := range []struct {
		planned, asked string
		want           bool
	}{
		{"a:1@x", "a:1", true},
		{"a:1@x b:1@y", "a:1@x b:1", true},
		{"a:1@x", "a:1@y", false},
		{"a:1", "a:1@x", false},
		{"a:2", "a:1", false},
		{"other:1", "a:1", false},
		{"a:1", "a:1 b:1", false},
	} {
		if got := parse(c.planned).Fulfils(parse(c.asked)); got != c.want {
			t.Errorf("%s fulfils %s: %v", c.planned, c.asked, got)
		}
	}
}

func TestWhatABlockIsOn(t *testing.T) {
	block := &pb.Block{Image: "r.test/a", ImageTag: "2", Digests: []string{"bad"}, Images: []string{"r.test/b"}}
	for references, want := range map[string]bool{
		"a:2": true, "a:2@other": true, "a:3@bad": true, "c:1 b:2": true,
		"a:1": false, "c:2": false, "c:1 b:3@bad": false,
	} {
		if got := parse(references).BlockedBy(block); got != want {
			t.Errorf("%s is blocked: %v", references, got)
		}
	}
}

func TestOnlyDifferentNamesContradict(t *testing.T) {
	for other, want := range map[string]bool{"1.2.0": false, "v1.2.0": false, "1.2.0+b7": false, "": false, "1.2.1": true} {
		if got := Named("1.2.0").Contradicts(Named(other)); got != want {
			t.Errorf("1.2.0 contradicts %q: %v", other, got)
		}
	}
}

func TestAVersionSurvivesTheLedger(t *testing.T) {
	v := parse("a:1@x b:1@y")
	v.Revision = 7
	if back := Of(v.Proto()); !back.Equal(v) || back.Equal(v.Own()) || (Version{}).Proto() != nil {
		t.Errorf("%+v came back as %+v", v, back)
	}
}

func TestAFurtherReferenceHidesNoDigestThatWasAskedFor(t *testing.T) {
	asked := parse("a:1@never a:1")
	if parse("a:1@never").HasRun([]Version{Named("1")}, asked) {
		t.Error("content that never ran counts as having run")
	}
}
