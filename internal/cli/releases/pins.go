package releases

import (
	"context"
	"fmt"
	"net/url"

	"github.com/spf13/cobra"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/cli/shell"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/internal/web/client"
)

func releasePins(a *shell.App) *cobra.Command {
	var write bool
	cmd := onRelease(a, "pins", "Print or make the record changes that make the pins match what was rolled",
		func(ctx context.Context, c client.Client, r *pb.Release) error { return pins(ctx, a, c, r, write) })
	cmd.Flags().BoolVar(&write, "write", false, "edit the records in the fleet directory")
	return cmd
}

// pins leaves out an install that has moved on since, or that failed in a soak.
func pins(ctx context.Context, a *shell.App, c client.Client, r *pb.Release, write bool) error {
	rolled := map[string]string{}
	changed := &pb.ListDeploymentsResponse{}
	for _, m := range release.Members(r) {
		if release.StateOf(m) == action.Done {
			rolled[m.Deployment] = m.To.GetTag()
		}
	}
	all, err := shell.ListDeployments(ctx, c, url.Values{})
	if err != nil {
		return err
	}
	for _, d := range all.Deployments {
		if tag := rolled[d.Id]; tag != "" && tag == d.Running.GetTag() && tag != d.PinnedImageTag {
			changed.Deployments = append(
				changed.Deployments,
				&pb.Deployment{Id: d.Id, Source: d.Source, PinnedImageTag: tag},
			)
			a.Say("# %s", d.Source)
			a.Say("  id: %s", d.Id)
			if d.PinnedImageTag != "" {
				a.Say("- pinnedImageTag: %q", d.PinnedImageTag)
			}
			a.Say("+ pinnedImageTag: %q", tag)
		}
	}
	summary := fmt.Sprintf("# %d records to change", len(changed.Deployments))
	if write {
		pins := map[string]string{}
		for _, d := range changed.Deployments {
			pins[d.Id] = d.PinnedImageTag
		}
		written, err := fleet.WritePins(a.Home().Fleet(), pins)
		if err != nil {
			return err
		}
		summary = fmt.Sprintf("# %s changed in %s", text.Count(len(written), "file"), a.Home().Fleet())
	}
	return a.Show(changed, func() { a.Say("%s", summary) })
}
