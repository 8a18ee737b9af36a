package installs

import (
	"context"
	"net/url"
	"strconv"

	"github.com/spf13/cobra"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/cli/shell"
	"github.com/fleetlane/fleetlane/internal/web/client"
)

// Deliveries returns the command `fleetlane deliveries`.
func Deliveries(a *shell.App) *cobra.Command {
	var target string
	var limit int
	list := &cobra.Command{
		Short: "List deliveries and what became of each",
		RunE: a.Calling(func(ctx context.Context, c client.Client, _ []string) error {
			all := &pb.ListDeliveriesResponse{}
			err := shell.Fetch(
				ctx,
				c,
				"/v1/deliveries",
				url.Values{"target": {target}},
				limit,
				all,
				func() int { return len(all.Deliveries) },
			)
			if err != nil {
				return err
			}
			return a.Show(all, func() { shell.Table(a, shell.DeliveryHeader, all.Deliveries, shell.DeliveryRow) })
		}),
	}
	list.Flags().StringVar(&target, "target", "", "only those to this target")
	shell.LimitFlag(list, &limit)
	show := &cobra.Command{
		Short: "Show a delivery with its body",
		RunE: a.Calling(func(ctx context.Context, c client.Client, args []string) error {
			response := &pb.GetDeliveryResponse{}
			if err := c.Get(ctx, client.Path("/v1/deliveries", args[0]), nil, response); err != nil {
				return err
			}
			return a.Show(response, func() {
				shell.Table(a, shell.DeliveryHeader, []*pb.Delivery{response.Delivery}, shell.DeliveryRow)
				a.Say("")
				a.Say("%s", response.Delivery.Body)
			})
		}),
	}
	return shell.Collection("deliveries", "delivery", list, show)
}

// Refusals returns the command `fleetlane refusals`.
func Refusals(a *shell.App) *cobra.Command {
	var deployment string
	var limit int
	cmd := &cobra.Command{Use: "refusals", Short: "List why events were refused, and how often", Args: cobra.NoArgs}
	cmd.RunE = a.Calling(func(ctx context.Context, c client.Client, _ []string) error {
		all := &pb.ListRefusalsResponse{}
		err := shell.Fetch(
			ctx,
			c,
			"/v1/refusals",
			url.Values{"deployment": {deployment}},
			limit,
			all,
			func() int { return len(all.Refusals) },
		)
		if err != nil {
			return err
		}
		return a.Show(all, func() {
			shell.Table(a, "INSTALL,CAUSE,COUNT,LAST,MESSAGE", all.Refusals, func(r *pb.Refusal) []string {
				return []string{
					r.Deployment,
					r.Cause,
					strconv.FormatUint(r.Count, 10),
					shell.When(r.LastTime),
					r.Message,
				}
			})
		})
	})
	cmd.Flags().StringVar(&deployment, "install", "", "only this install's")
	shell.LimitFlag(cmd, &limit)
	return cmd
}
