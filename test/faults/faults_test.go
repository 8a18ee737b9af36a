// Package faults runs real processes under mixed traffic, breaks them, and checks
// the history against the invariants. A seed fixes the faults, but not their timing.
//
// It kills the processes, also just before and after a commit, grant, claim, patch, push, report or start of Helm,
// and such a point stays armed while other faults go on. An overlay compiles those points in, so the product has
// none. It also pauses them, cuts connections, loses answers, skews clocks, fails writes as a full disk would, has
// the registry and the API server answer with errors, empties the records' file, and fails PostgreSQL over to a real
// standby.
//
// A run begins on the last release and upgrades it under traffic, but for one remote operator, which stays as it is.
// It then adds a Helm release, an install in Git, a second remote operator, a channel and break-glass. The checker
// reads the ledgers and the API server's audit log, and planted bugs show that it can fail. It excuses one ending: a
// Roll whose Helm lost the API server in mid-upgrade.
package faults

import (
	"context"
	"flag"
	"fmt"
	mathrand "math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/test/peer"
)

var (
	faults     = flag.Int("faults", 30, "how many faults to inject on each back end")
	victims    = flag.String("replicas", "inbox,router", "the services whose replicas are killed and paused in turn")
	rest       = flag.Duration("rest", 100*time.Millisecond, "how long each user rests between two rounds")
	everything = flag.Bool(
		"everything",
		false,
		"begin on the last release, upgrade, and add Helm, Git, a remote operator, a channel and break-glass",
	)
	checkEvery = flag.Int("check-every", 20, "after how many faults all users must be seen to go on")
	seed       = flag.Uint64("seed", 1, "chooses the faults")
)

func TestMain(m *testing.M) {
	defer peer.StopShared()
	m.Run()
}

func validate(t *testing.T, r *rig, traffic *traffic) {
	traffic.stop()
	h := r.collect()
	for _, breach := range h.check() {
		t.Error(breach)
	}
	for _, a := range h.actions {
		if lostItsHelm(a) {
			t.Logf("excused: %s", a.Message)
		}
	}
	t.Logf("checked %d deliveries, %d actions, %d patches and %d operations", len(h.deliveries), len(h.actions),
		len(h.patches), len(h.flushes))
}

func startForFaults(t *testing.T, onPostgres bool) *traffic {
	if !*everything {
		return startRig(t, onPostgres).startTraffic()
	}
	r := startRigOf(t, peer.Released(t), onPostgres)
	traffic := r.startTraffic()
	traffic.addOperator(oldRemote, old)
	traffic.progress("starting the last release")
	r.upgrade(func(name string) { traffic.progress("upgrading the " + name) })
	traffic.addAllKinds()
	traffic.progress("adding the other kinds of install")
	return traffic
}

func TestFaults(t *testing.T) {
	for _, backEnd := range []string{"bbolt", "PostgreSQL"} {
		t.Run(backEnd, func(t *testing.T) {
			t.Parallel() // Each mostly waits.
			traffic := startForFaults(t, backEnd == "PostgreSQL")
			r := traffic.rig
			random := mathrand.New(mathrand.NewPCG(*seed, 0)) //nolint:gosec // It must be repeatable.
			for checked := 0; r.faultCount() < *faults; r.revive() {
				if kind := r.inject(random); kind != "" {
					r.injected[kind]++
				}
				if n := r.faultCount(); n >= checked+*checkEvery {
					traffic.progress(fmt.Sprint("fault ", n))
					t.Logf("all users go on after fault %d", n)
					checked = n
				}
				time.Sleep(time.Duration(random.IntN(150)) * time.Millisecond)
			}
			r.disarm()
			t.Logf("seed %d injected %d faults: %v", *seed, r.faultCount(), r.injected)
			validate(t, r, traffic)
		})
	}
}

func TestWorkGoesOnWithoutAnyOneReplica(t *testing.T) {
	r := startRig(t, true)
	traffic := r.startTraffic()
	for _, name := range strings.Split(*victims, ",") {
		for _, p := range r.named(name) {
			p.Kill()
			traffic.progress("killing a replica of the " + name)
			p.restart(t)
		}
		replicas := r.named(name)
		r.pause(replicas[slices.IndexFunc(replicas, func(p *replica) bool { return p.serving(t) })], func() {
			r.front.Cut()
			traffic.progress("pausing the " + name)
		})
	}
	r.database.Restart()
	validate(t, r, traffic)
}

func TestTheCheckerCatchesPlantedBugs(t *testing.T) {
	dies := func(victim, point string) func(*rig) bool {
		return func(r *rig) bool { return r.dieAt(victim, point) }
	}
	registryFails := func(r *rig) bool { return fail(r.registry.Outage, http.StatusBadGateway, "", 500*time.Millisecond) }
	t.Run("tells too much", func(t *testing.T) {
		t.Parallel()
		r := startRig(t, false, "FAULT_BUG=tells too much")
		traffic := r.startTraffic()
		traffic.addRemote()
		traffic.stop()
		Contains(t, strings.Join(r.collect().check(), "\n"), "leaked: ")
	})
	for bug, c := range map[string]struct {
		fault func(*rig) (took bool)
		times int
		want  string
	}{
		"answers early":   {dies(service.Inbox, "before commit"), 4, "lost: the acknowledged announcement"},
		"patches blindly": {dies(service.Operator, "after patch"), 4, "repeated: it ran 2 times"},
		"needs no vote":   {dies(service.Router, "after commit"), 4, "unapproved: Roll"},
		"does not look":   {nil, 0, "untrue: release"},
		"gives up":        {registryFails, 4, "impatient: Roll"},
	} {
		t.Run(bug, func(t *testing.T) {
			t.Parallel()
			r := startRig(t, false, "FAULT_BUG="+bug)
			traffic := r.startTraffic()
			for taken := 0; taken < c.times; traffic.progress("a fault") {
				if c.fault(r) {
					taken++
				}
			}
			traffic.stop()
			Contains(t, strings.Join(r.collect().check(), "\n"), c.want)
		})
	}
}

// A short run draws few faults of each kind, so this makes sure of those that come from outside.
func TestWhatPassesOutsideEndsNothing(t *testing.T) {
	r := startRig(t, true)
	traffic := r.startTraffic()
	for _, roll := range []int{0, 5, 10, 16, 22} {
		kind := ""
		for kind == "" {
			kind = r.injectOutside(roll, 500*time.Millisecond)
		}
		traffic.progress(kind)
	}
	validate(t, r, traffic)
}

func TestAHelmRollOutlastsACrashJustBeforeHelmStarts(t *testing.T) {
	r := startRig(t, false)
	traffic := &traffic{rig: r, rounds: map[string]*atomic.Int32{}}
	r.arm(service.Operator, "before launch")
	traffic.addHelm()
	validate(t, r, traffic)
	if r.faultCount() != 1 {
		t.Errorf("the faults were %v", r.injected)
	}
}

func TestAnOutageInMidUpgradeFailsOneRollAndLeavesHelmFitForTheNext(t *testing.T) {
	for name, isLastAnswer := range map[string]func(*http.Request) bool{
		"after the revision is begun": func(r *http.Request) bool {
			return r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/secrets")
		},
		"after the workload is changed": func(r *http.Request) bool {
			return r.Method == http.MethodPatch && strings.HasSuffix(r.URL.Path, "/deployments/"+byHelm)
		},
		"after the old revision is superseded": func(r *http.Request) bool {
			return r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, byHelm+".v1")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := startRig(t, false)
			var once sync.Once
			r.cluster.Alter(func(answer *http.Response) {
				if isLastAnswer(answer.Request) && !answer.Request.URL.Query().Has("dryRun") {
					once.Do(func() { r.cluster.Fail(http.StatusServiceUnavailable, "") })
				}
			})
			traffic := &traffic{rig: r, rounds: map[string]*atomic.Int32{}}
			traffic.addHelm()
			Eventually(t, "Helm has ended, and the operator waits for the API server", func() bool {
				return strings.Contains(r.named(service.Operator)[0].Output(), "a step")
			})
			r.cluster.Mend()
			validate(t, r, traffic)
			failed := slices.DeleteFunc(r.history.actions, func(a *pb.Action) bool { return !lostItsHelm(a) })
			if len(failed) != 1 {
				t.Errorf("%d Rolls lost their Helm", len(failed))
			}
		})
	}
}

// BenchmarkTakeover measures how long the router does not answer after its leader is killed or paused.
func BenchmarkTakeover(b *testing.B) {
	r := startRig(b, true)
	answered := func() {
		(&traffic{rig: r}).until(func(ctx context.Context) bool {
			ctx, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
			defer cancel()
			return r.Admin.Get(ctx, "/v1/status", nil, &pb.GetStatusResponse{}) == nil
		})
	}
	for name, signal := range map[string]syscall.Signal{"killed": syscall.SIGKILL, "paused": syscall.SIGSTOP} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				b.StopTimer()
				time.Sleep(2 * time.Second) // All are connected again.
				routers := r.named(service.Router)
				leader := routers[slices.IndexFunc(routers, func(p *replica) bool { return p.serving(b) })]
				b.StartTimer()
				leader.Signal(signal)
				answered()
				b.StopTimer()
				leader.restart(b)
				b.StartTimer()
			}
			b.ReportMetric(b.Elapsed().Seconds()/float64(b.N), "s/takeover")
		})
	}
}
