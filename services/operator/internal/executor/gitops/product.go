package gitops

import (
	"context"
	"slices"
	"time"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/product"
	"github.com/fleetlane/fleetlane/internal/config/yamledit"
	"github.com/fleetlane/fleetlane/internal/git/versions"
	"github.com/fleetlane/fleetlane/internal/kube"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/services/operator/internal/executor/rollout"
)

// written returns the product version that the file names, which may be none.
func (c *committer) written(file *yamledit.File) product.Version {
	v, _ := c.query().Identify(file, c.Product.Catalog.Candidates(c.Record.Versioning, c.Product.Likely...))
	return v
}

// observeProduct counts a workload's chart only if the file decides that. Manifests that were
// rendered once keep the label of their chart for ever.
func (o observer) observeProduct(ctx context.Context) (*pb.ObserveResponse, error) {
	namespace, err := o.namespace()
	if err != nil {
		return nil, err
	}
	where := o.settings.Observe
	var charts []image.Ref
	for _, name := range where.Workloads {
		w, err := namespace.Get(ctx, name)
		if kube.Missing(err) {
			continue
		}
		if err != nil {
			return nil, err
		}
		chart, err := chartOf(ctx, namespace, w, o.Product.Catalog.ChartNames()...)
		if err != nil {
			return nil, err
		}
		if chart.Tag != "" && !slices.Contains(charts, chart) {
			charts = append(charts, chart)
		}
	}
	if len(charts) > 0 && !o.fileNamesChart(ctx, charts[0].Repository) {
		charts = nil
	}
	return rollout.Observe(ctx, namespace, where.Context, where.Workloads, o.Job, charts...)
}

// fileNamesChart is false while Git cannot be read, so that the images alone still tell a version.
func (c *committer) fileNamesChart(ctx context.Context, name string) bool {
	_, file, err := c.file(ctx, time.Now().Add(-keepHead))
	if err != nil {
		return false
	}
	query := c.query()
	for _, v := range c.Product.Catalog.Candidates(c.Record.Versioning, c.Product.Likely...) {
		query.Product = v
		if places, err := query.Find(file); err == nil && v.ChartName().Repository == name {
			return versions.NamesChart(places)
		}
	}
	return false
}

// awaitedChart returns the chart that a workload must come to be from, or "" if the commit has none or that cannot be seen.
func (o observer) awaitedChart(ctx context.Context, namespace kube.Namespace, w *kube.Workload) (string, error) {
	if !o.movesChart {
		return "", nil
	}
	wanted := o.Product.To.ChartName()
	chart, err := chartOf(ctx, namespace, w, wanted.Repository)
	if chart.Tag == "" {
		return "", err
	}
	return wanted.String(), nil
}

// productNotes says what of the version the commit leaves out.
func (c *committer) productNotes() []string {
	if to := c.Product.To; to.HasChart() && !c.movesChart {
		return []string{"Warning: the file does not name the chart " + to.ChartName().String() +
			", so only the images move. executor.git.set can say where it stands, as {chart}."}
	}
	return nil
}
