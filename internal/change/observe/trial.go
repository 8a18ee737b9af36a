package observe

import (
	"cmp"
	"time"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/wire"
)

// Trial is what one install has shown of one content, for others to go by. It is stricter than a soak: it
// lasts as long as the install runs the content, and one crash spoils it.
type Trial struct {
	// Shown is the part that others see.
	Shown *pb.Trial
	// Started is when the install last took the content up. Restarts of the pods since then count from Ended on.
	Started, Ended time.Time
	// Settled is true once a look since then has found it well. From then on, the restarts of all pods count.
	Settled bool
	// Pods has each pod's own count of restarts at the last look.
	Pods map[string]int32
	// Unwell is since when every look has found fault with it.
	Unwell time.Time
}

// Content returns what is being tried.
func (t *Trial) Content() version.Version { return version.OfReferences(t.Shown.Images) }

// TakeUp notes that the install has been given the content, or new pods of it.
func (t *Trial) TakeUp(started, ended time.Time) {
	t.Started = started
	t.Ended = ended
	t.Settled = false
	t.Shown.Left = false
	t.Suspend("has yet to be looked at")
}

// Suspend counts no time until a look finds the install well again. Its reason follows the install's name.
func (t *Trial) Suspend(reason string) { t.Shown.Doubt = text.Clip(reason, 400) }

// Leave notes that the install runs something else. If it was unwell until then, it has shown nothing.
func (t *Trial) Leave() {
	if !t.Unwell.IsZero() {
		t.Forget()
	}
	t.Unwell = time.Time{}
	t.Pods = nil
	t.Shown.Left = true
	t.Shown.Doubt = ""
}

// Forget has the time start again.
func (t *Trial) Forget() {
	t.Shown.WellFor = nil
	t.Shown.WellTime = nil
}

// Spoil ends the trial's worth. The first fault stands.
func (t *Trial) Spoil(fault string, at time.Time) {
	t.Shown.Fault = cmp.Or(t.Shown.Fault, text.Clip(fault, 400)+" at "+wire.Stamp(at))
}

// BeginAnew gives a spoilt trial another chance.
func (t *Trial) BeginAnew() {
	if t.Shown.Fault != "" {
		t.Shown.EarlierFault = t.Shown.Fault
		t.Shown.Fault = ""
		t.Forget()
	}
}

// Take judges a look that has found the install on the content. Only the Patience and the Interval of the terms count.
func (t *Trial) Take(look Observation, terms Terms) {
	watch := Watch{Pods: t.Pods, Looked: t.Settled}
	watch.countRestarts(look.Probe, Terms{Started: t.Started, Ended: t.Ended})
	t.Pods = watch.Pods
	if watch.Restarts > 0 {
		t.Spoil("a container was found to have crashed", look.At)
	}

	switch problem, unanswered := look.problem(), look.Probe.GetUnanswered(); {
	case problem != "":
		t.Suspend("is unwell: " + problem)
		t.Unwell = cmp.Or(t.Unwell, look.At)
		if look.At.Sub(t.Unwell) >= terms.Patience {
			t.Forget()
		}
	case unanswered != "":
		t.Suspend("cannot be seen: " + unanswered)
	default:
		t.takeWell(look.At, terms)
	}
}

func (t *Trial) takeWell(at time.Time, terms Terms) {
	if t.Shown.Doubt == "" && t.Shown.WellTime != nil {
		// The rest of a longer gap is time in which nobody looked.
		gap := max(min(at.Sub(t.Shown.WellTime.AsTime()), terms.longestGap()), 0)
		t.Shown.WellFor = durationpb.New(t.Shown.WellFor.AsDuration() + gap)
	}
	t.Shown.WellTime = timestamppb.New(at)
	t.Shown.Doubt = ""
	t.Settled = true
	t.Unwell = time.Time{}
}

// Content returns the one version that all of the install runs, with each further image that was seen.
func (o Observation) Content(repositories []string) (content version.Version, isWhole bool) {
	content = o.Running.Own().In(repositories[0])
	for _, part := range o.Images(repositories[1:]) {
		ref := part.Artifacts()[0]
		if _, named := ref.Find(content.Further); !named && ref.Repository != "" {
			content.Further = append(content.Further, ref)
		}
	}
	_, hasStray := o.Stray(content, repositories)
	return content, content.Known() && o.Mismatch == nil && !hasStray && o.MixedTags(repositories) == nil
}

// Behind returns a version that a part of the install runs, and that is older than the given one, if there is one.
func (o Observation) Behind(v version.Version, order version.Order, repositories []string) (version.Version, bool) {
	for _, part := range append(o.Images(repositories), o.Running) {
		if order.Newer(v, part) && !v.Includes(part.In(cmp.Or(part.Repository, v.Repository))) {
			return part, true
		}
	}
	return version.Version{}, false
}
