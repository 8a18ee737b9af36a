package rollout

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/fleetlane/fleetlane/internal/kube"
	"github.com/fleetlane/fleetlane/services/operator/internal/executor"
)

const (
	// defaultSettle is how long a container without a readiness probe must keep running, unless the record says.
	defaultSettle = 10 * time.Second
	// maxExits lets a new container start a second time, as one does that found its database not quite ready.
	maxExits = 1
)

// settling waits until new containers have kept running. Kubernetes calls one without a readiness probe
// ready as soon as it has started, so a rollout can finish with containers that are about to exit.
type settling struct {
	length time.Duration
	// all is true if containers with a probe must settle too.
	all bool
	// began is when the run did. The exits of a pod from before then are not its doing.
	began time.Time

	// firstSeen has when each run of a container was first seen, for a node whose clock is ahead.
	firstSeen map[containerRun]time.Time
	// finished is since when the rollout has been, without a break.
	finished time.Time
	// left is how much longer the finished rollout must last, at least.
	left time.Duration
}

type containerRun struct {
	pod, container string
	exits          int32
}

func newSettling(ctx context.Context, job executor.Job) *settling {
	s := &settling{length: defaultSettle, began: job.Started, firstSeen: map[containerRun]time.Time{}}
	if deadline, limited := ctx.Deadline(); limited { // A short timeout must leave time for the next workload.
		s.length = min(s.length, (time.Until(deadline) / 2).Truncate(time.Second))
	}
	if settle := job.Record.Executor.Settle; settle != nil {
		s.length = *settle
		s.all = true
	}
	return s
}

func (s *settling) applies(w *kube.Workload) bool {
	return s.length > 0 && w.HasPods() && !w.Idle() && (s.all || w.Unprobed())
}

// crashError is the failure of a new container that keeps exiting.
type crashError struct{ kube.Container }

func (e crashError) Error() string {
	return fmt.Sprintf("%s does not keep running: it has ended %d times, last with %s", e.Container, e.Exits,
		cmp.Or(e.LastExit(), "an exit code that is not known"))
}

// take works out how much is left to wait, or fails. Where no container can be seen, the rollout itself must last.
func (s *settling) take(pods []kube.Pod, unread error, finished bool, now time.Time) error {
	s.left = 0
	seenAny := false
	for _, pod := range pods {
		isNew := !pod.Metadata.CreationTimestamp.Time.Before(s.began.Truncate(time.Second))
		for _, c := range pod.Containers() {
			if pod.Terminating() || c.Init || c.Probed && !s.all {
				continue
			}
			if isNew && c.Exits > maxExits {
				return crashError{c}
			}
			seenAny = true
			s.left = max(s.left, s.length-s.age(c, now))
		}
	}
	if !finished {
		s.finished = time.Time{}
		s.left = 0
		return nil
	}
	s.finished = cmp.Or(s.finished, now)
	if !seenAny && (unread != nil || s.all) {
		s.left = s.length - now.Sub(s.finished)
	}
	return nil
}

// age returns for how long a container has been running.
func (s *settling) age(c kube.Container, now time.Time) time.Duration {
	if c.Started.IsZero() {
		return 0
	}
	run := containerRun{c.Pod, c.Name, c.Exits}
	s.firstSeen[run] = cmp.Or(s.firstSeen[run], now)
	return max(now.Sub(c.Started), now.Sub(s.firstSeen[run]))
}
