package plan

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/product"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/oci/tags"
)

// productLines spells what a Roll does to a product. As in render.go, this wording is hashed into digests and can never change.
func productLines(p *pb.Plan) (lines []string, err error) {
	change := p.Product
	to := product.Of(change.To)
	if err := checkProduct(p, to); err != nil {
		return nil, err
	}
	line := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	switch {
	case change.FromTag != "":
		line("from the version %s (%s)", change.FromTag, change.FromDigest)
	case !kind.TraitsOf(p).Creates:
		line("from a version that is not known")
	}
	for _, tag := range change.FromParts {
		line("from a part of the version %s", tag)
	}
	line("to the version %s, which has", to.Tag)
	if to.HasChart() {
		line("  the chart %s", to.Chart)
	}
	for _, name := range to.Names() {
		line("  the image %s: %s", name, to.Images[name])
	}
	for _, at := range slices.Sorted(maps.Keys(to.Set)) {
		line("  the value %s: %q", at, to.Set[at])
	}
	if to.UpgradeFrom != "" {
		line("  the required stop %s", to.UpgradeFrom)
	}
	if to.Irreversible {
		line("  no way back")
	}
	for _, tag := range change.Irreversible {
		line("it applies the irreversible version %s", tag)
	}
	for _, tag := range change.GoesBackAcross {
		line("it goes back across the irreversible version %s", tag)
	}
	return lines, nil
}

func checkProduct(p *pb.Plan, to product.Version) error {
	change := p.Product
	named := slices.Concat(change.FromParts, change.Irreversible, change.GoesBackAcross)
	for _, notes := range change.Notes {
		named = append(named, notes.Tag)
	}
	knowsFrom := tags.Valid(change.FromTag) && image.ValidDigest(change.FromDigest)
	switch own := image.Parse(p.Image); {
	case !version.OfImages(own).Equal(version.Version{Tag: to.Tag, Digest: to.Digest}) || to.Notes != "":
		return errors.New("it is not the one that the plan names")
	case !knowsFrom && change.FromTag+change.FromDigest != "",
		slices.ContainsFunc(named, func(tag string) bool { return !tags.Valid(tag) }):
		return errors.New("it names something that is no version")
	}
	return to.Check()
}
