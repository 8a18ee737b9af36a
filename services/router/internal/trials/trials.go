// Package trials owns what each witness has shown of each content. A witness is an install that another's
// promotion.after selects. Its trials come from looks, so they also hold for what somebody's kubectl has done.
package trials

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/observe"
	"github.com/fleetlane/fleetlane/internal/change/promotion"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/services/router/internal/installs"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

const (
	// table is keyed by install, the content's own digest, and a hash of the others. It is not
	// swept while the install has a record, since a customer may be years behind.
	table ledger.Table[*stored.Trial] = "trials"
	// byTag leads there from an install and a tag. It tells the content of a workload that names only the tag.
	byTag ledger.Index = "trials-by-tag"
	// witnesses is keyed by install.
	witnesses ledger.Table[*stored.Witness] = "witnesses"
)

// trial is a row of [table].
type trial struct {
	observe.Trial
	key string
	// was is how it stood when it was read, or the zero value if it is new.
	was standing
}

// standing is as much of a trial as a waiting Roll must hear of at once.
type standing struct {
	exists, spoilt, doubted, left, wasWell bool
}

func standingOf(t *pb.Trial) standing {
	if t.Fault != "" {
		return standing{exists: true, spoilt: true}
	}
	return standing{exists: true, doubted: t.Doubt != "", left: t.Left, wasWell: t.WellTime != nil}
}

func keyOf(install string, content version.Version) string {
	if content.Digest == "" {
		return ledger.Key(install, "tag", content.Tag)
	}
	var further []string
	for _, ref := range content.Further {
		further = append(further, ref.Digest)
	}
	slices.Sort(further)
	return ledger.Key(install, content.Digest, fmt.Sprintf("%.8x", sha256.Sum256([]byte(strings.Join(further, " ")))))
}

// read returns the trial at a key, or nil.
func read(tx *ledger.Tx, key string) *trial {
	if key == "" {
		return nil
	}
	row := table.Get(tx, key)
	if row == nil {
		return nil
	}
	return &trial{key: key, was: standingOf(row.Trial), Trial: observe.Trial{
		Shown:   row.Trial,
		Started: timeOf(row.StartTime),
		Ended:   timeOf(row.SettleTime),
		Settled: row.Settled,
		Pods:    row.Pods,
		Unwell:  timeOf(row.UnwellTime),
	}}
}

// timeOf and stamp take the zero time for none.
func timeOf(t *timestamppb.Timestamp) (at time.Time) {
	if t != nil {
		at = t.AsTime()
	}
	return at
}

func stamp(at time.Time) *timestamppb.Timestamp {
	if at.IsZero() {
		return nil
	}
	return timestamppb.New(at)
}

// save stores a trial, and tells of it if its standing has changed.
func (tr *trial) save(t txn.Txn) {
	table.Put(t.Tx, tr.key, &stored.Trial{
		Trial:      tr.Shown,
		StartTime:  stamp(tr.Started),
		SettleTime: stamp(tr.Ended),
		Settled:    tr.Settled,
		Pods:       tr.Pods,
		UnwellTime: stamp(tr.Unwell),
	})
	now := standingOf(tr.Shown)
	if now == tr.was {
		return
	}
	if now.spoilt {
		t.Tx.Audit(&pb.AuditEntry{
			Event:      "evidence.withdrawn",
			Deployment: tr.Shown.Deployment,
			Details:    map[string]string{"image": tr.Shown.Images[0], "message": tr.Shown.Fault},
		})
	}
	tr.was = now
	t.Tx.Wake(txn.TopicChange)
	t.Schedule(txn.RecheckEvidence, tr.Content().Digest)
}

// open returns an install's trial of a content, which may be a new one. From now on the content's tag stands for it.
func open(t txn.Txn, install string, content version.Version) *trial {
	tagKey := ledger.Key(install, content.Tag)
	if named := read(t.Tx, byTag.Get(t.Tx, tagKey)); named != nil && named.is(content) {
		return named
	}
	key := keyOf(install, content)
	found := cmp.Or(
		read(t.Tx, key),
		&trial{key: key, Trial: observe.Trial{Shown: &pb.Trial{Deployment: install, Left: true}}},
	)
	found.Shown.Images = image.Strings(content.Artifacts())
	byTag.Put(t.Tx, tagKey, key)
	return found
}

// is reports whether the trial is of a content that is known less exactly, or just as well.
func (tr *trial) is(content version.Version) bool {
	own := tr.Content()
	return !slices.ContainsFunc(content.Artifacts(), func(ref image.Ref) bool {
		known, _ := ref.Find(own.Artifacts())
		return !own.Includes(version.OfImages(ref)) || ref.Digest != "" && known.Digest == ""
	})
}

// Fill puts each witness's trial in the evidence, as far as it is known now, and judges it.
func Fill(t txn.Txn, e *pb.Evidence) {
	for i, named := range e.Trials {
		found := trialOf(t, named.Deployment, promotion.Content(e))
		// What an install has had against the content outlasts it.
		found.Absent = found.Fault == "" && installs.Absent(installs.State(t.Tx, named.Deployment))
		e.Trials[i] = found
	}
	promotion.Judge(e)
}

func trialOf(t txn.Txn, install string, content version.Version) *pb.Trial {
	record := t.Records.Get(install)
	if record == nil {
		return &pb.Trial{Deployment: install, Doubt: "has no record at the moment"}
	}
	if !record.CanWitness() {
		return &pb.Trial{
			Deployment: install,
			Doubt:      "cannot be seen at all; its record needs an executor that observes, or health",
		}
	}
	var found *pb.Trial
	// There are several only if the witness has further images that the content lacks. A fault in any counts.
	for _, row := range table.Scan(t.Tx, ledger.Under(install, content.Digest)) {
		outweighs := found == nil || found.Fault == "" && (row.Trial.Fault != "" || !row.Trial.Left)
		if outweighs && version.OfReferences(row.Trial.Images).HasContent(content) {
			found = row.Trial
		}
	}
	if found != nil {
		return found
	}
	none := &pb.Trial{Deployment: install}
	switch other := read(t.Tx, byTag.Get(t.Tx, ledger.Key(install, content.Tag))); {
	case other == nil:
	case other.Content().Digest == "":
		none.Doubt = "was given that tag without a digest, and by no Roll, so its content is not known"
	default:
		none.Doubt = "has run other content under that tag"
	}
	return none
}

// OfContent returns the witnesses' trials of the content with a digest, in order of install.
func OfContent(t txn.Txn, digest string) (found []*pb.Trial) {
	for _, install := range slices.Sorted(maps.Keys(t.Records.Demands())) {
		for _, row := range table.Scan(t.Tx, ledger.Under(install, digest)) {
			found = append(found, row.Trial)
		}
	}
	return found
}

// Forget lets an id that has long had no record start afresh.
func Forget(tx *ledger.Tx, install string) {
	table.Clear(tx, ledger.Under(install))
	byTag.Clear(tx, ledger.Under(install))
	witnesses.Delete(tx, install)
}

// Recover has all time start again in a restored ledger, since any content may have failed after the backup.
func Recover(t txn.Txn) {
	for key := range table.Scan(t.Tx, ledger.Range{}) {
		restored := read(t.Tx, key)
		restored.Forget()
		restored.save(t)
	}
}
