// Package txn is what all parts of the router share: one ledger, the rules that a transaction
// decides under, and the tasks by which one part wakes another without importing it.
package txn

import (
	"cmp"
	"context"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/config/channels"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/config/live"
	"github.com/fleetlane/fleetlane/internal/notify"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
)

// TopicChange is woken whenever anything that the router shows has changed.
const TopicChange = "change"

// Env is where transactions come from. It must not be copied once a task has a handler.
type Env struct {
	Ledger   *ledger.Ledger
	Fleet    *live.Value[*fleet.Fleet]
	Access   *live.Value[*access.Rules]
	Channels *live.Value[*channels.Config]
	Outbox   *notify.Outbox
	Clock    func() time.Time
	Tracer   trace.Tracer
	Settings

	handlers [tasks]Handler
}

// Settings are the same for all of a router's transactions.
type Settings struct {
	// Started is when this router started.
	Started time.Time
	// RecordGrace is how long a record may be gone before its actions are cancelled.
	RecordGrace time.Duration
	// ReviewWithin is how long a review may be open before it is overdue, and then how often that is notified.
	ReviewWithin time.Duration
}

// Txn is a transaction, with the rules and the time that its decisions are made
// under. It can call no other service: other writers wait while it runs.
type Txn struct {
	Tx       *ledger.Tx
	Records  *fleet.Fleet
	Rules    *access.Rules
	Channels *channels.Config
	Now      time.Time
	*Settings

	env *Env
}

// In returns a ledger's transaction with the rules that are in force.
func (e *Env) In(tx *ledger.Tx) Txn {
	return Txn{
		Tx:       tx,
		Records:  e.Fleet.Current(),
		Rules:    e.Access.Current(),
		Channels: e.Channels.Current(),
		Now:      e.Clock(),
		Settings: &e.Settings,
		env:      e,
	}
}

// Decide runs a transaction, after any edit to the records has been taken in.
func (e *Env) Decide(ctx context.Context, decision func(Txn) error) error {
	e.Fleet.Get()
	return e.Ledger.Update(ctx, func(tx *ledger.Tx) error { return decision(e.In(tx)) })
}

// OnTimer returns a loop that calls fire for each of the timers as it comes due.
func (e *Env) OnTimer(timers ledger.Timers, fire func(t Txn, id string)) func(context.Context) error {
	return func(ctx context.Context) error {
		return timers.Run(ctx, e.Ledger, func(tx *ledger.Tx, id string) { fire(e.In(tx), id) })
	}
}

// Notify queues a notice for the targets that want one of the sets of labels.
func (t Txn) Notify(notice *stored.Notice, labelSets ...map[string]string) {
	t.env.Outbox.Queue(t.Tx, notice, labelSets...)
}

// Mail queues a notice for its customer, and reports whether any mail goes out.
func (t Txn) Mail(notice *stored.Notice, addresses []string) bool {
	t.env.Outbox.Mail(t.Tx, notice, addresses)
	return t.env.Outbox.Mails() && len(addresses) > 0
}

// Notifies reports whether there is any target.
func (t Txn) Notifies() bool { return t.env.Outbox.HasTargets() }

// Labels returns an install's labels, even if its record has just gone. One without a record has none.
func (t Txn) Labels(install string) map[string]string {
	return cmp.Or(t.Records.Recent(install), &fleet.Record{}).Labels
}
