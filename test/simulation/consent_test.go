package simulation

import (
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
)

// notice is how long a customer has whose record does not require an answer.
const notice = 45 * time.Second

// word is what a customer may last have said of a tag.
type word struct {
	consents  bool
	notBefore time.Time
}

func (i *install) hasCustomer() bool { return i.terms != nil }

// addCustomers gives each install that asks a customer of its own name.
func (w *world) addCustomers() {
	for _, i := range w.cluster.installs {
		if i.hasCustomer() {
			i.customer = w.as(w.AddCustomer(i.id))
		}
	}
}

func (w *world) wordOn(install, tag string) *timeline[word] {
	key := [2]string{install, tag}
	if w.words[key] == nil {
		w.words[key] = &timeline[word]{{}}
	}
	return w.words[key]
}

// comingFor returns the changes that a customer is asked about.
func (w *world) comingFor(i *install) []*pb.CustomerChange {
	if !i.hasCustomer() {
		return nil
	}
	listed, _ := w.customers.ListCustomerChanges(i.customer, &pb.ListCustomerChangesRequest{})
	for _, change := range listed.GetChanges() {
		w.claim("a customer sees only their own install", change.Install == i.id, "%s sees %v", i.id, change)
	}
	return slices.DeleteFunc(
		listed.GetChanges(),
		func(c *pb.CustomerChange) bool { return c.Consent == nil || c.State != "Coming" },
	)
}

// consent may have been taken even if no answer says so.
func (w *world) consent(i *install, change *pb.CustomerChange, notBefore time.Time) {
	w.wordOn(i.id, change.ToVersion).set(word{consents: true, notBefore: notBefore})
	request := &pb.ConsentToChangeRequest{Action: change.Action, NotBefore: timestamppb.New(notBefore)}
	_, err := w.customers.ConsentToChange(i.customer, request)
	if err != nil { // An earlier consent may stand instead.
		w.wordOn(i.id, change.ToVersion).set(word{consents: true})
	}
	w.did(err, "%s consents to %s for %s", i.id, change.Action, clock(notBefore))
}

func (w *walk) answer() {
	i := w.anyInstall()
	coming := w.comingFor(i)
	if len(coming) == 0 {
		return
	}
	change := pick(w.Rand, coming...)
	later := time.Now().Add(time.Duration(1+w.IntN(90)) * time.Second)
	var err error
	var said word
	switch w.IntN(5) {
	case 0:
		said.notBefore = later
		_, err = w.customers.DeferChange(
			i.customer,
			&pb.DeferChangeRequest{Action: change.Action, Until: timestamppb.New(later)},
		)
	case 1:
		_, err = w.customers.WithdrawAnswer(i.customer, &pb.WithdrawAnswerRequest{Action: change.Action})
	default:
		w.consent(i, change, pick(w.Rand, time.Now(), later))
		return
	}
	if err == nil {
		w.wordOn(i.id, change.ToVersion).set(said)
	}
	w.did(err, "%s withdraws, or defers %s until %s", i.id, change.Action, clock(said.notBefore))
}

// checkConsent holds the first patch of a Roll against what its customer has really said.
func (w *world) checkConsent(a *pb.Action) {
	i := w.truthAbout(a.Deployment)
	started := a.StartTime.AsTime()
	hasRun := i.past.ever(time.Time{}, started, func(t truth) bool { return t.has(a.ImageTag) })
	if a.Consent == nil {
		w.claim("only a Roll to what has run there needs no consent", hasRun, "%s", describe(a))
		return
	}
	noticeIsOver := i.terms["notice"] != nil && started.Sub(a.CreateTime.AsTime()) >= notice
	// Who has answered about an earlier plan of the same version has had the notice since then.
	hadHeard := i.terms["notice"] != nil && a.Consent.AnswerTime != nil &&
		started.Sub(a.Consent.AskTime.AsTime()) >= notice
	allows := func(said word) bool {
		return (said.consents || noticeIsOver || hadHeard) && !started.Before(said.notBefore)
	}
	w.claim(
		"nothing runs without consent, or before its time",
		w.overridden[a.Id] ||
			w.wordOn(i.id, a.ImageTag).ever(started.Add(-tick), started, allows),
		"%s, on %v",
		describe(a),
		a.Consent,
	)
}
