package operator

import (
	"context"
	"crypto/ed25519"
	"errors"
	"strings"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/change/grant"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/change/vote"
	"github.com/fleetlane/fleetlane/wire"
)

// checkGrant says why a grant does not let the work start. It returns the names of those who have signed.
func (s *Service) checkGrant(ctx context.Context, work *pb.Work, g *pb.Grant) (signers string, err error) {
	if s.cfg.Remote != nil {
		err = s.checkRemoteGrant(work, g)
	} else {
		err = s.cfg.GrantKeys.Verify(g, work, s.cfg.Clock())
	}
	if err != nil {
		return "", err
	}
	if version.Asked(work).Exact() && len(g.Approvers) == 0 {
		return "", errors.New("only a person's approval covers a digest of the requester's choosing")
	}
	if kind.TraitsOf(work).ChangesLife() && len(g.Approvers) == 0 {
		return "", errors.New("only a person's approval covers an Install or a Retire")
	}
	l, err := s.readLimits(ctx)
	if err != nil || l.Signers == nil {
		return "", err
	}
	// The run is what refuses a replay: an action's id starts only once.
	names, err := l.Signers.Check(
		vote.Plan{Action: work.ActionId, Deployment: work.Deployment, Digest: g.PlanDigest},
		g.Votes,
		s.cfg.Clock(),
	)
	return strings.Join(names, ","), err
}

func (s *Service) checkRemoteGrant(work *pb.Work, g *pb.Grant) error {
	key := s.cfg.Remote.GrantKey()
	if g.GetKeyId() != wire.GrantKeyID(key) {
		return retry.Transient(errors.New("the grant is signed with a key that has not reached this operator"))
	}
	if err := grant.Verify(g, []ed25519.PublicKey{key}, work, s.cfg.Clock()); err != nil {
		return err
	}
	if err := grant.CheckRecord(g, key); err != nil {
		return err
	}
	return s.awaitRecord(work.Deployment, g.RecordHash)
}
