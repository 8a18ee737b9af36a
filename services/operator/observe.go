package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/oci/registry"
	"github.com/fleetlane/fleetlane/internal/oci/tags"
	"github.com/fleetlane/fleetlane/services/operator/internal/executor"
)

// Observe implements [pb.OperatorServiceServer].
func (s *Service) Observe(ctx context.Context, request *pb.ObserveRequest) (*pb.ObserveResponse, error) {
	job, err := s.newJob(request.Deployment, nil)
	if err != nil {
		return nil, status.Error(codes.FailedPrecondition, err.Error())
	}
	l, err := s.readLimits(ctx)
	if err != nil && (request.Probe || job.Record.ReadsSecrets()) {
		return nil, asStatus(err) // The limits say which URLs may be called, and which Secrets read.
	}
	limitsKnown := err == nil
	job.Limits = l
	if forbidden := cmp.Or(err, l.AllowImage(job.Image)); forbidden != nil {
		if job.Record.FollowsProduct() {
			return nil, asStatus(forbidden) // Only the registry tells its versions.
		}
		// No registry is asked.
		request = &pb.ObserveRequest{Deployment: request.Deployment, Probe: request.Probe, LastWords: request.LastWords}
	}
	job.MayRecall = request.MayRecall
	job.WantsLastWords = request.LastWords
	job.ShowsLogs = request.LastWords && s.showsLogs()
	job.Probing = request.Probe
	response, err := s.look(ctx, job)
	if err != nil {
		return nil, asStatus(err)
	}
	if request.Probe {
		response.Probe = cmp.Or(response.Probe, &pb.Probe{})
		s.probe(ctx, job.Record, l, response.Probe)
	}
	if response.Running == nil && !job.Record.Executor.Abilities().Observe {
		response.Running, err = s.unobserved(ctx, job, limitsKnown && !request.Probe)
		if err != nil {
			return nil, err
		}
	}
	if tag := response.Running.GetTag(); request.CheckRegistry && job.Record.PinDigest && tag != "" {
		_, err := s.registry.Digest(ctx, image.Ref{Repository: job.Record.Image, Tag: tag})
		response.Withdrawn = errors.Is(err, registry.ErrNotFound)
	}
	response.Digests = map[string]string{}
	for _, tag := range request.ResolveTags[:min(len(request.ResolveTags), maxResolved)] {
		if !job.Record.PinDigest || !tags.Valid(tag) {
			continue
		}
		if digest, err := s.resolve(ctx, image.Ref{Repository: job.Record.Image, Tag: tag}); err == nil {
			response.Digests[tag] = digest
		}
	}
	return response, nil
}

// look returns what the job's executor sees, which is nothing if it cannot.
func (s *Service) look(ctx context.Context, job executor.Job) (*pb.ObserveResponse, error) {
	observer, sees := s.executorFor(job).(executor.Observer)
	switch {
	case !sees:
		return &pb.ObserveResponse{}, nil
	case job.Record.FollowsProduct():
		return s.observeProduct(ctx, job)
	}
	return observer.Observe(ctx)
}

// unobserved returns what an install that cannot be seen is meant to run: its last finished Roll,
// unless the executor finds that somebody has written down another version since.
func (s *Service) unobserved(ctx context.Context, job executor.Job, mayRead bool) (*pb.Version, error) {
	last, err := rolled.Read(ctx, s.cfg.Ledger, job.Record.ID)
	if job.Record.FollowsProduct() && mayRead {
		job, _ = s.withCatalog(ctx, job, time.Now().Add(-catalogAge)) // Without it, the last Roll stands.
	}
	reader, canRead := s.executorFor(job).(executor.Reader)
	if err != nil || !canRead || !mayRead {
		return last, err
	}
	written, unread := reader.Read(ctx)
	if v := version.Of(written); unread != nil || v.Tag == "" || v.SameName(version.Of(last)) {
		return last, nil // Planning says why it cannot be read.
	}
	return written, nil
}

// maxResolved bounds the tags that one observation resolves.
const maxResolved = 16

// ListTags implements [pb.OperatorServiceServer]. A remote operator lists only its records' products.
func (s *Service) ListTags(ctx context.Context, request *pb.ListTagsRequest) (*pb.ListTagsResponse, error) {
	var named, isProduct bool
	var versioning tags.Scheme
	for _, r := range s.cfg.Fleet.Get().Records {
		if r.Image != "" && (image.Ref{Repository: request.Repository}).In(r.Image) {
			named = true
			versioning = r.Versioning
			isProduct = isProduct || r.FollowsProduct()
		}
	}
	if !named || s.cfg.Remote != nil && !isProduct {
		return nil, status.Errorf(codes.FailedPrecondition, "no record has the image %.200s", request.Repository)
	}
	if isProduct {
		return s.listVersions(ctx, request, versioning)
	}
	listed, err := s.registry.Tags(ctx, request.Repository)
	if err != nil {
		return nil, asStatus(fmt.Errorf("listing %s: %w", request.Repository, err))
	}
	return &pb.ListTagsResponse{Tags: slices.DeleteFunc(listed, func(tag string) bool { return !tags.Valid(tag) })}, nil
}
