package helm

import (
	"fmt"
	"slices"
	"strings"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/product"
	"github.com/fleetlane/fleetlane/internal/helm/values"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/text"
)

// overlay returns what the record and the product's version do to the release's values.
func (u *upgrader) overlay() values.Overlay {
	overlay := u.settings.Overlay()
	overlay.Version = u.Product.To.Set
	return overlay
}

// charts returns the revision's, as a sight has it.
func (r rendering) charts() []image.Ref {
	return []image.Ref{product.ChartOf(r.Chart.Name(), r.Chart.Version())}
}

// allImages returns those of the revision's pods and hooks, and of its resources that are not followed.
func (r rendering) allImages() (all []image.Ref) {
	for _, resource := range slices.Concat(r.resources.Sorted(), r.hooks.Sorted()) {
		all = slices.Concat(all, resource.Images(), resource.Unfollowed())
	}
	return all
}

// checkProduct makes sure that the target is the product's version, and brings in no image beside it.
func (u *upgrader) checkProduct(current, target rendering, p *pb.Plan) error {
	to := u.Product.To
	if got := target.charts()[0]; to.HasChart() && got != to.ChartName() {
		return fmt.Errorf("the chart would be %s, and %s names %s", got, to.Tag, to.ChartName())
	}
	var named, byTagAlone bool
	var unnamed []string
	for _, ref := range target.allImages() {
		wanted, isNamed := ref.Find(to.Containers())
		_, runs := ref.Find(current.allImages())
		switch {
		case isNamed && !product.IsArtifact(ref, wanted):
			return fmt.Errorf(
				"the chart would run %s, and %s names %s; have the version or the record set that value, "+
					`as in {web.tag: "{tag:web}"}`,
				ref,
				to.Tag,
				wanted,
			)
		case isNamed:
			named = true
			byTagAlone = byTagAlone || ref.Digest == ""
		case !runs && u.Work.Revision == 0 && !u.isOwnChoice(current, ref):
			return fmt.Errorf("the chart would also run %s, which %s does not name; add it to the version's images",
				ref, to.Tag)
		case !slices.Contains(unnamed, ref.String()):
			unnamed = append(unnamed, ref.String())
		}
	}
	if !named {
		return fmt.Errorf("nothing in the chart runs an image of %s; correct the record's product", to.Tag)
	}
	if byTagAlone {
		p.Notes = append(p.Notes, byTagAloneNote)
	}
	if len(unnamed) > 0 {
		p.Notes = append(p.Notes, fmt.Sprintf("The release also runs images that the version does not name, "+
			"and no signature covers: %s.", text.Line(text.List(unnamed, maxList))))
	}
	return nil
}

// isOwnChoice reports whether the install's own values name an image, as they do a sidecar that only it has.
func (u *upgrader) isOwnChoice(current rendering, ref image.Ref) bool {
	own := u.settings.Overlay().Lay(current.Values, nil, strings.NewReplacer())
	for _, value := range values.Leaves(own) {
		repository := image.Parse(fmt.Sprint(value)).Repository
		if ref.In(repository) ||
			strings.Contains(repository, "/") && strings.HasSuffix(ref.Repository, "/"+repository) {
			return true
		}
	}
	return false
}
