package setup

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/cli/shell"
	"github.com/fleetlane/fleetlane/internal/web/client"
)

// Operator returns the command `fleetlane operator`.
func Operator(a *shell.App) *cobra.Command {
	var validFor shell.Days
	var offline bool
	invite := &cobra.Command{
		Use:   "invite operator-NAME",
		Short: "Let an operator join once, and print only its invitation",
		Args:  cobra.ExactArgs(1),
		RunE: a.Calling(func(ctx context.Context, c client.Client, args []string) error {
			request := &pb.InviteOperatorRequest{ValidFor: durationpb.New(time.Duration(validFor)), Offline: offline}
			response := &pb.InviteOperatorResponse{}
			if err := c.Post(ctx, client.Path("/v1/operators", args[0])+":invite", request, response); err != nil {
				return err
			}
			return a.Show(response, func() { fmt.Fprintln(a.Out, response.Invitation) })
		}),
	}
	invite.Flags().Var(&validFor, "expires", "how long it can be used (default 24h, or 30d with --offline)")
	invite.Flags().BoolVar(&offline, "offline", false, "for a site with no network, which only bundles reach")
	list := &cobra.Command{
		Use:   "list",
		Short: "Show the operators that dial out",
		Args:  cobra.NoArgs,
		RunE: a.Calling(func(ctx context.Context, c client.Client, _ []string) error {
			all, err := shell.ListOperators(ctx, c)
			if err != nil {
				return err
			}
			return a.Show(all, func() {
				shell.Table(
					a,
					"NAME,STATE,VERSION,LAST SEEN,INSTALLS,PROBLEM",
					slices.Concat(all.Missing, all.Operators),
					func(o *pb.RemoteOperator) []string {
						return []string{
							o.Name,
							client.OperatorState(o),
							o.Version,
							shell.When(o.LastSeenTime),
							fmt.Sprint(o.Deployments),
							o.Problem,
						}
					},
				)
			})
		}),
	}
	revoke := &cobra.Command{
		Use:   "revoke operator-NAME",
		Short: "Cut an operator off, and end its invitation",
		Args:  cobra.ExactArgs(1),
		RunE: a.Calling(func(ctx context.Context, c client.Client, args []string) error {
			response := &pb.RevokeOperatorResponse{}
			path := client.Path("/v1/operators", args[0]) + ":revoke"
			if err := c.Post(ctx, path, &pb.RevokeOperatorRequest{}, response); err != nil {
				return err
			}
			return a.Show(response, func() { a.Say("Revoked %s.", args[0]) })
		}),
	}
	return shell.Parent("operator", "Manage the operators that dial out", invite, list, revoke, readmitOperators(a))
}

func readmitOperators(a *shell.App) *cobra.Command {
	return &cobra.Command{
		Use:   "readmit operator-NAME...",
		Short: "After a restore, let operators connect again with the keys that they had",
		Args:  cobra.MinimumNArgs(1),
		RunE: a.Calling(func(ctx context.Context, c client.Client, names []string) error {
			response := &pb.ReadmitOperatorResponse{}
			for _, name := range names {
				path := client.Path("/v1/operators", name) + ":readmit"
				if err := c.Post(ctx, path, &pb.ReadmitOperatorRequest{}, response); err != nil {
					return err
				}
				a.Say("Readmitted %s.", name)
			}
			return a.Show(response, func() {})
		}),
	}
}
