package releases

import (
	"context"
	"fmt"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/product"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/cli/shell"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/internal/web/client"
)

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
func presentRelease(ctx context.Context, a *shell.App, c client.Client, created *pb.Release) error {
	var delay string
	r, err := awaitRelease(ctx, c, created.Id, func(r *pb.Release) bool {
		if now := planningDelay(r); now != delay && now != "" {
			delay = now
			a.Say("Release %s is not planned yet; %s", r.Id, delay)
		}
		return r.State == release.Planning
	})
	if err != nil {
		return status.Errorf(status.Code(err), "release %s is open, but following it failed: %s",
			created.Id, status.Convert(err).Message())
	}
	printRelease(ctx, a, c, r)
	if r.State == release.Awaiting {
		a.Say("")
		a.Say("An approver can now run: fleetlane release approve %s", r.Id)
	}
	return concludeRelease(a, r)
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

// Follow prints a release's progress until it ends, or needs a person.
func Follow(ctx context.Context, a *shell.App, c client.Client, r *pb.Release) error {
	var last string
	r, err := awaitRelease(ctx, c, r.Id, func(r *pb.Release) bool {
		if line := fmt.Sprintf("%s (%s)", r.Message, release.Tally(r.Waves...)); line != last {
			last = line
			a.Say("%s  %s", time.Now().Format(time.TimeOnly), line)
		}
		return release.Proceeding(r.State) || r.LegDue
	})
	if err != nil {
		return err
	}
	for _, next := range r.NextLegs {
		a.Say("Its next leg waits for an approval of its own: fleetlane release approve %s", next)
	}
	return concludeRelease(a, r)
}

// concludeRelease prints the release as JSON if that is wanted, and fails if it has stopped short of success.
func concludeRelease(a *shell.App, r *pb.Release) error {
	if err := a.Show(&pb.GetReleaseResponse{Release: r}, func() {}); err != nil {
		return err
	}
	if release.Proceeding(r.State) || release.Succeeded(r) {
		return nil
	}
	return status.Errorf(codes.FailedPrecondition, "release %s is %s: %s", r.Id, release.Status(r),
		text.Line(r.Message))
}

func printRelease(ctx context.Context, a *shell.App, c client.Client, r *pb.Release) {
	a.Details(
		"Release", r.Id,
		"What", release.Title(r),
		"Image", r.Image,
		"State", release.Status(r),
		"Because", r.Message,
		"Asked by", release.AskedBy(r),
		"Reason", r.Reason,
		"Starts at", shell.When(r.StartTime),
		"Approved by", strings.Join(r.ApprovedBy, ", "),
		"Digest", r.PlanDigest,
		"Reverted by", revertedBy(r),
		"Left behind", leftBehind(r),
		"Previous leg", r.PreviousLeg,
		"Next leg", strings.Join(r.NextLegs, ", "),
	)
	version := func(v *pb.Version) string {
		return strings.TrimSpace(fmt.Sprintf("%s %.19s", v.GetTag(), v.GetDigest()))
	}
	for i, wave := range r.Waves {
		a.Say("")
		a.Say("Wave %d: %s (%s)", i+1, release.Limits(wave), release.Tally(wave))
		shell.Table(a, "INSTALL,FROM,TO,STATE,ACTION,NOTE", wave.Members, func(m *pb.Member) []string {
			note := ""
			if m.Destructive {
				note = "DESTRUCTIVE "
			}
			if m.Away {
				note += "AWAY "
			}
			if len(m.Path) > 0 {
				note += "then " + product.Spell(m.Path[1:]) + " "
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
			a.Say("Note on %s: %s", remark.Whom, remark.Text)
		}
	}
	printLeftOut(a, r)
	a.PrintVersionNotes(r.VersionNotes)
	if release.Open(r.State) {
		a.ShowEvidence(ctx, c, r.Id)
	}
	switch r.State {
	case release.Awaiting:
		a.Say("")
		a.Say("`fleetlane actions ACTION` shows each step of a member's plan.")
	case release.Halted:
		a.Say("")
		a.Say("`fleetlane release resume %s` goes on, and `fleetlane release revert %[1]s` takes it back.", r.Id)
	}
}

// printLeftOut names the installs that the waves would take, or might, and do not.
func printLeftOut(a *shell.App, r *pb.Release) {
	if len(r.OnHold) > 0 || r.Unseen > 0 {
		a.Say("")
	}
	for _, held := range r.OnHold {
		if held.Life == pb.Life_LIFE_UNSPECIFIED {
			a.Say("%s is left out, because it is on hold: %s", held.Deployment, held.Reason)
		} else {
			a.Say("%s is left out, because %s.", held.Deployment, held.Reason)
		}
	}
	if r.Unseen > 0 {
		a.Say("The waves ask what installs run, and leave out %d that could not be seen.", r.Unseen)
	}
}

func revertedBy(r *pb.Release) string {
	if r.RevertedBy == "" {
		return ""
	}
	return fmt.Sprintf("%s (%s)", r.RevertedBy, release.RevertStatus(r))
}

func leftBehind(r *pb.Release) string {
	switch {
	case r.LeftBehind == 0:
		return ""
	case r.CatchUpPaused:
		return text.Count(r.LeftBehind, "member") + ", paused"
	}
	return text.Count(r.LeftBehind, "member") + ", which will catch up"
}
