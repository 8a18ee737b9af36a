package fleet

import (
	"github.com/fleetlane/fleetlane/internal/config/yamlfile"
	"github.com/fleetlane/fleetlane/internal/oci/image"
)

// maxHold bounds the reason for a hold, which each release repeats.
const maxHold = 200

// FollowsProduct reports whether the record's tags are product versions.
func (r *Record) FollowsProduct() bool { return r.Product != "" }

// takeProduct lets the record's own choice between a product and an image replace that of the defaults.
// A product then stands in Image, so that every rule for a repository and its tags holds for it.
func (r *Record) takeProduct(record yamlfile.Node) {
	_, ownProduct := record.Find("product")
	_, ownImage := record.Find("image")
	_, ownImages := record.Find("images")
	if ownImage && !ownProduct {
		r.Product = ""
	}
	if !r.FollowsProduct() {
		return
	}
	if ownProduct && !ownImage || r.Image == "" {
		r.Image = r.Product
	}
	if ownProduct && !ownImages {
		r.Images = nil
	}
	r.PinDigest = true // A version names its digests.
}

func (r *Record) checkProduct(c *checker) {
	if !r.FollowsProduct() {
		return
	}
	c.require(image.ValidRepository(r.Product), "product",
		"must be a lower-case repository such as registry.example.com/portal, with no scheme, tag or digest")
	c.require(r.Image == r.Product && len(r.Images) == 0, "product",
		"stands in place of image and images; keep one or the other")
	c.require(r.Executor.Helm == nil || !r.Executor.Helm.ByChart(), "executor.helm.version",
		`cannot be "{tag}" with a product, whose versions name their chart`)
}
