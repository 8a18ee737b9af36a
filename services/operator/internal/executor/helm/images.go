package helm

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/helm/values"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/oci/registry"
	"github.com/fleetlane/fleetlane/internal/text"
)

// checkImages makes sure that the target runs the version that the plan names.
func (u *upgrader) checkImages(current, target rendering, p *pb.Plan) error {
	if u.Record.FollowsProduct() {
		return u.checkProduct(current, target, p)
	}
	if u.settings.ByChart() {
		if got := image.ChartTag(target.Chart.Version()); got != u.Image.Tag {
			return fmt.Errorf("the chart's version would be %s, not %s", got, u.Image.Tag)
		}
		if u.upgrade != nil {
			p.Notes = append(p.Notes, pinNotes(u.upgrade)...)
		}
		return nil
	}
	found := false
	byTagAlone := false
	for _, r := range slices.Concat(target.resources.Sorted(), target.hooks.Sorted()) {
		for _, ref := range slices.Concat(r.Images(), r.Unfollowed()) {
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
		p.Notes = append(p.Notes, byTagAloneNote)
	}
	return nil
}

const byTagAloneNote = "The chart names images by tag alone, so a pod runs what the tag holds when it is pulled."

// isOurs reports whether an image is in one of the record's repositories.
func (u *upgrader) isOurs(ref image.Ref) bool {
	return slices.ContainsFunc(u.Repositories(), ref.In)
}

// images returns those of the revision's pods, with its hooks'.
func (r rendering) images() (all []image.Ref) {
	for _, resource := range slices.Concat(r.resources.Sorted(), r.hooks.Sorted()) {
		all = append(all, resource.Images()...)
	}
	return all
}

// newImages returns those that the release does not run yet.
func newImages(current, target rendering) (added []image.Ref) {
	known := current.images()
	for _, ref := range target.images() {
		if !slices.Contains(known, ref) {
			known = append(known, ref)
			added = append(added, ref)
		}
	}
	return added
}

// checkNewImages makes sure that each is allowed, and is what it seems to be.
func (u *upgrader) checkNewImages(ctx context.Context, current, target rendering) error {
	running := current.images()
	for _, ref := range newImages(current, target) {
		if err := u.Limits.AllowImage(ref); err != nil {
			return err
		}
		if u.Work.Revision != 0 {
			continue // It has run before.
		}
		if strings.HasSuffix(ref.String(), "@") {
			return fmt.Errorf("the chart would run %.200q, which lacks its digest; "+
				`have pinDigest on, and name that value under executor.helm.set as "{digest}"`, ref)
		}
		if !ref.Valid() {
			return fmt.Errorf(
				"the chart would run %.200q, which is no image; a null in values also removes the chart's "+
					"default, so name such a value under executor.helm.unset instead",
				ref,
			)
		}
		keepsDigest := func(old image.Ref) bool { return old.Digest == ref.Digest && old.Tag != ref.Tag && old.Tag != "" }
		wanted, ours := ref.Find(u.Images())
		if ours && wanted.Digest == "" && ref.Digest != "" && slices.ContainsFunc(running, keepsDigest) {
			return fmt.Errorf(`the chart would run %s, whose digest is that of the old tag; have pinDigest on and `+
				`name that value under executor.helm.set as "{digest}", or name it under unset`, ref)
		}
		if !ours && u.notPushed(ctx, ref, running) {
			return retry.Transient(fmt.Errorf("not pushed yet: %s", ref))
		}
	}
	return nil
}

// notPushed reports whether the registry lacks an image, though it shows the one that runs. The
// nodes may have other credentials or a mirror, so an answer about the new image alone says nothing.
func (u *upgrader) notPushed(ctx context.Context, ref image.Ref, running []image.Ref) bool {
	old, replaces := ref.Find(running)
	if !replaces || !u.Record.PinDigest {
		return false
	}
	if _, err := u.Registry.Digest(ctx, ref); !errors.Is(err, registry.ErrNotFound) {
		return false
	}
	_, err := u.Registry.Digest(ctx, old)
	return err == nil
}

// pinNotes names each of the release's own values that holds an image back, when the version is the chart's.
func pinNotes(next *upgrade) (notes []string) {
	leaves := values.Leaves(next.Values)
	images := next.rendering.images()
	for _, path := range slices.Sorted(maps.Keys(leaves)) {
		value := fmt.Sprint(leaves[path])
		name := strings.ToLower(path)
		pins := func(ref image.Ref) bool {
			return value == ref.String() || value == ref.Tag && strings.HasSuffix(name, "tag") ||
				value == ref.Digest && strings.HasSuffix(name, "digest")
		}
		if i := slices.IndexFunc(images, pins); i >= 0 && value != "" {
			notes = append(
				notes,
				fmt.Sprintf("Warning: the release's own value %s keeps %s, whatever the chart's version; "+
					"executor.helm.unset takes it out.", text.Line(path), images[i]),
			)
		}
	}
	return notes
}
