package helm

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/observe"
	"github.com/fleetlane/fleetlane/internal/helm/history"
	"github.com/fleetlane/fleetlane/internal/helm/manifest"
	"github.com/fleetlane/fleetlane/internal/kube/workload"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/services/operator/internal/executor/rollout"
)

// Observe implements [executor.Observer].
func (u *upgrader) Observe(ctx context.Context) (*pb.ObserveResponse, error) {
	release, current, err := u.current(ctx)
	if errors.Is(err, history.ErrNoRelease) {
		return &pb.ObserveResponse{
			Readiness: &pb.Readiness{Down: []string{"release/" + u.settings.Release}},
			Facts:     map[string]string{u.place(): observe.Missing},
		}, nil
	}
	if err != nil {
		return nil, err
	}
	return u.observe(ctx, release, current)
}

func (u *upgrader) observe(
	ctx context.Context,
	release history.Release,
	current rendering,
) (*pb.ObserveResponse, error) {
	s := u.settings
	seen, err := rollout.Observe(
		ctx,
		release.Namespace,
		s.Context,
		current.resources.Workloads(),
		u.Job,
		current.charts()...)
	if err != nil {
		return nil, err
	}
	for _, r := range current.resources {
		rollout.AddImages(seen, r.Unfollowed())
	}
	rollout.MarkUnseen(seen.Probe, strings.Join(u.unseen(current), "; "))
	if s.ByChart() {
		seen.Running = &pb.Version{Tag: image.ChartTag(current.Chart.Version())}
	}
	ownChart := !s.ByChart() && !u.Product.Catalog.Versions[seen.Running.GetTag()].HasChart()
	otherChart := s.Version != "" && ownChart &&
		strings.TrimPrefix(
			image.ChartTag(s.Version),
			"v",
		) != strings.TrimPrefix(
			image.ChartTag(current.Chart.Version()),
			"v",
		)
	otherValues, err := u.valuesPending(ctx, current)
	if err != nil {
		return nil, err
	}
	if words := seen.LastWords; words != nil { // By now the values from Secrets have been read too.
		words.Log = u.secrets.Hide(words.Log)
		words.Trouble = u.secrets.Hide(words.Trouble)
	}
	seen.ValuesPending = otherChart || otherValues
	seen.Facts[u.place()] = fmt.Sprint("revision ", current.Number)
	if restored := current.Restores(); restored != 0 {
		seen.RestoredFacts = map[string]string{u.place(): fmt.Sprint("revision ", restored)}
	}
	return seen, nil
}

// unseen says of each part of a revision that runs the version out of sight, why that is.
// When the version is the chart's, such a part is told from a mere companion by there being no other.
func (u *upgrader) unseen(revision rendering) (reasons []string) {
	anyCounts := u.settings.ByChart() && len(revision.resources.Workloads()) == 0
	for _, r := range revision.resources.Sorted() {
		if name, isCanary := r.Canary(); isCanary {
			reasons = append(reasons, rollout.FlaggerRuns(name))
		}
		if images := r.Unfollowed(); slices.ContainsFunc(images, u.isOurs) || anyCounts && len(images) > 0 {
			reasons = append(reasons, notFollowed(r))
		}
	}
	return reasons
}

func notFollowed(r manifest.Resource) string {
	if r.Namespace != "" {
		return r.String() + " was not followed, since it is in another namespace"
	}
	return r.String() + " is of a kind that is not followed, so it was not seen what it runs"
}

// place names the release among an observation's facts.
func (u *upgrader) place() string {
	return path.Join(u.settings.Context, u.settings.Namespace, "release", u.settings.Release)
}

// Follow implements [executor.Observer]. A new revision may have other workloads.
func (u *upgrader) Follow(ctx context.Context, changed func()) error {
	release, err := u.release()
	if err != nil {
		return err
	}
	var watches sync.WaitGroup
	defer watches.Wait()
	for _, from := range u.settings.ValuesFrom {
		if u.Limits.AllowSecret(u.settings.Namespace, from.Secret) == nil {
			watches.Go(func() { release.Namespace.FollowSecret(ctx, from.Secret, changed) })
		}
	}
	var followed []workload.Name
	stop := func() {}
	release.Namespace.FollowSecrets(ctx, release.DeployedSelector(), func() {
		changed()
		current, err := u.read(release.Current(ctx))
		clear(u.secrets)
		if err != nil || slices.Equal(current.resources.Workloads(), followed) {
			return // The look that changed has asked for shows the problem.
		}
		stop()
		names := current.resources.Workloads()
		life, cancel := context.WithCancel(ctx)
		followed = names
		stop = cancel
		watches.Go(func() { rollout.Follow(life, release.Namespace, names, changed) })
	})
	stop()
	return nil
}
