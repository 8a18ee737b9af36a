package rollout

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/fleetlane/fleetlane/internal/kube"
	"github.com/fleetlane/fleetlane/internal/kube/workload"
)

// explainTimeout bounds the reading that says why something failed. It comes after the step's own deadline.
const explainTimeout = 10 * time.Second

// TellOfCrash reports the last words of a failed Job or Pod, and returns how its container ended, or "".
func (w Wait) TellOfCrash(ctx context.Context, kind, name string) string {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), explainTimeout)
	defer cancel()
	pods, err := w.Namespace.PodsOf(ctx, kind, name)
	if err != nil {
		w.Step.Report(fmt.Sprintf("the pods of %s cannot be read: %v", name, err))
	}
	return w.tellOfCrash(ctx, pods)
}

// tellOfCrash takes the first container that has crashed. The others of a workload nearly always say the same.
func (w Wait) tellOfCrash(ctx context.Context, pods []kube.Pod) string {
	for _, pod := range pods {
		for _, c := range pod.Containers() {
			if c.Crashed() && !pod.Terminating() {
				return w.tellLastWords(ctx, c)
			}
		}
	}
	return ""
}

// tellLastWords adds the end of a container's log to the action's. It returns the sentence that introduces that.
func (w Wait) tellLastWords(ctx context.Context, c kube.Container) string {
	ending := fmt.Sprintf("%s ended with %s", c, cmp.Or(c.LastExit(), "an exit code that is not known"))
	if !w.Job.ShowsLogs {
		w.Step.Report(ending + "; its log stays in the cluster, unless the owner sets logs in limits.yaml")
		return ending
	}
	words, err := w.Namespace.LastWords(ctx, c)
	if w.Hide != nil {
		words = w.Hide(words)
	}
	switch {
	case err != nil:
		w.Step.Report(fmt.Sprintf("%s; its log cannot be read: %v", ending, err))
	case strings.TrimSpace(words) == "":
		w.Step.Report(ending + ", and wrote nothing")
	default:
		w.Step.Report(ending + "; its last words:")
		for line := range strings.Lines(words) {
			w.Step.Report("> " + strings.ToValidUTF8(strings.TrimRight(line, "\r\n"), "?"))
		}
	}
	return ending
}

// TellOfTrouble says why a workload has not rolled out, or returns "". It works on after ctx has ended.
func (w Wait) TellOfTrouble(ctx context.Context, name workload.Name) string {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), explainTimeout)
	defer cancel()
	live, err := w.Namespace.Get(ctx, name)
	if err != nil {
		return ""
	}
	if finished, _, _ := live.Rollout(); finished {
		return ""
	}
	pods, _ := w.Namespace.Pods(ctx, live) // Trouble says if they cannot be read.
	w.tellOfCrash(ctx, pods)
	return w.Namespace.Trouble(ctx, live)
}
