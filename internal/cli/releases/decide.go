package releases

import (
	"context"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/change/vote"
	"github.com/fleetlane/fleetlane/internal/cli/shell"
	"github.com/fleetlane/fleetlane/internal/cli/voting"
	"github.com/fleetlane/fleetlane/internal/web/client"
)

// controlRelease returns the command for a verb that takes only a reason.
func controlRelease(a *shell.App, verb, short string) *cobra.Command {
	var reason string
	cmd := onRelease(a, verb, short, func(ctx context.Context, c client.Client, r *pb.Release) error {
		return Control(ctx, a, c, r, verb, reason)
	})
	cmd.Flags().StringVarP(&reason, "reason", "r", "", "why")
	return cmd
}

// Control posts a verb that takes only a reason. Their requests and responses are all alike.
func Control(ctx context.Context, a *shell.App, c client.Client, r *pb.Release, verb, reason string) error {
	response := &pb.PauseReleaseResponse{}
	path := client.Path("/v1/releases", r.Id) + ":" + verb
	if err := c.Post(ctx, path, &pb.PauseReleaseRequest{Reason: reason}, response); err != nil {
		return err
	}
	return a.Show(response, func() { a.Say("Release %s: %s", r.Id, response.Release.Message) })
}

func approveRelease(a *shell.App) *cobra.Command {
	var consent voting.Consent
	approve := func(ctx context.Context, c client.Client, r *pb.Release) error { return Approve(ctx, a, c, r, consent) }
	cmd := onRelease(a, "approve", "Show a release, and approve exactly that", approve)
	consent.Flags(cmd)
	return cmd
}

// Approve shows a release, and votes for exactly that.
func Approve(ctx context.Context, a *shell.App, c client.Client, r *pb.Release, consent voting.Consent) error {
	if r.State != release.Awaiting {
		return status.Errorf(codes.FailedPrecondition, "release %s does not wait for approval: it is %s", r.Id,
			release.Status(r))
	}
	r.PlanDigest = release.Digest(r)
	printRelease(ctx, a, c, r)
	if consent.KeyFile != "" {
		if err := voting.ShowMemberPlans(ctx, a, c, r); err != nil {
			return err
		}
	}
	response := &pb.ApproveReleaseResponse{}
	if err := voting.Agree(ctx, a, consent, r.PlanDigest); err != nil {
		return err
	}
	signed, err := consent.Sign(ctx, r.Id, r.PlanDigest, vote.PlansOf(r)...)
	if err != nil {
		return err
	}
	err = c.Post(
		ctx,
		client.Path("/v1/releases", r.Id)+":approve",
		&pb.ApproveReleaseRequest{PlanDigest: r.PlanDigest, Signed: signed},
		response,
	)
	if err != nil {
		return err
	}
	if consent.Wait {
		return Follow(ctx, a, c, r)
	}
	return a.Show(response, func() { a.Say("Release %s: %s", r.Id, response.Release.Message) })
}

func revertRelease(a *shell.App) *cobra.Command {
	request := &pb.RevertReleaseRequest{}
	var cmd *cobra.Command
	var wait bool
	cmd = onRelease(a, "revert", "Block a release's image, and ask to take each member back to what it ran",
		func(ctx context.Context, c client.Client, r *pb.Release) error {
			request.BreakGlass = BreaksGlass(cmd)
			defer warnOfBundles(ctx, a, c, &pb.Block{Image: r.Image, ImageTag: r.ImageTag})
			response := &pb.RevertReleaseResponse{}
			if err := c.Post(ctx, client.Path("/v1/releases", r.Id)+":revert", request, response); err != nil {
				return err
			}
			if wait {
				a.Say("Release %s takes it back.", response.Release.Id)
				return Follow(ctx, a, c, response.Release)
			}
			return presentRelease(ctx, a, c, response.Release)
		})
	cmd.Flags().StringVarP(&request.Reason, "reason", "r", "", "why")
	cmd.Flags().BoolVarP(&wait, "wait", "w", false, "follow the revert until it ends")
	return WithBreakGlass(cmd)
}
