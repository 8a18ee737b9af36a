package helm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/helm/history"
	"github.com/fleetlane/fleetlane/internal/kube/objects"
	"github.com/fleetlane/fleetlane/internal/text"
)

// noRevision stands for the revision of a release that does not exist.
func noRevision() rendering { return rendering{Revision: &history.Revision{}} }

// latestIfAny returns the release, and its latest revision or [noRevision].
func (u *upgrader) latestIfAny(ctx context.Context) (history.Release, rendering, error) {
	release, err := u.release()
	if err != nil {
		return release, rendering{}, err
	}
	latest, err := u.read(release.Latest(ctx))
	if errors.Is(err, history.ErrNoRelease) {
		return release, noRevision(), nil
	}
	return release, latest, err
}

func (u *upgrader) planRetire(ctx context.Context, p *pb.Plan) error {
	release, latest, err := u.latestIfAny(ctx)
	if err != nil {
		return err
	}
	if latest.Pending() && !isOwnFirst(latest) {
		return fmt.Errorf(
			"the release's revision %d is %s; %s",
			latest.Number,
			latest.Info.Status,
			u.remedy(latest.Number-1),
		)
	}
	if err := u.checkOwner(latest); err != nil {
		return err
	}
	removal, err := u.removal(ctx, release, latest, u.Work.DeleteData)
	if err != nil {
		return err
	}
	if latest.Number == 0 {
		p.Notes = append(p.Notes, "There is no such Helm release any more.")
	}
	if latest.Info.Status == history.Uninstalling {
		p.Notes = append(
			p.Notes,
			"Warning: an earlier uninstall has stopped half way, so its hooks may run a second time.",
		)
	}
	removal.Hooks = describeHooks(sparingData(latest, removal.Kept), "delete", p)
	describeRemoval(removal, p)
	if !u.Work.DeleteData && slices.ContainsFunc(removal.Deletions, isCustom) {
		p.Notes = append(
			p.Notes,
			"Warning: it deletes custom resources, whose controllers may delete data that this plan cannot see.",
		)
	}
	p.Namespace = u.settings.Namespace
	p.Notes = append(p.Notes, "The namespace stays.")
	p.Steps = append(p.Steps, uninstalling(removal, true))
	return nil
}

func isCustom(o *pb.ClusterObject) bool {
	group := objects.KindOf(o).Group
	return strings.Contains(group, ".") && !strings.HasSuffix(group, ".k8s.io")
}

func uninstalling(removal *pb.UninstallHelmRelease, destructive bool) *pb.Step {
	return &pb.Step{Kind: &pb.Step_UninstallHelmRelease{UninstallHelmRelease: removal}, Destructive: destructive}
}

// removal divides all of a release into what goes and what stays.
func (u *upgrader) removal(
	ctx context.Context,
	release history.Release,
	latest rendering,
	deleteData bool,
) (*pb.UninstallHelmRelease, error) {
	holdings, err := u.holdings(ctx, release.Namespace, latest)
	removal := &pb.UninstallHelmRelease{Release: release.Name, Context: u.settings.Context, Revision: latest.Number}
	for _, h := range holdings {
		if u.stays(h, deleteData) {
			removal.Kept = append(removal.Kept, h.object)
		} else {
			removal.Deletions = append(removal.Deletions, h.object)
		}
	}
	return removal, err
}

// describeRemoval repeats in notes what the step has, since a release shows its approver only those.
func describeRemoval(removal *pb.UninstallHelmRelease, p *pb.Plan) {
	data := slices.DeleteFunc(
		slices.Clone(removal.Deletions),
		func(o *pb.ClusterObject) bool { return !objects.HoldsData(o) },
	)
	noteObjects(p, "Warning: it deletes %s.", removal.Deletions)
	noteObjects(p, "Warning: the data in %s is lost.", data)
	noteObjects(p, "It keeps %s.", removal.Kept)
}

func noteObjects(p *pb.Plan, format string, all []*pb.ClusterObject) {
	if len(all) > 0 {
		p.Notes = append(p.Notes, fmt.Sprintf(format, text.Line(text.List(objects.Names(all), maxList))))
	}
}
