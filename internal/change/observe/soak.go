package observe

import (
	"cmp"
	"fmt"
	"math"
	"time"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/version"
)

// restartBlip is how many restarts a member may have during one soak.
const restartBlip = 1

// Interval returns how often a soak of this length looks at its members.
func Interval(soak time.Duration) time.Duration {
	return min(max(soak/20, 500*time.Millisecond), 15*time.Second)
}

// Patience returns how long a member may be unwell during a soak of this length.
func Patience(soak time.Duration) time.Duration { return min(max(soak/4, 2*time.Second), time.Minute) }

// Terms are what a soak asks of one member.
type Terms struct {
	// Patience is how long it may be unwell, and Blindness how long out of sight.
	Patience, Blindness time.Duration
	// Interval lies between two looks.
	Interval time.Duration
	// Started and Ended are when its action did. They are zero for a member that an earlier soak has watched.
	Started, Ended time.Time
}

// longestGap is the most time between two looks that counts as watched.
func (t Terms) longestGap() time.Duration { return max(4*t.Interval, 2*time.Second) }

// Watch is what a soak has seen of one member. Its exported fields must outlast the process.
type Watch struct {
	// Watched is the time between looks that saw it. Time in which nobody looked is no evidence.
	Watched time.Duration
	// Restarts counts those during the soak, and Pods has each pod's own count at the last look, if Looked.
	Restarts int32
	Pods     map[string]int32
	Looked   bool

	// seen is when the last look was, if that saw it.
	seen time.Time
	// unwell and unseen are since when every look has found fault with it, or has seen nothing.
	unwell, unseen time.Time
}

// Verdict is what a look decides.
type Verdict struct {
	// Well is true if the look saw nothing against the member.
	Well bool
	// Evidence is set if the member has failed.
	Evidence string
	// Blind is true if it has failed only for want of data, which is no reason to roll it back.
	Blind bool
}

// Skip notes that the member was not looked at this time.
func (w *Watch) Skip() {
	w.seen = time.Time{}
	w.unwell = time.Time{}
	w.unseen = time.Time{}
}

// Take judges a look.
func (w *Watch) Take(look Observation, terms Terms) Verdict {
	before := w.seen
	w.seen = time.Time{}
	if look.Problem != "" {
		return w.takeUnseen(look.At, look.Problem, terms)
	}
	w.countRestarts(look.Probe, terms)
	if w.Restarts > restartBlip {
		return Verdict{Evidence: fmt.Sprintf("its containers restarted %d times", w.Restarts)}
	}

	unanswered := look.Probe.GetUnanswered()
	if look.Probe.GetUnseen() && look.problem() == "" {
		w.unwell = time.Time{}
		return w.takeUnseen(look.At, unanswered, terms)
	}
	w.unseen = time.Time{}
	running := unanswered == "" && !look.Down()
	if running {
		w.seen = look.At
	}
	if running && !before.IsZero() {
		// A process that was frozen, or a slow answer, leaves a gap that nobody has seen.
		w.Watched += max(min(look.At.Sub(before), terms.longestGap()), 0)
	}
	problem := look.problem()
	if problem+unanswered == "" {
		w.unwell = time.Time{}
		return Verdict{Well: true}
	}
	w.unwell = cmp.Or(w.unwell, look.At)
	if look.At.Sub(w.unwell) < terms.Patience {
		return Verdict{}
	}
	return Verdict{
		Evidence: fmt.Sprintf("for %s, %s", terms.Patience, cmp.Or(problem, unanswered)),
		Blind:    problem == "",
	}
}

// takeUnseen waits for a member that is out of sight, which is no evidence either way.
func (w *Watch) takeUnseen(at time.Time, reason string, terms Terms) Verdict {
	w.unseen = cmp.Or(w.unseen, at)
	if at.Sub(w.unseen) < terms.Blindness {
		return Verdict{}
	}
	return Verdict{Evidence: fmt.Sprintf("it could not be seen for %s: %s", terms.Blindness, reason), Blind: true}
}

// problem says what a probing look has against an install, or returns "".
func (o Observation) problem() string {
	if r := o.Readiness; r != nil && !r.Ready {
		cause := cmp.Or(o.Probe.GetTrouble(), "no cause is known")
		return fmt.Sprintf("%d of %d pods are ready (%s)", r.ReadyPods, r.WantedPods, cause)
	}
	return o.Probe.GetProblem()
}

// countRestarts goes by the pods' own counts, so it also finds those that happened while nobody looked.
func (w *Watch) countRestarts(probe *pb.Probe, terms Terms) {
	pods := probe.GetRestartedPods()
	if len(pods) == 0 && probe.GetRestarts() > 0 { // An earlier release's operator gives only the sum.
		pods = []*pb.RestartedPod{{Restarts: probe.Restarts}}
	}
	counts := map[string]int32{}
	for _, pod := range pods {
		counts[pod.Uid] = pod.Restarts
		if w.Looked || terms.restartedSinceAction(pod) {
			w.Restarts += min(max(pod.Restarts-w.Pods[pod.Uid], 0), math.MaxInt16)
		}
	}
	w.Pods = counts
	w.Looked = true
}

// restartedSinceAction reports whether a pod is the action's own, and did not stop restarting before that was done.
func (t Terms) restartedSinceAction(pod *pb.RestartedPod) bool {
	own := !t.Started.IsZero() && !pod.CreateTime.AsTime().Before(t.Started.Truncate(time.Second))
	return own && (pod.ExitTime == nil || pod.ExitTime.AsTime().After(t.Ended))
}

// Stray returns a version that a part of the install runs in place of the wanted one, if there is one.
func (o Observation) Stray(wanted version.Version, repositories []string) (stray version.Version, found bool) {
	seen := o.Images(repositories)
	if len(seen) == 0 && o.Running.Known() {
		seen = append(seen, o.Running.In(wanted.Repository))
	}
	for _, part := range seen {
		if !wanted.Includes(part) {
			return part, true
		}
	}
	return stray, false
}
