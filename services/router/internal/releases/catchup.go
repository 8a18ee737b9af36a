package releases

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/store/audit"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/services/router/internal/actions"
	"github.com/fleetlane/fleetlane/services/router/internal/installs"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

// IsLeftBehind reports whether a is a held member that its release has gone on without, and is not stopped.
func IsLeftBehind(t txn.Txn, a *pb.Action) bool {
	if a.State != action.Queued || !a.Held || a.Away || a.NotBeforeTime != nil || a.Release == "" {
		return false
	}
	r := table.Get(t.Tx, a.Release).GetRelease()
	if !goesOn(r) {
		return false
	}
	for number, m := range release.Members(r) {
		if m.ActionId == a.Id {
			return r.Waves[number-1].EndTime != nil || m.PlanDigest == ""
		}
	}
	return false
}

// CatchUp lets a member start that its release has left behind, unless all that were rolled have left the tag since.
func CatchUp(t txn.Txn, a *stored.Action) {
	if !IsLeftBehind(t, a.Action) {
		return
	}
	switch goneBack, unwell := heedOthers(t, a); {
	case goneBack != "":
		actions.Move(t, a, action.Superseded, "", "it does not catch up, because "+goneBack)
	case unwell != "":
		actions.Postpone(t, a, &pb.IssueGrantResponse{
			NotBeforeTime: timestamppb.New(t.Now.Add(canaryPause)),
			Message:       "waits, because " + unwell,
			Condition:     pb.Condition_CONDITION_CONSENT,
		})
	default:
		actions.SetHeld(t, a.Action.Id, false)
	}
}

// Objection says why a member that has had its turn may not start now, or returns "".
func Objection(t txn.Txn, a *stored.Action) string {
	if a.Action.Release == "" {
		return ""
	}
	if !goesOn(table.Get(t.Tx, a.Action.Release).GetRelease()) {
		return "is in a release that has been stopped"
	}
	if why := cmp.Or(HoldOn(t, a.Action), cmp.Or(heedOthers(t, a))); why != "" {
		return "waits, because " + why
	}
	return ""
}

func goesOn(r *pb.Release) bool {
	return r.GetState() == release.Running || r.GetState() == release.Done && !r.CatchUpPaused
}

// heedOthers says what the members that were rolled have shown since against a late one.
func heedOthers(t txn.Txn, a *stored.Action) (goneBack, unwell string) {
	r := table.Get(t.Tx, a.Action.Release).Release
	rolled := doneOf(t, r.Waves...)
	if canaries := doneOf(t, r.Waves[0]); a.WasAsked && len(canaries) > 0 {
		rolled = canaries
	}
	stays := func(m *pb.Action) bool {
		// A customer may take longer than the next release does, which says nothing against this one.
		return mayRun(t, m.Deployment, version.Tagged(r)) || mayRun(t, m.Deployment, version.Tagged(m)) ||
			a.WasAsked && hasMovedOn(t, m)
	}
	allHaveLeft := len(rolled) > 0 && !slices.ContainsFunc(rolled, stays)
	switch {
	case release.KindOf(r) != release.Roll:
	case allHaveLeft && a.WasAsked:
		goneBack = fmt.Sprintf("its canaries have gone back from %s since", r.ImageTag)
	case allHaveLeft:
		goneBack = fmt.Sprintf("all other members have left %s since", r.ImageTag)
	case a.WasAsked:
		unwell = unwellCanary(t, rolled)
	}
	return goneBack, unwell
}

// canaryPause lies between two looks at the canaries of a member that waits for them to be well again.
const canaryPause = 15 * time.Second

func doneOf(t txn.Txn, waves ...*pb.Wave) []*pb.Action {
	return slices.DeleteFunc(membersOf(t, waves...), func(m *pb.Action) bool { return m.State != action.Done })
}

// hasMovedOn reports whether a member's install has gone on to a newer version, or has been retired.
func hasMovedOn(t txn.Txn, m *pb.Action) bool {
	record := t.Records.Recent(m.Deployment)
	state := installs.State(t.Tx, m.Deployment)
	return record == nil || installs.Absent(state) || record.Order().Newer(installs.Shown(state), version.Tagged(m))
}

// unwellCanary names one of the members that is down on what its Roll put there, or returns "".
func unwellCanary(t txn.Txn, canaries []*pb.Action) string {
	for _, m := range canaries {
		look := installs.LastLook(installs.State(t.Tx, m.Deployment))
		if t.Records.Has(m.Deployment) && look.Down() && look.Running.SameName(version.Tagged(m)) {
			return fmt.Sprintf("%s is down on %s", m.Deployment, m.ImageTag)
		}
	}
	return ""
}

// pauseCatchUp holds the members that a finished release has left behind, or lets them go on.
func pauseCatchUp(t txn.Txn, current *stored.Release, paused bool, actor, why string) {
	r := current.Release
	r.CatchUpPaused = paused
	message := "catching up is " + why
	release.Note(r, message, t.Now)
	table.Put(t.Tx, r.Id, current)
	t.Tx.Wake(txn.TopicChange)
	entry := &pb.AuditEntry{Event: "release.catch_up", Actor: actor, ActionId: r.Id}
	entry.Details = map[string]string{"message": message}
	audit.Decision(t.Tx, t.Records, t.Rules, entry)
	for _, a := range membersOf(t, r.Waves...) {
		if a.State == action.Queued { // Once it is held, its driver lets it go only if the release does.
			actions.SetHeld(t, a.Id, true)
		}
	}
}

// settleAwayMembers reports whether a release still waits for a plan. A member that is away
// gets none: it is refused, or left to be planned and approved later if its wave says so.
func settleAwayMembers(t txn.Txn, r *pb.Release) (planning bool) {
	isPlanning := func(a *stored.Action) bool { return a.Action.State == action.Planning }
	isPlanned := func(a *stored.Action) bool { return a.Action.State == action.Awaiting }
	if anyMember(t, r, func(a *stored.Action) bool { return isPlanning(a) && !a.Action.Away }) {
		return true
	}
	if release.TraitsOf(r).AwaitsAll && !anyMember(t, r, isPlanned) {
		return anyMember(t, r, isPlanning)
	}
	const why = "it cannot be planned, because its operator is away; a wave with catch-up would keep it"
	for _, wave := range r.Waves {
		for _, m := range membersOf(t, wave) {
			if m.State != action.Planning {
				continue
			}
			a := actions.Get(t.Tx, m.Id)
			if wave.CatchUp {
				a.ApprovedAlone = true
				actions.Put(t, a)
			} else {
				actions.Move(t, a, action.Refused, "", why)
			}
		}
	}
	return false
}
