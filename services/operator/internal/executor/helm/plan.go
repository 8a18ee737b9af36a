package helm

import (
	"context"
	"errors"
	"fmt"
	"slices"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/product"
	"github.com/fleetlane/fleetlane/internal/helm/history"
	"github.com/fleetlane/fleetlane/internal/helm/manifest"
	"github.com/fleetlane/fleetlane/internal/kube"
	"github.com/fleetlane/fleetlane/internal/kube/workload"
	"github.com/fleetlane/fleetlane/internal/oci/image"
)

func (u *upgrader) Plan(ctx context.Context, p *pb.Plan) error {
	switch traits := kind.TraitsOf(u.Work); {
	case traits.Creates:
		return u.planInstall(ctx, p)
	case traits.Removes:
		return u.planRetire(ctx, p)
	}
	release, current, err := u.current(ctx)
	if err != nil {
		return err
	}
	if kind.Of(u.Work) == kind.Restart {
		return u.planRestart(ctx, current, p)
	}
	latest, err := u.read(release.Latest(ctx))
	if err != nil {
		return err
	}
	if err := u.checkRelease(current, latest); err != nil {
		return err
	}
	change := &pb.ChangeHelmRelease{Release: u.settings.Release, Context: u.settings.Context, Revision: latest.Number}
	target, err := u.target(ctx, release, current, change, p)
	if err != nil {
		return err
	}
	change.Chart = target.Chart.String()
	if err := u.checkNewImages(ctx, current, target); err != nil {
		return err
	}
	if err := u.checkImages(current, target, p); err != nil {
		return err
	}
	if err := u.describeStart(ctx, release, current, target, change); err != nil {
		return err
	}
	change.Hooks = describeHooks(target, verbOf(change), p)
	before := current
	if change.ToRevision != 0 {
		before = latest // A rollback starts from that, even if it failed.
	}
	if err := u.describeDifference(ctx, release, before, target, change, p); err != nil {
		return err
	}
	if err := u.describeHistory(ctx, release, latest, p); err != nil {
		return err
	}
	for _, reason := range u.unseen(target) {
		p.Notes = append(p.Notes, "Warning: the Roll will end with less than proof: "+reason+".")
	}
	if change.FromRevision == 0 {
		p.Notes = append(
			p.Notes,
			"Warning: the workloads do not run what the release says, so there is no revision to go back to.",
		)
	}
	p.Namespace = u.settings.Namespace
	p.Steps = append(
		p.Steps,
		&pb.Step{Kind: &pb.Step_ChangeHelmRelease{ChangeHelmRelease: change}, Destructive: len(change.Deletions) > 0},
	)
	return nil
}

// checkRelease says why the release cannot be changed at all.
func (u *upgrader) checkRelease(current, latest rendering) error {
	if latest.Pending() {
		return fmt.Errorf(
			"the release's revision %d is %s; %s",
			latest.Number,
			latest.Info.Status,
			u.remedy(current.Number),
		)
	}
	if latest.Info.Status == history.Uninstalling {
		return errors.New("an uninstall of the release has stopped half way; finish that with `fleetlane retire`")
	}
	if err := u.checkOwner(current); err != nil {
		return err
	}
	if to := u.Product.To; to.Known() {
		if err := to.CheckPlaceholders(u.settings.Overlay()); err != nil {
			return fmt.Errorf("in the record's values, %w", err)
		}
	}
	return u.Limits.AllowValues(u.recordValues())
}

// checkOwner fails for a release that something else looks after.
func (u *upgrader) checkOwner(revision rendering) error {
	for _, r := range revision.resources {
		if owner := r.Label("helm.toolkit.fluxcd.io/name"); owner != "" && !u.settings.AllowGitOps {
			return fmt.Errorf("the release belongs to Flux's HelmRelease %s, which would undo the change; "+
				"use the git executor, or set executor.helm.allowGitOps", owner)
		}
	}
	return nil
}

func (u *upgrader) planRestart(ctx context.Context, current rendering, p *pb.Plan) error {
	workloads := current.resources.Workloads()
	patchable := func(name workload.Name) bool { return name.Kind != workload.Rollout }
	if !slices.ContainsFunc(workloads, patchable) {
		return errors.New("the release has no workload to restart")
	}
	for _, name := range workloads {
		if !patchable(name) {
			p.Notes = append(p.Notes, fmt.Sprintf("Warning: %s is not restarted.", name))
		}
	}
	return u.restarter(workloads).Plan(ctx, p)
}

// remedy says how to go on with a release that is pending.
func (u *upgrader) remedy(deployed int32) string {
	if deployed == 0 && kind.TraitsOf(u.Work).ChangesLife() {
		return "wait for that Helm to finish, or if none runs any more, ask again"
	}
	return fmt.Sprintf(
		"wait for that Helm to finish, or if none runs any more, run `helm rollback %s %d --namespace %s`",
		u.settings.Release,
		deployed,
		u.settings.Namespace,
	)
}

// target returns what the release is to become: an earlier revision if one is asked for, or else a new rendering.
func (u *upgrader) target(
	ctx context.Context,
	release history.Release,
	current rendering,
	change *pb.ChangeHelmRelease,
	p *pb.Plan,
) (rendering, error) {
	if number := u.Work.Revision; number != 0 {
		earlier, err := release.Get(ctx, number)
		if err != nil {
			return rendering{}, err
		}
		if earlier == nil {
			return rendering{}, fmt.Errorf(
				"the release's history no longer has revision %d; name a tag with `fleetlane roll`",
				number,
			)
		}
		change.ToRevision = number
		p.Notes = append(
			p.Notes,
			"This goes back to an earlier revision, so no upgrade hook runs and no migration is undone.",
		)
		return u.read(earlier, nil)
	}
	next, err := u.prepare(ctx, current)
	if err != nil {
		return rendering{}, err
	}
	change.ChartDigest = u.chart.Digest
	change.ValuesDigest = u.valuesDigest(current.Revision)
	if u.reusesChart {
		p.Notes = append(
			p.Notes,
			fmt.Sprintf("The operator has no charts/%s, so it uses the release's own copy.", u.settings.Chart),
		)
	}
	p.Notes = append(p.Notes, next.notes()...)
	return next.rendering, u.describeDefinitions(ctx, release, current, change, p)
}

// describeStart fills in what runs now, and the images that change. It reads the workloads, which may differ from the manifest.
func (u *upgrader) describeStart(
	ctx context.Context,
	release history.Release,
	current, target rendering,
	change *pb.ChangeHelmRelease,
) error {
	seen, err := u.observe(ctx, release, current)
	if err != nil {
		return err
	}
	change.FromTag = seen.GetRunning().GetTag()
	change.FromDigest = seen.GetRunning().GetDigest()
	if u.runs(current, change.FromTag) {
		change.FromRevision = current.Number
	}
	for _, r := range target.resources.Sorted() {
		name, own := r.Workload()
		if !own {
			continue
		}
		live, err := release.Namespace.Get(ctx, name)
		if kube.Missing(err) {
			continue
		}
		if err != nil {
			return err
		}
		if changes := imageChanges(live, r); len(changes) > 0 {
			change.Workloads = append(change.Workloads, &pb.SetImages{Workload: name.String(), Changes: changes})
		}
	}
	return nil
}

// runs reports whether going back to a revision would bring a tag back. It would not if a patch has changed the images since.
func (u *upgrader) runs(revision rendering, tag string) bool {
	if u.Record.FollowsProduct() {
		return u.Product.Catalog.Versions[tag].IsSeenIn(
			product.Sight{Images: revision.images(), Charts: revision.charts()},
		)
	}
	for _, r := range revision.resources {
		if slices.ContainsFunc(
			r.Images(),
			func(ref image.Ref) bool { return ref.In(u.Record.Image) && ref.Tag == tag },
		) {
			return true
		}
	}
	return u.settings.ByChart()
}

func imageChanges(live *kube.Workload, target manifest.Resource) (changes []*pb.ImageChange) {
	for _, change := range target.Containers() {
		var exists bool
		change.From, exists = live.ImageOf(change.Container)
		if exists && change.From != change.To {
			changes = append(changes, change.Proto())
		}
	}
	return changes
}

// WayBack implements [executor.Reverser].
func (u *upgrader) WayBack(forward []*pb.Step) []*pb.Step {
	i := slices.IndexFunc(forward, func(step *pb.Step) bool { return step.GetChangeHelmRelease() != nil })
	change := forward[i].GetChangeHelmRelease()
	if change.Installation != nil {
		return []*pb.Step{undoInstall(change)}
	}
	if change.FromRevision == 0 {
		return nil
	}
	back := &pb.ChangeHelmRelease{
		Release:    change.Release,
		Context:    change.Context,
		Revision:   change.Revision + 1,
		ToRevision: change.FromRevision,
	}
	return []*pb.Step{{Kind: &pb.Step_ChangeHelmRelease{ChangeHelmRelease: back}}}
}
