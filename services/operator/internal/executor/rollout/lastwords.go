package rollout

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/kube"
	"github.com/fleetlane/fleetlane/internal/kube/workload"
	"github.com/fleetlane/fleetlane/internal/text"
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

func (w Wait) tellOfCrash(ctx context.Context, pods []kube.Pod) string {
	if c, found := firstCrashed(pods); found {
		return w.tellLastWords(ctx, c)
	}
	return ""
}

// tellLastWords adds the end of a container's log to the action's. It returns the sentence that introduces that.
func (w Wait) tellLastWords(ctx context.Context, c kube.Container) string {
	words := readLastWords(ctx, w.Namespace, c, w.Job.ShowsLogs)
	if w.Hide != nil {
		words.Log = w.Hide(words.Log)
	}
	if words.Log == "" {
		w.Step.Report(words.Ending)
		return endingOf(c)
	}
	w.Step.Report(words.Ending + "; its last words:")
	for line := range strings.Lines(words.Log) {
		w.Step.Report("> " + strings.TrimRight(line, "\r\n"))
	}
	return endingOf(c)
}

// firstCrashed takes one container, since the others of a workload nearly always say the same.
func firstCrashed(pods []kube.Pod) (_ kube.Container, found bool) {
	for _, pod := range pods {
		for _, c := range pod.Containers() {
			if c.Crashed() && !pod.Terminating() {
				return c, true
			}
		}
	}
	return kube.Container{}, false
}

func endingOf(c kube.Container) string {
	return fmt.Sprintf("%s ended with %s", c, cmp.Or(c.LastExit(), "an exit code that is not known"))
}

func readLastWords(ctx context.Context, namespace kube.Namespace, c kube.Container, showsLogs bool) *pb.LastWords {
	words := &pb.LastWords{Ending: endingOf(c)}
	if !showsLogs {
		words.Ending += "; its log stays in the cluster, unless the owner sets logs in limits.yaml"
		return words
	}
	switch log, err := namespace.LastWords(ctx, c); {
	case err != nil:
		words.Ending += fmt.Sprintf("; its log cannot be read: %v", err)
	case text.Blank(log):
		words.Ending += ", and wrote nothing"
	default:
		words.Log = strings.ToValidUTF8(log, "?")
	}
	return words
}

// lastWordsOf explains the first workload that is down, or else the first that is not rolled out. It may return nil.
func lastWordsOf(ctx context.Context, namespace kube.Namespace, sights []sight, showsLogs bool) *pb.LastWords {
	i := slices.IndexFunc(sights, sight.Down)
	if i < 0 {
		i = slices.IndexFunc(sights, func(s sight) bool {
			finished, _, _ := s.Rollout()
			return !finished
		})
	}
	if i < 0 {
		return nil
	}
	words := &pb.LastWords{}
	if c, found := firstCrashed(sights[i].pods); found {
		words = readLastWords(ctx, namespace, c, showsLogs)
	}
	words.Trouble = namespace.Trouble(ctx, sights[i].Workload)
	return words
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
