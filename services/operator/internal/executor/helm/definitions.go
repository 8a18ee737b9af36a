package helm

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/helm/chart"
	"github.com/fleetlane/fleetlane/internal/helm/forecast"
	"github.com/fleetlane/fleetlane/internal/helm/history"
	"github.com/fleetlane/fleetlane/internal/helm/manifest"
	"github.com/fleetlane/fleetlane/internal/kube"
	"github.com/fleetlane/fleetlane/internal/text"
)

// definitions returns the custom resource definitions in the chart's crds/, which Helm applies only when it installs.
func (u *upgrader) definitions() (manifest.Resources, error) {
	all := manifest.Resources{}
	for _, file := range u.chart.Definitions(u.upgrade.Values) {
		resources, err := manifest.Parse(string(file.Data), u.settings.Namespace)
		if err != nil {
			return nil, fmt.Errorf("the chart's %s is not YAML", text.Line(file.Name))
		}
		maps.Copy(all, resources)
	}
	maps.DeleteFunc(
		all,
		func(id manifest.ID, _ manifest.Resource) bool { return id.Kind != "customresourcedefinition" },
	)
	return all, nil
}

// describeDefinitions puts those that differ from the cluster's in the step, or else in a warning.
func (u *upgrader) describeDefinitions(
	ctx context.Context,
	release history.Release,
	current rendering,
	change *pb.ChangeHelmRelease,
	p *pb.Plan,
) error {
	definitions, err := u.definitions()
	if err != nil {
		return err
	}
	f, err := forecast.OfDefinitions(ctx, release.Namespace, definitions)
	var differing []string
	for _, d := range manifest.Differences(f.Before, f.After, nil) {
		differing = append(differing, path.Base(d.Subject))
	}
	if change.Installation != nil && u.settings.CRDs != fleet.CRDsApply {
		return describeNewDefinitions(f, err, change, p)
	}
	if u.settings.CRDs == fleet.CRDsApply {
		change.Definitions = differing
		u.addDifferences(f, p)
		return err
	}
	if retry.IsTransient(err) {
		return err
	}
	if err != nil { // An operator seldom has rights to the whole cluster.
		differing = u.changedDefinitionFiles(current.Chart)
	}
	if len(differing) > 0 {
		p.Notes = append(p.Notes, fmt.Sprintf("Warning: the chart's crds/ has changes that Helm does not apply: %s. "+
			"Apply them first, or set executor.helm.crds to apply.", text.Line(text.List(differing, maxList))))
	}
	return nil
}

// describeNewDefinitions puts those in an Install's step that the cluster lacks. The others may serve other installs.
func describeNewDefinitions(f forecast.Forecast, unread error, change *pb.ChangeHelmRelease, p *pb.Plan) error {
	if kube.Forbidden(unread) {
		p.Notes = append(
			p.Notes,
			"Warning: the operator may not apply the chart's crds/, so the cluster must have them already.",
		)
		return nil
	}
	for _, r := range f.After.Sorted() {
		if _, exists := f.Before[r.ID]; !exists {
			change.Definitions = append(change.Definitions, r.Name)
		}
	}
	return unread
}

// changedDefinitionFiles compares with the installed chart. That keeps no subchart, so one of those counts if the chart's version changes.
func (u *upgrader) changedDefinitionFiles(installed history.Chart) (names []string) {
	sameVersion := installed.Version() == u.upgrade.rendering.Chart.Version()
	for _, file := range u.chart.Definitions(u.upgrade.Values) {
		same := func(old history.File) bool { return old.Name == file.Name && bytes.Equal(old.Data, file.Data) }
		if !slices.ContainsFunc(installed.Files, same) && (chart.IsDefinition(file.Name) || !sameVersion) {
			names = append(names, file.Name)
		}
	}
	return names
}

// applyDefinitions applies those that the step names. Doing so twice changes nothing.
func (c change) applyDefinitions(ctx context.Context) error {
	if len(c.Definitions) == 0 {
		return nil
	}
	definitions, err := c.definitions()
	if err != nil {
		return err
	}
	for _, r := range definitions.Sorted() {
		if !slices.Contains(c.Definitions, r.Name) {
			continue
		}
		if err := forecast.ApplyDefinition(ctx, c.history.Namespace, r); err != nil {
			return err
		}
		c.step.Report("applied " + r.String())
	}
	return nil
}
