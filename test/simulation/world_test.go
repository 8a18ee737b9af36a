package simulation

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
)

// firstTag is what every install begins on.
const firstTag = "1.0.0"

// world is a control plane, a registry and model installs, and what people have done there.
type world struct {
	*plane
	t       *testing.T
	cluster *cluster
	// repository is nil unless the installs are in Git.
	repository *gitRepository
	// tags are those that were pushed, in that order.
	tags []string

	requester, onCall, approving, tester, outsider context.Context
	// cut is true while the remote operator cannot reach the gateway.
	cut bool
	// reach has whether the router can ask the local operator, and the remote one.
	reach map[bool]*timeline[bool]
	// routing and approverUp have whether the router and the approver run.
	routing, approverUp timeline[bool]
	// hasCanaryWave is true if there is a channel that rolls the canaries first.
	hasCanaryWave bool

	deeds
	checked
	history []string
}

// deeds are what people have asked for, whether or not they heard that it was taken.
type deeds struct {
	// voted has the ids of the actions and releases that somebody has voted for.
	voted map[string]bool
	// forgiven has the ids of the releases that somebody has resumed past a failure.
	forgiven map[string]bool
	// pinned has each install's id with each tag that its record has pinned.
	pinned map[[2]string]bool
	// overridden has the ids of the actions and releases that an admin has let start without evidence.
	overridden map[string]bool
	// checks has, by tag, what may be the latest result of its check.
	checks map[string]*timeline[pb.CheckResult]
	// words has what customers have said, by install and tag.
	words map[[2]string]*timeline[word]
	// blocked has, by tag, whether a block was seen to stand.
	blocked map[string]*timeline[bool]
}

// inWorld runs a test on a fake clock, in a world with the given installs and channels.yaml.
func inWorld(t *testing.T, installs []*install, channels string, test func(*world)) {
	// A library's pool must not hand a timer from one fake clock to the next. A pool forgets after two collections.
	runtime.GC()
	runtime.GC()
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, installs, channels)
		defer func() {
			if t.Failed() {
				t.Logf("what led there:\n%s", strings.Join(w.history[max(0, len(w.history)-*historyLength):], "\n"))
			}
		}()
		test(w)
	})
}

func newWorld(t *testing.T, installs []*install, channels string) *world {
	t.Cleanup(func() { time.Sleep(time.Hour) }) // What has been told to stop may still wait for a timer.
	n := newNetwork()
	n.carryHTTP(t)
	w := &world{
		t:       t,
		cluster: &cluster{installs: installs, lifetimes: map[string]time.Duration{}},
		reach:   map[bool]*timeline[bool]{false: {}, true: {}},
		deeds: deeds{
			voted:      map[string]bool{},
			forgiven:   map[string]bool{},
			overridden: map[string]bool{},
			checks:     map[string]*timeline[pb.CheckResult]{},
			words:      map[[2]string]*timeline[word]{},
			pinned:     map[[2]string]bool{},
			blocked:    map[string]*timeline[bool]{},
		},
		checked:       newChecked(),
		hasCanaryWave: strings.Contains(channels, "ring=canary"),
	}
	n.serve(t, registryAddress, w.cluster.registry())
	n.serve(t, clusterAddress, w.cluster.api())
	w.push(firstTag, forever)
	for _, i := range installs {
		w.cluster.setImage(i, firstTag, i.workloads...)
		if i.inGit {
			w.cluster.remove(i, i.workloads...)
		}
		i.meddled = nil
	}
	if installs[0].inGit {
		w.repository = serveRepository(t, n, w.cluster)
	}
	go w.cluster.run(t.Context())
	time.Sleep(2*probeDelay + tick/3) // From now on, people never act at the very moment at which pods do.

	w.plane = preparePlane(t, n)
	w.requester = w.as(w.Person("support", access.Requester))
	w.onCall = w.as(w.PersonWith("on-call", access.Requester, "breakGlass: true"))
	w.approving = w.as(w.Person("lead", access.Approver))
	w.tester = w.as(w.PersonWith("tester", access.Viewer, "checks: [e2e]"))
	w.outsider = w.as(w.PersonWith("outsider", access.Approver, "labels: {ring: elsewhere}", "breakGlass: true"))
	w.addCustomers()
	w.writeRecords()
	if channels != "" {
		w.edit("channels.yaml", strings.ReplaceAll(channels, repository, w.followed()))
	}
	w.startAll()
	w.noteReach()
	w.wait(reconnection)
	return w
}

// newInstall returns one with two workloads that have probes, on the local operator.
func newInstall(id, ring string) *install {
	i := &install{id: id, ring: ring, probed: true, held: timeline[bool]{{}}}
	for _, name := range []string{"web", "worker"} {
		i.workloads = append(i.workloads, &workload{name: name, watchers: map[chan []byte]bool{}})
	}
	return i
}

// rollTimeout is each record's executor.timeout.
const rollTimeout = 90 * time.Second

func (w *world) writeRecords() {
	var records strings.Builder
	for _, i := range w.cluster.installs {
		var workloads []string
		for _, workload := range i.workloads {
			workloads = append(workloads, "deployment/"+workload.name)
		}
		executor := object{
			"timeout":    rollTimeout.String(),
			"kubernetes": object{"namespace": i.id, "workloads": workloads},
		}
		if i.inGit {
			executor["git"] = gitSettings(i, executor["kubernetes"])
			delete(executor, "kubernetes")
		}
		record := object{"id": i.id, "image": repository, "labels": object{"ring": i.ring}, "executor": executor}
		if i.remote {
			executor["operator"] = farOperator
		}
		if i.ofProduct {
			delete(record, "image")
			record["product"] = productRepository
		}
		if i.held.now() {
			record["hold"] = "the customer has asked for it"
		}
		if i.isAutomatic() {
			record["approval"] = object{"automatic": true}
		} else if i.promotes {
			record["promotion"] = promotionSettings
		}
		if i.hasCustomer() {
			record["labels"] = object{"ring": i.ring, "customer": i.id}
			record["consent"] = i.terms
		}
		if i.autoRollback {
			record["rollback"] = "auto"
		}
		if i.pin != "" {
			record["pinnedImageTag"] = i.pin
			w.pinned[[2]string{i.id, i.pin}] = true
		}
		fmt.Fprintf(&records, "- %s\n", encode(record))
	}
	w.edit("fleet/records.yaml", records.String())
}

// note adds a line to the history.
func (w *world) note(format string, args ...any) {
	w.history = append(w.history, clock(time.Now())+" "+fmt.Sprintf(format, args...))
}

func clock(t time.Time) string { return t.UTC().Format("15:04:05.0") }

// wait lets time pass, and all that is then due happen.
func (w *world) wait(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// push publishes an image whose containers exit after a lifetime.
func (w *world) push(tag string, lifetime time.Duration) {
	w.cluster.Lock()
	w.cluster.lifetimes[tag] = lifetime
	w.cluster.Unlock()
	w.tags = append(w.tags, tag)
	if w.followed() == productRepository {
		w.pushVersion(tag)
	}
	if lifetime == forever {
		w.note("CI pushes %s", tag)
	} else {
		w.note("CI pushes %s, which exits after %s", tag, lifetime)
	}
}

// setRunning starts or stops a process.
func (w *world) setRunning(name string, running bool) {
	if running {
		w.note("the %s starts", name)
		w.start(name)
		w.noteReach()
		return
	}
	w.note("the %s stops", name)
	stop := w.running[name]
	delete(w.running, name)
	w.noteReach() // It answers nothing from when it is told to stop, which may take a while.
	stop()
}

// setCut has the remote operator lose its way to the gateway, or find it again. It runs on meanwhile.
func (w *world) setCut(cut bool) {
	w.note("the remote operator is cut off: %v", cut)
	w.cut = cut
	w.network.setCut(service.DefaultAddress[service.Gateway], cut)
	w.noteReach()
}

func (w *world) noteReach() {
	routing := w.runs(service.Router)
	w.routing.set(routing)
	w.approverUp.set(w.runs(service.Approver))
	w.reach[false].set(routing && w.runs(service.Operator))
	w.reach[true].set(routing && w.runs(service.Gateway) && w.runs(farOperator) && !w.cut)
}

// reconnection is how long the router may take to see an install again, once nothing is in its way.
const reconnection = 45 * time.Second

// inSight reports whether the router has been able to see an install for a good while, at a time.
func (w *world) inSight(i *install, at time.Time) bool {
	reach := *w.reach[i.remote]
	from := at.Add(-reconnection)
	return !reach[0].from.After(from) && reach.always(from, at, holds)
}
