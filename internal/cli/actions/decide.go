package actions

import (
	"context"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/change/vote"
	"github.com/fleetlane/fleetlane/internal/cli/releases"
	"github.com/fleetlane/fleetlane/internal/cli/shell"
	"github.com/fleetlane/fleetlane/internal/cli/voting"
	"github.com/fleetlane/fleetlane/internal/web/client"
)

// onID returns a command's work on an id, which is a release's or else an action's.
func onID(
	a *shell.App,
	onRelease func(context.Context, client.Client, *pb.Release) error,
	onAction func(ctx context.Context, c client.Client, id string) error,
) func(*cobra.Command, []string) error {
	return a.Calling(func(ctx context.Context, c client.Client, args []string) error {
		r, err := releases.Find(ctx, c, args[0])
		switch {
		case err != nil:
			return err
		case r != nil:
			return onRelease(ctx, c, r)
		}
		return onAction(ctx, c, args[0])
	})
}

// Watch returns the command `fleetlane watch`.
func Watch(a *shell.App) *cobra.Command {
	return &cobra.Command{
		Use:               "watch ID",
		Short:             "Follow an action or a release until it ends",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.CompleteAction(0),
		RunE: onID(a,
			func(ctx context.Context, c client.Client, r *pb.Release) error { return releases.Follow(ctx, a, c, r) },
			func(ctx context.Context, c client.Client, id string) error { return follow(ctx, a, c, id, 0) },
		),
	}
}

// Approve returns the command `fleetlane approve`.
func Approve(a *shell.App) *cobra.Command {
	var consent voting.Consent
	cmd := &cobra.Command{
		Use: "approve ID", Short: "Show an action's plan or a release, and approve exactly that",
		Args: cobra.ExactArgs(1), ValidArgsFunction: a.CompleteAction(action.Awaiting),
	}
	consent.Flags(cmd)
	onRelease := func(ctx context.Context, c client.Client, r *pb.Release) error {
		return releases.Approve(ctx, a, c, r, consent)
	}
	cmd.RunE = onID(a, onRelease, func(ctx context.Context, c client.Client, id string) error {
		path := client.Path("/v1/actions", id)
		found := &pb.GetActionResponse{}
		if err := c.Get(ctx, path, nil, found); err != nil {
			return err
		}
		x := found.Action
		if x.State != action.Awaiting {
			return status.Errorf(codes.FailedPrecondition, "action %s does not wait for approval: it is %s", x.Id,
				action.Name(x.State))
		}
		// The vote binds what is on the screen, whatever digest the server claims for it.
		x.PlanDigest = plan.Digest(x.Plan)
		a.PrintAction(x)
		a.ShowEvidence(ctx, c, x.Id)
		if err := voting.Agree(ctx, a, consent, x.PlanDigest); err != nil {
			return err
		}
		signed, err := consent.Sign(
			ctx,
			x.Id,
			x.PlanDigest,
			vote.Plan{Action: x.Id, Deployment: x.Plan.GetDeployment(), Digest: x.PlanDigest},
		)
		if err != nil {
			return err
		}
		response := &pb.ApproveResponse{}
		request := &pb.ApproveRequest{PlanDigest: x.PlanDigest, Signed: signed}
		if err := c.Post(ctx, path+":approve", request, response); err != nil {
			return err
		}
		if consent.Wait {
			return follow(ctx, a, c, x.Id, len(x.Log))
		}
		return a.Show(response, func() { a.Say("Action %s: %s", x.Id, response.Approval.Message) })
	})
	return cmd
}

// Reject returns the command `fleetlane reject`.
func Reject(a *shell.App) *cobra.Command {
	request := &pb.RejectRequest{}
	cmd := &cobra.Command{
		Use:               "reject ID",
		Short:             "Reject a waiting action or release",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.CompleteAction(action.Awaiting),
	}
	cmd.Flags().StringVarP(&request.Reason, "reason", "r", "", "why")
	onRelease := func(ctx context.Context, c client.Client, r *pb.Release) error {
		return releases.Control(ctx, a, c, r, "reject", request.Reason)
	}
	cmd.RunE = onID(a, onRelease, func(ctx context.Context, c client.Client, id string) error {
		response := &pb.RejectResponse{}
		if err := c.Post(ctx, client.Path("/v1/actions", id)+":reject", request, response); err != nil {
			return err
		}
		return a.Show(response, func() { a.Say("Action %s: %s", id, response.Approval.Message) })
	})
	return cmd
}

// Cancel returns the command `fleetlane cancel`.
func Cancel(a *shell.App) *cobra.Command {
	request := &pb.CancelActionRequest{}
	cmd := &cobra.Command{
		Use:               "cancel ID",
		Short:             "End an open action, stopping it if it runs; or a release",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.CompleteAction(0),
	}
	cmd.Flags().StringVarP(&request.Reason, "reason", "r", "", "why")
	onRelease := func(ctx context.Context, c client.Client, r *pb.Release) error {
		return releases.Control(ctx, a, c, r, "cancel", request.Reason)
	}
	cmd.RunE = onID(a, onRelease, func(ctx context.Context, c client.Client, id string) error {
		response := &pb.CancelActionResponse{}
		if err := c.Post(ctx, client.Path("/v1/actions", id)+":cancel", request, response); err != nil {
			return err
		}
		return a.Show(response, func() {
			a.Say("Action %s is %s: %s", id, action.Name(response.Action.State), response.Action.Message)
		})
	})
	return cmd
}

// Override returns the command `fleetlane override`.
func Override(a *shell.App) *cobra.Command {
	request := &pb.OverrideRequest{}
	cmd := &cobra.Command{
		Use:   "override ID",
		Short: "In an emergency, let an action or a release run outside windows and freezes, and without evidence",
		Args:  cobra.ExactArgs(1),
	}
	cmd.Flags().StringVarP(&request.Reason, "reason", "r", "", "why, for the audit journal")
	cmd.Flags().BoolVar(
		&request.KeepEvidence,
		"keep-evidence",
		false,
		"go on waiting for promotion and for gates' checks",
	)
	cmd.Flags().BoolVar(&request.KeepConsent, "keep-consent", false,
		"go on waiting for an action's customer, who otherwise sees the reason; a release always waits")
	cmd.RunE = a.Calling(func(ctx context.Context, c client.Client, args []string) error {
		response := &pb.OverrideResponse{}
		if err := c.Post(ctx, client.Path("/v1/approvals", args[0])+":override", request, response); err != nil {
			return err
		}
		return a.Show(response, func() {
			a.Say("%s no longer waits for windows or freezes.", args[0])
			if !request.KeepEvidence {
				a.Say("If it lacks evidence, it starts all the same, and somebody else must review that.")
			}
		})
	})
	return cmd
}
