// Package importer drafts records for what a cluster runs. It only reads the cluster.
package importer

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/fleetlane/fleetlane/internal/change/product"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/config/selector"
	"github.com/fleetlane/fleetlane/internal/helm/history"
	"github.com/fleetlane/fleetlane/internal/kube"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	"github.com/fleetlane/fleetlane/internal/oci/image"
)

// Config says what to look for.
type Config struct {
	// Image is the repository that makes workloads an install.
	Image string
	// Product, in its place, is the repository of the versions in Catalog.
	Product string
	Catalog product.Catalog
	// Context is the kubeconfig's. Namespace is empty for all.
	Context, Namespace string
	// Selector is matched with the labels of a namespace, and over them those of the workloads that run Image.
	Selector labels.Selector
	// Narrowing has the further terms that only Fleetlane's selectors have.
	Narrowing selector.Selector
	// Chart and Repository say where the charts of Helm releases come from, as in a record.
	Chart, Repository string
	// ByChart makes the version of Chart, which is in a registry, the tag of each install.
	ByChart bool
	// Charts is the directory of local charts.
	Charts string
	// Existing has the records that there are already.
	Existing *fleet.Fleet
}

// Install is the workloads of one Helm release, or those of a namespace that no release owns.
type Install struct {
	Record Record
	// Remarks are what the person should know or do.
	Remarks []string
	// RecordedAs is the id of a record that already describes it.
	RecordedAs string
	// Chart, if set, is the release's own copy, which the record expects in the charts directory.
	Chart *history.Chart

	namespace, release string
	// applier is the Application or Kustomization that applies its file in Git.
	applier   string
	workloads []*kube.Workload
}

// Record is the part of a [fleet.Record] that a cluster tells.
type Record struct {
	ID             string            `yaml:"id"`
	Product        string            `yaml:"product,omitempty"`
	Image          string            `yaml:"image,omitempty"`
	Images         furtherImages     `yaml:"images,omitempty"`
	PinnedImageTag string            `yaml:"pinnedImageTag,omitempty"`
	Labels         map[string]string `yaml:"labels,omitempty"`
	Migration      string            `yaml:"migration,omitempty"`
	Executor       struct {
		Kubernetes *Executor `yaml:"kubernetes,omitempty"`
		Helm       *Executor `yaml:"helm,omitempty"`
		Git        *Git      `yaml:"git,omitempty"`
	} `yaml:"executor,omitempty"`
}

// furtherImages is written also when it is empty, so that no default adds any. It is left out only when it is nil.
type furtherImages []string

// IsZero implements [yaml.IsZeroer].
func (f furtherImages) IsZero() bool { return f == nil }

// Executor has the settings of the kubernetes or the helm executor.
type Executor struct {
	Context    string            `yaml:"context,omitempty"`
	Namespace  string            `yaml:"namespace"`
	Workloads  []string          `yaml:"workloads,omitempty"`
	Release    string            `yaml:"release,omitempty"`
	Chart      string            `yaml:"chart,omitempty"`
	Repository string            `yaml:"repository,omitempty"`
	Version    string            `yaml:"version,omitempty"`
	Set        map[string]string `yaml:"set,omitempty"`
	Unset      []string          `yaml:"unset,omitempty"`
}

func (in *Install) remark(format string, args ...any) {
	in.Remarks = append(in.Remarks, fmt.Sprintf(format, args...))
}

// Find returns the installs of an image, in order of namespace.
func Find(ctx context.Context, cfg Config) ([]*Install, error) {
	cluster, err := new(kube.Clusters).Namespace(cfg.Context, cfg.Namespace)
	if err != nil {
		return nil, err
	}
	all, err := cluster.In(cfg.Namespace).Workloads(ctx)
	if err != nil {
		return nil, fmt.Errorf("%w; --namespace looks in one namespace only", err)
	}
	var installs []*Install
	anchors := cfg.anchors()
	everyInstall := group(all, anchors...)
	for _, in := range everyInstall {
		namespace := cluster.In(in.namespace)
		own, err := namespace.Labels(ctx)
		if err != nil {
			in.remark("The labels of its namespace could not be read.")
		}
		found := in.labels(own, anchors)
		selected := cfg.Selector.Matches(found)
		// One that is not selected may still share a value in Git with one that is.
		if !selected && in.running(anchors...)[0].GitOps() == "" {
			continue
		}
		in.Record.Labels = worthKeeping(found)
		if err := in.describe(ctx, namespace, cfg); err != nil {
			return nil, err
		}
		if cfg.Namespace != "" && in.Record.Executor.Git != nil {
			in.remark("Whether an install in another namespace has the same file was not looked at.")
		}
		if selected {
			installs = append(installs, in)
		}
	}
	separate(everyInstall)
	name(installs, cfg)
	return slices.DeleteFunc(installs, func(in *Install) bool { return !cfg.Narrowing.Matches(in.asSelected()) }), nil
}

// asSelected shows a draft to a selector. It has no flag yet.
func (in *Install) asSelected() selector.Install {
	sight := selector.Sight{Version: in.Record.PinnedImageTag, Images: image.Strings(in.images())}
	return selector.Install{
		ID:       cmp.Or(in.RecordedAs, in.Record.ID),
		Operator: service.Operator,
		Sight:    func() selector.Sight { return sight },
	}
}

func (in *Install) images() (images []image.Ref) {
	for _, w := range in.workloads {
		images = append(images, w.Images()...)
	}
	return images
}

// group returns the installs in which some workload runs any of the repositories.
func group(all []*kube.Workload, repositories ...string) []*Install {
	byOwner := map[string]*Install{}
	for _, w := range all {
		owner := w.Metadata.Namespace + " " + w.HelmRelease()
		if byOwner[owner] == nil {
			byOwner[owner] = &Install{namespace: w.Metadata.Namespace, release: w.HelmRelease()}
		}
		byOwner[owner].workloads = append(byOwner[owner].workloads, w)
	}
	var installs []*Install
	for _, owner := range slices.Sorted(maps.Keys(byOwner)) {
		if in := byOwner[owner]; len(in.running(repositories...)) > 0 {
			installs = append(installs, in)
		}
	}
	return installs
}

// running returns the workloads that run any of the repositories.
func (in *Install) running(repositories ...string) []*kube.Workload {
	return slices.DeleteFunc(slices.Clone(in.workloads), func(w *kube.Workload) bool {
		return len(w.Containers(image.ParseAll(repositories)...)) == 0
	})
}

func (in *Install) labels(ofNamespace labels.Set, repositories []string) labels.Set {
	for _, w := range in.running(repositories...) {
		ofNamespace = labels.Merge(ofNamespace, w.Metadata.Labels)
	}
	return ofNamespace
}

// ofTools matches the labels that tools set, and that say nothing about an install's place in the fleet.
var ofTools = regexp.MustCompile(
	`(kubernetes\.io|k8s\.io|helm\.sh|argoproj\.io|fluxcd\.io)/|^(app|chart|heritage|release|version)$`,
)

func worthKeeping(found labels.Set) map[string]string {
	kept := maps.Clone(found)
	maps.DeleteFunc(kept, func(name, _ string) bool { return ofTools.MatchString(name) })
	return kept
}

// describe fills in all of the record but its id and labels.
func (in *Install) describe(ctx context.Context, namespace kube.Namespace, cfg Config) error {
	if cfg.Product != "" {
		return in.describeProduct(ctx, namespace, cfg)
	}
	images := in.images()
	first := in.running(cfg.Image)[0]
	if in.release != "" && first.GitOps() == "" {
		return in.describeHelm(ctx, namespace, images, cfg)
	}
	in.chooseImages(cfg.Image, images)
	settings := &Executor{Context: cfg.Context, Namespace: in.namespace}
	for _, w := range in.running(append(in.Record.Images, cfg.Image)...) {
		settings.Workloads = append(settings.Workloads, w.Name.String())
	}
	if first.GitOps() != "" {
		in.describeGitOps(ctx, namespace, settings, cfg)
		return nil
	}
	if cfg.ByChart {
		in.remark("It is no Helm release, so its tag is the image's.")
	}
	in.Record.Executor.Kubernetes = settings
	return nil
}

// chooseImages takes as further images those that are the image's neighbours in the registry, and run the same tag.
func (in *Install) chooseImages(repository string, images []image.Ref) {
	own := slices.DeleteFunc(slices.Clone(images), func(ref image.Ref) bool { return !ref.In(repository) })
	tag := own[0].Tag
	in.Record.Image = repository
	in.Record.Images = furtherImages{}
	if tag == "" || slices.ContainsFunc(own, func(ref image.Ref) bool { return ref.Tag != tag }) {
		in.remark("It has no pin, because it does not run one tag of the image.")
	} else {
		in.Record.PinnedImageTag = tag
	}
	slices.SortFunc(images, func(a, b image.Ref) int { return strings.Compare(a.String(), b.String()) })
	for _, ref := range slices.Compact(images) {
		neighbour := !ref.In(repository) && path.Dir(ref.Repository) == path.Dir(own[0].Repository)
		switch {
		case !neighbour || slices.Contains(in.Record.Images, ref.Repository):
		case ref.Tag == tag:
			in.Record.Images = append(in.Record.Images, ref.Repository)
		default:
			in.remark("It also runs %s. If that should move to the same tag, add it to images.", ref)
		}
	}
}
