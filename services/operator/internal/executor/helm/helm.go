// Package helm is the executor that upgrades a Helm release, with the helm program and no shell.
//
// A Roll is one step: Helm's upgrade, and the wait for the workloads. What became
// of it is read from the release's history, never from Helm's exit alone, so
// the same code serves after a crash. Going back is Helm's rollback, which
// runs no upgrade hook.
package helm

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/helm/chart"
	"github.com/fleetlane/fleetlane/internal/helm/history"
	"github.com/fleetlane/fleetlane/internal/helm/manifest"
	"github.com/fleetlane/fleetlane/internal/kube"
	"github.com/fleetlane/fleetlane/internal/kube/workload"
	"github.com/fleetlane/fleetlane/internal/oci/registry"
	"github.com/fleetlane/fleetlane/services/operator/internal/executor"
)

// Config is what the executor needs.
type Config struct {
	Clusters *kube.Clusters
	Registry registry.Access
	// Charts is the directory of the charts that records may name.
	Charts string
	// Restarter restarts workloads, which Helm has no command for.
	Restarter executor.Factory
}

// shared is what all jobs of an operator have in common.
type shared struct {
	Config
	archives answers[[]byte]
	versions answers[*semver.Version]
}

type upgrader struct {
	executor.Job
	*shared
	settings *fleet.Helm
	// chart is kept from planning, so that the run uses the very bytes whose digest was checked.
	chart *chart.Chart
	// reusesChart is true if that is the release's own, for want of the copy that the record names.
	reusesChart bool
	// upgrade is kept from planning too.
	upgrade *upgrade
	// fromSecrets is kept from planning too. hadSecrets is true once a revision has been read that has such values.
	fromSecrets secretValues
	hadSecrets  bool
	// secrets are those of all revisions that have been read, and are kept out of Helm's errors.
	secrets manifest.Secrets
}

// New returns the executor.
func New(cfg Config) executor.Factory {
	all := &shared{Config: cfg}
	return func(job executor.Job) executor.Executor {
		return &upgrader{Job: job, shared: all, settings: job.Record.Executor.Helm, secrets: manifest.Secrets{}}
	}
}

func (u *upgrader) release() (history.Release, error) {
	namespace, err := u.Clusters.Namespace(u.settings.Context, u.settings.Namespace)
	return history.Release{Namespace: namespace, Name: u.settings.Release}, err
}

// rendering is a revision with its manifests read.
type rendering struct {
	*history.Revision
	resources manifest.Resources
	// hooks has the resources of the hooks, without those of `helm test`.
	hooks manifest.Resources
}

// read takes the revision's secrets in too.
func (u *upgrader) read(revision *history.Revision, err error) (rendering, error) {
	if err != nil {
		return rendering{}, err
	}
	var hooks []string
	for _, hook := range revision.Hooks {
		if !slices.Equal(hook.Events, []string{"test"}) {
			hooks = append(hooks, hook.Manifest)
		}
	}
	r := rendering{Revision: revision}
	var hooksErr error
	r.resources, err = manifest.Parse(revision.Manifest, u.settings.Namespace)
	r.hooks, hooksErr = manifest.Parse(strings.Join(hooks, "\n---\n"), u.settings.Namespace)
	u.secrets.AddResources(r.resources)
	u.secrets.AddResources(r.hooks)
	u.secrets.AddValues(revision.Values)
	u.secrets.AddAll(r.given().FromSecrets())
	u.hadSecrets = u.hadSecrets || len(r.given().FromSecrets()) > 0
	u.secrets.AddValues(revision.Chart.Values)
	return r, cmp.Or(err, hooksErr)
}

// current returns the release, and the revision that is deployed.
func (u *upgrader) current(ctx context.Context) (history.Release, rendering, error) {
	release, err := u.release()
	if err != nil {
		return release, rendering{}, err
	}
	current, err := u.read(release.Current(ctx))
	return release, current, err
}

// restarter returns the executor that restarts the given workloads of the release.
func (u *upgrader) restarter(workloads []workload.Name) executor.Executor {
	workloads = slices.DeleteFunc(workloads, func(name workload.Name) bool { return name.Kind == workload.Rollout })
	return u.Restarter(
		u.Restarting(
			fleet.Kubernetes{Context: u.settings.Context, Namespace: u.settings.Namespace, Workloads: workloads},
		),
	)
}
