package trials

import (
	"cmp"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/observe"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/services/router/internal/installs"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// crashMemory is how far back a crash counts in pods that were there before their install was first looked at.
// A kubelet keeps a container in back-off for about so long.
const crashMemory = 10 * time.Minute

// witness is an install with the trial of what it runs, within one transaction.
type witness struct {
	txn.Txn
	record *fleet.Record
	state  *stored.Witness
	// current is nil until it has been seen to run one version.
	current *trial
}

func witnessOf(t txn.Txn, record *fleet.Record) *witness {
	state := cmp.Or(witnesses.Get(t.Tx, record.ID), &stored.Witness{})
	return &witness{Txn: t, record: record, state: state, current: read(t.Tx, state.Trial)}
}

func (w *witness) save() {
	if w.current != nil {
		w.state.Trial = w.current.key
		w.current.save(w.Txn)
	}
	witnesses.Put(w.Tx, w.record.ID, w.state)
}

// suspend counts no time until the next look that finds it well.
func (w *witness) suspend(reason string) {
	if w.current != nil {
		w.current.Suspend(reason)
	}
}

// take judges a look.
func (w *witness) take(look observe.Observation, terms observe.Terms) {
	if look.Problem != "" {
		w.suspend("cannot be seen: " + look.Problem)
		return
	}
	sinceLast := timeOf(w.state.LookTime)
	w.state.LookTime = timestamppb.New(look.At)
	repositories := w.record.Repositories()
	content, isWhole := look.Content(repositories)
	switch {
	case w.current != nil && (look.Gone() || w.isStillOn(look, content)):
	case isWhole && sinceLast.IsZero():
		w.moveTo(content, time.Unix(0, 0), look.At.Add(-crashMemory))
	case isWhole:
		w.moveTo(content, sinceLast, sinceLast)
	case w.current != nil:
		if older, found := look.Behind(w.current.Content(), w.record.Order(), repositories); found {
			w.current.Spoil("a part was taken back to "+older.Tag, look.At)
		}
		w.suspend("runs it only in part")
		return
	default:
		return
	}
	w.current.Take(look, terms)
}

// isStillOn reports whether all that a look has seen is part of the content that is being tried.
func (w *witness) isStillOn(look observe.Observation, seen version.Version) bool {
	tried := w.current.Content()
	_, hasStray := look.Stray(tried, w.record.Repositories())
	knowsMore := seen.Digest != "" && tried.Digest == ""
	return seen.Known() && look.Mismatch == nil && !hasStray && !knowsMore
}

// moveTo begins or resumes the trial of a content. If that is a way back, it spoils the trials that it undoes.
func (w *witness) moveTo(content version.Version, started, ended time.Time) {
	next := open(w.Txn, w.record.ID, content)
	if left := w.current; left != nil && left.key != next.key {
		left.Leave()
		left.save(w.Txn)
		if isUndone := w.undoneBy(next, left); isUndone != nil {
			w.spoil(isUndone, "it was taken back to "+cmp.Or(content.Tag, content.Digest))
		}
	}
	next.TakeUp(started, ended)
	w.current = next
}

// undoneBy returns what tells the trials that a move undoes, or nil if that is no way back.
func (w *witness) undoneBy(next, left *trial) func(*trial) bool {
	order := w.record.Order()
	to, from := next.Content(), left.Content()
	state := installs.State(w.Tx, w.record.ID)
	switch direction, _ := order.Compare(to, from); {
	case direction > 0:
		return nil
	case direction < 0:
		return func(tr *trial) bool { return order.Newer(tr.Content(), to) && !order.Newer(tr.Content(), from) }
	case !next.Started.IsZero(): // Where tags do not tell, going back is going to what ran before.
		return func(tr *trial) bool { return tr.key == left.key || tr.Started.After(next.Started) }
	case installs.WasUndone(state, from):
		return func(tr *trial) bool { return tr.key == left.key }
	}
	return nil
}

func (w *witness) spoil(isUndone func(*trial) bool, fault string) {
	for key := range table.Scan(w.Tx, ledger.Under(w.record.ID)) {
		if tr := read(w.Tx, key); isUndone(tr) {
			tr.Spoil(fault, w.Now)
			tr.save(w.Txn)
		}
	}
}

// NoteEnding takes in what the ending of a Roll or Restart says about a witness.
func NoteEnding(t txn.Txn, ended *stored.Action) {
	a := ended.Action
	ran := a.State == action.Done || a.State == action.Failed
	if !ran || !kind.TraitsOf(a).ReplacesPods {
		return
	}
	record := t.Records.Recent(a.Deployment)
	if _, isWitness := t.Records.Demands()[a.Deployment]; !isWitness || record == nil {
		return
	}
	w := witnessOf(t, record)
	if w.current != nil {
		w.current.TakeUp(a.StartTime.AsTime(), t.Now)
	}
	if kind.TraitsOf(a).MovesVersion {
		w.noteRoll(ended)
	}
	// Only people who have looked at this one install may decide that the content was not to blame.
	if w.current != nil && a.State == action.Done && a.Origin == action.OriginRequest && !ended.Partial {
		w.current.BeginAnew()
	}
	w.save()
	t.Schedule(txn.TryInstall, a.Deployment)
}

func (w *witness) noteRoll(ended *stored.Action) {
	a := ended.Action
	content := plan.EffectsOf(a.Plan).To
	if a.State == action.Done && !ended.Partial {
		w.moveTo(content, a.StartTime.AsTime(), w.Now)
		return
	}
	// The next look says what runs. The trial is opened all the same, so that its tag leads to its digest.
	tried := open(w.Txn, w.record.ID, content)
	if w.current != nil && w.current.key == tried.key {
		tried = w.current
	}
	if a.State == action.Failed {
		tried.Spoil("its Roll "+a.Id+" failed", w.Now)
	}
	tried.save(w.Txn)
}
