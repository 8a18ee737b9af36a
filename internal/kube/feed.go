package kube

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/fleetlane/fleetlane/internal/kube/workload"
)

const (
	// quietFeed is how long a wait trusts a watch that says nothing. Its connection may have died in silence.
	quietFeed = 15 * time.Second
	// moment is how long a look may go by what was read for somebody else.
	moment = time.Second
)

// feed is what the watch of [Namespace.Follow] has last seen of its workload. It spares others a request of their own.
type feed struct {
	mu sync.Mutex
	// seen is nil while there is no watch, or no workload.
	seen *Workload
	at   time.Time
	// replaced, if anybody waits, is closed when that changes.
	replaced chan struct{}
	// listing is nil unless the workload's pods were listed a moment ago.
	listing *podListing
}

// podListing has a workload's pods, as they were listed after one version of it had been seen.
type podListing struct {
	resourceVersion string
	pods            []Pod
}

type feedKey struct {
	namespace string
	name      workload.Name
}

func (f *feed) set(w *Workload) {
	if w != nil { // These two are most of an object's size, and no decision reads them.
		delete(w.Metadata.Annotations, "kubectl.kubernetes.io/last-applied-configuration")
		for i := range w.Metadata.ManagedFields {
			w.Metadata.ManagedFields[i].FieldsV1 = nil
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.seen = w
	f.at = time.Now()
	if f.replaced != nil {
		close(f.replaced)
		f.replaced = nil
	}
}

func (f *feed) get() (seen *Workload, replaced <-chan struct{}) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.replaced == nil {
		f.replaced = make(chan struct{})
	}
	return f.seen, f.replaced
}

// feedOf returns an empty one for a workload that nobody follows.
func (n Namespace) feedOf(name workload.Name) *feed {
	if found, followed := n.client.feeds.Load(feedKey{n.name, name}); followed {
		return found.(*feed)
	}
	return &feed{}
}

// Recall returns a workload as its watch has last seen it, or nil. That may be out of date,
// so it serves only for a patch, which then fails with a conflict.
func (n Namespace) Recall(name workload.Name) *Workload {
	seen, _ := n.feedOf(name).get()
	if seen == nil {
		return nil
	}
	return new(*seen)
}

// Recalling returns the namespace with a Get that takes a workload from its watch, if that has spoken a moment ago
// and so is known to be alive. Its Pods are those of a moment ago, if the workload has not changed since.
// Whoever follows the workload hears of any later change.
func (n Namespace) Recalling() Namespace {
	n.recalls = true
	return n
}

// justSeen returns nil unless the watch has spoken a moment ago.
func (f *feed) justSeen() *Workload {
	f.mu.Lock()
	defer f.mu.Unlock()
	if time.Since(f.at) > moment {
		return nil
	}
	return f.seen
}

// keepPods keeps them only for a moment, since they are much larger than their workload.
func (f *feed) keepPods(w *Workload, pods []Pod) {
	listing := &podListing{w.Metadata.ResourceVersion, slices.Clone(pods)}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.listing = listing
	time.AfterFunc(moment, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.listing == listing {
			f.listing = nil
		}
	})
}

// justListed returns the pods that were listed a moment ago for this very version of the workload.
func (f *feed) justListed(w *Workload) (pods []Pod, found bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.listing == nil || f.listing.resourceVersion != w.Metadata.ResourceVersion {
		return nil, false
	}
	return slices.Clone(f.listing.pods), true
}

// WatchPatched is like [Namespace.Watch], for a workload that has just been patched. It goes by the
// watch that follows the workload anyway, and opens its own only if there is none, or that goes quiet.
func (n Namespace) WatchPatched(
	ctx context.Context,
	patched *Workload,
	see func(*Workload) (done bool, err error),
) error {
	f := n.feedOf(patched.Name)
	for {
		w, replaced := f.get()
		if w == nil || w.Metadata.UID != patched.Metadata.UID {
			return n.Watch(ctx, patched.Name, see)
		}
		if w.Metadata.Generation >= patched.Metadata.Generation {
			if done, err := see(w); done || err != nil {
				return err
			}
		}
		select {
		case <-replaced:
		case <-time.After(quietFeed):
			return n.Watch(ctx, patched.Name, see)
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
