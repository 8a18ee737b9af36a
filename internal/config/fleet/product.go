package fleet

import (
	"slices"

	"github.com/fleetlane/fleetlane/internal/config/yamlfile"
	"github.com/fleetlane/fleetlane/internal/oci/image"
)

// maxHold bounds the reason for a hold, which each release repeats.
const maxHold = 200

// FollowsProduct reports whether the record's tags are product versions.
func (r *Record) FollowsProduct() bool { return r.Product != "" }

// takeProduct lets the last of a record's nodes that chooses between a product and an image replace the earlier choice.
// A product then stands in Image, so that every rule for a repository and its tags holds for it.
func (r *Record) takeProduct(nodes []yamlfile.Node) {
	if !r.FollowsProduct() {
		return
	}
	last := func(name string) int {
		for i, node := range slices.Backward(nodes) {
			if _, found := node.Find(name); found {
				return i
			}
		}
		return -1
	}
	product, single := last("product"), last("image")
	if single > product {
		r.Product = ""
		return
	}
	if product > single || r.Image == "" {
		r.Image = r.Product
	}
	if product > last("images") {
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

// Relocate has records that have just been read follow their products in another registry. Their hashes stay.
func (f *Fleet) Relocate(repository func(string) string) {
	for _, r := range f.Records {
		if r.FollowsProduct() {
			r.Product = repository(r.Product)
			r.Image = r.Product
		}
	}
}
