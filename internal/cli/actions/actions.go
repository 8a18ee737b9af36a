// Package actions has the commands that ask for, decide and show actions.
package actions

import (
	"cmp"
	"context"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/cli/shell"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/internal/web/client"
)

// List returns the command `fleetlane actions`.
func List(a *shell.App) *cobra.Command {
	var deployment, state, tag, kind string
	var limit int
	var list *cobra.Command
	list = &cobra.Command{
		Short: "List actions",
		RunE: a.Calling(func(ctx context.Context, c client.Client, _ []string) error {
			filters, err := shell.FiltersOf(list)
			if err != nil {
				return err
			}
			query := shell.WithPeriod(
				url.Values{"deployment": {deployment}, "person": {filters.Person}, "imageTag": {tag}, "kind": {kind}},
				filters,
			)
			all := &pb.ListActionsResponse{}
			if state != "" {
				parsed, err := parseState(state)
				if err != nil {
					return err
				}
				query.Set("state", parsed.String())
			}
			err = shell.Fetch(ctx, c, "/v1/actions", query, limit, all, func() int { return len(all.Actions) })
			if err != nil {
				return err
			}
			return a.Show(all, func() {
				shell.Table(
					a,
					"ID,INSTALL,KIND,TO,STATE,ASKED BY,APPROVED BY,CREATED,MESSAGE",
					all.Actions,
					func(x *pb.Action) []string {
						return []string{
							x.Id,
							x.Deployment,
							x.Kind,
							text.Clip(x.ImageTag+x.Target, 40),
							action.Name(x.State),
							cmp.Or(x.RequestedBy, x.Origin),
							strings.Join(x.ApprovedBy, ", "),
							shell.When(x.CreateTime),
							text.Clip(x.Message, 80),
						}
					},
				)
			})
		}),
	}
	list.Flags().StringVar(&deployment, "install", "", "only this install's")
	shell.PeriodFlags(list)
	list.Flags().StringVar(&tag, "tag", "", "only Rolls to this tag")
	list.Flags().StringVar(&kind, "kind", "", "only this kind, such as Restart")
	list.Flags().StringVar(&state, "state", "", "only those in this state, such as AwaitingApproval")
	shell.LimitFlag(list, &limit)
	show := &cobra.Command{Short: "Show an action, with its plan and log", ValidArgsFunction: a.CompleteAction(0)}
	show.RunE = a.Calling(func(ctx context.Context, c client.Client, args []string) error {
		response := &pb.GetActionResponse{}
		if err := c.Get(ctx, client.Path("/v1/actions", args[0]), nil, response); err != nil {
			return err
		}
		return a.Show(response, func() {
			a.PrintAction(response.Action)
			if state := response.Action.State; state == action.Awaiting || state == action.Queued {
				a.ShowEvidence(ctx, c, response.Action.Id)
			}
			a.Say("")
			for _, entry := range response.Action.Log {
				a.PrintLog(entry)
			}
		})
	})
	return shell.Collection("actions", "action", list, show)
}

func parseState(name string) (pb.ActionState, error) {
	var known []string
	for state := action.Planning; state <= action.Cancelled; state++ {
		if strings.EqualFold(strings.NewReplacer("-", "", "_", "").Replace(name), action.Name(state)) {
			return state, nil
		}
		known = append(known, action.Name(state))
	}
	return 0, shell.Usage("--state %q is not one of %s", name, strings.Join(known, ", "))
}
