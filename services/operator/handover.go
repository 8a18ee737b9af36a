package operator

import (
	"context"
	"fmt"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/change/product"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/services/operator/internal/executor"
)

// planHandover plans for an install that only files reach. It can read the registry, and nothing of the install.
func (s *Service) planHandover(ctx context.Context, work *pb.Work, site *pb.Site) (*pb.Plan, error) {
	ctx, cancel := context.WithTimeout(ctx, planTimeout)
	defer cancel()
	record := s.cfg.Fleet.Get().Get(work.Deployment)
	switch {
	case record == nil:
		return nil, retry.Transient(fmt.Errorf("%s has no record of %q", s.cfg.Name, work.Deployment))
	case !record.FollowsProduct():
		return nil, fmt.Errorf("a bundle carries a product version, so the record of %s needs product", record.ID)
	case kind.Of(work) == kind.Job:
		return nil, fmt.Errorf("only files reach %s, and a bundle carries no job", record.ID)
	}
	if err := record.CheckKind(kind.Of(work)); err != nil {
		return nil, err
	}
	traits := kind.TraitsOf(work)
	step := &pb.Step{
		Kind:        &pb.Step_HandOver{HandOver: &pb.HandOver{DeleteData: work.DeleteData}},
		Destructive: traits.Removes,
	}
	p := &pb.Plan{
		Kind:           work.Kind,
		Deployment:     record.ID,
		Executor:       record.Executor.Name(),
		DigestChosen:   work.ImageDigest != "",
		Operator:       site.Operator,
		SettingsDigest: "sha256:" + record.RunHash(),
		Steps:          []*pb.Step{step},
		Notes: []string{"Its site has no network, so nothing of it was seen for this plan. You approve the version, " +
			"the record, and where its last receipt says that it starts. The person there sees the real difference."},
	}
	if traits.MovesVersion {
		wanted := image.Ref{Repository: record.Image, Tag: work.ImageTag, Digest: work.ImageDigest}
		if err := s.addVersion(ctx, executor.Job{Work: work, Record: record, Image: wanted}, site, p); err != nil {
			return nil, err
		}
		migratesForGood := record.Migration != nil && record.Migration.Irreversible && !traits.Creates
		step.Destructive = migratesForGood || len(p.Product.GoesBackAcross) > 0
	}
	return p, plan.Render(p)
}

// addVersion puts in a plan the version that is handed over, and what lies between that and the site's.
func (s *Service) addVersion(ctx context.Context, job executor.Job, site *pb.Site, p *pb.Plan) error {
	job, err := s.resolveJob(ctx, job)
	if err != nil {
		return err
	}
	evidence, err := s.verifyImages(ctx, job)
	if err != nil {
		return err
	}
	position := product.Position{
		Runs:     job.Product.Catalog.Versions[site.Running.GetTag()],
		Mismatch: site.Mismatch,
		Ready:    site.Ready,
		Last:     product.Roll{From: site.FailedFrom, To: site.FailedTo},
	}
	if position.Runs.Digest != site.Running.GetDigest() { // The site keeps what this registry has dropped.
		position.Runs = product.Version{Tag: site.Running.GetTag(), Digest: site.Running.GetDigest()}
	}
	change, notes, err := changeFrom(position, job)
	p.Image = job.Image.String()
	p.Product = change
	p.Notes = append(append(p.Notes, notes...), evidence...)
	return err
}
