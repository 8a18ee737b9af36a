package approver

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/consent"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
)

// consents is keyed by install.
const consents ledger.Table[*stored.Consents] = "consents"

const (
	// maxQuestions bounds those that are kept of one install, and maxAnswers those that one action takes.
	maxQuestions = 20
	maxAnswers   = 100
	// consentPause is how long the router waits for an answer before it asks again. An answer has it ask at once.
	consentPause = time.Hour
)

// needsConsent is true of a Retire, and of a Roll to content that the install has not run.
func (t txn) needsConsent(a *stored.Approval, record *fleet.Record) bool {
	traits := kind.TraitsOf(a.Approval.Work)
	if record.Consent == nil {
		return false
	}
	if traits.Creates { // Nothing shows that a command's install is not there already.
		return record.Executor.Command != nil
	}
	return traits.Removes || traits.MovesVersion && !bringsNothingNew(a, record, histories.Get(t.tx, record.ID))
}

// reviewConsent gives an approval its customer's word under the present rules, and asks if they have not been asked.
func (t txn) reviewConsent(a *stored.Approval, record *fleet.Record) {
	if a.Granted { // Its own grant has entered the history, where it would look like something that has run.
		return
	}
	if a.Approval.State != approved || !t.needsConsent(a, record) {
		a.Approval.Consent = nil
		return
	}
	customer := t.customerOf(record)
	kept := t.keptQuestion(a)
	c := kept.GetConsent()
	isIdle := kept.GetExpireTime() != nil
	switch {
	case c == nil, c.Customer != customer, isIdle && !t.now.Before(kept.ExpireTime.AsTime()):
		c = &pb.Consent{State: consent.Asked, Customer: customer, AskTime: timestamppb.New(t.now)}
		t.keepConsent(a, c, nil)
		t.audit(a, "consent-asked", "", cmp.Or(customer, "no customer has this install"))
	case isIdle:
		t.keepConsent(a, c, nil)
	}
	c = proto.CloneOf(c)
	c.LatestTime = timestamppb.New(record.Consent.Latest(c.AskTime.AsTime()))
	if notice := record.Consent.Notice; notice > 0 {
		c.Notice = durationpb.New(notice)
	}
	if a.ConsentOverride != nil && a.ConsentOverride.Customer == customer && !consent.Holds(c, t.now) {
		c.NotBeforeTime = nil
		proto.Merge(c, a.ConsentOverride)
	}
	a.Approval.Consent = c
}

// customerOf returns the name of an install's customer, or "".
func (t txn) customerOf(record *fleet.Record) string {
	if owner := t.rules.CustomerOf(record.Labels); owner != nil {
		return owner.Name
	}
	return ""
}

// closeConsent uses up the customer's word on an action that is done, and lets that on any other expire.
func (t txn) closeConsent(a *stored.Approval, ending pb.ActionState) {
	kept := t.keptQuestion(a)
	if kept == nil {
		return
	}
	if a.Granted && ending == action.Done {
		t.keepConsent(a, nil, nil)
		return
	}
	work := a.Approval.Work
	for _, id := range asking.Scan(t.tx, ledger.Under(work.Deployment)) {
		other := approvals.Get(t.tx, id).GetApproval()
		if id != work.ActionId && other != nil && consent.Subject(other.Work, other.Plan) == kept.Subject {
			return
		}
	}
	if kept.ExpireTime == nil {
		t.keepConsent(a, kept.Consent, timestamppb.New(consent.Expiry(work, kept.Consent, t.now)))
	}
}

func (t txn) keptQuestion(a *stored.Approval) *stored.Consents_Question {
	for _, q := range consents.Get(t.tx, a.Approval.Work.Deployment).GetQuestions() {
		if q.Subject == consent.Subject(a.Approval.Work, a.Approval.Plan) {
			return q
		}
	}
	return nil
}

// keepConsent stores the customer's word on what a does, or with nil forgets it.
func (t txn) keepConsent(a *stored.Approval, c *pb.Consent, expiry *timestamppb.Timestamp) {
	id := a.Approval.Work.Deployment
	subject := consent.Subject(a.Approval.Work, a.Approval.Plan)
	questions := slices.DeleteFunc(consents.Get(t.tx, id).GetQuestions(), func(q *stored.Consents_Question) bool {
		return q.Subject == subject
	})
	if c != nil {
		questions = append(
			questions[max(0, len(questions)-maxQuestions+1):],
			&stored.Consents_Question{Subject: subject, Consent: c, ExpireTime: expiry},
		)
		t.amendHistory(id, func(*stored.History) {}) // Consents are forgotten with the history.
	}
	consents.Put(t.tx, id, &stored.Consents{Questions: questions})
}

// consentDelay returns why the customer's word holds an action, or nil. Only the router knows when they were told.
func (t txn) consentDelay(a *stored.Approval, told *pb.Consent) *delay {
	c := a.Approval.Consent
	if c == nil {
		return nil
	}
	c = proto.CloneOf(c)
	if told.GetCustomer() == c.Customer && proto.Equal(told.GetAskTime(), c.AskTime) {
		c.ToldTime = told.ToldTime
	}
	if consent.Holds(c, t.now) {
		return nil
	}
	until, known := consent.Start(c)
	if !known {
		until = t.now.Add(consentPause)
	}
	if deferred := c.NotBeforeTime.AsTime(); !known && deferred.After(t.now) {
		until = deferred
	}
	return &delay{until: until, why: consent.Waiting(c, t.now), condition: pb.Condition_CONDITION_CONSENT}
}
