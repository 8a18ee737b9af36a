package gitops

import (
	"context"
	"time"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/kube"
	"github.com/fleetlane/fleetlane/internal/kube/objects"
	"github.com/fleetlane/fleetlane/internal/kube/workload"
	"github.com/fleetlane/fleetlane/services/operator/internal/executor"
)

// existencePause lies between two looks at whether a workload exists.
const existencePause = time.Second

// awaitExistence returns when a workload is there, or when it and its pods are gone.
func awaitExistence(
	ctx context.Context,
	namespace kube.Namespace,
	name workload.Name,
	wanted bool,
	step executor.Step,
) error {
	var lag string
	for {
		now, err := existenceLag(ctx, namespace, name, wanted)
		switch {
		case err != nil && !retry.IsTransient(err) && ctx.Err() == nil:
			return err
		case err == nil && now == "":
			return nil
		case err == nil && now != lag:
			lag = now
			step.Report("waits for the sync: " + lag)
		}
		if !retry.Sleep(ctx, existencePause) {
			return notSynced(lag, context.Cause(ctx))
		}
	}
}

func existenceLag(ctx context.Context, namespace kube.Namespace, name workload.Name, wanted bool) (string, error) {
	_, err := namespace.Get(ctx, name)
	switch exists := err == nil; {
	case !exists && !kube.Missing(err):
		return "", err
	case wanted && exists:
		return "", nil
	case wanted:
		return name.String() + " is not there yet", nil
	case exists:
		return name.String() + " is still there", nil
	}
	pods, err := objects.PodsOf(ctx, namespace, &pb.ClusterObject{Kind: name.Kind, Name: name.Name})
	if len(pods) > 0 {
		return pods[0] + " is still there", err
	}
	return "", err
}
