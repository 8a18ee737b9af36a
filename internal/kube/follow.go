package kube

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"

	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/kube/workload"
)

const (
	// watchLife is how long the API server keeps a watch. A connection that has died in silence is found after that.
	watchLife = 5 * time.Minute
	// longestPause is the most that a watch which cannot be opened waits before it tries again.
	longestPause = 10 * time.Second
)

// Follow calls changed at once, and whenever the workload's images or readiness change, it
// comes or goes, or the watch fails. It returns when ctx ends.
//
// It watches the one name and keeps what a Roll needs of it. So it needs no right to
// list, and its memory does not grow with what else the cluster runs.
func (n Namespace) Follow(ctx context.Context, name workload.Name, changed func()) {
	key, f := feedKey{n.name, name}, &feed{}
	if name.Kind != workload.Rollout { // Its template may lie in another object.
		n.client.feeds.Store(key, f)
		defer n.client.feeds.CompareAndDelete(key, f)
	}
	options := metav1.ListOptions{FieldSelector: "metadata.name=" + name.Name}
	follow(ctx, n.resource(name), options, changed, func(object *unstructured.Unstructured) string {
		if object == nil {
			f.set(nil)
			return ""
		}
		w, err := decode(name, object)
		if err != nil {
			f.set(nil)
			return err.Error()
		}
		finished, _, _ := w.Rollout()
		gist := fmt.Sprint(w.Images(), w.Chart(), w.Spec.Replicas, w.Status.AvailableReplicas, finished)
		f.set(w)
		return gist
	})
}

// FollowSecrets is like [Namespace.Follow], for any change to the Secrets that a label selector finds.
func (n Namespace) FollowSecrets(ctx context.Context, selector string, changed func()) {
	follow(
		ctx,
		n.core("secrets"),
		metav1.ListOptions{LabelSelector: selector},
		changed,
		versionOf,
	)
}

// FollowSecret is like [Namespace.FollowSecrets], for the Secret with a name.
func (n Namespace) FollowSecret(ctx context.Context, name string, changed func()) {
	options := metav1.ListOptions{FieldSelector: "metadata.name=" + name}
	follow(ctx, n.core("secrets"), options, changed, versionOf)
}

func versionOf(object *unstructured.Unstructured) string {
	if object == nil {
		return ""
	}
	return object.GetResourceVersion()
}

// follow calls gist with each object, and with nil when one is deleted or the watch ends.
func follow(
	ctx context.Context,
	resource dynamic.ResourceInterface,
	options metav1.ListOptions,
	changed func(),
	gist func(*unstructured.Unstructured) string,
) {
	options.TimeoutSeconds = new(int64(watchLife.Seconds()))
	for pause := time.Duration(0); retry.Sleep(ctx, pause); {
		pause = min(2*pause+250*time.Millisecond, longestPause)
		life, cancel := context.WithTimeout(ctx, watchLife+requestTimeout)
		// Without a resource version, a watch begins with the present state.
		watcher, err := resource.Watch(life, options)
		changed()
		if err == nil {
			if followEvents(watcher, changed, gist) {
				pause = 250 * time.Millisecond
			}
			watcher.Stop()
			gist(nil)
		}
		cancel()
	}
}

// followEvents reports whether the watch saw any object.
func followEvents(watcher watch.Interface, changed func(), gist func(*unstructured.Unstructured) string) (worked bool) {
	var last string
	for event := range watcher.ResultChan() {
		object, ok := event.Object.(*unstructured.Unstructured)
		if !ok || event.Type == watch.Error {
			break
		}
		worked = true
		if event.Type == watch.Deleted {
			object = nil
		}
		if now := gist(object); now != last || event.Type != watch.Modified {
			last = now
			changed()
		}
	}
	return worked
}
