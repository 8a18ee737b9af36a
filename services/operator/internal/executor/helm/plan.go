package helm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/helm/history"
	"github.com/fleetlane/fleetlane/internal/helm/manifest"
	"github.com/fleetlane/fleetlane/internal/kube"
	"github.com/fleetlane/fleetlane/internal/oci/image"
)

// maxNotes bounds the resources whose difference a plan spells out.
const maxNotes = 100

func (u *upgrader) Plan(ctx context.Context, p *pb.Plan) error {
	release, current, err := u.current(ctx)
	if err != nil {
		return err
	}
	if kind.Of(u.Work) == kind.Restart {
		return u.planRestart(ctx, current, p)
	}
	if err := u.Limits.AllowValues(u.lay(nil)); err != nil {
		return err
	}
	latest, err := u.read(release.Latest(ctx))
	if err != nil {
		return err
	}
	if latest.Pending() {
		return fmt.Errorf(
			"the release's revision %d is %s; %s",
			latest.Number,
			latest.Info.Status,
			u.remedy(current.Number),
		)
	}
	change := &pb.ChangeHelmRelease{Release: u.settings.Release, Context: u.settings.Context, Revision: latest.Number}
	target, err := u.target(ctx, release, current, change, p)
	if err != nil {
		return err
	}
	if err := u.checkLimits(current, target); err != nil {
		return err
	}
	if err := u.checkImages(target, p); err != nil {
		return err
	}
	if err := u.describeStart(ctx, release, current, target, change); err != nil {
		return err
	}
	before := current
	if change.ToRevision != 0 {
		before = latest // A rollback starts from that, even if it failed.
	}
	u.describeDifference(before, target, change, p)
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

func (u *upgrader) planRestart(ctx context.Context, current rendering, p *pb.Plan) error {
	workloads := current.resources.Workloads()
	if len(workloads) == 0 {
		return errors.New("the release has no workload to restart")
	}
	return u.restarter(workloads).Plan(ctx, p)
}

// remedy says how to go on with a release that is pending.
func (u *upgrader) remedy(deployed int32) string {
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
	dir, err := os.MkdirTemp("", "fleetlane-helm-")
	if err != nil {
		return rendering{}, err
	}
	defer os.RemoveAll(dir)
	args, input, err := u.upgradeCommand(ctx, dir, current.Revision)
	if err != nil {
		return rendering{}, err
	}
	output, err := u.ask(ctx, dir, input, append(args, "--dry-run=server", "--output=json")...)
	if err != nil {
		return rendering{}, err
	}
	change.ChartDigest = u.chart.digest
	change.ValuesDigest = u.valuesDigest(current.Revision)
	return u.read(history.Parse(output))
}

// valuesDigest leaves out the release's own values, since a weak password could be guessed from
// it. A revision's values never change, and its time tells it from that of a later installation.
func (u *upgrader) valuesDigest(current *history.Revision) string {
	return digestOf([]any{u.lay(nil), u.settings.Values, u.settings.Set, current.Info.LastDeployed})
}

// checkImages makes sure that the target runs the version that the plan names.
func (u *upgrader) checkImages(target rendering, p *pb.Plan) error {
	if u.settings.ByChart() {
		if got := chartTag(target.Chart.Version()); got != u.Image.Tag {
			return fmt.Errorf("the chart's version would be %s, not %s", got, u.Image.Tag)
		}
		return nil
	}
	found := false
	byTagAlone := false
	for _, r := range slices.Concat(target.resources.Sorted(), target.hooks.Sorted()) {
		for _, ref := range r.Images() {
			want, ours := ref.Find(u.Images())
			otherTag := ref.Tag != want.Tag && (ref.Tag != "" || ref.Digest == "" || want.Digest == "")
			otherDigest := ref.Digest != "" && want.Digest != "" && ref.Digest != want.Digest
			// An earlier revision is restored whole, whatever its further images were.
			restored := u.Work.Revision != 0 && want != u.Image
			if ours && !restored && (otherTag || otherDigest) {
				return fmt.Errorf(
					`the chart would run %s in %s, not %s; name that value under executor.helm.set, as in {image.tag: "{tag}"}`,
					ref,
					r,
					want,
				)
			}
			found = found || ours && want == u.Image
			byTagAlone = byTagAlone || ours && ref.Digest == "" && want.Digest != ""
		}
	}
	if !found {
		return fmt.Errorf("nothing in the chart runs %s; correct the record's image", u.Image.Repository)
	}
	if byTagAlone {
		p.Notes = append(
			p.Notes,
			"The chart names images by tag alone, so a pod runs what the tag holds when it is pulled.",
		)
	}
	return nil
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
	for _, name := range target.resources.Workloads() {
		live, err := release.Namespace.Get(ctx, name)
		if kube.Missing(err) {
			continue
		}
		if err != nil {
			return err
		}
		if changes := imageChanges(live, target.resources[name.String()]); len(changes) > 0 {
			change.Workloads = append(change.Workloads, &pb.SetImages{Workload: name.String(), Changes: changes})
		}
	}
	return nil
}

// runs reports whether going back to a revision would bring a tag back. It would not if a patch has changed the images since.
func (u *upgrader) runs(revision rendering, tag string) bool {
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

func (u *upgrader) describeDifference(before, target rendering, change *pb.ChangeHelmRelease, p *pb.Plan) {
	change.Chart = target.Chart.String()
	verb := "upgrade"
	if change.ToRevision != 0 {
		verb = "rollback"
	}
	for _, event := range []string{"pre-" + verb, "post-" + verb} {
		for _, hook := range target.Hooks {
			if kind := strings.ToLower(hook.Kind); slices.Contains(hook.Events, event) {
				// A hook's name is often random, so its template stands for it.
				change.Hooks = append(change.Hooks, fmt.Sprintf("%s %s from %s", event, kind, hook.Path))
				p.Notes = append(p.Notes, fmt.Sprintf("Helm runs the %s hook %s from %s.", event, kind, hook.Path))
			}
		}
	}
	for _, r := range before.resources.Sorted() {
		if _, stays := target.resources[r.String()]; !stays && !r.Kept() {
			change.Deletions = append(change.Deletions, r.String())
		}
	}
	differences := manifest.Differences(before.resources, target.resources, u.Limits.Showable(u.settings.Show))
	for _, d := range differences[:min(len(differences), maxNotes)] {
		plan.AddDifference(p, d)
	}
	if further := len(differences) - maxNotes; further > 0 {
		p.Notes = append(p.Notes, fmt.Sprintf("Helm changes %d further resources.", further))
	}
}

// WayBack implements [executor.Reverser].
func (u *upgrader) WayBack(forward []*pb.Step) []*pb.Step {
	change := forward[0].GetChangeHelmRelease()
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

// checkLimits holds each image that the release does not run yet against the owner's limits.
func (u *upgrader) checkLimits(current, target rendering) error {
	images := func(r rendering) (all []image.Ref) {
		for _, resource := range slices.Concat(r.resources.Sorted(), r.hooks.Sorted()) {
			all = append(all, resource.Images()...)
		}
		return all
	}
	running := images(current)
	for _, ref := range images(target) {
		if err := u.Limits.AllowImage(ref); err != nil && !slices.Contains(running, ref) {
			return err
		}
	}
	return nil
}
