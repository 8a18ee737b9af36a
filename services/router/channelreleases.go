package router

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/approval"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/config/channels"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/oci/tags"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/services/router/internal/routing"
	"github.com/fleetlane/fleetlane/services/router/internal/waves"
)

const (
	// offeredTags holds, by repository and tag, the release that a channel opened. It outlives that release.
	offeredTags ledger.Index = "offered-tags"
	// followedPins holds, by channel and deployment, a mark and the pin that the channel last saw,
	// and after a space the id of any release that it opened for that.
	followedPins ledger.Index = "followed-pins"
)

const pinMark = "="

// reofferAfter is how long after a release that could not be planned its tag is offered again.
const reofferAfter = 10 * time.Minute

func followsPins(r *pb.Release) bool { return release.TriggerOf(r) == release.MovedPins }

func recordsOf(c channels.Channel, records *fleet.Fleet) []*fleet.Record {
	return slices.DeleteFunc(slices.Clone(records.Records), func(r *fleet.Record) bool {
		return !image.Ref{Repository: c.Image}.In(r.Image) || r.Executor.Name() == ""
	})
}

// releaseNewTags opens a release for each tag that is some records' next, and has not been offered.
func (s *Service) releaseNewTags(ctx context.Context, c channels.Channel, listed []string) error {
	blocks := s.readBlocks(ctx)
	due := map[string][]*fleet.Record{}
	var unseen int
	err := s.cfg.Ledger.View(ctx, func(tx *ledger.Tx) error {
		t := s.newTxn(tx)
		type question struct {
			policy    tags.Policy
			installed string
		}
		answers := map[question]string{} // Most of a fleet asks the same.
		for _, record := range recordsOf(c, t.records) {
			state := deployments.Get(tx, record.ID)
			if record.Executor.Abilities().Observe && state.GetLookTime() == nil && state.GetLookProblem() == "" {
				unseen++
			}
			q := question{record.Policy(), routing.Installed(record, state)}
			if _, asked := answers[q]; !asked {
				answers[q] = routing.Next(record, q.installed, listed)
			}
			if tag := answers[q]; tag != "" && !t.offered(c, tag) && !blocks.cover(record, version.Named(tag)) &&
				t.wants(record, tag) {
				due[tag] = append(due[tag], record)
			}
		}
		return nil
	})
	if err == nil && unseen > 0 && len(due) > 0 {
		// What they run decides whether they are members.
		time.AfterFunc(roundPause, func() { s.wake(checkChannel, c.Name) })
		return nil
	}
	for _, tag := range slices.Sorted(maps.Keys(due)) {
		r := &pb.Release{ImageTag: tag, Reason: "the registry has the new tag " + tag}
		err = errors.Join(err, s.openForChannel(ctx, c, r, due[tag], func(t txn) {
			offeredTags.Put(t.tx, ledger.Key(c.Image, tag), r.Id)
		}))
	}
	return err
}

func (t txn) offered(c channels.Channel, tag string) bool {
	id := offeredTags.Get(t.tx, ledger.Key(c.Image, tag))
	return id != "" && !t.dueAgain(id)
}

// dueAgain reports whether a channel's release could not be planned, long enough ago to try again.
func (t txn) dueAgain(id string) bool {
	if id == "" {
		return false
	}
	r := releases.Get(t.tx, id).GetRelease()
	return r.GetState() == release.Refused && t.now.Sub(r.EndTime.AsTime()) >= reofferAfter
}

// wants reports whether a deployment has not had the tag already, nor been refused it, and is not on its way there.
func (t txn) wants(record *fleet.Record, tag string) bool {
	state := deployments.Get(t.tx, record.ID)
	if wasUndone(state, version.Named(tag)) || lastRoll(t.tx, record.ID, tag) != nil {
		return false
	}
	return !t.onItsWay(record, tag)
}

// onItsWay reports whether a deployment has an open Roll to the tag that a release cannot take in.
func (t txn) onItsWay(record *fleet.Record, tag string) bool {
	return slices.ContainsFunc(openOf(t.tx, record.ID), func(a *pb.Action) bool {
		mayBeTakenIn := a.Release == "" && action.Routed(a) && a.State == action.Awaiting
		return version.Tagged(a).SameName(version.Named(tag)) && !a.DryRun && !mayBeTakenIn
	})
}

// followPins opens a release for the records whose pins have moved. A pin that it sees for the first time has not.
func (s *Service) followPins(ctx context.Context, c channels.Channel) error {
	moved := map[string][]*fleet.Record{}
	blocks := s.readBlocks(ctx)
	see := func(t txn, record *fleet.Record, opened string) {
		followedPins.Put(t.tx, ledger.Key(c.Name, record.ID), pinMark+record.PinnedImageTag+" "+opened)
	}
	err := s.decide(ctx, func(t txn) error {
		clear(moved)
		if !c.FollowPins {
			followedPins.Clear(t.tx, ledger.Under(c.Name))
			return nil
		}
		for _, record := range recordsOf(c, t.records) {
			pin := record.PinnedImageTag
			last, opened, _ := strings.Cut(followedPins.Get(t.tx, ledger.Key(c.Name, record.ID)), " ")
			switch {
			case last == pinMark+pin && !t.dueAgain(opened):
			case last == "",
				pin == "",
				record.Pin().SameName(version.Of(deployments.Get(t.tx, record.ID).GetRunning())),
				blocks.cover(record, record.Pin()):
				see(t, record, "")
			default:
				moved[pin] = append(moved[pin], record)
			}
		}
		return nil
	})
	for _, pin := range slices.Sorted(maps.Keys(moved)) {
		r := &pb.Release{ImageTag: pin, FollowsPins: true, Reason: "the records' pins moved to " + pin}
		err = errors.Join(err, s.openForChannel(ctx, c, r, moved[pin], func(t txn) {
			for _, record := range moved[pin] {
				see(t, record, r.Id)
			}
		}))
	}
	return err
}

// openForChannel opens r over the records, in place of the releases that it outdates. mark is stored with it, or alone if no wave takes any.
func (s *Service) openForChannel(
	ctx context.Context,
	c channels.Channel,
	r *pb.Release,
	records []*fleet.Record,
	mark func(txn),
) error {
	r.Id = action.NewID()
	r.Channel = c.Name
	r.Image = c.Image
	if err := s.supersede(ctx, c, r, records); err != nil {
		return err
	}
	err := s.cfg.Ledger.View(ctx, func(tx *ledger.Tx) error { return s.newTxn(tx).fillWaves(c, r, records) })
	if err != nil || len(r.Waves) == 0 && !followsPins(r) {
		return err
	}
	store := func(t txn) error {
		mark(t)
		return nil
	}
	if len(r.Waves) == 0 {
		return s.decide(ctx, store)
	}
	if err := s.openRelease(ctx, &stored.Release{Release: r}, store); err != nil {
		return fmt.Errorf("opening a release of %s: %s", r.ImageTag, messageOf(err))
	}
	return nil
}

// fillWaves divides all of the channel's records, so that a share is the same each time, and keeps those that are due.
// A wave that is left empty goes, but its gate stays.
func (t txn) fillWaves(c channels.Channel, r *pb.Release, records []*fleet.Record) error {
	due := map[string]bool{}
	for _, record := range records {
		due[record.ID] = !t.onItsWay(record, r.ImageTag)
	}
	all := c.NewWaves()
	divided, _ := waves.Divide(all, recordsOf(c, t.records))
	gate := false
	for i, wave := range all {
		for _, record := range divided[i] {
			if !due[record.ID] {
				continue
			}
			m, err := t.newMember(r, record)
			if err != nil {
				return err
			}
			wave.Members = append(wave.Members, m)
		}
		gate = gate || wave.Gate
		if len(wave.Members) > 0 {
			wave.Gate, gate = gate, false
			r.Waves = append(r.Waves, wave)
		}
	}
	return nil
}

// supersede ends the channel's releases that nobody has voted for, and that share a member with the one that is being opened:
// those of an older tag and, where pins have moved, those of the same. Their other members are offered the tag again.
func (s *Service) supersede(ctx context.Context, c channels.Channel, next *pb.Release, records []*fleet.Record) error {
	outdated := map[string]*pb.Release{}
	err := s.cfg.Ledger.View(ctx, func(tx *ledger.Tx) error {
		for _, record := range records {
			for _, a := range briefsOf(tx, record.ID) {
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
func (s *Service) cancelUnvoted(ctx context.Context, r *pb.Release, why string) error {
	call, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	request := &pb.CloseApprovalRequest{Id: r.Id, Ending: action.Superseded, Message: why, OnlyUnvoted: true}
	closed, err := s.cfg.Approver.CloseApproval(call, request)
	if err != nil {
		return err
	}
	if len(closed.Approval.GetVotes()) > 0 || closed.Approval.GetState() == approval.Approved {
		return nil
	}
	return s.decide(ctx, func(t txn) error {
		if current := releases.Get(t.tx, r.Id); release.Open(current.Release.State) {
			t.moveRelease(current, release.Cancelled, "", why)
		}
		if key := ledger.Key(r.Image, r.ImageTag); offeredTags.Get(t.tx, key) == r.Id {
			offeredTags.Delete(t.tx, key)
		}
		return nil
	})
}
