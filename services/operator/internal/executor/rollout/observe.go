package rollout

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/observe"
	"github.com/fleetlane/fleetlane/internal/change/product"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/kube"
	"github.com/fleetlane/fleetlane/internal/kube/workload"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/services/operator/internal/executor"
)

// Observe reads the workloads. One that is missing counts as down. The charts are those that they are known to be from.
func Observe(
	ctx context.Context,
	namespace kube.Namespace,
	cluster string,
	names []workload.Name,
	job executor.Job,
	charts ...image.Ref,
) (*pb.ObserveResponse, error) {
	seen := &pb.ObserveResponse{Readiness: &pb.Readiness{Ready: true}, Facts: map[string]string{}}
	var workloads []*kube.Workload
	for _, name := range names {
		place := path.Join(cluster, namespace.Name(), name.String())
		w, err := namespace.Get(ctx, name)
		if kube.Missing(err) {
			seen.Facts[place] = observe.Missing
			seen.Readiness.Ready = false
			seen.Readiness.Down = append(seen.Readiness.Down, name.String())
			continue
		}
		if err != nil {
			return nil, err
		}
		workloads = append(workloads, w)
		finished, _, _ := w.Rollout()
		seen.Facts[place] = strings.Join(image.Strings(w.Images()), " ")
		seen.Readiness.Ready = seen.Readiness.Ready && finished
		seen.Readiness.WantedPods += int32(w.Spec.Replicas)
		seen.Readiness.ReadyPods += int32(min(w.Status.AvailableReplicas, w.Spec.Replicas))
		if w.Down() {
			seen.Readiness.Down = append(seen.Readiness.Down, name.String())
		}
	}
	sights, err := lookAt(ctx, namespace, workloads, job.Probing)
	if err != nil {
		return nil, err
	}
	var running []image.Ref
	for _, s := range sights {
		running = append(running, s.running()...)
		AddImages(seen, s.everyImage())
	}
	switch {
	case !job.Record.FollowsProduct():
		seen.Running = oldest(running, job.Record)
	case len(workloads) > 0:
		job.Identify(seen, product.Sight{Images: running, Charts: charts})
	}
	if job.WantsLastWords {
		seen.LastWords = lastWordsOf(ctx, namespace, sights, job.ShowsLogs)
	}
	if job.Probing {
		seen.Probe = probe(ctx, namespace, sights)
		MarkUnseen(seen.Probe, outOfSight(workloads, job.Repositories()))
	}
	return seen, nil
}

// maxImages bounds those of one observation.
const maxImages = 150

// AddImages has an observation name images that the install runs.
func AddImages(seen *pb.ObserveResponse, images []image.Ref) {
	all := slices.Concat(seen.Images, image.Strings(images))
	slices.Sort(all)
	all = slices.Compact(all)
	seen.Images = all[:min(len(all), maxImages)]
}

// MarkUnseen has a probe, which may be nil, say that what runs is out of sight, if there is a reason.
func MarkUnseen(probe *pb.Probe, reason string) {
	if probe != nil && reason != "" {
		probe.Unanswered = reason
		probe.Unseen = true
	}
}

// FlaggerRuns says why the pods of a workload are not seen.
func FlaggerRuns(name workload.Name) string {
	return fmt.Sprintf("Flagger serves %s from a copy, so it was not seen what runs", name)
}

// outOfSight says why the workloads' pods are no evidence for the record's version, or returns "".
func outOfSight(workloads []*kube.Workload, repositories []string) string {
	workloads = slices.DeleteFunc(slices.Clone(workloads), func(w *kube.Workload) bool { return !w.HasPods() })
	own := slices.DeleteFunc(slices.Clone(workloads), func(w *kube.Workload) bool {
		return len(w.Containers(image.ParseAll(repositories)...)) == 0
	})
	if len(own) == 0 { // The version is that of a chart.
		own = workloads
	}
	if i := slices.IndexFunc(own, (*kube.Workload).RunByFlagger); i >= 0 {
		return FlaggerRuns(own[i].Name)
	}
	if len(own) > 0 && !slices.ContainsFunc(own, func(w *kube.Workload) bool { return !w.Idle() }) {
		return fmt.Sprintf("%s has no replicas, so no pod runs", own[0].Name)
	}
	return ""
}

// Follow calls changed whenever [Observe] may say something new, until ctx ends.
func Follow(ctx context.Context, namespace kube.Namespace, names []workload.Name, changed func()) {
	var watches sync.WaitGroup
	for _, name := range names {
		watches.Go(func() { namespace.Follow(ctx, name, changed) })
	}
	<-ctx.Done()
	watches.Wait()
}

// oldest returns the oldest version of the record's images among those that run, since
// the install has not reached any newer. It is nil if there is none.
func oldest(running []image.Ref, record *fleet.Record) (found *pb.Version) {
	further := false // The oldest is a further image, whose digest is not the version's.
	for _, ref := range running {
		older := found == nil || record.Order().Newer(version.Of(found), version.OfImages(ref))
		asOldAsFurther := further && !record.Order().Newer(version.OfImages(ref), version.Of(found))
		switch {
		case ref.In(record.Image) && (older || asOldAsFurther):
			found = &pb.Version{Tag: ref.Tag, Digest: ref.Digest}
			further = false
		case slices.ContainsFunc(record.Images, ref.In) && older:
			found = &pb.Version{Tag: ref.Tag}
			further = true
		}
	}
	return found
}
func probe(ctx context.Context, namespace kube.Namespace, sights []sight) *pb.Probe {
	found := &pb.Probe{}
	for _, s := range sights {
		for _, pod := range s.pods {
			found.Restarts += pod.Restarts()
			if pod.Restarts() > 0 && len(found.RestartedPods) < maxRestartedPods {
				found.RestartedPods = append(found.RestartedPods, restarted(pod))
			}
		}
		if finished, _, _ := s.Rollout(); !finished && found.Trouble == "" {
			found.Trouble = namespace.Trouble(ctx, s.Workload)
		}
	}
	return found
}

const maxRestartedPods = 200

func restarted(pod kube.Pod) *pb.RestartedPod {
	found := &pb.RestartedPod{
		Uid:        string(pod.Metadata.UID),
		Restarts:   pod.Restarts(),
		CreateTime: timestamppb.New(pod.Metadata.CreationTimestamp.Time),
	}
	if exit := pod.LastExitTime(); !exit.IsZero() {
		found.ExitTime = timestamppb.New(exit)
	}
	return found
}
