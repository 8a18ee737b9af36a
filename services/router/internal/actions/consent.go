package actions

import (
	"cmp"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/consent"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/notify"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/services/router/internal/installs"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// reminders has the ids of the actions whose customers are to be reminded.
const reminders ledger.Timers = "consent-reminders"

// TakeConsent folds the approver's word on an action's consent into it, and tells whom that concerns. The caller stores the action.
func TakeConsent(t txn.Txn, a *stored.Action, c *pb.Consent) {
	before := a.Action.Consent
	isSameQuestion := c != nil && before != nil && c.Customer == before.Customer &&
		proto.Equal(c.AskTime, before.AskTime)
	if c = proto.CloneOf(c); isSameQuestion {
		c.ToldTime = before.ToldTime
	}
	if proto.Equal(c, before) {
		return
	}
	a.Action.Consent = c
	a.WasAsked = true
	switch {
	case c == nil:
	case !isSameQuestion && consent.AwaitsAnswer(c, t.Now):
		if !mailCustomer(t, a, notify.Asked, "is ready") {
			c.ToldTime = timestamppb.New(t.Now) // Their pages are all that there is.
		}
	case !isSameQuestion || !proto.Equal(c.AnswerTime, before.AnswerTime):
		tellOfAnswer(t, a)
	}
	setReminder(t, a)
	if a.Action.Condition == pb.Condition_CONDITION_CONSENT || !consent.Holds(c, t.Now) {
		askAgain(t, a)
	}
}

func tellOfAnswer(t txn.Txn, a *stored.Action) {
	c := a.Action.Consent
	words := map[pb.ConsentState]string{
		consent.Given:      "is scheduled",
		consent.Deferred:   "is deferred",
		consent.Asked:      "waits for an answer again",
		consent.Overridden: "goes ahead",
	}[c.State]
	mailCustomer(t, a, notify.Scheduled, words)
	message := consent.Summary(c)
	if !consent.Holds(c, t.Now) {
		message = consent.Waiting(c, t.Now)
	}
	action.Note(a.Action, 0, message, t.Now)
	if c.State != consent.Overridden {
		notice := describe(t, a, notify.Answered, words)
		notice.Message = message
		t.Notify(notice, notice.Labels)
	}
}

// setReminder has the customer reminded when they have long been silent, or their deferral ends.
func setReminder(t txn.Txn, a *stored.Action) {
	c := a.Action.Consent
	reminders.Unset(t.Tx, a.RemindTime.AsTime(), a.Action.Id)
	a.RemindTime = nil
	record := t.Records.Recent(a.Action.Deployment)
	switch {
	case record == nil || record.Consent == nil || c.GetCustomer() == "":
		return
	case consent.AwaitsAnswer(c, t.Now):
		a.RemindTime = timestamppb.New(t.Now.Add(record.Consent.Reminder()))
	case c.State == consent.Deferred:
		a.RemindTime = c.NotBeforeTime
	default:
		return
	}
	reminders.Set(t.Tx, a.RemindTime.AsTime(), a.Action.Id)
}

func remind(t txn.Txn, id string) {
	a := Get(t.Tx, id)
	if !AwaitsAnswer(a.GetAction(), t.Now) {
		return
	}
	mailed := mailCustomer(t, a, notify.Reminded, "still waits for you")
	setReminder(t, a)
	Put(t, a)
	if !mailed {
		NoteTold(t, id, a.Action.Consent.Customer)
	}
}

// AwaitsAnswer reports whether an action, which may be nil, still waits for its customer to say something.
func AwaitsAnswer(a *pb.Action, now time.Time) bool {
	return a.GetState() == action.Queued && consent.AwaitsAnswer(a.Consent, now) && !consent.Holds(a.Consent, now)
}

// NoteTold starts the time of a notice, if that has not begun.
func NoteTold(t txn.Txn, id, customer string) {
	a := Get(t.Tx, id)
	c := a.GetAction().GetConsent()
	if c == nil || c.ToldTime != nil || c.Customer != customer || a.Action.State != action.Queued {
		return
	}
	c.ToldTime = timestamppb.New(t.Now)
	Put(t, a)
	if a.Action.Condition == pb.Condition_CONDITION_CONSENT {
		askAgain(t, a)
	}
}

// mailEnding tells a customer of each change that has touched their install, whether or not they were asked.
func mailEnding(t txn.Txn, a *stored.Action) {
	switch ended := a.Action; {
	case !kind.TraitsOf(ended).ReplacesPods:
	case ended.State == action.Done:
		mailCustomer(t, a, notify.Done, "is done")
	case ended.State == action.Failed:
		mailCustomer(t, a, notify.Failed, "has failed")
	case !action.Open(ended.State) && ended.Consent != nil:
		mailCustomer(t, a, notify.Cancelled, "is called off")
	}
}

// mailCustomer reports whether a mail goes out. It has nothing that the vendor's people have written for each other.
func mailCustomer(t txn.Txn, about *stored.Action, event, words string) bool {
	a := about.Action
	customer := t.Rules.CustomerOf(t.Labels(a.Deployment))
	if customer == nil || a.Consent != nil && a.Consent.Customer != customer.Name {
		return customer != nil // The install has changed hands, and the approver is about to say so.
	}
	title := consent.Title(a.Kind, a.Deployment, a.ImageTag) + " " + words
	notice := &stored.Notice{
		Subject:    "customer",
		Event:      event,
		Customer:   customer.Name,
		ActionId:   a.Id,
		Deployment: a.Deployment,
		Path:       "/customer",
		Title:      t.Rules.Vendor.Name + ": " + title,
		Message:    title + ".",
	}
	switch {
	case action.Open(a.State):
		notice.Message += "\n\n" + strings.Join(consent.Describe(a, Leaves(t, about)), "\n")
		notice.Message += "\n\n" + consent.Say(a.Consent, customer.Zone(), t.Now)
		notice.Notes = notify.VersionNotes(a.Plan.GetProduct().GetNotes())
	case a.RolledBack:
		notice.Message += " It has gone back to the version before."
	case a.StartTime != nil && a.Consent.GetState() == consent.Overridden:
		notice.Message += "\n\n" + "Note that " + consent.Summary(a.Consent)
	}
	return t.Mail(notice, customer.Email)
}

// Leaves returns the tag that an action moves its install away from, or "" if that is not known.
func Leaves(t txn.Txn, a *stored.Action) string {
	return cmp.Or(a.Replaces, installs.Replaces(a.Action, installs.State(t.Tx, a.Action.Deployment))).GetTag()
}
