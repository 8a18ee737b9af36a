package channels

import (
	"maps"
	"slices"
	"strings"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	config "github.com/fleetlane/fleetlane/internal/config/channels"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/services/router/internal/releases"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// A channel offers a tag in up to two releases. The installs with automatic approval that no other
// install is ahead of get one of their own, so that they need not wait for anybody's vote. The rest
// get theirs once that has succeeded, which keeps the order of the waves.

// offeredTags holds, by repository, tag, channel and stage, the release that a channel opened. It outlives
// that release. A row of an earlier release of Fleetlane has only the first two parts.
const offeredTags ledger.Index = "offered-tags"

// stage is one of the two releases.
type stage string

const (
	ahead stage = "ahead"
	rest  stage = "rest"
)

// goingAhead returns the records of the first stage.
func goingAhead(divided [][]*fleet.Record, all *fleet.Fleet) map[*fleet.Record]bool {
	members := slices.Concat(divided...)
	// An install that goes by such a witness would wait for a release that waits for its own.
	isVotedHere := func(witness *fleet.Record) bool {
		return !witness.Approval.Automatic && slices.Contains(members, witness)
	}
	found := map[*fleet.Record]bool{}
	for _, wave := range divided {
		needsVote := false
		for _, record := range wave {
			if record.Approval.Automatic && !slices.ContainsFunc(all.Witnesses(record), isVotedHere) {
				found[record] = true
			} else if record.Hold == "" {
				needsVote = true
			}
		}
		if needsVote {
			break
		}
	}
	return found
}

func noteOffer(t txn.Txn, c config.Channel, s stage, r *pb.Release) {
	offeredTags.Put(t.Tx, ledger.Key(c.Image, r.ImageTag, c.Name, string(s)), r.Id)
}

// rowsOf returns the ids of all channels' releases of a tag, by their keys.
func rowsOf(t txn.Txn, repository, tag string) map[string]string {
	rows := maps.Collect(offeredTags.Scan(t.Tx, ledger.Under(repository, tag)))
	if key := ledger.Key(repository, tag); offeredTags.Has(t.Tx, key) {
		rows[key] = offeredTags.Get(t.Tx, key)
	}
	return rows
}

// offersOf returns the ids of a channel's releases of a tag. Those of a channel that is gone count
// for all, so that a new name does not bring back what was turned down.
func offersOf(t txn.Txn, c config.Channel, tag string) map[stage]string {
	offers := make(map[stage]string)
	rows := rowsOf(t, c.Image, tag)
	for _, key := range slices.Sorted(maps.Keys(rows)) {
		parts := strings.Fields(key)
		if len(parts) == 2 {
			parts = append(parts, releases.Get(t.Tx, rows[key]).GetRelease().GetChannel(), string(rest))
		}
		channel, s := parts[2], stage(parts[3])
		if _, exists := t.Channels.Get(channel); channel == c.Name || !exists && offers[s] == "" {
			offers[s] = rows[key]
		}
	}
	return offers
}

// forgetOffer lets a release's tag be offered again.
func forgetOffer(t txn.Txn, r *pb.Release) {
	for key, id := range rowsOf(t, r.Image, r.ImageTag) {
		if id == r.Id {
			offeredTags.Delete(t.Tx, key)
		}
	}
}
