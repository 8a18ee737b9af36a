package importer

import (
	"context"
	"slices"

	"github.com/fleetlane/fleetlane/internal/change/product"
	"github.com/fleetlane/fleetlane/internal/helm/history"
	"github.com/fleetlane/fleetlane/internal/kube"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/oci/tags"
)

// anchors returns the repositories that make workloads an install. Of a product's images, only those in its
// own registry do, if it has any there: a database that it brings along also runs for others.
func (cfg Config) anchors() []string {
	if cfg.Product == "" {
		return []string{cfg.Image}
	}
	home, _ := image.Split(cfg.Product)
	own := slices.DeleteFunc(cfg.Catalog.Repositories(), func(repository string) bool {
		registry, _ := image.Split(repository)
		return registry != home
	})
	if len(own) == 0 {
		return cfg.Catalog.Repositories()
	}
	return own
}

// followProduct has the record follow the product, and pin the version that runs.
func (in *Install) followProduct(cfg Config, charts ...image.Ref) product.Version {
	v, mismatch := cfg.Catalog.Identify(tags.Semver, product.Sight{Images: in.images(), Charts: charts})
	in.Record.Product = cfg.Product
	in.Record.PinnedImageTag = v.Tag
	if mismatch != nil {
		in.remark("Warning: it has no pin, and can pass no required stop, because %s.", product.Explain(mismatch))
		return cfg.Catalog.Versions[mismatch.NearestTag]
	}
	return v
}

// describeProduct is [Install.describe] for a product.
func (in *Install) describeProduct(ctx context.Context, namespace kube.Namespace, cfg Config) error {
	first := in.running(cfg.anchors()...)[0]
	settings := &Executor{Context: cfg.Context, Namespace: in.namespace}
	if in.release != "" && first.GitOps() == "" {
		revision, err := history.Release{Namespace: namespace, Name: in.release}.Current(ctx)
		if err != nil {
			return err
		}
		settings.Release = in.release
		in.Record.Executor.Helm = settings
		in.Record.Migration = "off"
		if v := in.followProduct(cfg, product.ChartOf(revision.Chart.Name(), revision.Chart.Version())); !v.HasChart() {
			in.chooseChart(settings, revision.Chart, cfg)
		}
		return nil
	}

	v := in.followProduct(cfg)
	for _, w := range in.running(image.Strings(v.Containers())...) {
		settings.Workloads = append(settings.Workloads, w.Name.String())
	}
	if first.GitOps() == "" {
		in.Record.Executor.Kubernetes = settings
		return nil
	}
	// The trail to the file goes by any one image. The version itself says where its values stand there.
	for _, anchor := range cfg.anchors() {
		if len(in.running(anchor)) > 0 {
			cfg.Image = anchor
			break
		}
	}
	in.describeGitOps(ctx, namespace, settings, cfg)
	if g := in.Record.Executor.Git; g != nil {
		g.Set = nil
	}
	return nil
}
