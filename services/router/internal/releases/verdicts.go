package releases

import (
	"fmt"

	"google.golang.org/protobuf/proto"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/notify"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/services/router/internal/actions"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
	"github.com/fleetlane/fleetlane/services/router/internal/waves"
)

// takeVerdicts stores what a round of a soak's looks has found. Once the soak is due, it ends that if the evidence suffices.
func (s *Manager) takeVerdicts(t txn.Txn, was *pb.Release, members []*soaked, due bool) {
	current := table.Get(t.Tx, was.Id)
	if !isSoaking(current) || current.Release.Wave != was.Wave {
		return
	}
	r := current.Release
	before := proto.CloneOf(current)
	last := int(r.Wave) == len(r.Waves)

	var witnesses []waves.Witness
	for _, m := range members {
		switch {
		case m.onward && (last || !m.Own): // No later wave rests on it.
		case m.left != "":
			// Whoever took it away has decided for it. In the last wave, that is no reason to stop watching the others.
			failInSoak(t, current, m.action.Id, m.left, !last)
		case m.verdict.Evidence != "":
			failInSoak(t, current, m.action.Id, withWayBack(t, m), true)
		default:
			witnesses = append(witnesses, m.Witness)
		}
	}
	awaited := waves.Awaited(witnesses)
	if due && awaited == "" {
		awaited = waves.Awaited(append(latecomers(t, r, members), witnesses...))
	}
	switch {
	case due && awaited == "":
		release.Note(r, waves.SoakSummary(r.Wave, witnesses), t.Now)
		current.Soaked = r.Wave
	case due && r.State == release.Running:
		r.Message = fmt.Sprintf(
			"the soak of wave %d goes on until %s is seen to be well for long enough",
			r.Wave,
			awaited,
		)
	}
	if !proto.Equal(current, before) {
		table.Put(t.Tx, r.Id, current)
		t.Tx.Wake(txn.TopicChange)
		t.Schedule(txn.AdvanceRelease, r.Id)
	}
	// The verdict and its move are one step. A late member that started between them would count as soaked.
	if current.Soaked == r.Wave && r.State == release.Running {
		s.runWave(t, current)
	}
}

// latecomers returns the present wave's members that are on their way to its soak, or have come since the looks began.
// Once rolled they count for the wave, so unless another has come through, the soak must wait for them.
func latecomers(t txn.Txn, r *pb.Release, looked []*soaked) (late []waves.Witness) {
	isAccountedFor := map[string]bool{}
	for _, m := range looked {
		isAccountedFor[m.Install] = true
	}
	wave := r.Waves[r.Wave-1]
	for _, install := range release.FailedInSoak(wave) {
		isAccountedFor[install] = true
	}
	members := membersOf(t, wave)
	coming := waves.Unfinished(wave, members)
	for _, a := range members {
		if a.State == action.Done && !isAccountedFor[a.Deployment] && t.Records.Has(a.Deployment) {
			coming = append(coming, a)
		}
	}
	for _, a := range coming {
		late = append(late, waves.Witness{Install: a.Deployment, Own: true, Excusable: true})
	}
	return late
}

// withWayBack takes a member back that was seen to be unwell, if its plan says so, and returns the evidence against it.
func withWayBack(t txn.Txn, m *soaked) string {
	evidence := text.Clip(m.verdict.Evidence, 500)
	done := actions.Get(t.Tx, m.action.Id)
	if m.verdict.Blind || !plan.EffectsOf(done.Action.Plan).UndoesItself || done.Replaces == nil {
		return evidence
	}
	return evidence + "; action " + openWayBack(t, done, soakFailure+evidence) + " takes it back"
}

const soakFailure = "it failed in the soak: "

// failInSoak marks a member. If its failure counts, it does so against its own wave.
func failInSoak(t txn.Txn, current *stored.Release, id, evidence string, counts bool) {
	r := current.Release
	evidence = soakFailure + evidence
	for number, m := range release.Members(r) {
		if m.ActionId != id || m.SoakFailure != "" {
			continue
		}
		m.SoakFailure = evidence
		failure := m.Deployment + ": " + evidence
		own := r.Waves[number-1]
		switch {
		case !counts:
		case number == r.Wave:
			current.SoakFailures = append(current.SoakFailures, failure)
		case waves.Failures(own, membersOf(t, own))+int32(len(release.FailedInSoak(own))) > own.ToleratedFailures:
			current.OverrunWave = number
			current.OverrunCause = failure
		}
		release.Note(r, failure, t.Now)

		done := actions.Get(t.Tx, id)
		action.Note(done.Action, 0, evidence, t.Now)
		actions.Put(t, done)
		actions.NotifyOfMember(t, done, notify.Failed, evidence)
		t.Tx.Audit(&pb.AuditEntry{
			Event:      "action.failed_in_soak",
			Deployment: m.Deployment,
			ActionId:   id,
			Details:    map[string]string{"message": evidence},
		})
	}
}

// openWayBack asks for the Roll that undoes one, which the approver grants on the strength of that one's approval.
func openWayBack(t txn.Txn, done *stored.Action, reason string) (id string) {
	back := &pb.Action{
		Id:          action.NewID(),
		Origin:      action.OriginSoak,
		Deployment:  done.Action.Deployment,
		Kind:        kind.Roll.Word(),
		ImageTag:    done.Replaces.Tag,
		ImageDigest: done.Replaces.Digest,
		Images:      done.Replaces.Images,
		Revision:    done.Replaces.Revision,
		Reason:      reason,
	}
	opened := &stored.Action{Action: back, Traceparent: done.Traceparent, Undoes: done.Action.Id}
	actions.Create(t, opened, "opened to undo action "+done.Action.Id)
	return back.Id
}
