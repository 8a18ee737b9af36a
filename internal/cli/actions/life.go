package actions

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/cli/releases"
	"github.com/fleetlane/fleetlane/internal/cli/shell"
	"github.com/fleetlane/fleetlane/internal/config/selector"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/web/client"
)

// Install returns the command `fleetlane install`.
func Install(a *shell.App) *cobra.Command {
	cmd := asking(a, "install INSTALL TAG", "Ask to create the install of a new record, at a tag", 2,
		func(_ context.Context, _ client.Client, r *pb.CreateActionRequest, args []string) error {
			r.Kind = kind.Install.Word()
			r.ImageTag, r.ImageDigest, _ = strings.Cut(args[1], "@")
			return nil
		})
	cmd.Example = "  fleetlane install harbour 1.8.0\n  fleetlane install -l region=north 1.8.0"
	return releases.InWaves(a, cmd, 1, installMany)
}

// installMany takes a tag alone if the waves select records of one repository, and else REPOSITORY:TAG.
func installMany(ctx context.Context, c client.Client, r *pb.CreateReleaseRequest, args []string) error {
	if len(args) == 0 {
		return shell.Usage("name the tag to install")
	}
	r.Kind = kind.Install.Word()
	if ref := image.Parse(args[0]); ref.Tag != "" {
		r.Image = ref.Repository
		r.ImageTag = ref.Tag
		return nil
	}
	r.ImageTag = args[0]
	repositories, err := repositoriesOf(ctx, c, r.Waves)
	if err != nil {
		return err
	}
	if len(repositories) != 1 {
		return shell.Usage("the waves select records of %d repositories; write REPOSITORY:TAG", len(repositories))
	}
	r.Image = repositories[0]
	return nil
}

func repositoriesOf(ctx context.Context, c client.Client, waves []*pb.Wave) (repositories []string, err error) {
	all, err := shell.SelectDeployments(ctx, c, "")
	if err != nil {
		return nil, err
	}
	for _, wave := range waves {
		chosen, err := release.SelectorOf(wave)
		if err != nil {
			return nil, err
		}
		for _, d := range all.Deployments {
			selected := chosen.MayMatch(selector.Install{ID: d.Id, Operator: d.Operator, Labels: d.Labels})
			if selected && d.Image != "" && !slices.Contains(repositories, d.Image) {
				repositories = append(repositories, d.Image)
			}
		}
	}
	return repositories, nil
}

// Retire returns the command `fleetlane retire`.
func Retire(a *shell.App) *cobra.Command {
	var deleteData bool
	cmd := asking(a, "retire INSTALL", "Ask to remove an install, and keep its volumes and Secrets", 1,
		func(_ context.Context, _ client.Client, r *pb.CreateActionRequest, _ []string) error {
			r.Kind = kind.Retire.Word()
			r.DeleteData = deleteData
			return nil
		})
	cmd.Flags().BoolVar(&deleteData, "delete-data", false, "delete its volumes and Secrets too")
	return releases.InWaves(
		a,
		cmd,
		0,
		func(_ context.Context, _ client.Client, r *pb.CreateReleaseRequest, _ []string) error {
			r.Kind = kind.Retire.Word()
			r.DeleteData = deleteData
			return nil
		},
	)
}
