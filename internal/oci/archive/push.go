package archive

import (
	"context"
	"errors"
	"fmt"
	"io"

	"golang.org/x/sync/errgroup"

	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/oci/registry"
)

// Destination is a registry that takes an archive's artifacts.
type Destination struct {
	Access registry.Access
	// Repository returns the one that stands for a repository of the source.
	Repository func(source string) string
	// Narrowed is what earlier pushes have returned.
	Narrowed map[string]string
}

// CheckComplete fails unless the destination has each layer that was left out. It writes nothing.
func (a *Archive) CheckComplete(ctx context.Context, to Destination) error {
	for _, entry := range a.entries {
		repository := to.Repository(refOf(entry.Descriptor).Repository)
		for _, blob := range entry.allBlobs() {
			if a.blobs[blob.Digest.Hex] != nil {
				continue
			}
			found, err := to.Access.HasBlob(ctx, repository, blob.Digest)
			if err != nil {
				return fmt.Errorf("asking %s: %w", repository, err)
			}
			if !found {
				return fmt.Errorf("the bundle leaves out %s, and %s lacks it too; ask for a bundle without --thin",
					blob.Digest, repository)
			}
		}
	}
	return nil
}

// Push stores all of a verified archive. Doing so again sends only what is missing. Where the destination has got
// only one platform of an image, it returns that platform's digest by the image's.
func (a *Archive) Push(ctx context.Context, to Destination, progress io.Writer) (narrowed map[string]string, _ error) {
	narrowed = map[string]string{}
	for _, entry := range a.entries {
		ref := refOf(entry.Descriptor)
		ref.Repository = to.Repository(ref.Repository)
		if carried := entry.Digest.String(); carried != ref.Digest {
			_, err := to.Access.Digest(ctx, image.Ref{Repository: ref.Repository, Digest: ref.Digest})
			if err == nil &&
				to.Narrowed[ref.Digest] == "" { // An earlier archive has brought all platforms, and installs may run that.
				continue
			}
			if err != nil && !errors.Is(err, registry.ErrNotFound) {
				return nil, err
			}
			narrowed[ref.Digest] = carried
		}
		if err := a.pushEntry(ctx, to.Access, ref, entry, progress); err != nil {
			return nil, fmt.Errorf("pushing %s: %w", ref, err)
		}
	}
	return narrowed, nil
}

func (a *Archive) pushEntry(
	ctx context.Context,
	to registry.Access,
	ref image.Ref,
	entry *tree,
	progress io.Writer,
) error {
	group, pushing := errgroup.WithContext(ctx)
	group.SetLimit(parallelism)
	begun := map[string]bool{}
	for _, blob := range entry.allBlobs() {
		content := a.blobs[blob.Digest.Hex]
		if content == nil || begun[blob.Digest.Hex] {
			continue
		}
		begun[blob.Digest.Hex] = true
		open := func() io.Reader { return io.TeeReader(fromStart(content), progress) }
		group.Go(func() error { return to.PutBlob(pushing, ref.Repository, blob, open) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for _, m := range entry.flatten() {
		place := image.Ref{Repository: ref.Repository, Digest: m.Digest.String()}
		if m == entry {
			place.Tag = ref.Tag
		}
		if err := to.PutManifest(ctx, place, m.MediaType, m.content); err != nil {
			return err
		}
	}
	return nil
}
