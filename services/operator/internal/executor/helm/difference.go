package helm

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/helm/forecast"
	"github.com/fleetlane/fleetlane/internal/helm/history"
	"github.com/fleetlane/fleetlane/internal/helm/manifest"
	"github.com/fleetlane/fleetlane/internal/text"
)

const (
	// maxNotes bounds the resources whose difference a plan spells out.
	maxNotes = 100
	// maxOverwrites bounds the lines that bind others' changes.
	maxOverwrites = 50
	// maxList bounds a list within a note.
	maxList = 500
)

// describeDifference asks the API server what would become of the release's objects.
func (u *upgrader) describeDifference(
	ctx context.Context,
	release history.Release,
	before, target rendering,
	change *pb.ChangeHelmRelease,
	p *pb.Plan,
) error {
	rollback := change.ToRevision != 0
	// A dry run says how Helm would write, but an earlier revision may be another Helm's.
	serverSide := target.ApplyMethod == history.ServerSide
	var helm *semver.Version
	if rollback {
		var err error
		if helm, err = u.version(ctx); err != nil {
			return err
		}
		serverSide = serverSide && helm.Major() > 3
	}
	f, err := u.forecast(ctx, forecast.Change{
		Namespace:  release.Namespace,
		Release:    release.Name,
		From:       before.resources,
		To:         target.resources,
		ServerSide: serverSide,
		Rollback:   rollback,
	})
	if err != nil {
		return err
	}
	if rollback && len(f.TakenOver) > 0 && !rollbackTakesOver(helm) {
		return fmt.Errorf(
			"this Helm (%s) would fail halfway through the rollback, because %s exists and is no part of "+
				"the latest revision; ask for a Roll to the old tag, or use Helm 3.22, 4.2 or later",
			helm,
			text.Line(f.TakenOver[0]),
		)
	}
	for _, r := range f.Before.Sorted() {
		if _, stays := f.After[r.ID]; !stays && !r.Kept() {
			change.Deletions = append(change.Deletions, r.Among(f.Before, f.After))
		}
	}
	change.Overwrites = f.Overwrites[:min(len(f.Overwrites), maxOverwrites)]
	if further := f.Overwrites[len(change.Overwrites):]; len(further) > 0 {
		rest := fmt.Sprintf("%d more (sha256:%x)", len(further), sha256.Sum256(fmt.Append(nil, further)))
		change.Overwrites = append(slices.Clip(change.Overwrites), rest)
	}
	if len(f.Overwrites) > 0 {
		p.Notes = append(p.Notes, "Warning: Helm undoes changes that were made beside it: "+
			text.Line(text.List(f.Overwrites, maxList))+".")
	}
	u.noteDoubts(f, p)
	u.addDifferences(f, p)
	return nil
}

// forecast keeps secrets out of what the API server says.
func (u *upgrader) forecast(ctx context.Context, change forecast.Change) (forecast.Forecast, error) {
	f, err := forecast.Of(ctx, change)
	switch {
	case err == nil:
		return f, nil
	case retry.IsTransient(err):
		return f, retry.Transient(errors.New(u.tell(err.Error())))
	}
	return f, errors.New(u.tell(err.Error()))
}

func (u *upgrader) noteDoubts(f forecast.Forecast, p *pb.Plan) {
	if len(f.Doubts) > 0 {
		p.Notes = append(
			p.Notes,
			"Warning: unless the chart first provides for it, the API server will say: "+u.tell(f.Doubts[0]),
		)
	}
}

func (u *upgrader) addDifferences(f forecast.Forecast, p *pb.Plan) {
	differences := manifest.Differences(f.Before, f.After, u.Limits.Showable(u.settings.Show))
	if u.involvesSecrets() {
		manifest.Conceal(differences)
	}
	for _, d := range differences[:min(len(differences), maxNotes)] {
		plan.AddDifference(p, d)
	}
	if further := len(differences) - maxNotes; further > 0 {
		p.Notes = append(p.Notes, fmt.Sprintf("Helm changes %d further resources.", further))
	}
}

// describeHooks notes those that run around one of Helm's verbs, and returns them as a step names them.
func describeHooks(target rendering, verb string, p *pb.Plan) (hooks []string) {
	for _, event := range []string{"pre-" + verb, "post-" + verb} {
		for _, hook := range target.HooksOn(event) {
			// A hook's name is often random, so its template stands for it.
			kind := strings.ToLower(hook.Kind)
			hooks = append(hooks, fmt.Sprintf("%s %s from %s", event, kind, hook.Path))
			p.Notes = append(p.Notes, fmt.Sprintf("Helm runs the %s hook %s from %s.", event, kind, hook.Path))
		}
	}
	return hooks
}

func verbOf(change *pb.ChangeHelmRelease) string {
	if change.Installation != nil {
		return "install"
	}
	if change.ToRevision != 0 {
		return "rollback"
	}
	return "upgrade"
}

// describeHistory says if the next revision pushes others out.
func (u *upgrader) describeHistory(ctx context.Context, release history.Release, latest rendering, p *pb.Plan) error {
	kept := u.settings.Revisions()
	if kept == 0 || int(latest.Number) < kept {
		return nil
	}
	count, err := release.Count(ctx)
	if surplus := count + 1 - kept; surplus > 0 {
		p.Notes = append(
			p.Notes,
			fmt.Sprintf("Helm deletes the oldest %s, since the release keeps %d; see executor.helm.historyMax.",
				text.Count(surplus, "revision"), kept),
		)
	}
	return err
}
