package importer

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fleetlane/fleetlane/internal/helm/chart"
	"github.com/fleetlane/fleetlane/internal/helm/history"
	"github.com/fleetlane/fleetlane/internal/helm/manifest"
	"github.com/fleetlane/fleetlane/internal/helm/values"
	"github.com/fleetlane/fleetlane/internal/kube"
	"github.com/fleetlane/fleetlane/internal/oci/image"
)

func (in *Install) describeHelm(ctx context.Context, namespace kube.Namespace, images []image.Ref, cfg Config) error {
	revision, err := history.Release{Namespace: namespace, Name: in.release}.Current(ctx)
	if err != nil {
		return err
	}
	for _, hook := range revision.Hooks {
		resources, _ := manifest.Parse(hook.Manifest, in.namespace) // Helm has read it.
		for _, r := range resources {
			images = append(images, r.Images()...)
		}
	}
	in.chooseImages(cfg.Image, images)
	settings := &Executor{Context: cfg.Context, Namespace: in.namespace, Release: in.release}
	in.Record.Executor.Helm = settings
	in.Record.Migration = "off" // A chart has hooks for that, and a default would not fit.
	in.chooseChart(settings, revision.Chart, cfg)

	running, _ := image.Ref{Repository: cfg.Image}.Find(images)
	repositories := append([]string{cfg.Image}, in.Record.Images...)
	if cfg.ByChart {
		in.followChart(cfg, revision.Chart.Version())
		settings.Version = values.Tag
		in.unset(settings, versionValues(values.Leaves(revision.Values), running.Tag, repositories))
		return nil
	}
	all := values.Merge(revision.Chart.Values, revision.Values)
	settings.Set = versionValues(values.Leaves(all), running.Tag, repositories)
	if len(settings.Set) == 0 {
		in.remark(`No value of the chart holds the tag. Name it under set, or import with --by-chart.`)
	}
	return nil
}

// followChart makes the chart's version the record's tag.
func (in *Install) followChart(cfg Config, version string) {
	in.Record.Image = strings.TrimPrefix(cfg.Chart, "oci://")
	in.Record.Images = furtherImages{}
	in.Record.PinnedImageTag = image.ChartTag(version)
}

// unset has the record take out the values that would keep the image when the chart moves.
func (in *Install) unset(settings *Executor, overrides map[string]string) {
	for _, at := range slices.Sorted(maps.Keys(overrides)) {
		if strings.Contains(at, "[") {
			in.remark("Warning: the release sets %s, which keeps its image when the chart moves.", at)
			continue
		}
		settings.Unset = append(settings.Unset, at)
		in.remark("The release sets %s. A Roll takes that out, so that the chart chooses the image.", at)
	}
}

// chooseChart prefers the person's word, then a local chart of that name, and then the release's own copy.
func (in *Install) chooseChart(settings *Executor, kept history.Chart, cfg Config) {
	settings.Chart = cmp.Or(cfg.Chart, kept.Name())
	settings.Repository = cfg.Repository
	if strings.HasPrefix(cfg.Chart, "oci://") || cfg.Repository != "" {
		settings.Version = kept.Version()
		return
	}
	if _, err := os.Stat(filepath.Join(cfg.Charts, settings.Chart)); err == nil || cfg.Chart != "" {
		return
	}
	settings.Chart = chart.CopyName(kept)
	if !chart.Whole(kept) {
		in.remark(
			"The release does not keep its subcharts. Put the chart in charts/%s, or name its source with --chart.",
			settings.Chart,
		)
		return
	}
	in.Chart = &kept
	in.remark(
		"A release does not say where its chart is from, so charts/%s is a copy of the installed one.",
		settings.Chart,
	)
}

// versionValues finds the values that say which version of the repositories runs, and what a Roll sets each to.
func versionValues(leaves map[string]any, tag string, repositories []string) map[string]string {
	set := map[string]string{}
	for at, leaf := range leaves {
		value := fmt.Sprint(leaf)
		parent := at[:strings.LastIndex(at, ".")+1]
		name := strings.ToLower(strings.TrimPrefix(at, parent))
		whole := image.Parse(value)
		repository, named := repositoryBeside(leaves, parent, repositories)
		bareTag, digest, _ := strings.Cut(value, "@")
		// An empty tag stands for the chart's appVersion.
		defaulted := value == "" && name == "tag" && (repository != "" || strings.HasSuffix(parent, "image."))
		switch {
		case !values.ValidPath(at):
		case whole.Tag == tag && tag != "" && slices.ContainsFunc(repositories, whole.In):
			set[at] = whole.Repository + ":" + values.Tag + digestPart(whole.Digest, whole.Repository)
		case named && repository == "": // It is another image's.
		case name == "digest" && value != "":
			set[at] = values.DigestOf(cmp.Or(repository, repositories[0]))
		case defaulted,
			bareTag == tag && tag != "" && (strings.HasSuffix(name, "tag") || strings.HasSuffix(name, "version")):
			set[at] = values.Tag + digestPart(digest, cmp.Or(repository, repositories[0]))
		}
	}
	return set
}

// repositoryBeside reports whether a map of values names a repository, and which of ours that is.
func repositoryBeside(leaves map[string]any, parent string, repositories []string) (ours string, named bool) {
	name, named := leaves[parent+"repository"].(string)
	for _, repository := range repositories {
		if named && (strings.HasSuffix("/"+repository, "/"+name) || image.Ref{Repository: name}.In(repository)) {
			return repository, true
		}
	}
	return "", named
}

func digestPart(digest, repository string) string {
	if digest == "" {
		return ""
	}
	return "@" + values.DigestOf(repository)
}
