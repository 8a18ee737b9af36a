package approver

import (
	"cmp"
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/fleetlane/fleetlane/internal/change/approval"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/version"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
)

// countedVoters returns the voters whose votes count under the present rules.
func (t txn) countedVoters(a *stored.Approval, record *fleet.Record) (voters []string) {
	for _, vote := range a.Approval.Votes {
		b := ballot{voter: t.rules.Named(vote.Approver, a.Groups[vote.Approver].GetNames())}
		if record.Approval.Signed {
			b.signed = t.validSignature(vote)
		}
		if b.may(a, record) == nil {
			voters = append(voters, vote.Approver)
		}
	}
	return voters
}

// evaluate decides, under the present rules, whether a is approved or waits, and
// stores any change. It considers running a without a person only if unattended is true.
func (t txn) evaluate(a *stored.Approval, record *fleet.Record, unattended bool) {
	before := proto.CloneOf(a)
	a.PinnedTag = record.PinnedImageTag
	a.Approval.Quorum = int32(record.Approval.Quorum)
	a.Approval.Approvers = t.countedVoters(a, record)

	hasQuorum := len(a.Approval.Approvers) >= record.Approval.Quorum
	waitsForRelease := a.Member != nil && !a.Member.Approved
	why := whyPerson(a, record, histories.Get(t.tx, record.ID), t.hold(a), t.now)
	switch {
	case hasQuorum && !waitsForRelease:
		a.Approval.Unattended = false
		t.move(a, approved, "approved by "+strings.Join(a.Approval.Approvers, ", "))
	case t.breaksGlass(a, record) && !waitsForRelease:
		a.Approval.Approvers = []string{a.Approval.Work.RequestedBy}
		t.move(a, approved, a.Approval.Work.RequestedBy+" broke the glass")
	case len(a.InheritedApprovers) > 0:
		a.Approval.Approvers = a.InheritedApprovers
		t.move(a, approved, "approved as the way back in the plan that it undoes")
	case unattended && why == "" && !waitsForRelease:
		t.approveUnattended(a, record)
	case why == "" && waitsForRelease:
		t.waitForPerson(a, record, "it is part of release "+a.Member.Release)
	default:
		t.waitForPerson(a, record, cmp.Or(why, "it could not run unattended when it was planned"))
	}
	if state := a.Approval.State; state != before.Approval.State {
		t.audit(a, approval.Name(state), "", a.Approval.Message)
	}
	t.reviewConsent(a, record)
	if !proto.Equal(a, before) {
		t.save(a)
	}
}

func (t txn) approveUnattended(a *stored.Approval, record *fleet.Record) {
	work := a.Approval.Work
	if !a.Approval.Unattended && !isAutomatic(a, record) {
		t.countUnattended(work.Deployment)
	}
	a.Approval.Unattended = true
	a.Approval.Approvers = nil
	switch {
	case isAutomatic(a, record):
		t.move(a, approved, "runs unattended: the record sets approval.automatic")
	case kind.TraitsOf(work).MovesVersion:
		t.move(a, approved, "runs unattended: the record pins "+work.ImageTag)
	default:
		t.move(a, approved, "runs unattended: the install asked for a restart")
	}
}

func (t txn) waitForPerson(a *stored.Approval, record *fleet.Record, why string) {
	if a.Approval.State != waiting {
		a.Approval.ExpireTime = timestamppb.New(t.now.Add(record.Approval.ExpiresAfter))
	}
	a.Approval.Unattended = false
	votes := len(a.Approval.Approvers)
	t.move(
		a,
		waiting,
		fmt.Sprintf("waits for a person, because %s (%d of %d approvals)", why, votes, a.Approval.Quorum),
	)
}

// reconsider applies a change of records or access rules to what waits, and to open releases.
// It leaves out the installs whose records are the same as in the reading before, unless that is nil.
func (t txn) reconsider(before *fleet.Fleet) {
	if before == nil {
		absences.Update(t.tx, ledger.Index(histories), t.records.Has, t.now)
	} else {
		for _, id := range t.records.Missing(before) {
			absences.Mark(t.tx, id, t.now)
		}
		absences.Unmark(t.tx, t.records.Has)
	}
	var releases []string
	for a := range t.unclosed() {
		work := a.Approval.Work
		record := t.records.Get(work.Deployment)
		unstartedMember := a.Member != nil && a.Approval.State == approved && !a.Granted
		switch {
		case a.Approval.Release != nil:
			releases = append(releases, work.ActionId)
		case record == nil:
		case before != nil && before.Get(record.ID) == record:
		case a.Approval.State == waiting, unstartedMember:
			// Of all edits, only moving the pin stands in for a person.
			pinMoved := !version.Named(a.PinnedTag).SameName(record.Pin())
			t.evaluate(a, record, a.Approval.Unattended || pinMoved && work.ImageTag != "")
		}
	}
	for _, id := range releases {
		t.reevaluateRelease(id)
	}
}

func (t txn) expire(id string) {
	a := approvals.Get(t.tx, id)
	if a.Approval.State == opened {
		t.giveBackMembers(id)
	}
	t.end(a, expired, "", "nobody decided within the record's approval.expiresAfter")
}
