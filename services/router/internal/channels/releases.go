package channels

import (
	"context"
	"fmt"
	"slices"
	"time"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/approval"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/change/version"
	config "github.com/fleetlane/fleetlane/internal/config/channels"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/services/router/internal/actions"
	"github.com/fleetlane/fleetlane/services/router/internal/calls"
	"github.com/fleetlane/fleetlane/services/router/internal/installs"
	"github.com/fleetlane/fleetlane/services/router/internal/releases"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
	"github.com/fleetlane/fleetlane/services/router/internal/waves"
)

// reofferAfter is how long after a release that could not be planned its tag is offered again.
const reofferAfter = 10 * time.Minute

func followsPins(r *pb.Release) bool { return release.TriggerOf(r) == release.MovedPins }

// dueAgain reports whether a channel's release, which may be nil, could not be planned long enough ago to try again.
func dueAgain(t txn.Txn, r *pb.Release) bool {
	return r.GetState() == release.Refused && t.Now.Sub(r.EndTime.AsTime()) >= reofferAfter
}

// onItsWay reports whether an install has an open Roll to the tag that a release cannot take in.
func onItsWay(t txn.Txn, record *fleet.Record, tag string) bool {
	return slices.ContainsFunc(actions.OpenOf(t.Tx, record.ID), func(a *pb.Action) bool {
		mayBeTakenIn := a.Release == "" && action.Routed(a) && a.State == action.Awaiting
		return version.Tagged(a).SameName(version.Named(tag)) && !a.DryRun && !mayBeTakenIn
	})
}

// knowledge is what a round has learnt from other services.
type knowledge struct {
	blocks installs.Blocks
	stops  releases.Stops
}

// divide puts all of a channel's records in its waves, so that a share is the same each time.
func (s *Watch) divide(t txn.Txn, c config.Channel, known knowledge) waves.Division {
	return waves.Divide(c.NewWaves(), installs.PresentIn(t, c), s.cfg.Inventory.Lookup(t.Tx, known.blocks))
}

// openForChannel opens a release over the records, in place of the releases that it outdates. mark is stored with it, or alone if no wave takes any.
func (s *Watch) openForChannel(
	ctx context.Context,
	c config.Channel,
	draft *stored.Release,
	records []*fleet.Record,
	known knowledge,
	mark func(txn.Txn),
) error {
	r := draft.Release
	r.Id = action.NewID()
	r.Channel = c.Name
	r.Image = c.Image
	isHeld := func(record *fleet.Record) bool { return record.Hold != "" }
	if err := s.supersede(ctx, c, r, slices.DeleteFunc(slices.Clone(records), isHeld)); err != nil {
		return err
	}
	err := s.cfg.Ledger.View(ctx, func(tx *ledger.Tx) error { return s.fillWaves(s.cfg.In(tx), c, r, records, known) })
	if err != nil || len(r.Waves) == 0 && !followsPins(r) {
		return err
	}
	store := func(t txn.Txn) error {
		mark(t)
		return nil
	}
	if len(r.Waves) == 0 {
		return s.cfg.Decide(ctx, store)
	}
	if err := s.cfg.Releases.Open(ctx, draft, store); err != nil {
		return fmt.Errorf("opening a release of %s: %s", r.ImageTag, calls.Message(err))
	}
	return nil
}

// fillWaves keeps, of each wave, the records that are due.
func (s *Watch) fillWaves(t txn.Txn, c config.Channel, r *pb.Release, records []*fleet.Record, known knowledge) error {
	due := map[string]bool{}
	for _, record := range records {
		due[record.ID] = !onItsWay(t, record, r.ImageTag)
	}
	all := c.NewWaves()
	division := s.divide(t, c, known)
	for i, wave := range all {
		for _, record := range division.Waves[i] {
			if !due[record.ID] {
				continue
			}
			path := known.stops.Path(t, record, r.ImageTag)
			if len(path) > 1 && onItsWay(t, record, path[0]) {
				continue
			}
			if err := releases.Enrol(t, r, wave, record, path); err != nil {
				return err
			}
		}
	}
	r.Waves = releases.WithoutEmpty(all)
	r.Unseen = division.Unseen
	return nil
}

// supersede ends the channel's releases that nobody has voted for, and that share a member with the one that is being opened:
// those of an older tag and, where pins have moved, those of the same. Their other members are offered the tag again.
func (s *Watch) supersede(ctx context.Context, c config.Channel, next *pb.Release, records []*fleet.Record) error {
	outdated := map[string]*pb.Release{}
	err := s.cfg.Ledger.View(ctx, func(tx *ledger.Tx) error {
		for _, record := range records {
			for _, a := range actions.BriefsOf(tx, record.ID) {
				older := record.Order().Newer(version.Tagged(next), version.Tagged(a)) ||
					followsPins(next) && version.Tagged(a).SameName(version.Tagged(next))
				if id := actions.Get(tx, a.Id).Action.Release; older && id != "" && outdated[id] == nil {
					outdated[id] = releases.Get(tx, id).GetRelease()
				}
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, r := range outdated {
		// Its members may only be going to a stop, on their way to a newer tag.
		isNewer := len(records) > 0 && records[0].Order().Newer(version.Tagged(r), version.Tagged(next))
		if isNewer && slices.ContainsFunc(records, (*fleet.Record).FollowsProduct) {
			continue
		}
		if r.GetChannel() != c.Name || r.Wave > 0 || followsPins(r) && !followsPins(next) {
			continue
		}
		why := fmt.Sprintf("superseded by release %s, of %s", next.Id, next.ImageTag)
		if err := s.cancelUnvoted(ctx, r, why); err != nil {
			return err
		}
	}
	return nil
}

// cancelUnvoted ends a channel's release, unless the approver knows of a vote for it.
func (s *Watch) cancelUnvoted(ctx context.Context, r *pb.Release, why string) error {
	call, cancel := context.WithTimeout(ctx, calls.Timeout)
	defer cancel()
	request := &pb.CloseApprovalRequest{Id: r.Id, Ending: action.Superseded, Message: why, OnlyUnvoted: true}
	closed, err := s.cfg.Approver.CloseApproval(call, request)
	if err != nil {
		return err
	}
	if len(closed.Approval.GetVotes()) > 0 || closed.Approval.GetState() == approval.Approved {
		return nil
	}
	return s.cfg.Decide(ctx, func(t txn.Txn) error {
		if current := releases.Get(t.Tx, r.Id); release.Open(current.Release.State) {
			releases.Move(t, current, release.Cancelled, "", why)
		}
		forgetOffer(t, r)
		return nil
	})
}
