package releases

import (
	"cmp"
	"context"
	"net/url"
	"slices"

	"github.com/spf13/cobra"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/cli/shell"
	"github.com/fleetlane/fleetlane/internal/config/label"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/web/client"
)

// Blocks returns the command `fleetlane blocks`.
func Blocks(a *shell.App) *cobra.Command {
	cmd := &cobra.Command{Use: "blocks", Short: "List the images that reverts have blocked", Args: cobra.NoArgs}
	cmd.RunE = a.Calling(func(ctx context.Context, c client.Client, _ []string) error {
		all := &pb.ListBlocksResponse{}
		err := shell.Fetch(ctx, c, "/v1/blocks", url.Values{}, 0, all, func() int { return len(all.Blocks) })
		if err != nil {
			return err
		}
		return a.Show(all, func() {
			shell.Table(a, "IMAGE,WHERE,BY,SINCE,REASON", all.Blocks, func(b *pb.Block) []string {
				return []string{
					b.Image + ":" + b.ImageTag,
					cmp.Or(label.Format(b.Labels), "everywhere"),
					b.BlockedBy,
					shell.When(b.CreateTime),
					b.Reason,
				}
			})
			warnOfBundles(ctx, a, c, all.Blocks...)
		})
	})
	lift := &cobra.Command{Use: "lift IMAGE:TAG", Short: "Let an image be rolled again", Args: cobra.ExactArgs(1)}
	reason := lift.Flags().StringP("reason", "r", "", "why")
	lift.RunE = a.Calling(func(ctx context.Context, c client.Client, args []string) error {
		ref := image.Parse(args[0])
		response := &pb.LiftBlockResponse{}
		err := c.Post(
			ctx,
			"/v1/blocks:lift",
			&pb.LiftBlockRequest{Image: ref.Repository, ImageTag: ref.Tag, Reason: *reason},
			response,
		)
		if err != nil {
			return err
		}
		return a.Show(response, func() { a.Say("%s is no longer blocked.", ref) })
	})
	cmd.AddCommand(lift)
	return cmd
}

// warnOfBundles names the bundles that carry a blocked image, which no block reaches.
func warnOfBundles(ctx context.Context, a *shell.App, c client.Client, blocks ...*pb.Block) {
	out, _ := shell.ListHandovers(ctx, c) // A control plane of an earlier release has none.
	for _, h := range out.Handovers {
		carried := image.Parse(h.Image)
		if slices.ContainsFunc(
			blocks,
			func(b *pb.Block) bool { return carried.In(b.Image) && carried.Tag == b.ImageTag },
		) {
			a.Say("Warning: a bundle that takes %s to %s is out, and holds until %s. Tell the people at %s.",
				h.Deployment, carried.Tag, shell.When(h.ExpireTime), h.Operator)
		}
	}
}
