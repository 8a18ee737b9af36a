package fleet

import (
	"maps"
	"slices"
	"time"

	"github.com/fleetlane/fleetlane/wire"
)

// Verify says what a Roll's images must show.
type Verify struct {
	// CosignKey names a public key in the operator's verify directory.
	CosignKey  string        `yaml:"cosignKey"`
	MinimumAge time.Duration `yaml:"minimumAge"`
}

// Soak is a Prometheus query that an install must pass while a release soaks.
type Soak struct {
	Prometheus string `yaml:"prometheus"`
	// Query has {id} for the install's. Every sample of its result must be within the bounds.
	Query string   `yaml:"query"`
	Min   *float64 `yaml:"min"`
	Max   *float64 `yaml:"max"`
}

// Watchable reports whether a soak can see anything of the install.
func (r *Record) Watchable() bool {
	return r.Executor.Name() != "" && (r.Executor.Abilities().Observe || r.Health != nil || r.Soak != nil)
}

// Workplace returns the kubeconfig context and the namespace in which the executor sees workloads, if it does.
func (e *Executor) Workplace() (context, namespace string) {
	switch {
	case e.Kubernetes != nil:
		return e.Kubernetes.Context, e.Kubernetes.Namespace
	case e.Helm != nil:
		return e.Helm.Context, e.Helm.Namespace
	case e.Git != nil && e.Git.Observe != nil:
		return e.Git.Observe.Context, e.Git.Observe.Namespace
	}
	return "", ""
}

func (r *Record) checkGates(c *checker) {
	if v := r.Verify; v != nil {
		c.require(
			v.CosignKey == "" || fileName.MatchString(v.CosignKey),
			"verify.cosignKey",
			"%q must be the name of a file in verify/",
			v.CosignKey,
		)
		c.require(
			v.MinimumAge >= 0 && (v.CosignKey != "" || v.MinimumAge > 0),
			"verify",
			"needs a cosignKey or a minimumAge",
		)
		c.requireAbility(r.PinDigest, "verify", "needs pinDigest, since it holds for a digest")
	}
	if s := r.Soak; s != nil {
		c.require(wire.ValidURL(s.Prometheus), "soak.prometheus", "must be an http or https URL without a user name")
		c.require(
			s.Query != "" && (s.Min != nil || s.Max != nil),
			"soak",
			"needs a query, and a min or a max for its result",
		)
	}
	for _, name := range slices.Sorted(maps.Keys(r.Jobs)) {
		c.require(fileName.MatchString(name), "jobs", "has the name %q; use letters, digits, '.', '_' and '-'", name)
	}
}
