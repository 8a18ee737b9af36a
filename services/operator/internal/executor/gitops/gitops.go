// Package gitops is the git executor. It commits a version to the file from which Argo CD
// or Flux takes it, and then watches the cluster follow.
//
// The plan holds a file's old and new values, and no commit. So a run applies it to whatever
// the branch's head is, as long as the old values are still there. The runs of a wave gather,
// and share one commit. A trailer for each says whose it is, and is how a run finds it after a crash.
package gitops

import (
	"context"
	"path/filepath"
	"sync"

	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/change/product"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/git"
	"github.com/fleetlane/fleetlane/internal/git/forge"
	"github.com/fleetlane/fleetlane/internal/git/versions"
	"github.com/fleetlane/fleetlane/internal/kube"
	"github.com/fleetlane/fleetlane/services/operator/internal/executor"
)

// Config is what the executor needs.
type Config struct {
	Clusters *kube.Clusters
	// Credentials is the directory of those that records may name.
	Credentials string
	// Restarter restarts workloads, which needs no commit.
	Restarter executor.Factory
}

// shared is what all jobs have in common.
type shared struct {
	Config

	mu       sync.Mutex
	branches map[branchKey]*branch
}

type branchKey struct{ repository, name, credentials, forge string }

type committer struct {
	executor.Job
	*shared
	settings *fleet.Git
	// Planning a Roll to a product version finds whether the file has its chart, and which version it names now.
	movesChart bool
	replaced   product.Version
}

// New returns the executor.
func New(cfg Config) executor.Factory {
	s := &shared{Config: cfg, branches: map[branchKey]*branch{}}
	return func(job executor.Job) executor.Executor {
		c := &committer{Job: job, shared: s, settings: job.Record.Executor.Git}
		if c.settings.Observe != nil {
			return observer{c}
		}
		return c
	}
}

func (c *committer) branch() (*branch, error) {
	s := c.settings
	key := branchKey{s.Repository, s.Branch, s.Credentials, s.Forge}
	c.mu.Lock()
	defer c.mu.Unlock()
	if b := c.branches[key]; b != nil {
		return b, nil
	}
	var credentials git.Credentials
	if s.Credentials != "" {
		credentials = git.CredentialsIn(filepath.Join(c.Credentials, s.Credentials))
	}
	remote, err := git.NewRemote(s.Repository, credentials)
	if err != nil {
		return nil, err
	}
	c.branches[key] = newBranch(forge.Forge{Remote: remote, Base: s.Branch, Kind: s.Forge})
	return c.branches[key], nil
}

func (c *committer) query() versions.Query {
	return versions.Query{
		File:     c.settings.File,
		Document: c.settings.Document,
		Set:      c.settings.Set,
		Images:   c.Images(),
		Product:  c.Product.To,
	}
}

func (c *committer) Run(ctx context.Context, step executor.Step) error {
	b, err := c.branch()
	if err != nil {
		return err
	}
	change := c.newChange(step)
	if plan.EffectsOfStep(step.Step).AwaitsMerge && change.changesAnything() {
		return c.propose(ctx, b, change, step)
	}
	err = executor.Persist(ctx, step.Report, func(ctx context.Context) error {
		return b.pushes.submit(ctx, "", change, c.quiet(pushQuiet), b.push)
	})
	if err == nil {
		step.Report(change.account())
	}
	return err
}
