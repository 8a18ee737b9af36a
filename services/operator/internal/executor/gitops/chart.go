package gitops

import (
	"context"
	"fmt"
	"path"
	"regexp"
	"strings"
	"time"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/helm/history"
	"github.com/fleetlane/fleetlane/internal/helm/values"
	"github.com/fleetlane/fleetlane/internal/kube"
	"github.com/fleetlane/fleetlane/internal/kube/workload"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/services/operator/internal/executor"
)

// When the record's image is a chart, no container runs it. A workload then has
// the version of the chart that it was last rendered from.

// chartPoll is how often a release is read, since a new chart need not change a workload.
const chartPoll = time.Second

// artifactSuffix is what Flux adds to the version of a chart from an OCIRepository.
var artifactSuffix = regexp.MustCompile(`[+_][0-9a-f]{12}$`)

// chartVersion returns the tag of the record's chart that a workload is from, or "". Most charts
// say that in a label. For the others it takes the right to read the Helm release.
func (o observer) chartVersion(ctx context.Context, namespace kube.Namespace, w *kube.Workload) (string, error) {
	chart := w.Chart()
	if chart == "" && w.HelmRelease() != "" {
		revision, err := history.Release{Namespace: namespace, Name: w.HelmRelease()}.Current(ctx)
		if retry.IsTransient(err) {
			return "", err
		}
		if err == nil {
			chart = revision.Chart.String()
		}
	}
	tag, ours := strings.CutPrefix(chart, path.Base(o.Record.Image)+"-")
	tag = image.ChartTag(artifactSuffix.ReplaceAllString(tag, ""))
	if !ours || !chartVersionText.MatchString(tag) {
		return "", nil
	}
	return tag, nil
}

var chartVersionText = regexp.MustCompile(`^v?\d+\.`)

// byChart reports whether the file has the version of a chart, and not that of an image.
func (o observer) byChart() bool {
	for at, template := range o.settings.Set {
		if chartSetting.MatchString(at) && values.NamesVersion(template) {
			return true
		}
	}
	return false
}

// chartSetting matches where a HelmRelease, an OCIRepository, an Application and a Chart.yaml name a chart's version.
var chartSetting = regexp.MustCompile(
	`(chart\.spec\.version|ref\.(tag|semver)|targetRevision|dependencies\[\d+\]\.version)$`,
)

// oldestChart returns the oldest version of the chart among the workloads, or nil.
func (o observer) oldestChart(ctx context.Context) (oldest *pb.Version, err error) {
	namespace, err := o.namespace()
	if err != nil {
		return nil, err
	}
	for _, name := range o.settings.Observe.Workloads {
		w, err := namespace.Get(ctx, name)
		if kube.Missing(err) {
			continue
		}
		if err != nil {
			return nil, err
		}
		tag, err := o.chartVersion(ctx, namespace, w)
		if err != nil {
			return nil, err
		}
		if tag != "" && (oldest == nil || o.Record.Order().Newer(version.Of(oldest), version.Version{Tag: tag})) {
			oldest = &pb.Version{Tag: tag}
		}
	}
	return oldest, nil
}

// checkChart fails unless a workload's chart can be seen.
func (o observer) checkChart(ctx context.Context, namespace kube.Namespace, w *kube.Workload) error {
	tag, err := o.chartVersion(ctx, namespace, w)
	if err == nil && tag == "" {
		err = fmt.Errorf("neither the label helm.sh/chart nor a Helm release that the operator may read says that "+
			"%s is from the chart %s; correct the image or the list of workloads", w.Name, path.Base(o.Record.Image))
	}
	return err
}

// awaitChart returns once a workload is from the step's version of the chart.
func (o observer) awaitChart(
	ctx context.Context,
	namespace kube.Namespace,
	name workload.Name,
	step executor.Step,
) error {
	wanted := image.Parse(step.GetAwaitSync().Images[0]).Tag
	var lag string
	for {
		var tag string
		w, err := namespace.Get(ctx, name)
		if err == nil {
			tag, err = o.chartVersion(ctx, namespace, w)
		}
		switch now := fmt.Sprintf("%s is still from the chart %s", name, tag); {
		case retry.IsTransient(err), ctx.Err() != nil:
		case err != nil, tag == wanted:
			return err
		case now != lag:
			lag = now
			step.Report("waits for the sync: " + lag)
		}
		if !retry.Sleep(ctx, chartPoll) {
			return notSynced(lag, context.Cause(ctx))
		}
	}
}
