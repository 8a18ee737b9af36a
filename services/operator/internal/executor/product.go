package executor

import (
	"strings"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/product"
	"github.com/fleetlane/fleetlane/internal/helm/values"
	"github.com/fleetlane/fleetlane/internal/oci/image"
)

// Product is what a job knows of its record's product. It is zero for a record without one.
type Product struct {
	// Catalog is set for observing and planning.
	Catalog product.Catalog
	// Likely has the tags that count first, where several versions have the same artifacts.
	Likely []string
	// To is where a Roll goes.
	To product.Version
}

// Images returns those that the job's containers are to run. Without a product, the record's own is first.
func (j Job) Images() []image.Ref {
	if j.Product.To.Known() {
		return j.Product.To.Containers()
	}
	return append([]image.Ref{j.Image}, j.Further...)
}

// Artifacts returns all that the job takes from a registry, which limits and signatures must cover.
func (j Job) Artifacts() []image.Ref {
	own := append([]image.Ref{j.Image}, j.Further...)
	return append(own, j.Product.To.Artifacts()...)
}

// Repositories returns those whose containers say which version runs.
func (j Job) Repositories() []string {
	if j.Record.FollowsProduct() {
		return j.Product.Catalog.With(j.Product.To).Repositories()
	}
	return j.Record.Repositories()
}

// Placeholders returns what fills the job's version into a value.
func (j Job) Placeholders() *strings.Replacer {
	if j.Product.To.Known() {
		return j.Product.To.Placeholders()
	}
	return values.Placeholders(j.Images())
}

// Identify says in an observation which version of the product was seen, or how that differs from the nearest.
func (j Job) Identify(seen *pb.ObserveResponse, sight product.Sight) {
	v, mismatch := j.Product.Catalog.Identify(j.Record.Versioning, sight, j.Product.Likely...)
	seen.Mismatch = mismatch
	if v.Known() {
		seen.Running = &pb.Version{Tag: v.Tag, Digest: v.Digest}
	}
}
