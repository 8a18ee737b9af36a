package actions

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/cli/releases"
	"github.com/fleetlane/fleetlane/internal/cli/shell"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/internal/web/client"
)

// Roll returns the command `fleetlane roll`.
func Roll(a *shell.App) *cobra.Command {
	return asking(a, "roll INSTALL TAG", "Ask to roll an install to a tag", 2,
		func(_ context.Context, _ client.Client, r *pb.CreateActionRequest, args []string) error {
			r.Kind = kind.Roll.Word()
			r.ImageTag, r.ImageDigest, _ = strings.Cut(args[1], "@")
			return nil
		})
}

// Restart returns the command `fleetlane restart`.
func Restart(a *shell.App) *cobra.Command {
	cmd := asking(a, "restart INSTALL", "Ask to restart an install", 1,
		func(_ context.Context, _ client.Client, r *pb.CreateActionRequest, _ []string) error {
			r.Kind = kind.Restart.Word()
			return nil
		})
	return releases.InWaves(a, releases.WithBreakGlass(cmd), 0, releases.OfKind(kind.Restart.Word()))
}

// Rollback returns the command `fleetlane rollback`.
func Rollback(a *shell.App) *cobra.Command {
	cmd := asking(a, "rollback INSTALL", "Ask to roll back to the image and digest that the last Roll replaced", 1,
		func(ctx context.Context, c client.Client, r *pb.CreateActionRequest, _ []string) error {
			response := &pb.GetDeploymentResponse{}
			if err := c.Get(ctx, client.Path("/v1/deployments", r.Deployment), nil, response); err != nil {
				return err
			}
			previous := response.Deployment.Previous
			if previous.GetTag()+previous.GetDigest() == "" {
				return status.Errorf(
					codes.FailedPrecondition,
					"no Roll of %s has replaced a known version (the command and github executors do not see "+
						"what ran before the first); name a tag with `fleetlane roll`",
					r.Deployment,
				)
			}
			if response.Deployment.RolledBack {
				return status.Errorf(
					codes.FailedPrecondition,
					"%s has already been rolled back from %s, so a rollback would go forward to that again; "+
						"name a tag with `fleetlane roll`",
					r.Deployment,
					previous.Tag,
				)
			}
			r.Kind = kind.Roll.Word()
			r.ImageTag = previous.Tag
			r.ImageDigest = previous.Digest
			r.Images = previous.Images
			r.Revision = previous.Revision
			return nil
		})
	return releases.InWaves(a, releases.WithBreakGlass(cmd), 0, releases.OfKind(release.RollbackWord))
}

// RunInside returns the command `fleetlane run`.
func RunInside(a *shell.App) *cobra.Command {
	what := func(args []string) (word, target string) {
		if len(args) == 1 {
			return kind.Job.Word(), args[0]
		}
		return args[0], args[1]
	}
	cmd := asking(a, "run INSTALL JOB | run INSTALL OPERATION TARGET",
		"Ask for one of a record's jobs, or an operation inside an install, such as Recycle or DeleteSpace", 3,
		func(_ context.Context, _ client.Client, r *pb.CreateActionRequest, args []string) error {
			r.Kind, r.Target = what(args[1:])
			return nil
		})
	cmd.Args = cobra.RangeArgs(2, 3)
	return releases.InWaves(
		a,
		cmd,
		2,
		func(_ context.Context, _ client.Client, r *pb.CreateReleaseRequest, args []string) error {
			if len(args) == 0 {
				return shell.Usage("name a job, or an operation and its target")
			}
			r.Kind, r.Target = what(args)
			return nil
		},
	)
}

// asking returns a command that opens an action on the install in its first argument. fill says which.
func asking(
	a *shell.App, use, short string,
	args int,
	fill func(context.Context, client.Client, *pb.CreateActionRequest, []string) error,
) *cobra.Command {
	request := &pb.CreateActionRequest{}
	wait := false
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.ExactArgs(args), ValidArgsFunction: a.CompleteDeployment}
	cmd.Flags().StringVarP(&request.Reason, "reason", "r", "", "why, for the approver and the audit journal")
	cmd.Flags().StringVar(&request.Confirmation, "confirm", "",
		"repeat the install's id (for DeleteSpace: the space); asked for on a terminal")
	cmd.Flags().BoolVar(&request.DryRun, "dry-run", false, "only show the plan")
	cmd.Flags().BoolVarP(&wait, "wait", "w", false, "follow the action until it ends")
	cmd.RunE = a.Calling(func(ctx context.Context, c client.Client, args []string) error {
		request.Deployment = args[0]
		request.BreakGlass = releases.BreaksGlass(cmd)
		if err := fill(ctx, c, request, args); err != nil {
			return err
		}
		if err := complete(ctx, a, request); err != nil {
			return err
		}
		created := &pb.CreateActionResponse{}
		if err := c.Post(ctx, "/v1/actions", request, created); err != nil {
			return err
		}
		x := created.Action
		err := c.Watch(ctx, x.Id, func(now *pb.Action) bool {
			if now.State == action.Planning && now.Message != x.Message {
				a.Say("Action %s is not planned yet; %s", now.Id, now.Message)
			}
			x = now
			return x.State == action.Planning
		})
		if err != nil {
			return status.Errorf(status.Code(err), "action %s is open, but following it failed: %s", x.Id,
				status.Convert(err).Message())
		}
		a.PrintAction(x)
		if x.State == action.Awaiting {
			a.Say("")
			a.Say("An approver can now run: fleetlane approve %s", x.Id)
		}
		if wait && action.Open(x.State) {
			a.Say("")
			return follow(ctx, a, c, x.Id, len(x.Log))
		}
		return conclude(a, x)
	})
	return cmd
}

// complete asks for the reason and the confirmation, where the flags left them out.
func complete(ctx context.Context, a *shell.App, r *pb.CreateActionRequest) (err error) {
	want := action.Confirmation(r.Kind, r.Deployment, r.Target)
	if r.DryRun {
		r.Reason = cmp.Or(r.Reason, "dry run")
		r.Confirmation = cmp.Or(r.Confirmation, want)
	}
	if r.Reason == "" {
		r.Reason, err = a.Prompt(ctx, "Reason: ", "--reason")
	}
	if r.Confirmation == "" && err == nil {
		r.Confirmation, err = a.Prompt(ctx, fmt.Sprintf("Type %s to confirm: ", want), "--confirm "+want)
	}
	return err
}

// follow prints an action's log as it grows, but for its first few lines, until the action ends.
func follow(ctx context.Context, a *shell.App, c client.Client, id string, skip int) error {
	var x *pb.Action
	var last *pb.LogEntry
	err := c.Watch(ctx, id, func(now *pb.Action) bool {
		// A long log drops lines from its middle, so the place is found from the end.
		for i, entry := range slices.Backward(now.Log) {
			if proto.Equal(entry, last) {
				skip = i + 1
				break
			}
		}
		for _, last = range now.Log[min(skip, len(now.Log)):] {
			a.PrintLog(last)
		}
		x = now
		return true
	})
	if err != nil {
		return err
	}
	return conclude(a, x)
}

// conclude prints the action as JSON if that is wanted, and fails if the action ended badly.
func conclude(a *shell.App, x *pb.Action) error {
	if err := a.Show(&pb.GetActionResponse{Action: x}, func() {}); err != nil {
		return err
	}
	if action.Open(x.State) || x.State == action.Done || x.State == action.Planned {
		return nil
	}
	return status.Errorf(codes.FailedPrecondition, "action %s ended as %s: %s", x.Id, action.Name(x.State),
		text.Line(x.Message))
}
