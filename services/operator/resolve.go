package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/oci/registry"
	"github.com/fleetlane/fleetlane/services/operator/internal/executor"
)

// resolveJob returns a job with all that its plan needs from the owner's limits and the registry.
func (s *Service) resolveJob(ctx context.Context, job executor.Job) (executor.Job, error) {
	began := time.Now()
	job, err := s.withLimits(ctx, job)
	if err == nil {
		job, err = s.resolveImage(ctx, job)
	}
	runsJob := kind.Of(job.Work) == kind.Job || kind.Of(job.Work) == kind.Retire && job.Record.Retire != nil
	if err != nil || !job.Record.FollowsProduct() || !runsJob && !kind.TraitsOf(job.Work).MovesVersion {
		return job, err
	}
	job, err = s.withCatalog(ctx, job, began)
	if err != nil || !kind.TraitsOf(job.Work).MovesVersion {
		return job, err
	}
	return s.resolveProduct(ctx, job)
}

// resolveImage returns a Roll's job with the digests that its tag has now, if the record pins digests.
func (s *Service) resolveImage(ctx context.Context, job executor.Job) (_ executor.Job, err error) {
	untagged := func(ref image.Ref) bool { return ref.Tag+ref.Digest == "" }
	switch traits := kind.TraitsOf(job.Work); {
	case !traits.ByOperator:
		err = fmt.Errorf("an operator runs Roll and Restart, not %s", job.Work.Kind)
	case !traits.MovesVersion:
	case job.Record.Image == "":
		err = fmt.Errorf("the record of %s has no image; name the repository", job.Record.ID)
	case job.Record.FollowsProduct() && job.Image.Tag == "":
		err = errors.New("a product version needs its tag; name one beside the digest")
	case slices.ContainsFunc(job.Further, untagged):
		err = errors.New("the record's further images need a tag; name one beside the digest")
	case job.Record.PinDigest:
		images := job.Images()
		err = s.resolveAll(ctx, images, !version.Asked(job.Work).Exact())
		job.Image = images[0]
		job.Further = images[1:]
	}
	return job, err
}

// resolveAll fills in the digests. If only some of a new version's images exist, the rest
// may still be being pushed, and the error is transient.
func (s *Service) resolveAll(ctx context.Context, images []image.Ref, mayCome bool) error {
	var missing []string
	var notFound error
	for i, ref := range images {
		digest, err := s.resolve(ctx, ref)
		if errors.Is(err, registry.ErrNotFound) {
			missing = append(missing, ref.String())
			notFound = cmp.Or(notFound, err)
		} else if err != nil {
			return err
		}
		images[i].Digest = digest
	}
	if mayCome && len(missing) > 0 && len(missing) < len(images) {
		return retry.Transient(fmt.Errorf("not pushed yet: %s", strings.Join(missing, ", ")))
	}
	return notFound
}

// resolve asks the registry for a digest. A wave's members all ask at once, and share the call that is under way.
func (s *Service) resolve(ctx context.Context, ref image.Ref) (string, error) {
	select {
	case result := <-s.resolving.DoChan(ref.String(), func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), planTimeout)
		defer cancel()
		return s.registry.Digest(ctx, ref)
	}):
		return result.Val.(string), result.Err
	case <-ctx.Done():
		return "", fmt.Errorf("resolving %s: %w", ref, context.Cause(ctx))
	}
}
