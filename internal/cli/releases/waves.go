package releases

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/product"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/cli/shell"
	"github.com/fleetlane/fleetlane/internal/web/client"
)

// InWaves lets a command that asks for one action ask for a release instead, when it has -l or --wave.
// The command then takes no install, and at most most other arguments. fill says what the release does.
func InWaves(
	a *shell.App, cmd *cobra.Command,
	most int,
	fill func(context.Context, client.Client, *pb.CreateReleaseRequest, []string) error,
) *cobra.Command {
	specs := waveFlag(cmd)
	start := startFlag(cmd)
	selector := cmd.Flags().StringP(
		"selector",
		"l",
		"",
		"ask for a release over the installs that this selector takes, and name none",
	)
	many := func() bool { return len(*specs) > 0 || cmd.Flags().Changed("selector") }
	argsOfOne := cmd.Args
	toOne := cmd.RunE
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if many() {
			return cobra.MaximumNArgs(most)(cmd, args)
		}
		if start.time != nil {
			return errors.New("--at is for a release; for one install, write -l @id=NAME")
		}
		return argsOfOne(cmd, args)
	}
	toMany := a.Calling(func(ctx context.Context, c client.Client, args []string) (err error) {
		if cmd.Flags().Changed("selector") && strings.TrimSpace(*selector) == "" {
			return shell.Usage("-l is empty; write '*' for all installs")
		}
		request := &pb.CreateReleaseRequest{
			Reason:       cmd.Flag("reason").Value.String(),
			Confirmation: cmd.Flag("confirm").Value.String(),
			StartTime:    start.time,
		}
		request.DryRun, _ = cmd.Flags().GetBool("dry-run") // Every command that asks has it.
		request.BreakGlass = BreaksGlass(cmd)
		if request.Waves, err = narrowedWaves(*specs, *selector); err != nil {
			return err
		}
		if err := fill(ctx, c, request, args); err != nil {
			return err
		}
		if wait, _ := cmd.Flags().GetBool("wait"); wait && !request.DryRun {
			return openAndFollow(ctx, a, c, request)
		}
		return openRelease(ctx, a, c, request)
	})
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if many() {
			return toMany(cmd, args)
		}
		return toOne(cmd, args)
	}
	return cmd
}

func openAndFollow(ctx context.Context, a *shell.App, c client.Client, request *pb.CreateReleaseRequest) error {
	created := &pb.CreateReleaseResponse{}
	if err := c.Post(ctx, "/v1/releases", request, created); err != nil {
		return err
	}
	a.Say("Release %s is open.", created.Release.Id)
	return Follow(ctx, a, c, created.Release)
}

// narrowedWaves has each wave take only installs that the selector takes too.
func narrowedWaves(specs []string, selector string) ([]*pb.Wave, error) {
	if len(specs) == 0 {
		specs = []string{"*"}
	}
	waves, err := parseWaves(specs)
	if err != nil {
		return nil, err
	}
	return waves, release.Narrow(waves, selector)
}

// OfKind completes the request of a release that needs nothing but its kind.
func OfKind(kind string) func(context.Context, client.Client, *pb.CreateReleaseRequest, []string) error {
	return func(_ context.Context, _ client.Client, r *pb.CreateReleaseRequest, _ []string) error {
		r.Kind = kind
		return nil
	}
}

func printPreview(a *shell.App, preview *pb.CreateReleaseResponse) {
	a.Say("%s: %s", release.Title(preview.Release), preview.Release.Message)
	for i, wave := range preview.Release.Waves {
		a.Say("")
		a.Say("Wave %d: %s", i+1, release.Limits(wave))
		shell.Table(a, "INSTALL,FROM,TO,NOTE", wave.Members, func(m *pb.Member) []string {
			notes := append(m.Notes, m.Message)
			if m.Away {
				notes = append(notes, "Its operator is away.")
			}
			to := cmp.Or(product.Spell(m.Path), m.To.GetTag())
			return []string{m.Deployment, m.From.GetTag(), to, strings.TrimSpace(strings.Join(notes, " "))}
		})
	}
	printLeftOut(a, preview.Release)
	if len(preview.Unselected) > 0 {
		a.Say("")
		a.Say("In no wave: %s", strings.Join(preview.Unselected, ", "))
	}
}
