package helm

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/helm/forecast"
	"github.com/fleetlane/fleetlane/internal/helm/history"
	"github.com/fleetlane/fleetlane/internal/helm/manifest"
	"github.com/fleetlane/fleetlane/internal/kube"
	"github.com/fleetlane/fleetlane/internal/kube/objects"
	"github.com/fleetlane/fleetlane/internal/text"
)

func (u *upgrader) planInstall(ctx context.Context, p *pb.Plan) error {
	release, latest, err := u.latestIfAny(ctx)
	if err != nil {
		return err
	}
	leftover := &pb.UninstallHelmRelease{}
	if latest.Number != 0 {
		if leftover, err = u.planLeftover(ctx, release, latest, p); err != nil {
			return err
		}
	}
	none := noRevision()
	if err := u.checkRelease(none, none); err != nil {
		return err
	}
	change := &pb.ChangeHelmRelease{
		Release:      release.Name,
		Context:      u.settings.Context,
		Installation: &pb.Installation{},
	}
	if change.Installation.CreatesNamespace, err = u.needsNamespace(ctx, release); err != nil {
		return err
	}
	target, err := u.target(ctx, release, none, change, p)
	if taken := existsAlready.FindStringSubmatch(fmt.Sprint(err)); taken != nil {
		return errTaken(strings.ToLower(taken[1]) + "/" + taken[2])
	}
	if err != nil {
		return err
	}
	change.Chart = target.Chart.String()
	change.Hooks = describeHooks(target, "install", p)
	err = cmp.Or(
		u.checkNewImages(ctx, none, target),
		u.checkImages(none, target, p),
		u.describeInstallation(ctx, release, target, leftover, change.Installation),
	)
	if err != nil {
		return err
	}
	if err := u.tryInstallation(ctx, release, target, leftover, change.Installation, p); err != nil {
		return err
	}
	noteObjects(p, "It creates %s.", change.Installation.Creations)
	noteObjects(p, "Warning: it takes up again what an earlier install has left: %s.", change.Installation.Adoptions)
	noteObjects(p, "Warning: its hooks replace what an earlier install has left: %s.", change.Installation.Replacements)
	for _, reason := range u.unseen(target) {
		p.Notes = append(p.Notes, "Warning: the Install will end with less than proof: "+reason+".")
	}
	p.Namespace = u.settings.Namespace
	p.Steps = append(p.Steps, &pb.Step{
		Kind:        &pb.Step_ChangeHelmRelease{ChangeHelmRelease: change},
		Destructive: slices.ContainsFunc(change.Installation.Replacements, objects.HoldsData),
	})
	return nil
}

// existsAlready matches Helm's own refusal, which comes first for an object of the manifest.
var existsAlready = regexp.MustCompile(`(\w+) "([^"]+)" in namespace "[^"]*" exists and cannot be imported`)

func errTaken(names ...string) error {
	return fmt.Errorf("an Install takes over nothing, and the cluster already has %s; remove that, or choose another "+
		"namespace or release", text.Line(text.List(names, maxList)))
}

// isOwnFirst reports whether an Install has made a revision.
func isOwnFirst(revision rendering) bool {
	return revision.Number == 1 && revision.Labels[actionLabel] != ""
}

// planLeftover adds the step that removes what a failed Install has left, and fails for any other release.
func (u *upgrader) planLeftover(
	ctx context.Context,
	release history.Release,
	latest rendering,
	p *pb.Plan,
) (*pb.UninstallHelmRelease, error) {
	seen, err := u.observe(ctx, release, latest)
	if err != nil {
		return nil, err
	}
	cameUp := latest.Succeeded() && (seen.Readiness.GetReady() || u.EverRolled)
	if cameUp || !isOwnFirst(latest) {
		return nil, fmt.Errorf(
			"there is a Helm release %s in namespace %s already, and an Install takes over nothing; "+
				"use `fleetlane roll`",
			release.Name,
			u.settings.Namespace,
		)
	}
	removal, err := u.removal(ctx, release, latest, false)
	if err != nil {
		return nil, err
	}
	p.Notes = append(
		p.Notes,
		fmt.Sprintf("Warning: the Install %s has left a release that is not ready, which is removed first.",
			text.Line(latest.Labels[actionLabel])),
	)
	describeRemoval(removal, p)
	p.Steps = append(p.Steps, uninstalling(removal, true))
	return removal, nil
}

// needsNamespace reports whether the release's namespace must be created, and fails if it cannot be.
func (u *upgrader) needsNamespace(ctx context.Context, release history.Release) (bool, error) {
	live, err := objects.Read(ctx, release.Namespace, objects.Named(objects.Namespace, u.settings.Namespace))
	switch {
	case kube.Forbidden(err): // The operator has read the release's history, by a right in that very namespace.
		return false, nil
	case err != nil:
		return false, err
	case live == nil:
		return true, u.createNamespace(ctx, release, nil, true)
	case live.GetDeletionTimestamp() != nil:
		return false, retry.Transient(fmt.Errorf("the namespace %s is still being deleted", u.settings.Namespace))
	}
	return false, nil
}

// createNamespace leaves one that exists alone. If the chart has the namespace too, it is marked as the release's.
func (u *upgrader) createNamespace(
	ctx context.Context,
	release history.Release,
	chart manifest.Resources,
	dryRun bool,
) error {
	name := u.settings.Namespace
	namespace := &unstructured.Unstructured{}
	namespace.SetGroupVersionKind(objects.Namespace)
	namespace.SetName(name)
	if _, inChart := chart[manifest.ID{Kind: "namespace", Name: name}]; inChart {
		namespace.SetLabels(map[string]string{"app.kubernetes.io/managed-by": "Helm"})
		namespace.SetAnnotations(map[string]string{objects.ReleaseName: release.Name, objects.ReleaseNamespace: name})
	}
	body, _ := namespace.MarshalJSON() // It is only text.
	address, err := release.Namespace.Object(ctx, objects.Namespace, name)
	if err == nil {
		_, err = address.Write(ctx, kube.Write{Manager: "helm", Body: body, DryRun: dryRun})
	}
	switch {
	case err == nil, kube.Exists(err):
		return nil
	case kube.Forbidden(err):
		return fmt.Errorf(
			"there is no namespace %s, and the operator may not create it; have the cluster's owner do that",
			name,
		)
	}
	return fmt.Errorf("creating the namespace %s: %w", name, err)
}

// describeInstallation sorts all that the chart brings about by whether it exists. It fails for what is somebody else's.
func (u *upgrader) describeInstallation(
	ctx context.Context,
	release history.Release,
	target rendering,
	leftover *pb.UninstallHelmRelease,
	into *pb.Installation,
) error {
	var wanted, hooks, taken []*pb.ClusterObject
	for _, r := range target.resources.Sorted() {
		wanted = append(wanted, r.Object())
		if r.Namespace == "" {
			wanted = append(wanted, objects.ClaimsOf(r.Unstructured())...)
		}
	}
	for _, r := range target.hooks.Sorted() {
		runs := func(hook history.Hook) bool { return isHook(r, hook) && runsAtInstall(hook) }
		if slices.ContainsFunc(target.Hooks, runs) {
			hooks = append(hooks, r.Object())
		}
	}
	for _, o := range slices.Concat(wanted, hooks) {
		live, err := objects.Read(ctx, release.Namespace, o)
		if err != nil {
			return err
		}
		isNew := live == nil || objects.Among(o, leftover.Deletions)
		switch ofHook := objects.Among(o, hooks); {
		case isNew && ofHook: // The step names a hook by its template, since its own name may be random.
		case isNew:
			into.Creations = append(into.Creations, o)
		case u.isAnothers(live), !u.isOwn(live) && !u.wasKept(live) && !objects.Among(o, leftover.Kept):
			taken = append(taken, o)
		case ofHook:
			into.Replacements = append(into.Replacements, o)
		default:
			into.Adoptions = append(into.Adoptions, o)
		}
	}
	if len(taken) > 0 {
		return errTaken(objects.Names(taken)...)
	}
	return nil
}

// tryInstallation asks the API server whether it would accept the objects, and notes how those change that exist.
func (u *upgrader) tryInstallation(
	ctx context.Context,
	release history.Release,
	target rendering,
	leftover *pb.UninstallHelmRelease,
	installation *pb.Installation,
	p *pb.Plan,
) error {
	if installation.CreatesNamespace {
		p.Notes = append(
			p.Notes,
			"It creates the namespace, so the API server could not be asked about what goes into that.",
		)
	}
	tried := maps.Clone(target.resources)
	maps.DeleteFunc(
		tried,
		func(_ manifest.ID, r manifest.Resource) bool { return objects.Among(r.Object(), leftover.Deletions) },
	)
	f, err := u.forecast(ctx, forecast.Change{
		Namespace:  release.Namespace,
		Release:    release.Name,
		To:         tried,
		ServerSide: target.ApplyMethod == history.ServerSide,
	})
	if err != nil {
		return err
	}
	if !installation.CreatesNamespace {
		u.noteDoubts(f, p)
	}
	maps.DeleteFunc(f.After, func(id manifest.ID, _ manifest.Resource) bool { return f.Before[id].Kind == "" })
	u.addDifferences(f, p)
	return nil
}

// undoInstall returns the step that removes what an installation has created, and nothing that was there before.
func undoInstall(change *pb.ChangeHelmRelease) *pb.Step {
	removal := &pb.UninstallHelmRelease{Release: change.Release, Context: change.Context, Revision: 1}
	removal.Deletions = slices.DeleteFunc(slices.Clone(change.Installation.Creations), objects.HoldsOthers)
	removal.Kept = change.Installation.Adoptions
	return uninstalling(removal, false)
}

// Leftovers implements [executor.Surveyor].
func (u *upgrader) Leftovers(ctx context.Context, begun []*pb.Step) (left []string, err error) {
	release, latest, err := u.latestIfAny(ctx)
	if err != nil {
		return nil, err
	}
	var all []*pb.ClusterObject
	for _, step := range begun {
		all = append(all, step.GetUninstallHelmRelease().GetDeletions()...)
		installation := step.GetChangeHelmRelease().GetInstallation()
		if installation == nil {
			continue
		}
		all = slices.Clone(installation.Creations)
		if installation.CreatesNamespace {
			all = append(all, objects.Named(objects.Namespace, u.settings.Namespace))
		}
		hooks := u.hooksThatRan(latest)
		if latest.Number == 0 && u.upgrade != nil {
			hooks = u.upgrade.rendering.hooks.Sorted()
		}
		for _, r := range hooks {
			all = append(all, r.Object())
		}
	}
	if len(all) > 0 && latest.Number != 0 {
		left = append(left, "the Helm release "+release.Name)
	}
	existing, err := objects.Existing(ctx, release.Namespace, all)
	return append(left, objects.Names(existing)...), err
}
