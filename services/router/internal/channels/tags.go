package channels

import (
	"cmp"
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
		t := s.cfg.In(tx)
		records := installs.PresentIn(t, c)
		if slices.ContainsFunc(records, func(r *fleet.Record) bool { return r.Approval.Automatic }) {
			o.ahead = goingAhead(s.divide(t, c, known).Waves, t.Records)
		}
		o.survey(t, records)
		return nil
	})
	if err == nil && o.unseen > 0 {
		// What they run decides whether they are members.
		time.AfterFunc(roundPause, func() { s.cfg.Wake(txn.CheckChannel, c.Name) })
		return nil
	}
	for _, stage := range []stage{ahead, rest} {
		due := o.due[stage]
		for _, tag := range slices.Sorted(maps.Keys(due)) {
			r := &pb.Release{ImageTag: tag, Reason: "the registry has the new tag " + tag}
			mark := func(t txn.Txn) { noteOffer(t, c, stage, r) }
			err = errors.Join(err, s.openForChannel(ctx, c, &stored.Release{Release: r}, due[tag], known, mark))
		}
	}
	return err
}

// offer is what one listing has for a channel's installs.
type offer struct {
	channel  config.Channel
	listed   []string
	blocks   installs.Blocks
	standing *pb.ChannelStatus

	// ahead has the records of the first stage.
	ahead map[*fleet.Record]bool

	// due has each stage's records by the tag that is their next. unseen counts those that have yet to be looked at, if any is due.
	due    map[stage]map[string][]*fleet.Record
	unseen int
	// offers has, for each tag that was asked about, the ids of its releases.
	offers   map[string]map[stage]string
	releases releaseCache
	// verdicts has what the first stage has made of each tag that was asked about.
	verdicts map[string]verdict
}

// verdict is what the first stage has made of a tag.
type verdict int

const (
	untried verdict = iota
	beingTried
	passed
	failed
)

func (o *offer) survey(t txn.Txn, records []*fleet.Record) {
	type question struct {
		policy    tags.Policy
		installed string
	}
	type answer struct {
		candidates []string
		known      bool
	}
	answers := map[question]answer{} // Most of a fleet asks the same.
	o.due = map[stage]map[string][]*fleet.Record{ahead: {}, rest: {}}
	o.offers = map[string]map[stage]string{}
	o.releases = releaseCache{}
	o.verdicts = map[string]verdict{}
	// The rest go by what is due ahead of them.
	slices.SortStableFunc(records, func(a, b *fleet.Record) int { return cmp.Compare(o.stageOf(a), o.stageOf(b)) })
	for _, record := range records {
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
			due := o.due[o.stageOf(record)]
			due[tag] = append(due[tag], record)
		}
	}
	if len(o.due[ahead])+len(o.due[rest]) == 0 {
		o.unseen = 0
	}
}

func (o *offer) stageOf(record *fleet.Record) stage {
	if o.ahead[record] {
		return ahead
	}
	return rest
}

func (o *offer) offersOf(t txn.Txn, tag string) map[stage]string {
	if o.offers[tag] == nil {
		o.offers[tag] = offersOf(t, o.channel, tag)
	}
	return o.offers[tag]
}

// offeredTo returns the id of the release of a tag that was meant for a record, or "".
func (o *offer) offeredTo(t txn.Txn, record *fleet.Record, tag string) string {
	offers := o.offersOf(t, tag)
	return cmp.Or(offers[o.stageOf(record)], offers[rest]) // It may only just have become automatic.
}

func (o *offer) verdictOn(t txn.Txn, tag string) verdict {
	if known, asked := o.verdicts[tag]; asked {
		return known
	}
	id := o.offersOf(t, tag)[ahead]
	isDue := slices.ContainsFunc(o.due[ahead][tag], func(r *fleet.Record) bool { return r.Hold == "" })
	found := untried
	if id != "" {
		switch ended, succeeded := releases.Outcome(t, id); {
		case !ended:
			found = beingTried
		case succeeded:
			found = passed
		default:
			found = failed
		}
	}
	if isDue {
		found = beingTried
	}
	o.verdicts[tag] = found
	return found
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
	betterIsTried := false
	for _, tag := range candidates {
		id := o.offeredTo(t, record, tag)
		offered := o.releases.get(t, id)
		why := o.turnedDown(t, record, tag, offered)
		if why == "" && id == "" && !o.ahead[record] {
			switch verdict := o.verdictOn(t, tag); {
			case verdict == failed:
				why = "has not come through on the installs that take it first"
			case verdict == beingTried, verdict == untried && betterIsTried:
				betterIsTried = true
				continue
			}
		}
		if why != "" {
			o.standing.PassedOver = appendNamed(o.standing.PassedOver, tag+" "+why)
			continue
		}
		wasHeld := func(held *pb.HeldInstall) bool { return held.Deployment == record.ID }
		leftOut := slices.ContainsFunc(offered.GetOnHold(), wasHeld)
		inHand := id != "" && !dueAgain(t, offered) && !leftOut
		if inHand || onItsWay(t, record, tag) {
			return ""
		}
		return tag
	}
	return ""
}

// turnedDown says why a tag is never offered to an install again, or returns "".
func (o *offer) turnedDown(t txn.Txn, record *fleet.Record, tag string, offered *pb.Release) string {
	last := installs.LastRoll(t.Tx, record.ID, tag).GetState()
	switch state := offered.GetState(); {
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
