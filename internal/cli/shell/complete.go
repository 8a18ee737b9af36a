package shell

import (
	"fmt"
	"net/url"

	"github.com/spf13/cobra"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/text"
)

// Completion has nowhere to show an error, so it offers nothing instead.

// CompleteDeployment offers the installs' ids for a command's first argument.
func (a *App) CompleteDeployment(
	cmd *cobra.Command,
	args []string,
	_ string,
) (ids []cobra.Completion, _ cobra.ShellCompDirective) {
	all := &pb.ListDeploymentsResponse{}
	if c, err := a.Client(cmd.Context()); err == nil && len(args) == 0 {
		_ = Fetch(cmd.Context(), c, "/v1/deployments", url.Values{}, 0, all, func() int { return len(all.Deployments) })
	}
	for _, d := range all.Deployments {
		ids = append(ids, text.Line(d.Id))
	}
	return ids, cobra.ShellCompDirectiveNoFileComp
}

// CompleteAction offers the latest actions in a state, or in any if that is 0.
func (a *App) CompleteAction(state pb.ActionState) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, _ string) (ids []cobra.Completion, _ cobra.ShellCompDirective) {
		latest := &pb.ListActionsResponse{}
		if c, err := a.Client(cmd.Context()); err == nil && len(args) == 0 {
			_ = c.Get(cmd.Context(), "/v1/actions", url.Values{"state": {state.String()}}, latest)
		}
		for _, x := range latest.Actions {
			ids = append(
				ids,
				cobra.CompletionWithDesc(
					text.Line(x.Id),
					text.Line(fmt.Sprintf("%s %s %s%s", x.Kind, x.Deployment, x.ImageTag, x.Target)),
				),
			)
		}
		return ids, cobra.ShellCompDirectiveNoFileComp
	}
}
