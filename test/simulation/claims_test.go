package simulation

import (
	"fmt"
	"slices"
	"strings"
	"time"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/promotion"
	"github.com/fleetlane/fleetlane/internal/change/release"
	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
	"github.com/fleetlane/fleetlane/internal/text"
)

// lag is how far the API may be behind an install that is in sight.
const lag = 4 * time.Second

// checked is how far the checks have got, and what they must remember.
type checked struct {
	// ended has the actions that have, by id, and endedUntil is when they were last listed.
	ended      map[string]*pb.Action
	endedUntil time.Time
	// lastRoll has each install's last Roll that ran.
	lastRoll map[string]*pb.Action
	patches  int
	// releases has the latest reading of each, and order their ids, of which one is read again at each turn.
	releases map[string]*pb.Release
	order    []string
	turn     int
}

func newChecked() checked {
	return checked{
		ended:      map[string]*pb.Action{},
		endedUntil: time.Now(),
		lastRoll:   map[string]*pb.Action{},
		releases:   map[string]*pb.Release{},
	}
}

// tried counts how often each claim was put to the test, in all worlds. One that never is proves nothing.
var tried = map[string]int{}

// claim fails the test unless a claim is true.
func (w *world) claim(name string, isTrue bool, format string, args ...any) {
	w.t.Helper()
	tried[name]++
	if !isTrue {
		w.t.Fatalf("at %s it is untrue that %s: %s", clock(time.Now()), name, fmt.Sprintf(format, args...))
	}
}

// check holds all that the API says against the truth.
func (w *world) check() {
	blocksKnown := w.readBlocks()
	if !w.routing.always(time.Now().Add(-time.Second), time.Now(), holds) {
		return
	}
	w.checkEndings()
	w.checkPatches()
	w.checkInstalls(blocksKnown)
	w.checkReleases()
}

func (w *world) blockOf(tag string) *timeline[bool] {
	if w.blocked[tag] == nil {
		w.blocked[tag] = &timeline[bool]{{}}
	}
	return w.blocked[tag]
}

// readBlocks reports whether the approver has said which tags are blocked, and has long been there to tell the router.
func (w *world) readBlocks() bool {
	listed, err := w.approver.ListBlocks(w.requester, &pb.ListBlocksRequest{PageSize: 500})
	for _, block := range listed.GetBlocks() {
		w.blockOf(block.ImageTag).set(true)
	}
	return err == nil && w.approverUp.always(time.Now().Add(-time.Second), time.Now(), holds)
}

func (w *world) action(id string) *pb.Action {
	if a := w.ended[id]; a != nil {
		return a
	}
	return Must(w.router.GetAction(w.requester, &pb.GetActionRequest{Id: id}))(w.t).Action
}

func (w *world) release(id string) *pb.Release {
	return Must(w.router.GetRelease(w.requester, &pb.GetReleaseRequest{Id: id}))(w.t).Release
}

func (w *world) installs() []*pb.Deployment {
	return Must(w.router.ListDeployments(w.requester, &pb.ListDeploymentsRequest{}))(w.t).Deployments
}

// truthAbout returns a copy of an install.
func (w *world) truthAbout(id string) *install { return w.cluster.snapshot(w.cluster.install(id)) }

// heal mends all that is broken, and has people let all open work go on. All of it must then end.
func (w *world) heal() {
	for _, mend := range w.mends() {
		mend()
	}
	w.wait(reconnection)
	var open []string
	for range 120 {
		w.check()
		if open = w.moveOn(); len(open) == 0 {
			break
		}
		w.wait(20 * time.Second)
	}
	w.claim("all work ends once nothing is broken", len(open) == 0, "%s", open)
	w.wait(lag)
	w.check()
	for _, id := range w.order {
		w.checkRelease(id)
	}
}

// moveOn approves, resumes and overrides whatever waits for that, cancels what waits in vain, and describes what is open.
func (w *world) moveOn() (open []string) {
	for _, waiting := range Must(w.approver.ListWaiting(w.approving, &pb.ListWaitingRequest{}))(w.t).Waiting {
		w.approve(waiting.Id)
	}
	for _, i := range w.cluster.installs {
		for _, change := range w.comingFor(i) {
			if change.Consent.GetState() != pb.ConsentState_CONSENT_STATE_GIVEN {
				w.consent(i, change, time.Now())
			}
		}
	}
	for _, r := range Must(w.router.ListReleases(w.requester, &pb.ListReleasesRequest{PageSize: 500}))(w.t).Releases {
		if isStopped(r) {
			w.resume(r.Id)
		}
		if isOpen(r) {
			open = append(open, fmt.Sprintf("release %s is %s: %s", r.Id, release.Status(r), r.Message))
		}
	}
	for _, d := range w.installs() {
		for _, id := range d.OpenActions {
			a := w.action(id)
			if promotion.IsEvidence(a.Condition) {
				w.override(id)
			}
			if w.waitsForDownInstall(a) {
				w.cancelAction(id)
			}
			open = append(open, describe(a))
		}
	}
	return open
}

// waitsForDownInstall reports whether an action says that it waits for an install that is down, and that is true.
func (w *world) waitsForDownInstall(a *pb.Action) bool {
	return slices.ContainsFunc(w.cluster.installs, func(i *install) bool {
		return strings.Contains(a.Message, i.id+" is down on") && w.truthAbout(i.id).past.now().down
	})
}

func describe(a *pb.Action) string {
	described := fmt.Sprintf("%s %s of %s %s", a.Kind, a.Id, a.Deployment, a.ImageTag)
	if a.Release != "" {
		described += " in " + a.Release
	}
	if a.StartTime != nil {
		described += ", started at " + clock(a.StartTime.AsTime())
	}
	return fmt.Sprintf("%s, is %s: %s", described, action.Name(a.State), text.Clip(a.Message, 160))
}
