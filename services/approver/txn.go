package approver

import (
	"context"
	"iter"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/approval"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/store/audit"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
)

const (
	// approvals is keyed by action id.
	approvals ledger.Table[*stored.Approval] = "approvals"
	// unclosed holds, by revision, the ids of approvals that the router has yet to close.
	unclosed ledger.Index  = "unclosed"
	expiries ledger.Timers = "expiries"

	topicChange = "change"
)

const (
	opened     = approval.Opened
	waiting    = approval.Waiting
	approved   = approval.Approved
	rejected   = approval.Rejected
	expired    = approval.Expired
	superseded = approval.Superseded
	withdrawn  = approval.Withdrawn
)

var decisions = promauto.NewCounterVec(prometheus.CounterOpts{
	Name: "fleetlane_approval_events_total",
	Help: "The approver's decisions, by their name in the audit journal.",
}, []string{"event"})

// txn is a transaction, with the rules and the time that its decisions are made under.
type txn struct {
	tx      *ledger.Tx
	records *fleet.Fleet
	rules   *access.Rules
	now     time.Time
}

func (s *Service) newTxn(tx *ledger.Tx) txn {
	return txn{tx, s.cfg.Fleet.Current(), s.cfg.Access.Current(), s.cfg.Clock()}
}

// decide runs a transaction, after any edit to the files has been taken in.
func (s *Service) decide(ctx context.Context, decision func(txn) error) error {
	s.cfg.Fleet.Get()
	s.cfg.Access.Fresh()
	return s.cfg.Ledger.Update(ctx, func(tx *ledger.Tx) error { return decision(s.newTxn(tx)) })
}

// recordOf returns the record of a's install, even if that has just gone, or nil.
func (t txn) recordOf(a *stored.Approval) *fleet.Record {
	return t.records.Recent(a.Approval.Work.Deployment)
}

// save stores a, and lets the router know.
func (t txn) save(a *stored.Approval) {
	id := a.Approval.Work.ActionId
	if old := approvals.Get(t.tx, id).GetApproval(); old != nil {
		unclosed.Delete(t.tx, ledger.Number(old.Revision))
		expiries.Unset(t.tx, old.ExpireTime.AsTime(), id)
	}
	a.Approval.Revision = t.tx.Next("revision")
	if a.Approval.State == opened || a.Approval.State == waiting {
		expiries.Set(t.tx, a.Approval.ExpireTime.AsTime(), id)
	} else {
		a.Approval.ExpireTime = nil
	}
	if a.Approval.PlanDigest != "" && !a.Closed {
		unclosed.Put(t.tx, ledger.Number(a.Approval.Revision), id)
		t.tx.Wake(topicChange)
	}
	if a.Closed || a.Approval.PlanDigest == "" && a.Approval.State != opened {
		if a.Member != nil {
			unfinished.Delete(t.tx, memberKey(a))
		}
		finished.Mark(t.tx, id)
	}
	t.indexAsking(a)
	approvals.Put(t.tx, id, a)
}

func (t txn) audit(a *stored.Approval, event, actor, message string) {
	t.auditWith(a, event, actor, map[string]string{"message": message})
}

func (t txn) auditWith(a *stored.Approval, event, actor string, details map[string]string) {
	work := a.Approval.Work
	details["kind"] = work.Kind
	details["imageTag"] = work.ImageTag
	details["target"] = work.Target
	details["planDigest"] = a.Approval.PlanDigest
	audit.Decision(t.tx, t.records, t.rules, &pb.AuditEntry{
		Event:      "approval." + event,
		Actor:      actor,
		Deployment: work.Deployment,
		ActionId:   work.ActionId,
		Details:    details,
	})
	t.tx.OnCommit(decisions.WithLabelValues(event).Inc)
}

// move changes the state of a, without storing it. A move that the state machine forbids fails the transaction.
func (t txn) move(a *stored.Approval, to pb.ApprovalState, message string) {
	t.tx.Fail(approval.Move(a.Approval, to, message))
}

// end gives a a final state.
func (t txn) end(a *stored.Approval, state pb.ApprovalState, actor, message string) {
	t.move(a, state, message)
	t.audit(a, approval.Name(state), actor, message)
	t.save(a)
}

// unclosed yields each approval once, although saving one moves it to the end of the index.
func (t txn) unclosed() iter.Seq[*stored.Approval] {
	var ids []string
	for _, id := range unclosed.Scan(t.tx, ledger.Range{}) {
		ids = append(ids, id)
	}
	return func(yield func(*stored.Approval) bool) {
		for _, id := range ids {
			if !yield(approvals.Get(t.tx, id)) {
				return
			}
		}
	}
}
