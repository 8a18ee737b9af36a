package approver

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/retention"
	"github.com/fleetlane/fleetlane/internal/store/stored"
)

const (
	// histories is keyed by install.
	histories ledger.Table[*stored.History] = "histories"
	// holds is keyed by install and tag. Each value is the id of the action that
	// placed the hold, a space, and why the tag no longer runs unattended there.
	holds ledger.Index = "holds"
	// absences has the installs with a history and no record.
	absences retention.Absences = "absences"
)

func (t txn) amendHistory(deployment string, amend func(*stored.History)) {
	history := cmp.Or(histories.Get(t.tx, deployment), &stored.History{})
	amend(history)
	histories.Put(t.tx, deployment, history)
}

// countUnattended counts one unattended action against the install's budget.
func (t txn) countUnattended(deployment string) {
	t.amendHistory(
		deployment,
		func(h *stored.History) { h.UnattendedTimes = append(recent(h, t.now), timestamppb.New(t.now)) },
	)
}

// hold says why another action has ruled out running a's tag unattended, or "".
func (t txn) hold(a *stored.Approval) string {
	work := a.Approval.Work
	placedBy, why, _ := strings.Cut(holds.Get(t.tx, ledger.Key(work.Deployment, work.ImageTag)), " ")
	if placedBy == work.ActionId && a.Granted {
		return ""
	}
	return why
}

// placeHolds remembers a Roll that is about to run. If its tag is ever wanted
// again, it failed or was undone; and a tag that it goes back from was unwanted.
func (t txn) placeHolds(approval *pb.Approval, record *fleet.Record) {
	work := approval.Work
	if !kind.TraitsOf(work).MovesVersion {
		return
	}
	place := func(tag, why string) {
		if key := ledger.Key(record.ID, tag); holds.Get(t.tx, key) == "" {
			holds.Put(t.tx, key, work.ActionId+" "+why)
		}
	}
	place(work.ImageTag,
		fmt.Sprintf("action %s already rolled %s, and it failed or was undone", work.ActionId, work.ImageTag),
	)
	t.amendHistory(record.ID, func(history *stored.History) {
		if history.LastGranted != work.ActionId { // An action may be granted again.
			noteRoll(history, approval)
		}
		effects := withHistory(plan.EffectsOf(approval.Plan), history)
		if len(effects.Left) == 0 && !effects.Observed {
			effects.Left = []version.Version{record.Pin()} // With nothing else known, it may be what runs.
		}
		for _, left := range effects.Left {
			if record.Order().Newer(left, version.Asked(work)) {
				place(left.Tag, fmt.Sprintf("action %s rolled back from %s", work.ActionId, left.Tag))
			}
		}
	})
}

// remember takes in how a granted Roll ended.
func (t txn) remember(approval *pb.Approval, ending pb.ActionState) {
	work := approval.Work
	if kind.TraitsOf(work).Removes && ending == action.Done {
		forgetDeployment(t.tx, work.Deployment) // What it has run vouches for nothing in a later life.
	}
	if !kind.TraitsOf(work).MovesVersion {
		return
	}
	touched := ending == action.Done || ending == action.Failed
	t.amendHistory(work.Deployment, func(h *stored.History) {
		settleRoll(h, work.ActionId, touched)
		if ending == action.Done {
			h.RolledTag = work.ImageTag
			addRan(h, plan.EffectsOf(approval.Plan).To)
		}
	})
	if touched {
		return
	}
	for key, hold := range holds.Scan(t.tx, ledger.Under(work.Deployment)) {
		if strings.HasPrefix(hold, work.ActionId+" ") {
			holds.Delete(t.tx, key)
		}
	}
}

// forgetDeployment lets an id that has long had no record start afresh.
func forgetDeployment(tx *ledger.Tx, deployment string) {
	histories.Delete(tx, deployment)
	consents.Delete(tx, deployment)
	holds.Clear(tx, ledger.Under(deployment))
}

// maxRan bounds the versions that are remembered of one install.
const maxRan = 50

func addRan(h *stored.History, v version.Version) {
	if !v.Known() {
		return
	}
	h.Ran = slices.DeleteFunc(h.Ran, func(other *pb.Version) bool { return v.Equal(version.Of(other)) })
	h.Ran = append(h.Ran[max(0, len(h.Ran)-maxRan+1):], v.Proto())
}

// resemblesEarlier reports whether a plan goes to something like a version that the install has run.
func resemblesEarlier(h *stored.History, p *pb.Plan) bool {
	to := plan.EffectsOf(p).To
	return slices.ContainsFunc(versionsOf(h.GetRan()), func(v version.Version) bool { return v.Resembles(to) })
}

func versionsOf(list []*pb.Version) (versions []version.Version) {
	for _, v := range list {
		versions = append(versions, version.Of(v))
	}
	return versions
}

// withHistory has a plan that cannot see what it replaces leave the version of the last Roll that finished.
func withHistory(effects plan.Effects, history *stored.History) plan.Effects {
	if last := version.Named(history.GetRolledTag()); !effects.Observed && last.Known() {
		effects.Left = append(effects.Left, last)
	}
	return effects
}

// noteRoll remembers what a Roll that is about to run leaves behind.
func noteRoll(history *stored.History, approval *pb.Approval) {
	work := approval.Work
	effects := plan.EffectsOf(approval.Plan)
	asked := version.Asked(work)
	history.BeforeGrant = &stored.History{
		Ran:         slices.Clone(history.Ran),
		Left:        slices.Clone(history.Left),
		LastGranted: history.LastGranted,
	}
	history.LastGranted = work.ActionId
	wanted := func(v *pb.Version) bool { return asked.SameRevision(version.Of(v)) }
	returns := slices.ContainsFunc(history.Left, wanted)
	ranBefore := resemblesEarlier(history, approval.Plan)
	history.Left = slices.DeleteFunc(history.Left, wanted)
	left := &pb.Version{Tag: cmp.Or(effects.From.Tag, history.RolledTag), Revision: effects.From.Revision}
	if !returns && ranBefore && (asked.Revision != 0 || !asked.SameName(version.Of(left))) {
		history.Left = append(history.Left[max(0, len(history.Left)-maxRan+1):], left)
	}
	addRan(history, effects.From)
	if effects.Irreversible {
		history.Ran = nil // Nothing from before it may be gone back to on one person's word.
	}
}

// settleRoll keeps what [noteRoll] noted if the Roll has touched anything, and else takes it back.
func settleRoll(history *stored.History, id string, touched bool) {
	before := history.BeforeGrant
	if before == nil || history.LastGranted != id {
		return
	}
	history.BeforeGrant = nil
	if !touched {
		history.Ran = before.Ran
		history.Left = before.Left
		history.LastGranted = before.LastGranted
	}
}
