package console

import (
	"context"
	"fmt"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/web/client"
)

func (c *console) releases(v visit) (string, any, error) {
	g := &gather{ctx: v.Context()}
	releases := list(g, c.Router.ListReleases, &pb.ListReleasesRequest{PageToken: v.page()}, pageSize)
	blocks, unread := c.blocks(v)
	return "Releases", struct {
		*pb.ListReleasesResponse
		Blocks       []*pb.Block
		BlocksUnread bool
	}{releases, blocks, unread != nil}, g.err
}

// blocks does not wait long, since a page can do without them.
func (c *console) blocks(v visit) ([]*pb.Block, error) {
	ctx, cancel := context.WithTimeout(v.Context(), patience)
	defer cancel()
	g := &gather{ctx: ctx}
	blocks := list(g, c.Approver.ListBlocks, &pb.ListBlocksRequest{}, everything)
	return blocks.GetBlocks(), g.err
}

// channel is a channel with its open releases.
type channel struct {
	*pb.ChannelStatus
	Releases []*pb.Release
}

func (c *console) channels(v visit) (string, any, error) {
	g := &gather{ctx: v.Context()}
	open := map[string][]*pb.Release{}
	for _, r := range list(g, c.Router.ListReleases, &pb.ListReleasesRequest{OnlyOpen: true}, everything).GetReleases() {
		open[r.Channel] = append(open[r.Channel], r)
	}
	var channels []channel
	for _, standing := range v.Status.Channels {
		channels = append(channels, channel{standing, open[standing.Name]})
	}
	return "Channels", channels, g.err
}

type releasePage struct {
	*pb.Release
	drawing
	// Blocks are those on its image, and Forecast says what a revert would do.
	Blocks            []*pb.Block
	Forecast          *pb.RevertForecast
	Decision          decision
	Destructive       bool
	MayStop, MayPause bool
	MayResume         bool
	Stop              string
}

func (c *console) release(v visit) (string, any, error) {
	found, err := c.Router.GetRelease(v.Context(), &pb.GetReleaseRequest{Id: v.PathValue("id"), Detailed: true})
	if err != nil {
		return "", nil, err
	}
	r := found.Release
	if r.PlanDigest != "" {
		r.PlanDigest = release.Digest(r) // The vote binds what is on the screen.
	}
	blocks, _ := c.blocks(v) // The page says so if the approver does not answer.
	return release.Title(r), releasePage{
		Release:     r,
		drawing:     draw(r),
		Blocks:      blocksOn(version.Tagged(r).In(r.Image), blocks),
		Forecast:    found.RevertForecast,
		Decision:    c.decision(v, r.Id),
		Destructive: slices.ContainsFunc(membersOf(r), (*pb.Member).GetDestructive),
		MayStop:     found.MayStop,
		MayPause:    found.MayPause,
		MayResume:   found.MayResume,
		Stop:        stopOf(r),
	}, nil
}

func (c *console) controlRelease(v visit) (next string, err error) {
	ctx := v.Context()
	id := v.PathValue("id")
	reason := v.field("reason")
	switch v.PathValue("verb") {
	case "approve":
		_, err = c.Approver.ApproveRelease(ctx, &pb.ApproveReleaseRequest{Id: id, PlanDigest: v.field("digest")})
		err = c.unlessVoted(v, id, err)
	case "reject":
		_, err = c.Approver.RejectRelease(ctx, &pb.RejectReleaseRequest{Id: id, Reason: reason})
	case "override":
		_, err = c.Approver.Override(ctx, overrideRequest(v))
	case "pause":
		_, err = c.Router.PauseRelease(ctx, &pb.PauseReleaseRequest{Id: id, Reason: reason})
	case "resume":
		err = c.resume(v, id)
	case "cancel":
		_, err = c.Router.CancelRelease(ctx, &pb.CancelReleaseRequest{Id: id, Reason: reason})
	case "revert":
		var revert *pb.RevertReleaseResponse
		request := &pb.RevertReleaseRequest{Id: id, Reason: reason, BreakGlass: v.field("breakGlass") != ""}
		revert, err = c.Router.RevertRelease(ctx, request)
		id = revert.GetRelease().GetId()
	default:
		err = errNoPage
	}
	return client.Path("/releases", id), err
}

// stopOf tells one stop of a release from another: by its wave, its state, and the failures that resuming accepts.
func stopOf(r *pb.Release) string {
	failures := 0
	for _, m := range membersOf(r) {
		if state := release.StateOf(m); state == action.Failed || state == action.Refused {
			failures++
		}
	}
	return fmt.Sprintf("%d-%d-%d", r.Wave, r.State, failures)
}

// resume goes on only from the stop that the person has seen.
func (c *console) resume(v visit, id string) error {
	found, err := c.Router.GetRelease(v.Context(), &pb.GetReleaseRequest{Id: id})
	if err != nil {
		return err
	}
	if v.Form.Has("stop") && v.field("stop") != stopOf(found.Release) {
		return status.Error(
			codes.FailedPrecondition,
			"the release has moved on since the page was loaded; look at it again",
		)
	}
	_, err = c.Router.ResumeRelease(v.Context(), &pb.ResumeReleaseRequest{Id: id, Reason: v.field("reason")})
	return err
}

func (c *console) lift(v visit) (string, error) {
	_, err := c.Approver.LiftBlock(
		v.Context(),
		&pb.LiftBlockRequest{Image: v.field("image"), ImageTag: v.field("tag"), Reason: v.field("reason")},
	)
	if id := v.field("release"); id != "" {
		return client.Path("/releases", id), err
	}
	return "/releases", err
}
