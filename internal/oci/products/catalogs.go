package products

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/change/product"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/oci/registry"
	"github.com/fleetlane/fleetlane/internal/oci/tags"
)

const (
	maxVersions   = 5000
	parallelReads = 8
	// trustFor is how long a tag is taken to hold what it did. `version push` never replaces one, but other tools can.
	trustFor    = time.Hour
	readTimeout = 2 * time.Minute
)

// Catalogs reads products' versions, and remembers them. After the first reading, one costs a listing and the new tags.
type Catalogs struct {
	Access registry.Access
	// shelves holds a *shelf for each repository.
	shelves sync.Map
}

// shelf is what has been read of one repository.
type shelf struct {
	// turn is held during a reading, and guards the rest.
	turn    chan struct{}
	entries map[string]entry
	catalog product.Catalog
	// listed is when the last good reading began, and tried when the last did, which ended with the problem.
	listed, tried time.Time
	problem       error
}

// entry is what one tag holds. It has neither a version nor a problem if that is something else.
type entry struct {
	version product.Version
	problem string
	digest  string
	read    time.Time
}

// Since returns a product's catalog as it was at some moment since the given one. Callers who ask at once share
// one reading. With an error it returns the last catalog that was read, if any.
func (c *Catalogs) Since(ctx context.Context, repository string, since time.Time) (product.Catalog, error) {
	found, _ := c.shelves.LoadOrStore(repository, &shelf{turn: make(chan struct{}, 1), entries: map[string]entry{}})
	s := found.(*shelf)
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return product.Catalog{}, retry.Transient(context.Cause(ctx))
	}
	if s.listed.After(since) {
		return s.catalog, nil
	}
	if s.problem != nil && time.Since(s.tried) < time.Second {
		return s.catalog, s.problem
	}

	// Others wait for this reading too, so it outlasts its caller.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), readTimeout)
	defer cancel()
	began := time.Now()
	s.problem = nil
	if err := s.read(ctx, c.Access, repository); err != nil {
		s.problem = fmt.Errorf("listing the versions of %s: %w", repository, err)
		s.tried = time.Now()
		return s.catalog, s.problem
	}
	s.listed = began
	return s.catalog, nil
}

// read keeps the entries that it got before a failure, so that a registry's rate limit only delays it.
func (s *shelf) read(ctx context.Context, access registry.Access, repository string) error {
	listed, err := access.Tags(ctx, repository)
	if err != nil {
		return err
	}
	isSignature := func(tag string) bool { return strings.HasPrefix(tag, "sha256-") }
	listed = slices.DeleteFunc(listed, func(tag string) bool { return isSignature(tag) || !tags.Valid(tag) })
	if len(listed) > maxVersions {
		return fmt.Errorf("it has %d tags, and a product may have %d; delete old versions", len(listed), maxVersions)
	}

	entries := make([]entry, len(listed))
	var reads errgroup.Group
	reads.SetLimit(parallelReads)
	for i, tag := range listed {
		entries[i] = s.entries[tag]
		if time.Since(entries[i].read) > trustFor {
			reads.Go(
				func() error { return entries[i].refresh(ctx, access, image.Ref{Repository: repository, Tag: tag}) },
			)
		}
	}
	err = reads.Wait()

	s.entries = map[string]entry{}
	catalog := product.Catalog{Versions: map[string]product.Version{}, Unreadable: map[string]string{}}
	for i, e := range entries {
		s.entries[listed[i]] = e
		if e.version.Known() {
			catalog.Versions[listed[i]] = e.version
		} else if e.problem != "" {
			catalog.Unreadable[listed[i]] = e.problem
		}
	}
	if err == nil {
		s.catalog = catalog
	}
	return err
}

func (e *entry) refresh(ctx context.Context, access registry.Access, ref image.Ref) error {
	digest, err := access.Digest(ctx, ref)
	if errors.Is(err, registry.ErrNotFound) { // A listing may lag.
		*e = entry{}
		return nil
	}
	if err != nil {
		return err
	}
	if digest != e.digest {
		ref.Digest = digest
		v, err := Fetch(ctx, access, ref)
		malformed, isMalformed := errors.AsType[MalformedError](err)
		switch {
		case isMalformed:
			*e = entry{problem: malformed.Error()}
		case err == nil, errors.Is(err, ErrNoVersion):
			*e = entry{version: v}
		default:
			return err
		}
	}
	e.digest = digest
	e.read = time.Now()
	return nil
}
