package channels

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/change/version"
	config "github.com/fleetlane/fleetlane/internal/config/channels"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/services/router/internal/installs"
	"github.com/fleetlane/fleetlane/services/router/internal/releases"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// followedPins holds, by channel and install, a mark and the pin that the channel last saw,
// and after a space the id of any release that it opened for that.
const followedPins ledger.Index = "followed-pins"

const pinMark = "="

// followed is what a channel last saw of a record's pin.
type followed struct {
	seen         bool
	pin, release string
}

func lastFollowed(t txn.Txn, c config.Channel, record *fleet.Record) followed {
	marked, opened, _ := strings.Cut(followedPins.Get(t.Tx, ledger.Key(c.Name, record.ID)), " ")
	pin, seen := strings.CutPrefix(marked, pinMark)
	return followed{seen: seen, pin: pin, release: opened}
}

func noteFollowed(t txn.Txn, c config.Channel, record *fleet.Record, opened string) {
	followedPins.Put(t.Tx, ledger.Key(c.Name, record.ID), pinMark+record.PinnedImageTag+" "+opened)
}

// followPins opens a release for the records whose pins have moved, once the waves ahead of them have shown what they can.
func (s *Watch) followPins(ctx context.Context, c config.Channel, known knowledge, standing *pb.ChannelStatus) error {
	var moved map[string][]*fleet.Record
	precedents := map[string]precedent{}
	err := s.cfg.Decide(ctx, func(t txn.Txn) error {
		moved = movedPins(t, c, known.blocks)
		for pin, records := range moved {
			precedents[pin] = precedentOf(t, c, version.Named(pin), records, s.divide(t, c, known).Waves)
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, pin := range slices.Sorted(maps.Keys(moved)) {
		if awaited := precedents[pin].awaited; awaited != "" {
			waiting := fmt.Sprintf(
				"%s moved to %s, behind release %s",
				text.Count(len(moved[pin]), "pin"),
				pin,
				awaited,
			)
			standing.WaitingPins = appendNamed(standing.WaitingPins, waiting)
			continue
		}
		r := &pb.Release{ImageTag: pin, FollowsPins: true, Reason: "the records' pins moved to " + pin}
		draft := &stored.Release{Release: r, NeedsPerson: precedents[pin].doubt}
		if draft.NeedsPerson != "" {
			r.Reason += ", but " + draft.NeedsPerson
		}
		err = errors.Join(err, s.openForChannel(ctx, c, draft, moved[pin], known, func(t txn.Txn) {
			for _, record := range moved[pin] {
				if record.Hold == "" { // Its pin is followed once the hold has ended.
					noteFollowed(t, c, record, r.Id)
				}
			}
		}))
	}
	return err
}

// movedPins returns the records by the pin that they have moved to. A pin that is seen for the first time has not moved.
func movedPins(t txn.Txn, c config.Channel, blocks installs.Blocks) map[string][]*fleet.Record {
	if !c.FollowPins {
		followedPins.Clear(t.Tx, ledger.Under(c.Name))
		return nil
	}
	moved := map[string][]*fleet.Record{}
	known := releaseCache{}
	for _, record := range installs.PresentIn(t, c) {
		pin := record.Pin()
		switch last := lastFollowed(t, c, record); {
		case last.seen && pin.SameName(version.Named(last.pin)) && !dueAgain(t, known.get(t, last.release)):
		case !last.seen,
			!pin.Known(),
			pin.SameName(version.Of(installs.State(t.Tx, record.ID).GetRunning())),
			blocks.Cover(record, pin):
			noteFollowed(t, c, record, "")
		default:
			moved[pin.Tag] = append(moved[pin.Tag], record)
		}
	}
	return moved
}

// releaseCache spares reading one release for each of its members.
type releaseCache map[string]*pb.Release

// get returns nil for no id, and for a release that is past retention.
func (c releaseCache) get(t txn.Txn, id string) *pb.Release {
	if _, read := c[id]; !read && id != "" {
		c[id] = releases.Get(t.Tx, id).GetRelease()
	}
	return c[id]
}

// unproven returns the first of a release and its later legs that has not succeeded or has a leg to open, or nil.
func (c releaseCache) unproven(t txn.Txn, id string) *pb.Release {
	r := c.get(t, id)
	if r == nil || !release.Succeeded(r) || releases.HasLegDue(t, id) {
		return r
	}
	for _, next := range r.NextLegs {
		if leg := c.unproven(t, next); leg != nil {
			return leg
		}
	}
	return nil
}

// isUnderWay reports whether a release, which may be nil, will show more without a person.
func isUnderWay(t txn.Txn, r *pb.Release) bool {
	return r != nil && (r.State == release.Planning || r.State == release.Running || releases.HasLegDue(t, r.Id))
}

// precedent is what the channel's other installs say of a tag that pins have moved to.
type precedent struct {
	// awaited is the id of a release that is still trying the tag in an earlier wave.
	awaited string
	// doubt says why a person must decide.
	doubt string
}

// precedentOf makes edits that come one after another count as if they had come together.
func precedentOf(
	t txn.Txn,
	c config.Channel,
	pin version.Version,
	moved []*fleet.Record,
	divided [][]*fleet.Record,
) (p precedent) {
	isMoved := map[*fleet.Record]bool{}
	for _, record := range moved {
		isMoved[record] = true
	}
	lastWave := 0
	for i, wave := range divided {
		if slices.ContainsFunc(wave, func(r *fleet.Record) bool { return isMoved[r] }) {
			lastWave = i
		}
	}

	known := releaseCache{}
	for i, wave := range divided[:lastWave+1] {
		for _, record := range wave {
			if isMoved[record] {
				continue
			}
			var unproven *pb.Release
			if last := lastFollowed(t, c, record); i < lastWave && pin.SameName(version.Named(last.pin)) {
				unproven = known.unproven(t, last.release)
			}
			if isUnderWay(t, unproven) {
				return precedent{awaited: unproven.Id}
			}
			p.doubt = cmp.Or(p.doubt, doubtFrom(t, record, pin, unproven))
		}
	}
	return p
}

// doubtFrom says what speaks against a tag at one install, or returns "". unproven is its release of that tag, unless that has succeeded.
func doubtFrom(t txn.Txn, record *fleet.Record, tag version.Version, unproven *pb.Release) string {
	if unproven != nil {
		return fmt.Sprintf("release %s, which was to try it first, is %s", unproven.Id, release.Status(unproven))
	}
	return installs.DoubtFrom(t, record, tag)
}
