package helm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/helm/chart"
	"github.com/fleetlane/fleetlane/internal/helm/history"
	"github.com/fleetlane/fleetlane/internal/oci/image"
)

// fetchChart gets the record's chart, once for each job.
func (u *upgrader) fetchChart(ctx context.Context, installed history.Chart) (*chart.Chart, error) {
	if u.chart != nil {
		return u.chart, nil
	}
	archive, err := u.fetchArchive(ctx)
	if errors.Is(err, errNoChart) && u.settings.Chart == chart.CopyName(installed) && chart.Whole(installed) {
		archive, err = repackage(installed)
		u.reusesChart = true
	}
	if err != nil {
		return nil, err
	}
	read, err := chart.Read(archive)
	if err != nil {
		return nil, fmt.Errorf(
			"the chart %s cannot be read: %w",
			cmp.Or(u.Product.To.Chart.Repository, u.settings.Chart),
			err,
		)
	}
	u.chart = read
	return read, nil
}

var errNoChart = errors.New("there is no charts")

func repackage(installed history.Chart) ([]byte, error) {
	files, err := chart.Files(installed)
	if err != nil {
		return nil, fmt.Errorf("the release's own chart cannot be used: %w", err)
	}
	return chart.Package(installed.Name(), files)
}

func (u *upgrader) fetchArchive(ctx context.Context) ([]byte, error) {
	s := u.settings
	if to := u.Product.To; to.HasChart() {
		return u.Registry.Chart(ctx, to.Chart, chart.MaxArchive)
	} else if s.Chart == "" {
		return nil, fmt.Errorf("%s has no chart, so the record needs executor.helm.chart", to.Tag)
	}
	version := s.Version
	if s.ByChart() {
		version = u.Image.Tag
	}
	if repository, inRegistry := s.OCI(); inRegistry {
		ref := image.Ref{Repository: repository, Tag: image.ChartTag(version)}
		if s.ByChart() && u.Image.In(repository) {
			ref.Digest = u.Image.Digest
		}
		if err := u.Limits.AllowImage(ref); err != nil {
			return nil, err
		}
		return u.Registry.Chart(ctx, ref, chart.MaxArchive)
	}
	if s.Repository != "" {
		if err := u.Limits.AllowSource(s.Repository); err != nil {
			return nil, err
		}
		return u.archiveFrom(
			ctx,
			"pull",
			s.Chart,
			"--repo="+s.Repository,
			"--version="+image.ChartVersion(version),
		)
	}
	path, err := filepath.Abs(filepath.Join(u.Charts, s.Chart))
	if err != nil {
		return nil, err
	}
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		path += ".tgz"
		info, err = os.Stat(path)
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w/%s; put the chart's directory or archive in the operator's directory, "+
			"or push it to a registry and name it as oci://REGISTRY/PATH", errNoChart, s.Chart)
	case info.IsDir():
		return u.packageDirectory(ctx, path)
	}
	return readArchive(path)
}

// packageDirectory has Helm package a chart's directory, unless it has done so for the same files.
func (u *upgrader) packageDirectory(ctx context.Context, dir string) ([]byte, error) {
	fingerprint, err := fingerprintOf(dir)
	if err != nil {
		return u.archiveFrom(ctx, "package", dir)
	}
	return u.archives.of(dir, fingerprint, func() ([]byte, error) {
		archive, err := u.archiveFrom(ctx, "package", dir)
		if after, _ := fingerprintOf(dir); err == nil && after != fingerprint {
			return nil, retry.Transient(errors.New("the chart's directory changed while Helm packaged it"))
		}
		return archive, err
	})
}

// archiveFrom runs a command of Helm's that writes one archive.
func (u *upgrader) archiveFrom(ctx context.Context, args ...string) ([]byte, error) {
	dir, err := os.MkdirTemp("", "fleetlane-chart-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	if _, err := u.ask(ctx, dir, nil, append(args, "--destination="+dir)...); err != nil {
		return nil, err
	}
	written, _ := filepath.Glob(filepath.Join(dir, "*.tgz")) // The pattern is well-formed.
	if len(written) != 1 {
		return nil, fmt.Errorf("helm %s wrote %d archives", args[0], len(written))
	}
	return readArchive(written[0])
}

func readArchive(path string) ([]byte, error) {
	if info, err := os.Stat(path); err == nil && info.Size() > chart.MaxArchive {
		return nil, fmt.Errorf("the chart is larger than %d MiB", chart.MaxArchive>>20)
	}
	return os.ReadFile(path)
}
