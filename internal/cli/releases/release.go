// Package releases has the commands for releases, their blocks, and the reviews of break-glass.
package releases

import (
	"cmp"
	"context"
	"net/url"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/cli/shell"
	"github.com/fleetlane/fleetlane/internal/config/schedule"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/internal/web/client"
)

// Command returns the command `fleetlane release`.
func Command(a *shell.App) *cobra.Command {
	var limit int
	list := &cobra.Command{
		Use:   "list",
		Short: "List releases",
		Args:  cobra.NoArgs,
		RunE: a.Calling(func(ctx context.Context, c client.Client, _ []string) error {
			all := &pb.ListReleasesResponse{}
			err := shell.Fetch(
				ctx,
				c,
				"/v1/releases",
				url.Values{},
				limit,
				all,
				func() int { return len(all.Releases) },
			)
			if err != nil {
				return err
			}
			return a.Show(all, func() {
				shell.Table(a, "ID,WHAT,STATE,ASKED BY,CREATED,MESSAGE", all.Releases, func(r *pb.Release) []string {
					return []string{
						r.Id,
						release.Title(r),
						release.Status(r),
						release.AskedBy(r),
						shell.When(r.CreateTime),
						text.Clip(r.Message, 80),
					}
				})
			})
		}),
	}
	shell.LimitFlag(list, &limit)
	cmd := shell.Parent(
		"release",
		"Roll one tag over waves of installs, on one approval",
		createRelease(a),
		list,
		approveRelease(a),
		onRelease(
			a, "show",
			"Show a release with its members",
			func(ctx context.Context, c client.Client, r *pb.Release) error {
				return a.Show(&pb.GetReleaseResponse{Release: r}, func() { printRelease(ctx, a, c, r) })
			},
		),
		onRelease(
			a,
			"watch",
			"Follow a release until it ends, or needs a person",
			func(ctx context.Context, c client.Client, r *pb.Release) error {
				return Follow(ctx, a, c, r)
			},
		),
		releasePins(a),
		controlRelease(a, "reject", "Reject a waiting release"),
		controlRelease(a, "pause", "Start no further member"),
		controlRelease(a, "resume", "Go on after a pause, or past the failures that halted it"),
		controlRelease(a, "cancel", "End a release; members that run are left to finish"),
		revertRelease(a),
	)
	cmd.Aliases = []string{"releases"}
	return cmd
}

func getRelease(ctx context.Context, c client.Client, id string) (*pb.Release, error) {
	found := &pb.GetReleaseResponse{}
	err := c.Get(ctx, client.Path("/v1/releases", id), nil, found)
	return found.Release, err
}

// Find returns the release with an id, or nil if it has none, as when it is an action's.
func Find(ctx context.Context, c client.Client, id string) (r *pb.Release, err error) {
	r, err = getRelease(ctx, c, id)
	if status.Code(err) == codes.NotFound {
		err = nil
	}
	return r, err
}

func onRelease(
	a *shell.App, verb, short string,
	run func(context.Context, client.Client, *pb.Release) error,
) *cobra.Command {
	return &cobra.Command{
		Use:   verb + " RELEASE",
		Short: short,
		Args:  cobra.ExactArgs(1),
		RunE: a.Calling(func(ctx context.Context, c client.Client, args []string) error {
			r, err := getRelease(ctx, c, args[0])
			if err != nil {
				return err
			}
			return run(ctx, c, r)
		}),
	}
}

func createRelease(a *shell.App) *cobra.Command {
	request := &pb.CreateReleaseRequest{}
	cmd := &cobra.Command{
		Use: "create IMAGE:TAG", Short: "Ask for a release", Args: cobra.ExactArgs(1),
		Example: `  fleetlane release create registry.example.com/portal:1.4.0 --reason "a fix" \
    --wave 'ring=canary soak:30m' --wave '* parallelism:20 tolerate:2'`,
	}
	specs := waveFlag(cmd)
	start := startFlag(cmd)
	cmd.Flags().StringVarP(&request.Reason, "reason", "r", "", "why, for the approvers and the audit journal")
	cmd.Flags().BoolVar(&request.DryRun, "dry-run", false, "only show each wave's members, and what would hold them")
	cmd.Flags().StringVar(
		&request.IdempotencyKey,
		"idempotency-key",
		"",
		"a repeat with the same key shows the first release, and opens none",
	)
	cmd.RunE = a.Calling(func(ctx context.Context, c client.Client, args []string) (err error) {
		if len(*specs) == 0 {
			return shell.Usage("a release needs a --wave; --wave '*' takes all installs at once")
		}
		ref := image.Parse(args[0])
		request.StartTime = start.time
		request.Image = ref.Repository
		request.ImageTag = ref.Tag
		if ref.Digest != "" {
			return shell.Usage("name a tag without a digest; each member's plan resolves it")
		}
		if request.Waves, err = parseWaves(*specs); err != nil {
			return err
		}
		return openRelease(ctx, a, c, request)
	})
	return cmd
}

func waveFlag(cmd *cobra.Command) *[]string {
	return cmd.Flags().StringArray("wave", nil,
		"a wave's selector or *, then any of "+release.WaveWords)
}

// instant is a flag for a time with its offset.
type instant struct{ time *timestamppb.Timestamp }

func startFlag(cmd *cobra.Command) *instant {
	start := &instant{}
	cmd.Flags().Var(start, "at", "start the release no earlier than this, as in 2027-01-04T02:00:00+01:00")
	return start
}

func (i *instant) String() string { return shell.When(i.time) }

// Type implements [pflag.Value].
func (i *instant) Type() string { return "time" }

// Set implements [pflag.Value].
func (i *instant) Set(text string) error {
	var parsed schedule.Instant
	err := parsed.UnmarshalText([]byte(text))
	i.time = timestamppb.New(parsed.Time)
	return err
}

func parseWaves(specs []string) (waves []*pb.Wave, err error) {
	for _, spec := range specs {
		wave, err := release.ParseWave(spec)
		if err != nil {
			return nil, err
		}
		waves = append(waves, wave)
	}
	return waves, nil
}

func openRelease(ctx context.Context, a *shell.App, c client.Client, request *pb.CreateReleaseRequest) error {
	if request.DryRun {
		request.Reason = cmp.Or(request.Reason, "dry run")
	}
	created := &pb.CreateReleaseResponse{}
	if err := c.Post(ctx, "/v1/releases", request, created); err != nil {
		return err
	}
	if request.DryRun {
		return a.Show(created, func() { printPreview(a, created) })
	}
	return presentRelease(ctx, a, c, created.Release)
}
