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

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/cli/releases"
	"github.com/fleetlane/fleetlane/internal/cli/shell"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/web/client"
)

// Apply is a Roll to the version that runs. With waves, it is a release of that version.
func Apply(a *shell.App) *cobra.Command {
	cmd := asking(
		a, "apply INSTALL | apply [IMAGE] --wave WAVE...",
		"Ask to apply the records' changed values, on the version that runs",
		1,
		func(ctx context.Context, c client.Client, r *pb.CreateActionRequest, _ []string) error {
			response := &pb.GetDeploymentResponse{}
			if err := c.Get(ctx, client.Path("/v1/deployments", r.Deployment), nil, response); err != nil {
				return err
			}
			tag, err := commonTag([]*pb.Deployment{response.Deployment})
			r.Kind = kind.Roll.Word()
			r.ImageTag = tag
			return err
		},
	)
	return releases.InWaves(
		a, cmd,
		1,
		func(ctx context.Context, c client.Client, r *pb.CreateReleaseRequest, args []string) error {
			r.Image = strings.Join(args, "")
			return fillRunning(ctx, a, c, r)
		},
	)
}

// selectedBy returns the installs that any of the waves selects, in order of id.
func selectedBy(ctx context.Context, c client.Client, waves []*pb.Wave) (selected []*pb.Deployment, err error) {
	for _, wave := range waves {
		found, err := shell.SelectDeployments(ctx, c, release.Terms(wave))
		if err != nil {
			return nil, err
		}
		selected = append(selected, found.Deployments...)
	}
	slices.SortFunc(selected, func(a, b *pb.Deployment) int { return strings.Compare(a.Id, b.Id) })
	return slices.CompactFunc(selected, func(a, b *pb.Deployment) bool { return a.Id == b.Id }), nil
}

// fillRunning has a release go to the image and the tag that all its members run.
func fillRunning(ctx context.Context, a *shell.App, c client.Client, request *pb.CreateReleaseRequest) (err error) {
	selected, err := selectedBy(ctx, c, request.Waves)
	if err != nil {
		return err
	}
	members := slices.DeleteFunc(selected, func(d *pb.Deployment) bool {
		return d.Hold != "" || d.Life != pb.Life_LIFE_UNSPECIFIED ||
			request.Image != "" && !image.Ref{Repository: request.Image}.In(d.Image)
	})
	if len(members) == 0 {
		return status.Errorf(
			codes.FailedPrecondition,
			"the waves select no install of %s",
			cmp.Or(request.Image, "the fleet"),
		)
	}
	request.Image = members[0].Image
	if slices.ContainsFunc(
		members,
		func(d *pb.Deployment) bool { return !image.Ref{Repository: request.Image}.In(d.Image) },
	) {
		return shell.Usage("the waves select installs of several images; name one")
	}
	if idle := slices.DeleteFunc(slices.Clone(members), (*pb.Deployment).GetValuesPending); len(idle) > 0 {
		fmt.Fprintf(
			a.Err,
			"%d of the %d selected show no changed values, and are rolled all the same; -l narrows the selection.\n",
			len(idle),
			len(members),
		)
	}
	request.ImageTag, err = commonTag(members)
	return err
}

func commonTag(deployments []*pb.Deployment) (string, error) {
	first := deployments[0]
	for _, d := range deployments {
		switch tag := d.Running.GetTag(); {
		case tag == "" || d.ObserveProblem != "":
			return "", status.Errorf(
				codes.FailedPrecondition,
				"it is not known which tag %s runs; name one with `fleetlane roll`",
				d.Id,
			)
		case tag != first.Running.Tag:
			return "", status.Errorf(
				codes.FailedPrecondition,
				"%s runs %s and %s runs %s, but a release has one tag; apply to each version with waves of its own",
				first.Id,
				first.Running.Tag,
				d.Id,
				tag,
			)
		}
	}
	return first.Running.Tag, nil
}
