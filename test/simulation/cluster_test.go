package simulation

import (
	"context"
	"sync"
	"time"

	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/oci/image"
)

const (
	registryAddress = "127.0.0.1:5000"
	clusterAddress  = "127.0.0.1:6443"
	repository      = registryAddress + "/portal"
)

// install is a model install: what its record says, what runs there, and all that ever did.
type install struct {
	id string
	// ring is "canary" or "main".
	ring string
	// remote is true if its operator dials out.
	remote               bool
	probed, autoRollback bool
	pin                  string
	// ofProduct is true if its record follows product versions, as all of its fleet then do.
	ofProduct bool
	// inGit is true if its files are made from a template in the repository, and it begins without any.
	inGit bool
	// terms are its record's consent, or nil. customer is then the context of its customer's calls.
	terms    object
	customer context.Context
	// held has whether its record is on hold.
	held timeline[bool]

	// promotes is true if its fleet has promotion: the canaries are automatic, and the others go by them.
	promotes bool
	// crashes has the tag of each container that was started again, at the times in restarts.
	crashes []string

	workloads []*workload
	past      timeline[truth]
	// restarts has when a container was started again, and meddled when somebody used kubectl.
	restarts, meddled []time.Time
}

// patch is a change that Fleetlane has made to a workload.
type patch struct {
	at      time.Time
	install *install
	// action is the id of the action that it names. wayBack is true if it undoes an earlier patch of that one.
	action   string
	wayBack  bool
	workload int
	to       image.Ref
	// before is how the install stood.
	before truth
}

// cluster runs the model installs, each in the namespace of its id. Its lock guards all that they hold.
type cluster struct {
	sync.Mutex
	installs []*install
	// lifetimes has, by tag, how long a container runs before it exits.
	lifetimes map[string]time.Duration
	patches   []patch
	version   int
}

func (c *cluster) install(id string) *install {
	for _, i := range c.installs {
		if i.id == id {
			return i
		}
	}
	return nil
}

// run advances the pods until ctx ends.
func (c *cluster) run(ctx context.Context) {
	for retry.Sleep(ctx, tick) {
		c.Lock()
		for _, i := range c.installs {
			c.advance(i, time.Now())
		}
		c.Unlock()
	}
}

func (c *cluster) advance(i *install, now time.Time) {
	changed := false
	for _, w := range i.workloads {
		for _, p := range w.pods() {
			before := *p
			p.advance(now, c.lifetimes[p.image.Tag], i.probed)
			changed = changed || *p != before
			if p.restarts > before.restarts {
				i.restarts = append(i.restarts, now)
				i.crashes = append(i.crashes, p.image.Tag)
			}
		}
		if w.isReady() {
			w.old = nil
		}
	}
	if changed {
		c.publish(i)
	}
}

// publish notes how an install stands, and tells those who watch.
func (c *cluster) publish(i *install) {
	i.past.set(truthOf(i))
	for _, w := range i.workloads {
		c.announce(i, w)
	}
}

// kubectl changes an install behind Fleetlane's back.
func (c *cluster) kubectl(i *install, change func()) {
	c.Lock()
	defer c.Unlock()
	change()
	i.meddled = append(i.meddled, time.Now())
	c.publish(i)
}

// setImage is `kubectl set image`, or `kubectl apply` for a workload that was deleted.
func (c *cluster) setImage(i *install, tag string, workloads ...*workload) {
	c.kubectl(i, func() {
		for _, w := range workloads {
			w.deleted = false
			w.rollOut(image.Ref{Repository: repository, Tag: tag}, time.Now())
		}
	})
}

// undo is `kubectl rollout undo`.
func (c *cluster) undo(i *install, workloads ...*workload) {
	c.kubectl(i, func() {
		for _, w := range workloads {
			if !w.deleted && w.undone.Tag != "" {
				w.rollOut(w.undone, time.Now())
			}
		}
	})
}

// remove is `kubectl delete`.
func (c *cluster) remove(i *install, workloads ...*workload) {
	c.kubectl(i, func() {
		for _, w := range workloads {
			w.deleted = true
			w.action = ""
			w.current = nil
			w.old = nil
		}
	})
}

// scale is `kubectl scale` of all an install's workloads, to no replica or to one.
func (c *cluster) scale(i *install, idle bool) {
	c.kubectl(i, func() {
		for _, w := range i.workloads {
			w.idle = idle
			w.current = nil
			w.old = nil
			if !w.deleted {
				w.rollOut(w.image, time.Now())
			}
		}
	})
}

// crash has a workload's container exit once.
func (c *cluster) crash(i *install, w *workload) {
	c.Lock()
	defer c.Unlock()
	if w.current != nil && !w.current.started.IsZero() {
		w.current.exit(time.Now())
		c.publish(i)
	}
}

// snapshot returns a copy of an install, whose past may be read without the lock.
func (c *cluster) snapshot(i *install) *install {
	c.Lock()
	defer c.Unlock()
	copied := *i
	return &copied
}

// patchesMade returns all patches so far, the first one first.
func (c *cluster) patchesMade() []patch {
	c.Lock()
	defer c.Unlock()
	return c.patches
}
