package audit

import (
	"cmp"
	"context"
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/config/live"
	"github.com/fleetlane/fleetlane/internal/config/revision"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/text"
)

// Nobody signs in to edit a file, so these entries have no actor. They name the commit and its author, if Git knows.

// auditedRules holds what was last recorded: each record's field hashes under "record ID", and all access facts under "access".
// The first reading is only stored, since nothing says what it changed.
const auditedRules ledger.Index = "audited-rules"

const (
	recordsBegun = "records"
	recordKind   = "record"
	accessKey    = "access"
	freezesKey   = "freezes"
)

// maxValued bounds the records of one edit whose old and new values are journalled. A layer may change all.
const maxValued = 2000

// Authored is content whose changes Git may be able to explain.
type Authored interface {
	live.Content
	Files() revision.Files
}

// FollowAuthored is like [Follow], and tells apply which commits have made the changes since it was last called.
func FollowAuthored[T Authored](
	ctx context.Context,
	l *ledger.Ledger,
	value *live.Value[T],
	apply func(*ledger.Tx, T, revision.Blame),
) error {
	key := ledger.Key("head", value.Name())
	return follow(ctx, l, value, func(ctx context.Context, content T) (func(*ledger.Tx), error) {
		var head string
		err := l.View(ctx, func(tx *ledger.Tx) error {
			head = auditedRules.Get(tx, key)
			return nil
		})
		blame := revision.BlameSince(head, content.Files())
		return func(tx *ledger.Tx) {
			// The commits behind a broken edit have changed nothing yet.
			if blame.Head != head && value.Problem() == nil {
				auditedRules.Put(tx, key, blame.Head)
			}
			apply(tx, content, blame)
		}, err
	})
}

// credit adds the commits that have changed a fact to an entry's details, and returns those.
func credit(details map[string]string, blame revision.Blame, fact string) map[string]string {
	var ids, authors []string
	for _, commit := range blame.Of(fact) {
		ids = append(ids, commit.ID)
		authors = append(authors, commit.Author)
	}
	details["commit"] = cmp.Or(strings.Join(ids, ", "), "unknown")
	details["author"] = cmp.Or(strings.Join(slices.Compact(authors), ", "), "unknown")
	return details
}

// swap stores facts, and returns those that were there.
func swap(tx *ledger.Tx, key string, facts map[string]string) (before map[string]string) {
	stored := auditedRules.Get(tx, key)
	_ = json.Unmarshal([]byte(stored), &before) // Where there are none, it stays nil.
	if encoded, _ := json.Marshal(facts); string(encoded) != stored {
		auditedRules.Put(tx, key, string(encoded))
	}
	return before
}

// RecordChanges audits each record that was added, changed or removed. known is the last reading that this process audited, or nil.
func RecordChanges(tx *ledger.Tx, known, records *fleet.Fleet, blame revision.Blame) {
	begun := auditedRules.Has(tx, recordsBegun)
	auditedRules.Put(tx, recordsBegun, "")
	note := func(event, id string, details map[string]string) {
		details["gitRevision"] = records.Revision
		if begun {
			tx.Audit(&pb.AuditEntry{Event: "record." + event, Deployment: id, Details: credit(details, blame, id)})
		}
	}
	valued := 0
	for r := range records.Changed(known) {
		if known != nil && known.Has(r.ID) && known.Get(r.ID).Hash == r.Hash {
			continue
		}
		fields := r.FieldHashes()
		before := swap(tx, ledger.Key(recordKind, r.ID), fields)
		details := map[string]string{"recordHash": r.Hash, "pinnedImageTag": r.PinnedImageTag}
		if changed := revision.Differing(before, fields); before == nil {
			note("added", r.ID, details)
		} else if len(changed) > 0 {
			details["message"] = "changed " + strings.Join(changed, ", ")
			valued++
			if known != nil && known.Has(r.ID) && valued <= maxValued {
				details["from"], details["to"] = valuesOf(known.Get(r.ID), r)
			}
			note("changed", r.ID, details)
		}
	}
	for _, id := range auditedIDs(tx, known, records) {
		if !records.Has(id) {
			auditedRules.Delete(tx, ledger.Key(recordKind, id))
			details := map[string]string{}
			if gone := records.Recent(id); gone != nil {
				details["file"] = filepath.Base(gone.File())
			}
			note("removed", id, details)
		}
	}
}

// valuesOf spells the settings that differ, as they were and as they are.
func valuesOf(before, after *fleet.Record) (from, to string) {
	const longest = 2000
	var were, are []string
	for _, change := range fleet.ChangesBetween(before, after, fleet.Setting.Published) {
		were = append(were, change.Path+": "+cmp.Or(change.From, "not set"))
		are = append(are, change.Path+": "+cmp.Or(change.To, "not set"))
	}
	return text.Clip(strings.Join(were, "; "), longest), text.Clip(strings.Join(are, "; "), longest)
}

// FreezeChanges audits each freeze that was added or removed. One that was edited is both.
func FreezeChanges(tx *ledger.Tx, records *fleet.Fleet, blame revision.Blame) {
	after := records.FreezeFacts()
	before := swap(tx, freezesKey, after)
	if before == nil {
		return
	}
	for _, freeze := range revision.Differing(before, after) {
		event := "freeze.added"
		if after[freeze] == "" {
			event = "freeze.removed"
		}
		details := map[string]string{"message": text.Clip(freeze, 2000)}
		tx.Audit(&pb.AuditEntry{Event: event, Details: credit(details, blame, freeze)})
	}
}

// auditedIDs returns those that may have been removed.
func auditedIDs(tx *ledger.Tx, known, records *fleet.Fleet) (ids []string) {
	if known != nil {
		return records.Missing(known)
	}
	for key := range auditedRules.Scan(tx, ledger.Under(recordKind)) {
		ids = append(ids, strings.TrimPrefix(key, recordKind+" "))
	}
	return ids
}

// AccessChanges audits each token or key that was made or revoked, and each role that changed.
func AccessChanges(tx *ledger.Tx, rules *access.Rules, blame revision.Blame) {
	after := rules.Facts()
	before := swap(tx, accessKey, after)
	if before == nil {
		return
	}
	for _, name := range revision.Differing(before, after) {
		kind, subject, _ := strings.Cut(name, " ")
		event := "changed"
		if kind != access.FactRole && before[name] == "" {
			event = "made"
		} else if kind != access.FactRole && after[name] == "" {
			event = "revoked"
		}
		details := map[string]string{
			"message":     subject,
			"from":        before[name],
			"to":          after[name],
			"gitRevision": blame.Head,
		}
		if rules.Uncommitted {
			details["gitRevision"] = revision.Dirty(blame.Head)
		}
		tx.Audit(&pb.AuditEntry{Event: "access." + kind + "_" + event, Details: credit(details, blame, name)})
	}
}
