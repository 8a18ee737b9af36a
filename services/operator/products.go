package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/product"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/oci/products"
	"github.com/fleetlane/fleetlane/internal/oci/registry"
	"github.com/fleetlane/fleetlane/internal/oci/tags"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/services/operator/internal/executor"
)

// productRolls holds, by install, the last Roll to a product version that began to change it.
const productRolls ledger.Table[*stored.ProductRoll] = "product-rolls"

// catalogAge is how old a catalog may be for a look that finds a version in it.
const catalogAge = 10 * time.Minute

// noteProductRoll keeps a run that has ended, if it may have changed its install.
func noteProductRoll(tx *ledger.Tx, run *stored.Run, last *pb.RunEvent) {
	change := run.Plan.GetProduct()
	if change == nil || run.StartedStep == 0 || last.Result == action.Refused || last.RolledBack {
		return
	}
	id := run.Work.Deployment
	earlier := productRolls.Get(tx, id)
	lastKnown := earlier.GetFromTag()
	if earlier.GetDone() {
		lastKnown = earlier.To.Tag
	}
	productRolls.Put(tx, id, &stored.ProductRoll{
		FromTag: cmp.Or(change.FromTag, lastKnown),
		To:      change.To,
		Done:    last.Result == action.Done,
	})
}

// lastProductRoll returns nil if there was none. A rehearsal has no ledger.
func (s *Service) lastProductRoll(ctx context.Context, id string) (*stored.ProductRoll, error) {
	if s.cfg.Ledger == nil {
		return nil, nil //nolint:nilnil // As for a missing row.
	}
	return productRolls.Read(ctx, s.cfg.Ledger, id)
}

// withCatalog returns a job that can tell the versions of its product, as the registry had them at some moment since
// the given one. With an error, it can tell those that were read before.
func (s *Service) withCatalog(ctx context.Context, job executor.Job, since time.Time) (executor.Job, error) {
	last, err := s.lastProductRoll(ctx, job.Record.ID)
	if err != nil {
		return job, err
	}
	catalog, err := s.catalogs.Since(ctx, job.Record.Product, since)
	if s.cfg.Mirror != nil {
		catalog = catalog.Map(s.relocate)
		if errors.Is(err, registry.ErrNotFound) { // No bundle has been pushed yet.
			err = nil
		}
	}
	// What was rolled stays known when the registry drops it, as it may a bad version.
	if rolled := product.Of(last.GetTo()); rolled.Known() && !catalog.Versions[rolled.Tag].Known() {
		catalog = catalog.With(rolled)
	}
	likely := []string{last.GetFromTag(), last.GetTo().GetTag()}
	if last.GetDone() {
		slices.Reverse(likely)
	}
	job.Product.Catalog = catalog
	job.Product.Likely = likely
	return job, err
}

// observeProduct asks the registry again only if what runs is no version that it knows.
func (s *Service) observeProduct(ctx context.Context, job executor.Job) (seen *pb.ObserveResponse, err error) {
	began := time.Now()
	for _, since := range []time.Time{began.Add(-catalogAge), began} {
		var unread error
		job, unread = s.withCatalog(ctx, job, since)
		seen, err = s.executorFor(job).(executor.Observer).Observe(ctx)
		if err != nil || seen.Mismatch == nil {
			return seen, err
		}
		if unread != nil {
			return nil, unread // It may run a version that could not be read.
		}
	}
	return seen, nil
}

// resolveProduct returns a Roll's job with the version that it goes to, all of whose artifacts are allowed and exist.
func (s *Service) resolveProduct(ctx context.Context, job executor.Job) (executor.Job, error) {
	to := job.Product.Catalog.Versions[job.Image.Tag]
	if to.Digest != job.Image.Digest {
		var err error
		if to, err = products.Fetch(ctx, s.registry, job.Image); err != nil {
			return job, err
		}
		to = s.relocate(to)
	}
	job.Product.To = to
	job, err := s.withLimits(ctx, job)
	if err != nil {
		return job, err
	}
	return job, s.resolveAll(ctx, to.Artifacts(), false)
}

// planProduct returns what a Roll does to the install's version, and sentences for its approver.
func (s *Service) planProduct(ctx context.Context, job executor.Job) (*pb.ProductChange, []string, error) {
	if kind.TraitsOf(job.Work).Creates {
		return changeFrom(product.Position{}, job)
	}
	position, err := s.position(ctx, job)
	if err != nil {
		return nil, nil, err
	}
	return changeFrom(position, job)
}

func changeFrom(position product.Position, job executor.Job) (*pb.ProductChange, []string, error) {
	to := job.Product.To
	if kind.TraitsOf(job.Work).Creates {
		return product.First(to), nil, nil
	}
	change, err := job.Product.Catalog.With(to).Change(job.Record.Versioning, position, to)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", job.Record.ID, err)
	}
	notes := product.Describe(position.Runs, to)
	if doubt := position.Doubt(); doubt != "" {
		notes = append(notes, "Warning: its version is not known, since "+doubt+".")
	}
	for _, tag := range change.Irreversible {
		notes = append(
			notes,
			fmt.Sprintf("Warning: %s is irreversible, so nothing takes this Roll back by itself.", tag),
		)
	}
	for _, tag := range change.GoesBackAcross {
		notes = append(notes, fmt.Sprintf("Warning: this goes back across %s, which is irreversible. "+
			"The older version may not work on its data.", tag))
	}
	return change, notes, nil
}

// position goes by what the install is seen to run. Only where nothing can be seen does the last Roll stand in.
func (s *Service) position(ctx context.Context, job executor.Job) (p product.Position, err error) {
	last, err := s.lastProductRoll(ctx, job.Record.ID)
	if err != nil {
		return p, err
	}
	p.Last = product.Roll{From: last.GetFromTag(), To: last.GetTo().GetTag(), Done: last.GetDone()}
	var running *pb.Version
	switch e := s.executorFor(job).(type) {
	case executor.Observer:
		seen, err := e.Observe(ctx)
		if err != nil {
			return p, err
		}
		running = seen.Running
		p.Ready = seen.Readiness.GetReady()
		p.Mismatch = seen.Mismatch
	case executor.Reader:
		if running, err = e.Read(ctx); err != nil {
			return p, err
		}
		p.Ready = true
	default:
		running = &pb.Version{Tag: job.Product.Likely[0]}
		p.Ready = true
	}
	p.Runs = job.Product.Catalog.Versions[running.GetTag()]
	return p, nil
}

// listVersions returns a product's, as the registry has them now, with their required stops.
func (s *Service) listVersions(
	ctx context.Context,
	request *pb.ListTagsRequest,
	versioning tags.Scheme,
) (*pb.ListTagsResponse, error) {
	l, err := s.readLimits(ctx)
	if err == nil {
		err = l.AllowImage(image.Ref{Repository: request.Repository})
	}
	if err != nil {
		return nil, asStatus(err)
	}
	since := time.Now()
	if request.WithVersions { // A page that follows changes asks often, and decides nothing.
		since = since.Add(-10 * time.Second)
	}
	catalog, err := s.catalogs.Since(ctx, request.Repository, since)
	if err != nil {
		return nil, asStatus(err)
	}
	response := &pb.ListTagsResponse{
		Tags:        slices.Sorted(maps.Keys(catalog.Versions)),
		UpgradeFrom: catalog.Requirements(),
	}
	if request.WithVersions {
		response.Versions = newestOf(catalog, versioning)
	}
	return response, nil
}

// newestOf returns as much of a catalog as fits one message.
func newestOf(catalog product.Catalog, versioning tags.Scheme) (newest []*pb.ProductVersion) {
	const maxVersions, maxNotes = 200, 4 << 10
	for _, v := range slices.Backward(catalog.Candidates(versioning)) {
		if len(newest) == maxVersions {
			break
		}
		brief := v.Proto()
		brief.Set = nil
		brief.Notes = text.Clip(brief.Notes, maxNotes)
		newest = append(newest, brief)
	}
	return newest
}
