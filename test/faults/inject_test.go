package faults

import (
	"fmt"
	"maps"
	mathrand "math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/fleetlane/fleetlane/internal/mesh/service"
	"github.com/fleetlane/fleetlane/test/peer"
)

// points are where a process can be made to die, with the services that pass them.
var points = map[string][]string{
	"commit": append([]string{agent, remote}, service.WithLedger...),
	"grant":  {service.Approver},
	"claim":  {service.Operator, agent, remote},
	"launch": {service.Operator},
	"patch":  {service.Operator, remote},
	"push":   {service.Operator},
	"report": {agent},
}

// dieAt has a replica of a service die at a point, and reports whether one came by there.
func (r *rig) dieAt(name, point string) (died bool) {
	replicas := r.named(name)
	r.arm(name, point)
	for limit := time.Now().Add(3 * time.Second); !died && time.Now().Before(limit); time.Sleep(5 * time.Millisecond) {
		died = slices.ContainsFunc(replicas, (*replica).Exited)
	}
	r.disarm()
	return died
}

// arm has each replica of a service die when it next comes by a point. Other faults go on meanwhile.
func (r *rig) arm(name, point string) {
	r.revive()
	for _, p := range r.named(name) {
		p.order(r.T, "die "+point)
		p.armed = point
	}
}

// disarm lets all live that have not come by their points.
func (r *rig) disarm() {
	for _, p := range r.replicas {
		if p.armed != "" {
			p.order(r.T, "die never")
		}
	}
	r.revive()
	for _, p := range r.replicas {
		p.armed = ""
	}
}

func (r *rig) pause(p *replica, during func()) {
	p.Signal(syscall.SIGSTOP)
	r.balance(p)
	during()
	p.Signal(syscall.SIGCONT)
	r.balance(nil)
}

// fillDatabase has the server refuse each write to a schema as it does when its disk is full.
func (r *rig) fillDatabase(name string, d time.Duration) {
	r.database.SQL(
		`CREATE OR REPLACE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
		CREATE TRIGGER refuse BEFORE INSERT ON fleetlane_` + name + `.rows EXECUTE FUNCTION refuse()`,
	)
	time.Sleep(d)
	r.database.SQL(
		"CREATE OR REPLACE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'; " +
			"DROP FUNCTION refuse CASCADE",
	)
}

// inject makes one fault, and returns its kind, or "" if it did not take.
func (r *rig) inject(random *mathrand.Rand) (kind string) {
	p := r.replicas[random.IntN(len(r.replicas))]
	moment := time.Duration(50+random.IntN(400)) * time.Millisecond
	network := p.network
	switch line := random.IntN(8); {
	case line < 2 && r.database != nil:
		network = r.databaseNetwork
	case line == 2 && *everything:
		network = r.gitNetwork
	case line == 3 && *everything:
		network = r.named(remote)[0].network
	}
	switch roll := random.IntN(125); {
	case roll >= 100:
		return r.injectOutside(roll-100, moment)
	case roll < 45:
		point := slices.Sorted(maps.Keys(points))[random.IntN(len(points))]
		name := points[point][random.IntN(len(points[point]))]
		when := []string{"before ", "after "}[random.IntN(2)]
		r.arm(name, when+point)
		return "" // It counts when it happens.
	case roll < 55:
		p.restart(r.T)
		return "kill"
	case roll < 56:
		r.pause(p, func() { time.Sleep(7 * time.Second) })
		return "long pause"
	case roll < 64:
		r.pause(p, func() { time.Sleep(moment) })
		return "pause"
	case roll < 72:
		network.Cut()
		return "cut"
	case roll < 82:
		network.LoseAnswers(moment)
		return "lost answers"
	case p.name == oldRemote:
		return ""
	case roll < 90:
		p.order(r.T, fmt.Sprintf("skew %ds", random.IntN(121)-60))
		if p.name == agent || p.name == service.Lane { // Or the install would refuse all requests from now on.
			time.Sleep(moment)
			p.order(r.T, fmt.Sprintf("skew %ds", random.IntN(5)-2))
		}
		return "clock skew"
	case r.database != nil && roll < 92:
		r.database.Restart()
		return "database crash"
	case p.name == service.Gateway:
		return ""
	case r.database != nil && p.name != agent && p.name != remote:
		r.fillDatabase(p.name, moment)
	default:
		p.order(r.T, "disk full")
		time.Sleep(moment)
		p.order(r.T, "disk free")
	}
	return "full disk"
}

// fail has a peer answer with an error for a while, and reports whether anyone asked it meanwhile.
func fail(outage *peer.Outage, status int, retryAfter string, d time.Duration) bool {
	before := outage.Refused()
	outage.Fail(status, retryAfter)
	time.Sleep(d)
	outage.Mend()
	return outage.Refused() > before
}

// failOver moves the database to a real standby. Its address leads there for a while before the promotion.
func (r *rig) failOver(readOnly time.Duration) {
	standby := r.database.Standby()
	r.database.Shutdown()
	r.databaseNetwork.Target(standby.Host())
	time.Sleep(readOnly)
	standby.Promote()
	r.database = standby
}

// injectOutside makes a fault that passes in something that the control plane depends on. The roll is below 25.
func (r *rig) injectOutside(roll int, moment time.Duration) (kind string) {
	switch {
	case roll < 5 && fail(r.registry.Outage, http.StatusTooManyRequests, "1", moment):
		return "registry 429"
	case roll >= 5 && roll < 10 && fail(r.registry.Outage, http.StatusBadGateway, "", moment):
		return "registry 502"
	case roll >= 10 && roll < 16 && fail(r.cluster, http.StatusServiceUnavailable, "", moment):
		return "API server 503"
	case roll >= 16 && roll < 22:
		r.Write("fleet/records.yaml", "")
		time.Sleep(moment + 200*time.Millisecond) // Long enough to be read.
		r.Write("fleet/records.yaml", r.records)
		return "emptied records"
	case roll >= 22 && r.database != nil:
		r.failOver(time.Second + moment)
		return "database failover"
	}
	return ""
}

// revive is the supervisor. Only a fault may end a process, but that includes starting while the disk is full.
func (r *rig) revive() {
	for _, p := range r.replicas {
		if !p.Exited() {
			continue
		}
		if p.armed != "" && p.Killed() {
			r.injected["kill "+p.armed]++
		} else {
			output := p.Output()
			r.T.Logf("the %s exited by itself: %s", p.name, output[max(0, len(output)-300):])
			if strings.Contains(output, "panic") {
				r.T.Error("that was a panic")
			}
		}
		p.restart(r.T)
	}
}

// faultCount returns how many faults have taken effect.
func (r *rig) faultCount() (n int) {
	for _, count := range r.injected {
		n += count
	}
	return n
}
