package faults

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/telemetry"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/test/peer"
)

// post is one attempt to announce.
type post struct {
	what                 string
	forged, acknowledged bool
}

// ownedRound is how an install that Helm or Git owns stood after a Roll had ended.
type ownedRound struct {
	changes int
	tag     string
	time    time.Time
}

// history is what users did and were told, and what then happened outside the control plane.
type history struct {
	mu sync.Mutex
	// posts is by trace id.
	posts map[string]post
	// created has the actions whose creation was acknowledged.
	created []string
	// votes has when an approval of an action or a release was first sent, and approved each decision that
	// was acknowledged.
	votes    map[string]time.Time
	approved map[string]bool
	// flushes is by target, which no two actions share.
	flushes map[string][]time.Time
	// owned is by install and announced tag.
	owned map[string]ownedRound
	// reviews has the actions for which a review was seen.
	reviews map[string]bool

	// These are read at the end.
	deliveries []*pb.Delivery
	actions    []*pb.Action
	patches    []peer.Patch
	// changes is how often each workload changed, by its generation.
	changes  map[string]int
	releases []*pb.Release
	// runs is the image of each workload, and shown the one that the router says it runs.
	runs, shown map[string]string
	// heard is all that the remote operator was told, and private what it must never be.
	heard   string
	private []string
}

func newHistory() *history {
	return &history{
		posts:    map[string]post{},
		votes:    map[string]time.Time{},
		approved: map[string]bool{},
		flushes:  map[string][]time.Time{},
		owned:    map[string]ownedRound{},
		reviews:  map[string]bool{},
	}
}

func (h *history) note(change func(*history)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	change(h)
}

func undecided(d *pb.Delivery) bool {
	return len(d.Outcomes) == 0 ||
		slices.ContainsFunc(
			d.Outcomes,
			func(o *pb.Outcome) bool { return o.Disposition == pb.Disposition_DISPOSITION_PENDING },
		)
}

// collect completes the history, once all that was taken in has been dealt with.
func (r *rig) collect() *history {
	read := func(into proto.Message, what string) bool {
		output, code := r.CLI(what, "--limit", "0", "-o", "json")
		return code == 0 && protojson.Unmarshal([]byte(output), into) == nil
	}
	deliveries := &pb.ListDeliveriesResponse{}
	actions := &pb.ListActionsResponse{}
	defer func() {
		if i := slices.IndexFunc(deliveries.Deliveries, undecided); i >= 0 {
			r.T.Logf("without an outcome: %v", deliveries.Deliveries[i])
		}
	}()
	Eventually(r.T, "each delivery has its outcome", func() bool {
		return read(deliveries, "deliveries") && !slices.ContainsFunc(deliveries.Deliveries, undecided) &&
			read(actions, "actions")
	})
	r.Succeed("audit", "verify")
	r.collectEndings()
	r.collectHeard()
	r.history.note(func(h *history) {
		h.deliveries = deliveries.Deliveries
		h.actions = actions.Actions
		h.patches = r.ns.Landed()
		h.changes = map[string]int{}
		for _, p := range h.patches {
			if _, read := h.changes[p.Workload]; !read {
				generation := r.ns.Get("deployment/"+p.Workload, "metadata.generation")
				h.changes[p.Workload] = Must(strconv.Atoi(generation))(r.T) - 1
			}
		}
	})
	return r.history
}

// check holds the history against the invariants in docs/architecture.md, and returns each breach.
func (h *history) check() (breaches []string) {
	breach := func(happened bool, format string, args ...any) {
		if happened {
			breaches = append(breaches, fmt.Sprintf(format, args...))
		}
	}

	stored := map[string]int{}
	for _, d := range h.deliveries {
		stored[telemetry.TraceID(d.Traceparent)]++
		for _, o := range d.Outcomes {
			breach(o.Message == "", "silent: delivery %s is %s without a word", d.Id, o.Disposition)
		}
	}
	for trace, p := range h.posts {
		breach(p.forged && (p.acknowledged || stored[trace] > 0), "unverified: a forged announcement of %s was taken",
			p.what)
		breach(p.acknowledged && stored[trace] == 0, "lost: the acknowledged announcement of %s", p.what)
		breach(stored[trace] > 1, "repeated: one announcement of %s was stored %d times", p.what, stored[trace])
	}

	actions := map[string]*pb.Action{}
	effects := map[string][]time.Time{}
	rolled := map[string]int{}
	for _, a := range h.actions {
		actions[a.Id] = a
		effects[a.Id] = h.flushes[a.Target]
		if round, owned := h.owned[a.Deployment+" "+a.ImageTag]; owned && !lostItsHelm(a) {
			effects[a.Id] = slices.Repeat([]time.Time{round.time}, round.changes)
			breach((round.tag == a.ImageTag) != (a.State == action.Done), "untrue: %s is %s, and its owner has %s",
				action.Title(a), action.Name(a.State), round.tag)
		}
	}
	for _, id := range h.created {
		breach(actions[id] == nil, "lost: the acknowledged action %s", id)
	}
	landed := map[string]int{}
	for _, p := range h.patches {
		a := actions[p.Action]
		effects[p.Action] = append(effects[p.Action], p.Time)
		landed[p.Workload]++
		rolled[p.Workload+p.Image]++
		breach(
			a.GetDeployment() != p.Workload || a.GetPlan().GetImage() != p.Image ||
				image.Parse(p.Image).Tag != a.GetImageTag(),
			"unapproved: %+v is in no plan",
			p,
		)
		breach(
			p.Image != "" && rolled[p.Workload+p.Image] > 1,
			"repeated: %s was rolled to %s again",
			p.Workload,
			p.Image,
		)
	}
	for workload, changes := range h.changes {
		breach(changes != landed[workload], "unrecorded: %s changed %d times, and %d patches landed", workload, changes,
			landed[workload])
	}

	for id, a := range actions {
		what := fmt.Sprintf("%s (%s) is %s: %s", action.Title(a), id, action.Name(a.State), a.Message)
		decision := cmp.Or(a.Release, id)
		vote, voted := h.votes[decision]
		approved, decided := h.approved[decision]
		for _, at := range effects[id] {
			needsNoVote := a.BreakGlass || a.Deployment == pinned && a.ImageTag == pinnedTag
			breach((!voted || at.Before(vote)) && !needsNoVote, "unapproved: %s", what)
			breach(a.BreakGlass && !h.reviews[id], "unreviewed: %s", what)
			breach(a.State != action.Done && a.State != action.Failed, "unrecorded: it ran, but %s", what)
		}
		breach(len(effects[id]) > 1, "repeated: it ran %d times, and %s", len(effects[id]), what)
		breach(a.State == action.Done && len(effects[id]) == 0, "lost: it never ran, but %s", what)
		// An operation may fail when its install dies.
		excused := a.Kind != "Roll" && a.StartTime != nil || lostItsHelm(a)
		breach(approved && a.State != action.Done && !excused, "lost: it was approved, but %s", what)
		breach(decided && !approved && a.State != action.Rejected, "lost: it was rejected, but %s", what)
		breach(a.Message == "", "silent: %s", what)
		breach(action.Routed(a) && h.posts[a.TraceId].what != a.Deployment+" "+a.ImageTag, "untraced: %s", what)
	}
	return slices.Concat(breaches, h.checkEndings(), h.checkPatience(), h.checkStranger())
}
