// Package forecast says what a cluster would hold after Helm had changed a release. It makes the
// requests that Helm would make, as dry runs, so defaults, admission and others' fields all count.
package forecast

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"github.com/fleetlane/fleetlane/internal/helm/manifest"
	"github.com/fleetlane/fleetlane/internal/kube"
)

const (
	parallelObjects = 8
	// tries bounds how often an object is read again because it changed under the dry run.
	tries = 3
)

// Change is an upgrade or a rollback.
type Change struct {
	Namespace kube.Namespace
	Release   string
	// From and To are the manifests.
	From, To manifest.Resources
	// ServerSide is true if Helm would apply on the server, as only Helm 4 can.
	ServerSide bool
	Rollback   bool
}

// Forecast is what becomes of the objects of both manifests.
type Forecast struct {
	// Before has those that exist, and After those that the new manifest has.
	Before, After manifest.Resources
	// Overwrites has others' changes that are undone: a resource and a path, or a resource that was deleted.
	Overwrites []string
	// TakenOver has the objects that exist, and that only the new manifest has.
	TakenOver []string
	// Doubts has what the API server said against objects that it may yet accept, once Helm has made the others.
	Doubts []string
}

// A member is one object of either manifest, or both. A resource that is not there has no kind.
type member struct {
	object   kube.Object
	from, to manifest.Resource

	live, result manifest.Resource
	doubt        error
}

// Of fails if the API server would refuse the change.
func Of(ctx context.Context, c Change) (Forecast, error) {
	members, err := c.members(ctx)
	if err != nil {
		return Forecast{}, err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelObjects)
	for id, m := range members {
		group.Go(func() error { return refusal(id, c.foresee(ctx, m)) })
	}
	if err := group.Wait(); err != nil {
		return Forecast{}, err
	}

	f := Forecast{Before: manifest.Resources{}, After: manifest.Resources{}}
	for id, m := range members {
		if m.live.Kind != "" {
			f.Before[id] = m.live
		}
		if m.to.Kind != "" {
			m.result.ID = id
			f.After[id] = m.result
		}
		name := id.Among(c.From, c.To)
		if m.from.Kind == "" && m.live.Kind != "" {
			f.TakenOver = append(f.TakenOver, name)
		}
		if m.doubt != nil {
			f.Doubts = append(f.Doubts, m.doubt.Error())
		}
		f.Overwrites = append(f.Overwrites, m.overwrites(name)...)
	}
	slices.Sort(f.Overwrites)
	slices.Sort(f.TakenOver)
	slices.Sort(f.Doubts)
	return f, nil
}

func refusal(id manifest.ID, err error) error {
	if objection := kube.Objection(err); objection != "" {
		return fmt.Errorf("the API server would refuse %s: %s", id, objection)
	}
	if err != nil {
		return fmt.Errorf("trying the change of %s: %w", id, err)
	}
	return nil
}

// members pairs the manifests' objects. A namespace that a manifest gives to an object of the whole cluster does not count.
func (c Change) members(ctx context.Context) (map[manifest.ID]*member, error) {
	members := map[manifest.ID]*member{}
	add := func(r manifest.Resource) (*member, error) {
		object, err := c.Namespace.In(cmp.Or(r.Namespace, c.Namespace.Name())).Object(ctx, r.Type(), r.Name)
		if err != nil {
			return nil, err
		}
		id := r.ID
		if object.Namespace == "" {
			id.Namespace = ""
		}
		members[id] = cmp.Or(members[id], &member{})
		members[id].object = object
		return members[id], nil
	}
	for _, r := range c.From {
		m, err := add(r)
		if err != nil {
			return nil, err
		}
		m.from = r
	}
	for _, r := range c.To {
		m, err := add(r)
		if err != nil {
			return nil, err
		}
		m.to = r
	}
	return members, nil
}

// foresee fills in what a member is, and what it would be.
func (c Change) foresee(ctx context.Context, m *member) error {
	for range tries {
		live, err := m.object.Read(ctx)
		if kube.Missing(err) {
			m.live = manifest.Resource{}
			return c.foreseeCreation(ctx, m)
		}
		if err != nil {
			return err
		}
		m.live = manifest.Read(live, c.Namespace.Name())
		if m.to.Kind == "" {
			return nil
		}
		result, err := c.update(ctx, m)
		if err != nil {
			return err
		}
		m.result = manifest.Read(result, c.Namespace.Name())
		if resourceVersion(live) == resourceVersion(result) {
			break
		}
	}
	return nil
}

func resourceVersion(object []byte) string {
	return gjson.GetBytes(object, "metadata.resourceVersion").Str
}

func (c Change) foreseeCreation(ctx context.Context, m *member) error {
	if m.to.Kind == "" {
		return nil
	}
	m.result = m.to
	err := c.create(ctx, m)
	// Its namespace, its role or its service account may be among what Helm creates first.
	if kube.Missing(err) || kube.Forbidden(err) {
		m.doubt = err
		return nil
	}
	return err
}

func (m *member) overwrites(name string) (overwrites []string) {
	switch {
	case m.from.Kind == "" || m.to.Kind == "":
		return nil
	case m.live.Kind == "":
		return []string{name}
	}
	for _, path := range manifest.Overwritten(m.live, m.result, m.from, m.to) {
		if path != "spec.replicas" || !autoscaled(m.live) {
			overwrites = append(overwrites, name+" "+path)
		}
	}
	return overwrites
}

// autoscaled reports whether a controller scales an object, which may then change at any time without anyone's doing.
func autoscaled(live manifest.Resource) bool {
	scalers := gjson.GetBytes(live.JSON(), `metadata.managedFields.#(subresource=="scale")#.manager`).Array()
	return slices.ContainsFunc(scalers, func(manager gjson.Result) bool {
		return slices.Contains([]string{"kube-controller-manager", "k3s", "keda"}, manager.Str)
	})
}
