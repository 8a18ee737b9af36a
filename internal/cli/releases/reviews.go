package releases

import (
	"context"
	"net/url"
	"time"

	"github.com/spf13/cobra"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/cli/shell"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/internal/web/client"
)

// WithBreakGlass adds --break-glass to a command.
func WithBreakGlass(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().Bool(
		"break-glass",
		false,
		"run it now and alone, if access.yaml lets you; somebody else must review it",
	)
	return cmd
}

// BreaksGlass reports whether --break-glass was given.
func BreaksGlass(cmd *cobra.Command) bool {
	set, _ := cmd.Flags().GetBool("break-glass") // A command without the flag does not.
	return set
}

// Reviews returns the command `fleetlane reviews`.
func Reviews(a *shell.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reviews",
		Short: "List the uses of break-glass, and the overrides of evidence, that wait for a review",
		Args:  cobra.NoArgs,
		RunE: a.Calling(func(ctx context.Context, c client.Client, _ []string) error {
			all := &pb.ListReviewsResponse{}
			count := func() int { return len(all.Reviews) }
			if err := shell.Fetch(ctx, c, "/v1/reviews", url.Values{}, 0, all, count); err != nil {
				return err
			}
			return a.Show(all, func() {
				shell.Table(a, "ID,WHAT,BY,WHEN,DUE,REASON", all.Reviews, func(r *pb.Review) []string {
					due := shell.When(r.DueTime)
					if time.Now().After(r.DueTime.AsTime()) {
						due += " OVERDUE"
					}
					return []string{
						r.Id,
						r.Title,
						r.RequestedBy,
						shell.When(r.CreateTime),
						due,
						text.Clip(r.Reason, 80),
					}
				})
			})
		}),
	}
	cmd.AddCommand(closeReview(a))
	return cmd
}

func closeReview(a *shell.App) *cobra.Command {
	request := &pb.CloseReviewRequest{}
	cmd := &cobra.Command{
		Use:   "close ID",
		Short: "Close the review of somebody else's break-glass or override",
		Args:  cobra.ExactArgs(1),
		RunE: a.Calling(func(ctx context.Context, c client.Client, args []string) error {
			response := &pb.CloseReviewResponse{}
			if err := c.Post(ctx, client.Path("/v1/reviews", args[0])+":close", request, response); err != nil {
				return err
			}
			return a.Show(response, func() { a.Say("The review of %s is closed.", args[0]) })
		}),
	}
	cmd.Flags().StringVarP(&request.Reason, "reason", "r", "", "what you found")
	return cmd
}
