package runs

import (
	"context"
	"errors"
	"time"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"

	"google.golang.org/protobuf/proto"

	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/promotion"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/services/router/internal/actions"
	"github.com/fleetlane/fleetlane/services/router/internal/calls"
	"github.com/fleetlane/fleetlane/services/router/internal/releases"
	"github.com/fleetlane/fleetlane/services/router/internal/reviews"
	"github.com/fleetlane/fleetlane/services/router/internal/trials"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// recheckPause lets one pass over the waiting Rolls serve the many changes of a witness that comes and goes.
const recheckPause = time.Second

// isOutdated reports whether the trials now give another verdict than the evidence has, which may be nil.
func isOutdated(t txn.Txn, e *pb.Evidence) bool {
	if e == nil {
		return false
	}
	present := proto.CloneOf(e)
	trials.Fill(t, present)
	return present.Lack != e.Lack
}

// startOn keeps the evidence that an action starts on. The review of an override is stored with it, so nothing runs without one.
func startOn(t txn.Txn, a *stored.Action, e *pb.Evidence) {
	a.Action.Evidence = e
	if !promotion.Overridden(e) {
		return
	}
	review := reviews.OfAction(a.Action)
	if a.Action.Release != "" {
		review = reviews.OfRelease(releases.Get(t.Tx, a.Action.Release).GetRelease())
	}
	review.RequestedBy = e.OverriddenBy
	review.Reason = e.OverrideReason
	review.MissingEvidence = e.Lack
	reviews.Open(t, review)
}

// recheckEvidence has the waiting Rolls to a digest ask again, and closes the pull requests whose evidence is withdrawn.
func (s *Driver) recheckEvidence(ctx context.Context, digest string) error {
	defer retry.Sleep(ctx, recheckPause)
	var proposed []*stored.Action
	err := s.cfg.Decide(ctx, func(t txn.Txn) error {
		actions.RecheckEvidence(t, digest)
		proposed = nil
		for _, id := range actions.InState(t.Tx, action.Running) {
			a := actions.Get(t.Tx, id)
			if a.Action.AwaitingMerge && a.Action.Evidence != nil &&
				promotion.Content(a.Action.Evidence).Digest == digest {
				proposed = append(proposed, a)
			}
		}
		return nil
	})
	for _, a := range proposed {
		err = errors.Join(err, s.stopIfWithdrawn(ctx, a))
	}
	return err
}

func (s *Driver) stopIfWithdrawn(ctx context.Context, a *stored.Action) error {
	present, err := s.cfg.Witnesses.GetEvidence(ctx, &pb.GetEvidenceRequest{Id: a.Action.Id})
	if calls.Refused(err) {
		return nil
	}
	for _, e := range present.GetEvidence() {
		if e.Withdrawn && !promotion.Overridden(a.Action.Evidence) { // Only that has had a review.
			return actions.Amend(ctx, s.cfg.Env, a, func(t txn.Txn, a *stored.Action) {
				if a.Action.AwaitingMerge {
					actions.Stop(t, a, "", "its evidence is withdrawn: "+e.Lack)
				}
			})
		}
	}
	return err
}
