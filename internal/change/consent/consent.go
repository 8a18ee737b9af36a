// Package consent says whether a customer's word lets a change start. It is pure.
//
// The approver asks once it has approved, takes the answers, and weighs them when it issues the grant.
// The router tells the customer, and knows when it did.
package consent

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/wire"
)

// Short names for the states.
const (
	Asked      = pb.ConsentState_CONSENT_STATE_ASKED
	Given      = pb.ConsentState_CONSENT_STATE_GIVEN
	Deferred   = pb.ConsentState_CONSENT_STATE_DEFERRED
	Overridden = pb.ConsentState_CONSENT_STATE_OVERRIDDEN
)

// MaxReason is the size in bytes of a customer's longest reason.
const MaxReason = 500

// ErrNoChange is the one answer for an action that does not exist, is not approved, or is somebody else's.
var ErrNoChange = status.Error(codes.NotFound, "there is no such change")

// Subject returns what a consent binds: the content that a Roll goes to, or a Retire and what becomes of the data.
func Subject(work *pb.Work, p *pb.Plan) string {
	if kind.TraitsOf(work).Removes {
		return fmt.Sprintf("%s deleteData=%t", work.Kind, work.DeleteData)
	}
	return work.Kind + " " + strings.Join(image.Strings(plan.EffectsOf(p).To.Artifacts()), " ")
}

// Start returns from when a change may start. That is not known while it takes an answer, or the customer has not been told.
func Start(c *pb.Consent) (from time.Time, known bool) {
	switch c.GetState() {
	case pb.ConsentState_CONSENT_STATE_UNSPECIFIED, Overridden:
		return from, true
	case Given:
		return c.NotBeforeTime.AsTime(), true
	}
	told := cmp.Or(c.ToldTime, c.AnswerTime) // Who has answered has heard.
	if c.Notice == nil || told == nil || c.Customer == "" {
		return from, false
	}
	times := []time.Time{told.AsTime(), c.AskTime.AsTime()}
	from = slices.MaxFunc(times, time.Time.Compare).Add(c.Notice.AsDuration())
	starts := []time.Time{from, c.NotBeforeTime.AsTime()}
	if c.State == Asked && c.AnswerTime != nil { // Taking an answer back begins a new notice.
		renewed := []time.Time{c.AnswerTime.AsTime().Add(c.Notice.AsDuration()), c.LatestTime.AsTime()}
		starts = append(starts, slices.MinFunc(renewed, time.Time.Compare))
	}
	return slices.MaxFunc(starts, time.Time.Compare), true
}

// afterlife is how long the consent to a Roll outlasts its action, for a new one to take it up.
const afterlife = 7 * 24 * time.Hour

// Expiry returns until when the customer's word still counts, once the last action about it has ended undone.
// They cannot withdraw it meanwhile, so a consent to a removal counts no longer.
func Expiry(work *pb.Work, c *pb.Consent, now time.Time) time.Time {
	due := slices.MaxFunc([]time.Time{now, c.NotBeforeTime.AsTime()}, time.Time.Compare)
	switch {
	case c.State == Deferred:
		return due
	case c.State == Given && !kind.TraitsOf(work).Removes:
		return due.Add(afterlife)
	}
	return now
}

// Holds reports whether a change may start. One that needs no consent has none.
func Holds(c *pb.Consent, now time.Time) bool {
	from, known := Start(c)
	return known && !now.Before(from)
}

// AwaitsAnswer reports whether the customer has yet to say anything that still counts.
func AwaitsAnswer(c *pb.Consent, now time.Time) bool {
	return c.GetState() == Asked || c.GetState() == Deferred && !now.Before(c.NotBeforeTime.AsTime())
}

// Waiting tells the vendor why a change does not start.
func Waiting(c *pb.Consent, now time.Time) string {
	from, known := Start(c)
	switch {
	case c.Customer == "":
		return "waits for consent, but its install belongs to no one customer in access.yaml"
	case c.State == Given:
		return fmt.Sprintf("waits until %s, for which %s has consented", wire.Stamp(from), c.Customer)
	case !AwaitsAnswer(c, now):
		return fmt.Sprintf("%s has deferred it until %s", c.Customer, wire.Stamp(c.NotBeforeTime.AsTime())) + because(c)
	case known:
		return fmt.Sprintf("goes ahead at %s, unless %s defers it", wire.Stamp(from), c.Customer)
	case c.Notice != nil:
		return fmt.Sprintf("waits until the mail server has taken the notice to %s", c.Customer)
	}
	return "waits for the consent of " + c.Customer
}

// Summary says on whose word a change has started, or returns "" if nobody was asked. The customer reads it too.
func Summary(c *pb.Consent) string {
	switch c.GetState() {
	case pb.ConsentState_CONSENT_STATE_UNSPECIFIED:
		return ""
	case Overridden:
		return "the vendor went ahead without consent" + because(c)
	case Given:
		summary := fmt.Sprintf("%s consented at %s", c.AnsweredBy, wire.Stamp(c.AnswerTime.AsTime()))
		if c.NotBeforeTime != nil {
			summary += ", for " + wire.Stamp(c.NotBeforeTime.AsTime())
		}
		return summary + because(c)
	}
	told := cmp.Or(c.ToldTime, c.AnswerTime).AsTime()
	summary := fmt.Sprintf(
		"the notice of %s ran out, which was given at %s",
		model.Duration(c.Notice.AsDuration()),
		wire.Stamp(told),
	)
	if c.State == Deferred {
		summary += fmt.Sprintf("; %s had deferred it until %s", c.AnsweredBy, wire.Stamp(c.NotBeforeTime.AsTime()))
	}
	return summary
}

func because(c *pb.Consent) string {
	if c.Reason == "" {
		return ""
	}
	return ": " + text.Line(c.Reason)
}

// Name spells a state for people.
func Name(state pb.ConsentState) string {
	return strings.ToLower(strings.TrimPrefix(state.String(), "CONSENT_STATE_"))
}
