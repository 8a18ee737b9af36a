// Package rollout follows workloads on Kubernetes, for the executors that change them.
package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fleetlane/fleetlane/internal/kube"
	"github.com/fleetlane/fleetlane/internal/kube/workload"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/services/operator/internal/executor"
)

// How often the pods of an unfinished rollout are read. The workload does not change when one of them gets stuck.
const (
	firstPoll   = 2 * time.Second
	longestPoll = 4 * time.Second
)

// Wait is one step's wait for workloads.
type Wait struct {
	Job       executor.Job
	Step      executor.Step
	Namespace kube.Namespace
	// Patched, if set, is the workload as the step before has patched it.
	Patched *kube.Workload
	// Hide, if set, takes secrets out of what a container has written.
	Hide func(string) string
}

// rollout is the wait for one workload.
type rollout struct {
	Wait
	images   []image.Ref
	settling *settling
	// last is the workload as it was last seen, and reason what its pods last said against themselves.
	last             *kube.Workload
	reason, reported string
	// settled are the pods in which it was seen to have settled, if it had to.
	settled []kube.Pod
}

// Await waits until a workload has rolled out and settled, during which it must keep the
// given images. If that says less than that they now run, it adds a caveat.
func (w Wait) Await(ctx context.Context, name workload.Name, images []image.Ref) error {
	r := &rollout{Wait: w, images: images, settling: newSettling(ctx, w.Job)}
	if err := r.follow(ctx, name); err != nil {
		return r.explain(ctx, err)
	}
	r.qualify(ctx)
	if len(images) > 0 {
		w.Step.Keep(name, images)
	}
	return nil
}

// follow checks the rollout whenever the workload changes, and at intervals.
func (r *rollout) follow(ctx context.Context, name workload.Name) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	states := make(chan *kube.Workload)
	ended := make(chan error, 1)
	go func() {
		see := func(w *kube.Workload) (bool, error) {
			select {
			case states <- w:
			case <-ctx.Done():
			}
			return false, nil
		}
		if r.Patched != nil {
			ended <- r.Namespace.WatchPatched(ctx, r.Patched, see)
		} else {
			ended <- r.Namespace.Watch(ctx, name, see)
		}
	}()

	pause := firstPoll
	for poll := time.After(pause); ; {
		polled := false
		select {
		case err := <-ended:
			return err
		case r.last = <-states:
		case <-poll:
			polled = true
			pause = min(2*pause, longestPoll)
			poll = time.After(pause)
		}
		if r.last == nil {
			continue
		}
		done, err := r.check(ctx, polled)
		if done || err != nil {
			return err
		}
		if left := r.settling.left; left > 0 {
			poll = time.After(min(left, time.Second))
		}
	}
}

// check reports whether the rollout has finished and settled, and else says what it waits for.
func (r *rollout) check(ctx context.Context, polled bool) (done bool, err error) {
	w := r.last
	if len(r.images) > 0 && !w.Names(r.images...) {
		return false, fmt.Errorf("something else changed the images of %s during the rollout", w.Name)
	}
	finished, progress, err := w.Rollout()
	if err != nil {
		return false, err
	}
	settles := r.settling.applies(w)
	if finished && !settles {
		r.report(progress)
		return true, nil
	}

	var pods []kube.Pod
	var unread error
	if finished || polled {
		pods, unread = r.Namespace.Pods(ctx, w)
		r.reason = cmp.Or(w.Refusal(), kube.Reason(pods))
	}
	if ctx.Err() != nil {
		return false, nil // The watch ends with the cause.
	}
	if settles {
		if !finished { // On the way back, the pod that has crashed stays until the next is ready.
			pods = slices.DeleteFunc(pods, w.Outdated)
		}
		if err := r.settling.take(pods, unread, finished, time.Now()); err != nil {
			return false, err
		}
	}
	switch {
	case !finished && r.reason != "":
		r.report(cmp.Or(blocked(ctx, r.Namespace, w), progress+"; "+r.reason))
	case !finished:
		r.report(cmp.Or(blocked(ctx, r.Namespace, w), progress))
	case r.settling.left > 0:
		r.report(fmt.Sprintf("%s; its new containers must keep running for %s", progress, r.settling.length))
	default:
		r.report(progress)
		r.settled = pods
		if unread != nil {
			r.Step.Qualify(
				executor.Caveat{Text: fmt.Sprintf("it was not seen whether containers of %s restarted", w.Name)},
			)
		}
		return true, nil
	}
	return false, nil
}

func (r *rollout) report(progress string) {
	if progress != r.reported {
		r.reported = progress
		r.Step.Report(progress)
	}
}

// explain adds to a failure what the pods say of it.
func (r *rollout) explain(ctx context.Context, failure error) error {
	timedOut := errors.Is(ctx.Err(), context.DeadlineExceeded)
	crash, crashed := errors.AsType[crashError](failure)
	if r.last == nil || !timedOut && !crashed && !errors.Is(failure, kube.ErrStalled) {
		return failure
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), explainTimeout)
	defer cancel()
	if crashed {
		r.tellLastWords(ctx, crash.Container)
		return failure
	}
	if blocker := blocked(ctx, r.Namespace, r.last); blocker != "" {
		return errors.New(blocker) // The outcome is known: nothing happens until then.
	}
	pods, _ := r.Namespace.Pods(ctx, r.last) // Trouble says if they cannot be read.
	r.tellOfCrash(ctx, pods)
	if finished, _, _ := r.last.Rollout(); finished {
		return fmt.Errorf("%w: its new containers had not kept running for %s", failure, r.settling.length)
	}
	return fmt.Errorf("%w: %s", failure, r.Namespace.Trouble(ctx, r.last))
}

// blocked says which pod a StatefulSet's rollout waits for in vain, or "".
func blocked(ctx context.Context, namespace kube.Namespace, w *kube.Workload) string {
	if w.Name.Kind != workload.StatefulSet || w.Status.ObservedGeneration < w.Metadata.Generation {
		return ""
	}
	pods, _ := namespace.Pods(ctx, w) // Without them, the counts are all that can be said.
	if pod := w.Blocker(pods); pod != "" {
		return fmt.Sprintf("the pod %s is broken from an earlier revision, and %s replaces no pod until it is gone; "+
			"delete it with `kubectl delete pod %[1]s`", pod, w.Name)
	}
	return ""
}

// qualify says in what a finished rollout shows less than that the images run.
func (r *rollout) qualify(ctx context.Context) {
	w, step := r.last, r.Step
	say := func(partial bool, format string, args ...any) {
		step.Qualify(executor.Caveat{Text: fmt.Sprintf(format, args...), Partial: partial})
	}
	switch {
	case w.RunByFlagger():
		say(false, "%s", FlaggerRuns(w.Name))
	case w.Idle():
		say(false, "%s has no replicas, so no pod ran", w.Name)
	default:
		step.Saw(w.Images())
	}
	if kept := w.Kept(); kept > 0 {
		say(true, "the partition of %s keeps %d of its %d pods as they were", w.Name, kept, w.Spec.Replicas)
	}
	if counted := w.Status.TerminatingReplicas; counted != nil && *counted == 0 {
		return
	}
	pods := r.settled
	if pods == nil {
		var err error
		if pods, err = r.Namespace.Pods(ctx, w); err != nil {
			say(false, "it was not seen whether old pods of %s are still terminating", w.Name)
		}
	}
	var old []string
	for _, pod := range pods {
		if pod.Terminating() {
			old = append(old, pod.Metadata.Name)
		}
	}
	if len(old) > 0 {
		say(false, "%s of %s still terminating: %s", text.Count(len(old), "old pod"), w.Name, text.List(old, 150))
	}
}
