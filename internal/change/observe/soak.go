package observe

import (
	"cmp"
	"fmt"
	"time"
)

// restartBlip is how many restarts a member may have during one soak.
const restartBlip = 1

// Interval returns how often a soak of this length looks at its members.
func Interval(soak time.Duration) time.Duration {
	return min(max(soak/20, 500*time.Millisecond), 15*time.Second)
}

// Patience returns how long a member may be unwell during a soak of this length.
func Patience(soak time.Duration) time.Duration { return min(max(soak/4, 2*time.Second), time.Minute) }

// Watch is what a soak has seen of one member.
type Watch struct {
	looked bool
	// restarts counts those during the soak, and lastCount is the pods' own count at the last look.
	restarts, lastCount int32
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

// Take judges a look. A member may be unwell for patience, and out of sight for blindness.
func (w *Watch) Take(look Observation, patience, blindness time.Duration) Verdict {
	if look.Problem != "" {
		w.unseen = cmp.Or(w.unseen, look.At)
		if look.At.Sub(w.unseen) < blindness {
			return Verdict{}
		}
		return Verdict{Evidence: fmt.Sprintf("it could not be seen for %s: %s", blindness, look.Problem), Blind: true}
	}
	w.unseen = time.Time{}
	probe := look.Probe
	if w.looked {
		w.restarts += max(probe.GetRestarts()-w.lastCount, 0)
	}
	w.looked = true
	w.lastCount = probe.GetRestarts()
	if w.restarts > restartBlip {
		return Verdict{Evidence: fmt.Sprintf("its containers restarted %d times", w.restarts)}
	}
	problem := probe.GetProblem()
	if r := look.Readiness; r != nil && !r.Ready {
		problem = fmt.Sprintf(
			"%d of %d pods are ready (%s)",
			r.ReadyPods,
			r.WantedPods,
			cmp.Or(probe.GetTrouble(), "no cause is known"),
		)
	}
	if problem+probe.GetUnanswered() == "" {
		w.unwell = time.Time{}
		return Verdict{Well: true}
	}
	w.unwell = cmp.Or(w.unwell, look.At)
	if look.At.Sub(w.unwell) < patience {
		return Verdict{}
	}
	return Verdict{
		Evidence: fmt.Sprintf("for %s, %s", patience, cmp.Or(problem, probe.GetUnanswered())),
		Blind:    problem == "",
	}
}
