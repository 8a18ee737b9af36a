package fleet

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/fleetlane/fleetlane/internal/config/yamlfile"
	"github.com/fleetlane/fleetlane/internal/helm/values"
	"github.com/fleetlane/fleetlane/internal/kube/workload"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/web/loopback"
)

// Helm names a release, and the chart and values that it is upgraded with.
type Helm struct {
	Context   string `yaml:"context"`
	Namespace string `yaml:"namespace"`
	Release   string `yaml:"release"`
	// Chart is a name in the charts directory, an oci:// reference, or a name in Repository.
	Chart      string `yaml:"chart"`
	Repository string `yaml:"repository"`
	Version    string `yaml:"version"`
	// Values are laid over those that the release has, and Set over both.
	Values yamlfile.Tree     `yaml:"values"`
	Set    map[string]string `yaml:"set"`
	// ValuesFrom are laid over each other in order, and under Values.
	ValuesFrom []ValuesFrom `yaml:"valuesFrom" json:",omitzero"`
	// Show names the environment variables, keys and fields whose values a plan may show. A * stands for any text.
	Show []string `yaml:"show" json:",omitzero"`
	// Unset has the paths of values that are taken out of the release, so that the chart's defaults count again.
	Unset []string `yaml:"unset" json:",omitzero"`
	// CRDs is [CRDsApply] to apply the chart's crds/ before an upgrade, which Helm never does.
	CRDs string `yaml:"crds" json:",omitzero"`
	// HistoryMax is how many revisions the release keeps, or 0 for all.
	HistoryMax *int `yaml:"historyMax" json:",omitzero"`
	// WaitBeforeHooks is false if the pods need a post-upgrade hook in order to become ready.
	WaitBeforeHooks *bool `yaml:"waitBeforeHooks" json:",omitzero"`
	// AllowGitOps permits upgrading a release that Flux manages.
	AllowGitOps bool `yaml:"allowGitOps" json:",omitzero"`
}

// ValuesFrom names a file of values in a Secret of the release's namespace. Only the operator reads it.
type ValuesFrom struct {
	Secret string `yaml:"secret"`
	Key    string `yaml:"key"`
}

// File returns the key within the Secret.
func (v ValuesFrom) File() string { return cmp.Or(v.Key, "values.yaml") }

const maxValuesFrom = 10

var secretKey = regexp.MustCompile(`^[\w.-]{1,253}$`)

// What becomes of a chart's crds/ in an upgrade.
const (
	CRDsSkip  = "skip"
	CRDsApply = "apply"
)

const defaultHistoryMax = 50

// Revisions returns how many the release keeps, or 0 for all.
func (h *Helm) Revisions() int { return *cmp.Or(h.HistoryMax, new(defaultHistoryMax)) }

// Overlay returns what the record does to the release's values.
func (h *Helm) Overlay() values.Overlay {
	return values.Overlay{Tree: h.Values, Set: h.Set, Unset: h.Unset}
}

// OCI returns the chart's repository in a registry, if it is in one.
func (h *Helm) OCI() (repository string, ok bool) { return strings.CutPrefix(h.Chart, "oci://") }

// ByChart reports whether the install's tag is the version of its chart.
func (h *Helm) ByChart() bool { return h.Version == values.Tag }

func (*Helm) abilities() Abilities { return Abilities{Observe: true, GoBack: true, Lifecycle: true} }

var exactVersion = regexp.MustCompile(`^v?\d[\w.+-]*$`)

func (h *Helm) check(c *checker) {
	repository, inRegistry := h.OCI()
	remote := inRegistry || h.Repository != ""
	c.require(
		workload.ValidObjectName(h.Namespace),
		"executor.helm.namespace",
		"%q is not the name of a namespace",
		h.Namespace,
	)
	c.require(
		workload.ValidObjectName(h.Release) && len(h.Release) <= 53,
		"executor.helm.release",
		"%q is not the name of a Helm release",
		h.Release,
	)
	leftToProduct := c.ofProduct && h.Chart == ""
	c.require(
		leftToProduct || fileName.MatchString(h.Chart) || inRegistry && image.ValidRepository(repository),
		"executor.helm.chart",
		"%q must be a name in charts/ or in the repository, or oci://REGISTRY/PATH without a tag",
		h.Chart,
	)
	c.require(h.Repository == "" || !inRegistry && loopback.OrHTTPS(h.Repository), "executor.helm.repository",
		"must be an https URL without a user name, and is not for an oci:// chart")
	c.require(!remote || h.ByChart() || exactVersion.MatchString(h.Version), "executor.helm.version",
		`must be one version of the chart, or "{tag}"`)
	c.require(remote || h.Version == "", "executor.helm.version", "is only for a remote chart")
	for _, path := range slices.Sorted(maps.Keys(h.Set)) {
		c.require(
			values.ValidPath(path),
			"executor.helm.set",
			"has the name %q; write names as in image.tag or hosts[0].name",
			path,
		)
	}
	for _, path := range h.Unset {
		c.require(values.ValidPath(path) && !strings.Contains(path, "["), "executor.helm.unset",
			"has the name %q; write names as in image.tag, and name a list whole", path)
	}
	c.require(len(h.ValuesFrom) <= maxValuesFrom, "executor.helm.valuesFrom", "may list at most %d", maxValuesFrom)
	for _, from := range h.ValuesFrom {
		c.require(
			workload.ValidObjectName(from.Secret) && secretKey.MatchString(from.File()),
			"executor.helm.valuesFrom",
			"must name a Secret in the release's own namespace and one of its keys, as in {secret: portal-values, key: values.yaml}",
		)
	}
	c.require(h.CRDs == "" || h.CRDs == CRDsSkip || h.CRDs == CRDsApply, "executor.helm.crds", "must be skip or apply")
	c.require(h.Revisions() == 0 || h.Revisions() >= 3, "executor.helm.historyMax",
		"must be 0 for all revisions, or at least 3, so that a failed Roll can go back")
}

// ReadsSecrets reports whether the record takes values from Secrets.
func (r *Record) ReadsSecrets() bool {
	return r.Executor.Helm != nil && len(r.Executor.Helm.ValuesFrom) > 0
}
