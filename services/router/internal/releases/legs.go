package releases

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/services/router/internal/actions"
	"github.com/fleetlane/fleetlane/services/router/internal/calls"
	"github.com/fleetlane/fleetlane/services/router/internal/installs"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// A release takes each member as far as its next required stop. Once it is done, it opens the next leg: a release
// of the same tag, in the same waves, over the members that have reached a stop. Those that catch up later get their own.

// dueLegs holds the ids of the releases that are done, and have members at a stop which have not been handed on.
const dueLegs ledger.Index = "due-legs"

// HasLegDue reports whether a release that is done has yet to open its next leg.
func HasLegDue(t txn.Txn, id string) bool { return dueLegs.Has(t.Tx, id) }

// isAtStop goes by the member's state as the release has it.
func isAtStop(m *pb.Member) bool {
	return len(m.Path) > 1 && release.StateOf(m) == action.Done && !m.HandedOn
}

// noteDueLeg follows the count of a release that has ended. It returns what that release's message must say of stops.
func noteDueLeg(t txn.Txn, r *pb.Release, ending pb.ReleaseState) string {
	reached := 0
	for _, m := range release.Members(r) {
		if len(m.Path) > 1 && release.StateOf(m) == action.Done {
			reached++
		}
		if isAtStop(m) && ending == release.Done {
			dueLegs.Put(t.Tx, r.Id, "")
		}
	}
	switch {
	case reached == 0:
		return ""
	case len(r.NextLegs) > 0:
		return fmt.Sprintf("; %d reached a required stop, and release %s is the next leg", reached,
			r.NextLegs[len(r.NextLegs)-1])
	case dueLegs.Has(t.Tx, r.Id):
		return fmt.Sprintf("; %d reached a required stop", reached)
	}
	return fmt.Sprintf("; %d reached a required stop, and no next leg was opened", reached)
}

// openNextLeg hands on the members of a release that are at a stop.
func (s *Manager) openNextLeg(ctx context.Context, id string) error {
	call, cancel := context.WithTimeout(ctx, calls.Timeout)
	defer cancel()
	blocks, err := s.cfg.Inventory.FetchBlocks(call)
	if err != nil {
		return err
	}
	var l leg
	err = s.cfg.Ledger.View(ctx, func(tx *ledger.Tx) error {
		l = draftLeg(s.cfg.In(tx), table.Get(tx, id).GetRelease(), blocks)
		return nil
	})
	if err != nil {
		return err
	}
	handOn := func(t txn.Txn) error {
		l.handOn(t)
		return nil
	}
	if len(l.next.Waves) > 0 {
		err = s.Open(ctx, &stored.Release{Release: l.next, NeedsPerson: l.doubt}, handOn)
		if !calls.Refused(err) {
			return err
		}
		l.next.Waves = nil
		l.remarks = append(l.remarks, "the next leg was refused: "+calls.Message(err))
	}
	return s.cfg.Decide(ctx, handOn)
}

// leg is what becomes of the members that are at a stop.
type leg struct {
	// next has no waves if none of them goes on.
	next *pb.Release
	// handed has their actions, and remarks say why some stay.
	handed  map[string]bool
	remarks []string
	// doubt says why a person must decide it, although it follows pins.
	doubt string
}

func draftLeg(t txn.Txn, previous *pb.Release, blocks installs.Blocks) leg {
	next := &pb.Release{
		Id:          action.NewID(),
		PreviousLeg: previous.Id,
		Image:       previous.Image,
		ImageTag:    previous.ImageTag,
		Reason:      previous.Reason,
		RequestedBy: previous.RequestedBy,
		Channel:     previous.Channel,
		FollowsPins: release.TriggerOf(previous) == release.MovedPins,
	}
	l := leg{next: next, handed: map[string]bool{}}
	waves := blankWaves(previous.Waves)
	for number, m := range release.Members(previous) {
		if !isAtStop(m) {
			continue
		}
		l.handed[m.ActionId] = true
		record := t.Records.Recent(m.Deployment)
		err := whyItStays(t, record, m, blocks)
		if err == nil {
			err = Enrol(t, next, waves[number-1], record, m.Path[1:])
		}
		if err != nil {
			l.remarks = append(l.remarks, fmt.Sprintf("%s does not go on: %s", m.Deployment, calls.Message(err)))
		}
	}
	for _, held := range next.OnHold {
		l.remarks = append(l.remarks, fmt.Sprintf("%s does not go on: it is on hold: %s", held.Deployment, held.Reason))
	}
	next.Waves = WithoutEmpty(waves)
	if release.TriggerOf(next) == release.MovedPins {
		l.doubt = doubtOfPin(t, previous)
	}
	if !strings.Contains(next.Reason, l.doubt) {
		next.Reason += ", but " + l.doubt
	}
	return l
}

// doubtOfPin says what has spoken against a release's pin, or has come up in its channel since, or returns "".
// The vote for a leg was only for its stops, and the last leg would run on the strength of the pin.
func doubtOfPin(t txn.Txn, previous *pb.Release) string {
	for _, m := range release.Members(previous) {
		if doubt := actions.Get(t.Tx, m.ActionId).GetNeedsPerson(); doubt != "" {
			return doubt
		}
	}
	channel, exists := t.Channels.Get(previous.Channel)
	if !exists {
		return "its channel is gone"
	}
	for _, record := range installs.PresentIn(t, channel) {
		if doubt := installs.DoubtFrom(t, record, version.Tagged(previous)); doubt != "" {
			return doubt
		}
	}
	return ""
}

// whyItStays returns nil for a member that is still at its stop, and may go on.
func whyItStays(t txn.Txn, record *fleet.Record, m *pb.Member, blocks installs.Blocks) error {
	stop := version.Of(m.To)
	goal := version.Named(m.Path[len(m.Path)-1])
	switch {
	case record == nil:
		return errors.New("it has no record")
	case blocks.Cover(record, goal):
		return fmt.Errorf("%s is blocked", goal.Tag)
	case !stop.SameName(version.Of(installs.State(t.Tx, record.ID).GetRunning())):
		return fmt.Errorf("it has left %s", stop.Tag)
	}
	return nil
}

// handOn tells the previous release what has become of its members.
func (l leg) handOn(t txn.Txn) {
	current := table.Get(t.Tx, l.next.PreviousLeg)
	previous := current.Release
	for _, m := range release.Members(previous) {
		m.HandedOn = m.HandedOn || l.handed[m.ActionId]
	}
	if len(l.next.Waves) > 0 {
		previous.NextLegs = append(previous.NextLegs, l.next.Id)
		release.Note(previous, "release "+l.next.Id+" is the next leg", t.Now)
	}
	if len(l.remarks) > 0 {
		release.Note(previous, text.List(l.remarks, action.MaxText), t.Now)
	}
	dueLegs.Delete(t.Tx, previous.Id)
	recount(t, current)
	if dueLegs.Has(t.Tx, previous.Id) { // Another member has caught up meanwhile.
		t.Schedule(txn.AdvanceRelease, previous.Id)
	}
}

// stopNextLegs ends what the later legs of a release have yet to do within an authority.
func stopNextLegs(t txn.Txn, r *pb.Release, authority release.Authority, actor, why string) {
	for _, id := range r.GetNextLegs() {
		next := table.Get(t.Tx, id).GetRelease()
		for _, a := range openWithin(t, authority, cmp.Or(next, &pb.Release{})) {
			actions.Stop(t, actions.Get(t.Tx, a.Id), actor, why)
		}
		stopNextLegs(t, next, authority, actor, why)
	}
}

// Outcome says whether a release has ended together with its later legs, and whether all of them have succeeded.
// Of one that is past retention, that is no longer known.
func Outcome(t txn.Txn, id string) (ended, succeeded bool) {
	r := table.Get(t.Tx, id).GetRelease()
	if r == nil {
		return true, false
	}
	ended = !release.Open(r.State) && !dueLegs.Has(t.Tx, id)
	succeeded = release.Succeeded(r)
	for _, next := range r.NextLegs {
		nextEnded, nextSucceeded := Outcome(t, next)
		ended = ended && nextEnded
		succeeded = succeeded && nextSucceeded
	}
	return ended, succeeded
}
