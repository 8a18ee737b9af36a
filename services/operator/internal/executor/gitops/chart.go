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
	"github.com/fleetlane/fleetlane/internal/change/product"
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

// chartOf returns which of the named charts a workload is from, with its tag, or nothing. Most charts
// say that in a label. For the others it takes the right to read the Helm release.
func chartOf(ctx context.Context, namespace kube.Namespace, w *kube.Workload, names ...string) (image.Ref, error) {
	chart := w.Chart()
	if chart == "" && w.HelmRelease() != "" {
		revision, err := history.Release{Namespace: namespace, Name: w.HelmRelease()}.Current(ctx)
		if retry.IsTransient(err) {
			return image.Ref{}, err
		}
		if err == nil {
			chart = revision.Chart.String()
		}
	}
	for _, name := range names {
		version, ours := strings.CutPrefix(chart, name+"-")
		if ours && chartVersionText.MatchString(version) {
			return product.ChartOf(name, artifactSuffix.ReplaceAllString(version, "")), nil
		}
	}
	return image.Ref{}, nil
}

// chartVersion returns the tag of the record's chart that a workload is from, or "".
func (o observer) chartVersion(ctx context.Context, namespace kube.Namespace, w *kube.Workload) (string, error) {
	chart, err := chartOf(ctx, namespace, w, path.Base(o.Record.Image))
	return chart.Tag, err
}

var chartVersionText = regexp.MustCompile(`^v?\d+\.`)

// byChart reports whether the file has the version of a chart, and not that of an image.
func (o observer) byChart() bool {
	if o.Record.FollowsProduct() {
		return false
	}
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

// awaitChart returns once a workload is from a version of a chart.
func awaitChart(
	ctx context.Context,
	namespace kube.Namespace,
	name workload.Name,
	wanted image.Ref,
	step executor.Step,
) error {
	var lag string
	for {
		var chart image.Ref
		w, err := namespace.Get(ctx, name)
		if err == nil {
			chart, err = chartOf(ctx, namespace, w, wanted.Repository)
		}
		switch now := fmt.Sprintf("%s is still from the chart %s", name, chart.Tag); {
		case retry.IsTransient(err), ctx.Err() != nil:
		case err != nil, chart == wanted:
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
