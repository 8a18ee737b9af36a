package channels

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/change/version"
	config "github.com/fleetlane/fleetlane/internal/config/channels"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/oci/tags"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/services/router/internal/installs"
	"github.com/fleetlane/fleetlane/services/router/internal/releases"
	"github.com/fleetlane/fleetlane/services/router/internal/routing"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// offeredTags holds, by repository and tag, the release that a channel opened. It outlives that release.
const offeredTags ledger.Index = "offered-tags"

// maxNamed bounds each list in a channel's status.
const maxNamed = 20

// releaseNewTags opens a release for each tag that is some records' next, and has not been offered.
// It adds to the standing whatever keeps an install from a tag.
func (s *Watch) releaseNewTags(
	ctx context.Context,
	c config.Channel,
	listed []string,
	known knowledge,
	standing *pb.ChannelStatus,
) error {
	o := offer{channel: c, listed: listed, blocks: known.blocks, standing: standing}
	err := s.cfg.Ledger.View(ctx, func(tx *ledger.Tx) error {
		o.survey(s.cfg.In(tx))
		return nil
	})
	if err == nil && o.unseen > 0 {
		// What they run decides whether they are members.
		time.AfterFunc(roundPause, func() { s.cfg.Wake(txn.CheckChannel, c.Name) })
		return nil
	}
	for _, tag := range slices.Sorted(maps.Keys(o.due)) {
		r := &pb.Release{ImageTag: tag, Reason: "the registry has the new tag " + tag}
		err = errors.Join(err, s.openForChannel(ctx, c, &stored.Release{Release: r}, o.due[tag], known, func(t txn.Txn) {
			offeredTags.Put(t.Tx, ledger.Key(c.Image, tag), r.Id)
		}))
	}
	return err
}

// offer is what one listing has for a channel's installs.
type offer struct {
	channel  config.Channel
	listed   []string
	blocks   installs.Blocks
	standing *pb.ChannelStatus

	// due has the records by the tag that is their next. unseen counts those that have yet to be looked at, if any is due.
	due    map[string][]*fleet.Record
	unseen int
	// offered has the release of each tag that was asked about, or nil for one that is past retention.
	offered map[string]*pb.Release
}

func (o *offer) survey(t txn.Txn) {
	type question struct {
		policy    tags.Policy
		installed string
	}
	type answer struct {
		candidates []string
		known      bool
	}
	answers := map[question]answer{} // Most of a fleet asks the same.
	o.due = map[string][]*fleet.Record{}
	o.offered = map[string]*pb.Release{}
	for _, record := range recordsOf(o.channel, t.Records) {
		state := installs.State(t.Tx, record.ID)
		unseen := installs.AwaitsFirstLook(record, state)
		if unseen {
			o.unseen++
		}
		q := question{record.Policy(), routing.Installed(record, state)}
		a, asked := answers[q]
		if !asked {
			a.candidates, a.known = routing.Candidates(record, q.installed, o.listed)
			answers[q] = a
		}
		if !a.known && !unseen {
			o.standing.UnknownInstallCount++
			o.standing.UnknownInstalls = appendNamed(o.standing.UnknownInstalls, record.ID)
		}
		if tag := o.next(t, record, a.candidates); tag != "" {
			o.due[tag] = append(o.due[tag], record)
		}
	}
	if len(o.due) == 0 {
		o.unseen = 0
	}
}

func appendNamed(list []string, name string) []string {
	if len(list) == maxNamed || slices.Contains(list, name) {
		return list
	}
	return append(list, name)
}

// next returns the best of an install's candidates that nothing speaks against, unless that is in hand already.
// A tag that was turned down must not hide a hotfix below it.
func (o *offer) next(t txn.Txn, record *fleet.Record, candidates []string) string {
	for _, tag := range candidates {
		id := offeredTags.Get(t.Tx, ledger.Key(o.channel.Image, tag))
		if _, read := o.offered[tag]; !read && id != "" {
			o.offered[tag] = releases.Get(t.Tx, id).GetRelease()
		}
		if why := o.turnedDown(t, record, tag); why != "" {
			o.standing.PassedOver = appendNamed(o.standing.PassedOver, tag+" "+why)
			continue
		}
		wasHeld := func(held *pb.HeldInstall) bool { return held.Deployment == record.ID }
		leftOut := slices.ContainsFunc(o.offered[tag].GetOnHold(), wasHeld)
		inHand := id != "" && !dueAgain(t, o.offered[tag]) && !leftOut
		if inHand || onItsWay(t, record, tag) {
			return ""
		}
		return tag
	}
	return ""
}

// turnedDown says why a tag is never offered to an install again, or returns "".
func (o *offer) turnedDown(t txn.Txn, record *fleet.Record, tag string) string {
	last := installs.LastRoll(t.Tx, record.ID, tag).GetState()
	switch state := o.offered[tag].GetState(); {
	case o.blocks.Cover(record, version.Named(tag)):
		return "is blocked"
	case release.Open(state) || onItsWay(t, record, tag):
		return ""
	case last == action.Done || installs.WasUndone(installs.State(t.Tx, record.ID), version.Named(tag)):
		return "was rolled back"
	case last == action.Failed || state == release.Failed:
		return "has failed"
	case last == action.Rejected || state == release.Rejected:
		return "was rejected"
	case state == release.Cancelled || state == release.Expired:
		return "had a release that is " + release.Name(state)
	}
	return ""
}
