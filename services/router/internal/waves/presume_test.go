package waves

import (
	"testing"

	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/oci/tags"
)

func TestAWayBackIsPresumedOnlyWherePinAndReportAgreeOnAnOlderVersion(t *testing.T) {
	for _, c := range []struct{ pin, reported, want string }{
		{"", "", ""},
		{"1.0.0", "", "1.0.0"},
		{"", "1.0.0", "1.0.0"},
		{"1.0.0", "1.0.0", "1.0.0"},
		{"2.0.0", "1.0.0", "1.0.0"},
		{"1.0.0", "1.1.0", ""},
		{"1.0.0", "2.0.0", ""},
		{"2.0.0", "", ""},
		{"", "3.0.0", ""},
		{"", "latest", ""},
		{"", "not a tag", ""},
	} {
		order := version.Order{Scheme: tags.Semver}
		got := Presume(order, version.Named("2.0.0"), version.Named(c.pin), version.Named(c.reported))
		if got.GetTag() != c.want {
			t.Errorf("%+v gives %q", c, got.GetTag())
		}
	}
}
