// Package deletespace is the operation DeleteSpace: it removes all that one
// tenant has in an install, in one teardown.
//
// The plan binds what decides whether a deletion is wanted: who has access, what
// the space defines, and what depends on it from outside. It binds each such set
// by a hash of its members, so swapping one for another changes the digest. It
// does not bind rows, which keep changing while the action waits.
package deletespace

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fleetlane/fleetlane/agent"
	"github.com/fleetlane/fleetlane/internal/background/bounded"
	"github.com/fleetlane/fleetlane/wire"
)

const (
	readLimit     = 90 * time.Second
	deleteLimit   = 2 * time.Minute
	teardownLimit = 5 * time.Minute

	maxGitSync = 200
	// maxLooseRows bounds a deletion that has no store to drop at once.
	maxLooseRows = 250_000
)

// protected are the platform's own spaces.
var protected = strings.Fields(`Admin Auth User Portal Kernel ApiToken system-security Anonymous Groups ScopedGroups
	_Access _Activity _UserActivity _Thread Hosting Hosting.Instance Deployments Ops Store Plugins Governance
	Doc Documentation Essentials Agent Skill Provider Providers Model AI Approvals Feedback Home`)

// Store is an application's spaces.
type Store interface {
	// Survey reads what there is of a space. A reading that is incomplete must be an error.
	Survey(ctx context.Context, space string) (Survey, error)
	// TearDown removes the space and its record at once. Within that transaction
	// it first surveys again, and removes nothing if confirm fails.
	TearDown(ctx context.Context, space string, confirm func(Survey) error) error
}

// LiveStore is a [Store] whose nodes run, and may be synchronised from Git.
type LiveStore interface {
	Store
	// DisposeSpace drops the live state of all in a space.
	DisposeSpace(ctx context.Context, space string) error
	// Delete removes one node.
	Delete(ctx context.Context, path string) error
}

// Survey is one reading of a space.
type Survey struct {
	// Stored is true if the space is known to have a store of its own, and Recorded if it is registered.
	Stored, Recorded bool
	// Configured is true if the space is served from configuration.
	Configured bool
	// Root and Creator are the type and the creator of its root, if it has one.
	Root, Creator string
	// Mechanism says how the teardown works, and names the store. Subtree is a query for all that it removes.
	Mechanism, Subtree string
	// Obstacle is why the teardown would refuse.
	Obstacle string
	Rows     int

	Grants Set
	// Definitions are the types or tables that the space defines.
	Definitions Set
	// Dependents are outside the space, and depend on it.
	Dependents Set
	// GitSync has the paths of nodes that would bring the space back. They are deleted first.
	GitSync []Set
	Notes   []string
}

// Set is a query and what it found. A plan shows the query and the count, never the members.
type Set struct {
	Label, Query string
	// Members spell all that matters of each, such as a grant's subject and role.
	Members []string
}

// Operation returns DeleteSpace over a store. It refuses the platform's own spaces
// and, in any letter case, those that hold one of the paths in alsoProtected.
func Operation(store Store, alsoProtected ...string) agent.Operation {
	return agent.Operation{Name: wire.DeleteSpace, Plan: func(ctx context.Context, r wire.Request) (agent.Plan, error) {
		d := deletion{store: store, space: r.Target}
		for _, path := range slices.Concat(protected, alsoProtected, []string{r.Action}) {
			if space, _, _ := strings.Cut(strings.Trim(path, "/ "), "/"); strings.EqualFold(space, d.space) {
				return agent.Plan{}, fmt.Errorf("%s is protected, and cannot be deleted", d.space)
			}
		}
		var err error
		d.planned, err = d.survey(ctx)
		if err != nil {
			return agent.Plan{}, err
		}
		if err := d.planned.refusal(); err != nil {
			return agent.Plan{}, fmt.Errorf("%s cannot be deleted: %w", d.space, err)
		}
		return d.plan(), nil
	}}
}

func (d deletion) survey(ctx context.Context) (Survey, error) {
	s, err := bounded.Get(
		ctx,
		readLimit,
		func(ctx context.Context) (Survey, error) { return d.store.Survey(ctx, d.space) },
	)
	if err != nil {
		return s, fmt.Errorf("the reading of %s is incomplete, which does not mean that nothing is there: %w", d.space,
			err)
	}
	return s, nil
}

func (s Survey) refusal() error {
	switch {
	case s.Configured:
		return errors.New("it is served from configuration; remove it there")
	case s.Root == "User" || s.Root == "Store/Plugin":
		return fmt.Errorf("its root is of type %s, so it is a person's home or a package", s.Root)
	case s.empty():
		return errors.New("nothing is left of it")
	case len(s.gitSync()) > maxGitSync:
		return fmt.Errorf("it has %d GitSync rows, and at most %d are deleted one by one", len(s.gitSync()), maxGitSync)
	case !s.Stored && s.Rows > maxLooseRows:
		return fmt.Errorf("it has %d rows and no store of its own, and the limit for that is %d", s.Rows, maxLooseRows)
	case s.Obstacle != "":
		return errors.New(s.Obstacle)
	}
	return nil
}

func (s Survey) empty() bool {
	return !s.Stored && !s.Recorded && s.Rows == 0 && len(s.Grants.Members)+len(s.gitSync()) == 0
}

// gitSync returns the distinct paths, each before its parent.
func (s Survey) gitSync() (paths []string) {
	for _, set := range s.GitSync {
		paths = append(paths, set.Members...)
	}
	slices.Sort(paths)
	slices.Reverse(paths)
	return slices.Compact(paths)
}
