package cli

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/change/vote"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/internal/web/client"
)

func (a *app) release() *cobra.Command {
	var limit int
	list := &cobra.Command{
		Use:   "list",
		Short: "List releases",
		Args:  cobra.NoArgs,
		RunE: a.calling(func(ctx context.Context, c client.Client, _ []string) error {
			all := &pb.ListReleasesResponse{}
			err := fetch(ctx, c, "/v1/releases", url.Values{}, limit, all, func() int { return len(all.Releases) })
			if err != nil {
				return err
			}
			return a.show(all, func() {
				table(a, "ID,WHAT,STATE,ASKED BY,CREATED,MESSAGE", all.Releases, func(r *pb.Release) []string {
					return []string{
						r.Id,
						release.Title(r),
						release.Status(r),
						release.AskedBy(r),
						when(r.CreateTime),
						text.Clip(r.Message, 80),
					}
				})
			})
		}),
	}
	limitFlag(list, &limit)
	cmd := parent(
		"release",
		"Roll one tag over waves of deployments, on one approval",
		a.createRelease(),
		list,
		a.approveRelease(),
		a.onRelease(
			"show",
			"Show a release with its members",
			func(_ context.Context, _ client.Client, r *pb.Release) error {
				return a.show(&pb.GetReleaseResponse{Release: r}, func() { a.printRelease(r) })
			},
		),
		a.onRelease("watch", "Follow a release until it ends, or needs a person", a.followRelease),
		a.releasePins(),
		a.controlRelease("reject", "Reject a waiting release"),
		a.controlRelease("pause", "Start no further member"),
		a.controlRelease("resume", "Go on after a pause, or past the failures that halted it"),
		a.controlRelease("cancel", "End a release; members that run are left to finish"),
		a.revertRelease(),
	)
	cmd.Aliases = []string{"releases"}
	return cmd
}

func getRelease(ctx context.Context, c client.Client, id string) (*pb.Release, error) {
	found := &pb.GetReleaseResponse{}
	err := c.Get(ctx, client.Path("/v1/releases", id), nil, found)
	return found.Release, err
}

func (a *app) onRelease(
	verb, short string,
	run func(context.Context, client.Client, *pb.Release) error,
) *cobra.Command {
	return &cobra.Command{
		Use:   verb + " RELEASE",
		Short: short,
		Args:  cobra.ExactArgs(1),
		RunE: a.calling(func(ctx context.Context, c client.Client, args []string) error {
			r, err := getRelease(ctx, c, args[0])
			if err != nil {
				return err
			}
			return run(ctx, c, r)
		}),
	}
}

func (a *app) createRelease() *cobra.Command {
	request := &pb.CreateReleaseRequest{}
	cmd := &cobra.Command{
		Use: "create IMAGE:TAG", Short: "Ask for a release", Args: cobra.ExactArgs(1),
		Example: `  fleetlane release create registry.example.com/portal:1.4.0 --reason "a fix" \
    --wave 'ring=canary soak:30m' --wave '* parallelism:20 tolerate:2'`,
	}
	specs := waveFlag(cmd)
	cmd.Flags().StringVarP(&request.Reason, "reason", "r", "", "why, for the approvers and the audit journal")
	cmd.Flags().BoolVar(&request.DryRun, "dry-run", false, "only show each wave's members, and what would hold them")
	cmd.Flags().StringVar(
		&request.IdempotencyKey,
		"idempotency-key",
		"",
		"a repeat with the same key shows the first release, and opens none",
	)
	cmd.RunE = a.calling(func(ctx context.Context, c client.Client, args []string) (err error) {
		if len(*specs) == 0 {
			return usage("a release needs a --wave; --wave '*' takes all deployments at once")
		}
		ref := image.Parse(args[0])
		request.Image = ref.Repository
		request.ImageTag = ref.Tag
		if ref.Digest != "" {
			return usage("name a tag without a digest; each member's plan resolves it")
		}
		if request.Waves, err = parseWaves(*specs); err != nil {
			return err
		}
		return a.openRelease(ctx, c, request)
	})
	return cmd
}

func waveFlag(cmd *cobra.Command) *[]string {
	return cmd.Flags().StringArray("wave", nil,
		"a wave's labels or *, then any of "+release.WaveWords)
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

func (a *app) openRelease(ctx context.Context, c client.Client, request *pb.CreateReleaseRequest) error {
	if request.DryRun {
		request.Reason = cmp.Or(request.Reason, "dry run")
	}
	created := &pb.CreateReleaseResponse{}
	if err := c.Post(ctx, "/v1/releases", request, created); err != nil {
		return err
	}
	if request.DryRun {
		return a.show(created, func() { a.printPreview(created) })
	}
	return a.presentRelease(ctx, c, created.Release)
}

// controlRelease posts a verb that takes only a reason. Their requests and responses are all alike.
func (a *app) controlRelease(verb, short string) *cobra.Command {
	request := &pb.PauseReleaseRequest{}
	cmd := a.onRelease(verb, short, func(ctx context.Context, c client.Client, r *pb.Release) error {
		response := &pb.PauseReleaseResponse{}
		if err := c.Post(ctx, client.Path("/v1/releases", r.Id)+":"+verb, request, response); err != nil {
			return err
		}
		return a.show(response, func() { a.say("Release %s: %s", r.Id, response.Release.Message) })
	})
	cmd.Flags().StringVarP(&request.Reason, "reason", "r", "", "why")
	return cmd
}

func (a *app) approveRelease() *cobra.Command {
	var consent consent
	cmd := a.onRelease(
		"approve",
		"Show a release, and approve exactly that",
		func(ctx context.Context, c client.Client, r *pb.Release) error {
			if r.State != release.Awaiting {
				return status.Errorf(codes.FailedPrecondition, "release %s does not wait for approval: it is %s", r.Id,
					release.Status(r))
			}
			r.PlanDigest = release.Digest(r)
			a.printRelease(r)
			if consent.keyFile != "" {
				if err := a.showMemberPlans(ctx, c, r); err != nil {
					return err
				}
			}
			response := &pb.ApproveReleaseResponse{}
			if err := a.agree(ctx, consent, r.PlanDigest); err != nil {
				return err
			}
			signed, err := consent.sign(ctx, r.Id, r.PlanDigest, vote.PlansOf(r)...)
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
			if consent.wait {
				return a.followRelease(ctx, c, r)
			}
			return a.show(response, func() { a.say("Release %s: %s", r.Id, response.Release.Message) })
		},
	)
	consent.flags(cmd)
	return cmd
}

// awaitRelease calls more with each version of a release, until that returns false. It outlasts a
// restart of the control plane.
func awaitRelease(
	ctx context.Context,
	c client.Client,
	id string,
	more func(*pb.Release) bool,
) (r *pb.Release, err error) {
	err = client.Follow(ctx, c, "/v1/fleet:watch", func(*pb.WatchChangesResponse) (again bool, err error) {
		r, err = getRelease(ctx, c, id)
		return err == nil && more(r), err
	})
	return r, err
}

// presentRelease shows a new release once it has been planned.
func (a *app) presentRelease(ctx context.Context, c client.Client, created *pb.Release) error {
	var delay string
	r, err := awaitRelease(ctx, c, created.Id, func(r *pb.Release) bool {
		if now := planningDelay(r); now != delay && now != "" {
			delay = now
			a.say("Release %s is not planned yet; %s", r.Id, delay)
		}
		return r.State == release.Planning
	})
	if err != nil {
		return status.Errorf(status.Code(err), "release %s is open, but following it failed: %s",
			created.Id, status.Convert(err).Message())
	}
	a.printRelease(r)
	if r.State == release.Awaiting {
		a.say("")
		a.say("An approver can now run: fleetlane release approve %s", r.Id)
	}
	return a.concludeRelease(r)
}

// planningDelay returns why the first member that waits to be planned does, or "".
func planningDelay(r *pb.Release) string {
	for _, m := range release.Members(r) {
		if m.State == action.Planning && m.Message != release.Opened(r) {
			return m.Deployment + ": " + m.Message
		}
	}
	return ""
}

func (a *app) followRelease(ctx context.Context, c client.Client, r *pb.Release) error {
	var last string
	r, err := awaitRelease(ctx, c, r.Id, func(r *pb.Release) bool {
		if line := fmt.Sprintf("%s (%s)", r.Message, release.Tally(r.Waves...)); line != last {
			last = line
			a.say("%s  %s", time.Now().Format(time.TimeOnly), line)
		}
		return release.Proceeding(r.State)
	})
	if err != nil {
		return err
	}
	return a.concludeRelease(r)
}

// concludeRelease prints the release as JSON if that is wanted, and fails if it has stopped short of success.
func (a *app) concludeRelease(r *pb.Release) error {
	if err := a.show(&pb.GetReleaseResponse{Release: r}, func() {}); err != nil {
		return err
	}
	if release.Proceeding(r.State) || release.Succeeded(r) {
		return nil
	}
	return status.Errorf(codes.FailedPrecondition, "release %s is %s: %s", r.Id, release.Status(r),
		text.Line(r.Message))
}

func (a *app) printRelease(r *pb.Release) {
	a.details(
		"Release", r.Id,
		"What", release.Title(r),
		"Image", r.Image,
		"State", release.Status(r),
		"Because", r.Message,
		"Asked by", release.AskedBy(r),
		"Reason", r.Reason,
		"Approved by", strings.Join(r.ApprovedBy, ", "),
		"Digest", r.PlanDigest,
		"Reverted by", r.RevertedBy,
	)
	version := func(v *pb.Version) string {
		return strings.TrimSpace(fmt.Sprintf("%s %.19s", v.GetTag(), v.GetDigest()))
	}
	for i, wave := range r.Waves {
		a.say("")
		a.say("Wave %d: %s (%s)", i+1, release.Limits(wave), release.Tally(wave))
		table(a, "DEPLOYMENT,FROM,TO,STATE,ACTION,NOTE", wave.Members, func(m *pb.Member) []string {
			note := ""
			if m.Destructive {
				note = "DESTRUCTIVE "
			}
			if m.Away {
				note += "AWAY "
			}
			if m.State != action.Awaiting && m.State != action.Done || m.SoakFailure != "" {
				note += text.Clip(m.Message, 120)
			}
			return []string{
				m.Deployment,
				version(m.From),
				version(m.To),
				action.Name(release.StateOf(m)),
				m.ActionId,
				note,
			}
		})
		for _, remark := range release.Notes(wave.Members) {
			a.say("Note on %s: %s", remark.Whom, remark.Text)
		}
	}
	switch r.State {
	case release.Awaiting:
		a.say("")
		a.say("`fleetlane actions ACTION` shows each step of a member's plan.")
	case release.Halted:
		a.say("")
		a.say("`fleetlane release resume %s` goes on, and `fleetlane release revert %[1]s` takes it back.", r.Id)
	}
}

func (a *app) revertRelease() *cobra.Command {
	request := &pb.RevertReleaseRequest{}
	var cmd *cobra.Command
	var wait bool
	cmd = a.onRelease("revert", "Block a release's image, and ask to take each member back to what it ran",
		func(ctx context.Context, c client.Client, r *pb.Release) error {
			request.BreakGlass = breaksGlass(cmd)
			response := &pb.RevertReleaseResponse{}
			if err := c.Post(ctx, client.Path("/v1/releases", r.Id)+":revert", request, response); err != nil {
				return err
			}
			if wait {
				a.say("Release %s takes it back.", response.Release.Id)
				return a.followRelease(ctx, c, response.Release)
			}
			return a.presentRelease(ctx, c, response.Release)
		})
	cmd.Flags().StringVarP(&request.Reason, "reason", "r", "", "why")
	cmd.Flags().BoolVarP(&wait, "wait", "w", false, "follow the revert until it ends")
	return withBreakGlass(cmd)
}
