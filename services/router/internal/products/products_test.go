package products

import (
	"fmt"
	"slices"
	"testing"

	"github.com/fleetlane/fleetlane/internal/change/product"
	"github.com/fleetlane/fleetlane/internal/oci/tags"
)

func TestPathsLeadFromOlderVersionsThroughEachStop(t *testing.T) {
	running := map[string][]string{"": {"a"}, "1.0.0": {"b"}, "1.5.0": {"c", "d"}, "2.0.0": {"e"}, "3.0.0": {"f"}}
	var got []string
	for _, path := range pathsTo("2.0.0", running, product.Requirements{"2.0.0": "1.5.0"}, tags.Semver) {
		got = append(got, fmt.Sprint(path.DeploymentCount, path.Tags))
	}
	if want := []string{"2 [1.5.0 2.0.0]", "1 [1.0.0 1.5.0 2.0.0]"}; !slices.Equal(got, want) {
		t.Errorf("the paths are %q, want %q", got, want)
	}
}
