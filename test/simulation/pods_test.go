package simulation

import (
	"fmt"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"math"
	"slices"
	"time"
)

// The model's times.
const (
	tick = time.Second
	// probeDelay is how long a container with a readiness probe runs before it is ready.
	probeDelay = 2 * time.Second
	// crashPause is how long a container waits to start again, but for the first time.
	crashPause = 10 * time.Second
	// forever is the lifetime of a sound image.
	forever = time.Duration(math.MaxInt64)
)

// pod has one container.
type pod struct {
	name    string
	image   image.Ref
	created time.Time
	// started is zero while the container does not run, and exited until it has ended once.
	started, exited time.Time
	restarts        int
	ready           bool
}

// advance does what a kubelet would, with a container that exits after its lifetime.
func (p *pod) advance(now time.Time, lifetime time.Duration, probed bool) {
	switch {
	case !p.started.IsZero():
		if now.Sub(p.started) >= lifetime {
			p.exit(now)
		}
	case p.exited.IsZero():
		p.started = now
	case p.restarts == 0 || now.Sub(p.exited) >= crashPause:
		p.started = now
		p.restarts++
	}
	p.ready = !p.started.IsZero() && (!probed || now.Sub(p.started) >= probeDelay)
}

func (p *pod) exit(now time.Time) {
	p.started = time.Time{}
	p.exited = now
	p.ready = false
}

// workload is a Deployment with one replica, which keeps its old pod until the new one is ready.
type workload struct {
	name    string
	deleted bool
	// idle is true while it is scaled to zero.
	idle bool
	// image is the template's, and undone the one that `kubectl rollout undo` would bring back.
	image, undone image.Ref
	generation    int
	// action is the id of the last action that patched it.
	action  string
	current *pod
	old     *pod

	// version is its resourceVersion, and served what the API server last said of it without that.
	version  int
	served   servedState
	watchers map[chan []byte]bool
}

// rollOut replaces the pod with one of an image.
func (w *workload) rollOut(to image.Ref, now time.Time) {
	if to != w.image {
		w.undone = w.image
	}
	w.image = to
	w.generation++
	if w.idle {
		return
	}
	if w.old == nil {
		w.old = w.current
	}
	w.current = &pod{name: fmt.Sprintf("%s-%d", w.name, w.generation), image: to, created: now}
}

func (w *workload) pods() []*pod {
	return slices.DeleteFunc([]*pod{w.current, w.old}, func(p *pod) bool { return p == nil })
}

func (w *workload) available() (count int) {
	for _, p := range w.pods() {
		if p.ready {
			count++
		}
	}
	return count
}

func (w *workload) replicas() int {
	if w.idle {
		return 0
	}
	return 1
}

func (w *workload) rolledOut() bool {
	return !w.deleted && len(w.pods()) == w.replicas() && w.isReady()
}

// isReady reports whether the newest pod is ready, if there is to be one.
func (w *workload) isReady() bool { return w.idle || w.current != nil && w.current.ready }
