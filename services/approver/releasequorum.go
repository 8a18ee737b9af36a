package approver

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/fleetlane/fleetlane/internal/change/approval"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/internal/text"
)

// started reports whether a release has ever been approved.
func started(parent *stored.Approval) bool {
	return parent.GetGranted() || parent.GetApproval().GetState() == approved
}

// evaluateRelease decides a sealed release under the present rules, and stores any change. It
// is approved while each member that has yet to start has its quorum, or needs none.
func (t txn) evaluateRelease(parent *stored.Approval) {
	before := proto.CloneOf(parent)
	members := t.members(parent.Approval.Work.ActionId)
	var short, voters []string
	var anyUnattended bool
	expiry := time.Duration(math.MaxInt64)
	for _, a := range members {
		record := t.recordOf(a)
		counted := t.countedVoters(a, record)
		alone := t.breaksGlass(a, record)
		if alone {
			counted = append(counted, a.Approval.Work.RequestedBy)
		}
		voters = append(voters, counted...)
		running := a.Granted && a.Approval.State == approved
		unattended := mayBeUnattended(a, record) &&
			whyPerson(a, record, histories.Get(t.tx, record.ID), t.hold(a), t.now) == ""
		anyUnattended = anyUnattended || unattended
		if len(counted) < record.Approval.Quorum && !running && !unattended && !alone {
			short = append(short, record.ID)
			expiry = min(expiry, record.Approval.ExpiresAfter)
		}
	}
	if !started(parent) {
		short = append(short, t.membersWithoutRecord(parent.Approval.Work.ActionId)...)
	}
	if started(parent) && len(short) == 0 {
		voters = append(voters, parent.Approval.Approvers...) // Theirs may be the members that have ended.
	}
	slices.Sort(voters)
	parent.Approval.Approvers = slices.Compact(voters)

	followsPins := release.TriggerOf(parent.Approval.Release) == release.MovedPins
	startedUnvoted := started(parent) && len(parent.Approval.Votes) == 0 && !parent.Approval.Release.BreakGlass
	if len(short) == 0 && (len(parent.Approval.Approvers) > 0 || followsPins || anyUnattended || startedUnvoted) {
		t.approveRelease(parent, members)
	} else {
		if parent.Approval.State == approved {
			parent.Granted = true
			parent.Approval.ExpireTime = timestamppb.New(t.now.Add(expiry))
		}
		message := fmt.Sprintf("waits for a person, for %d of %d installs", cmp.Or(len(short), len(members)),
			len(members))
		if len(parent.Approval.Votes) > 0 {
			message += ": " + text.List(short, 300)
		}
		t.move(parent, waiting, message)
	}
	if state := parent.Approval.State; state != before.Approval.State {
		t.audit(parent, approval.Name(state), "", parent.Approval.Message)
	}
	if !proto.Equal(parent, before) {
		t.save(parent)
	}
}

// mayBeUnattended reports whether a member is of a kind that can do without a vote.
func mayBeUnattended(a *stored.Approval, record *fleet.Record) bool {
	return a.Member.FollowsPin || isAutomatic(a, record)
}

func (t txn) approveRelease(parent *stored.Approval, members []*stored.Approval) {
	for _, a := range members {
		if a.Approval.State == waiting {
			a.Member.Approved = true
			t.evaluate(a, t.recordOf(a), mayBeUnattended(a, t.recordOf(a)))
		}
	}
	if parent.Approval.Release.BreakGlass && len(parent.Approval.Votes) == 0 {
		t.move(parent, approved, parent.Approval.Work.RequestedBy+" broke the glass")
		return
	}
	if len(parent.Approval.Approvers) == 0 && release.TriggerOf(parent.Approval.Release) == release.MovedPins {
		t.move(parent, approved, "runs unattended: the records pin "+parent.Approval.Work.ImageTag)
		return
	}
	if len(parent.Approval.Approvers) == 0 {
		t.move(parent, approved, "runs unattended: the records set approval.automatic")
		return
	}
	t.move(parent, approved, "approved by "+strings.Join(parent.Approval.Approvers, ", "))
}

// reevaluateRelease decides a release again, after something that its approval rests on has changed.
func (t txn) reevaluateRelease(id string) {
	parent := approvals.Get(t.tx, id)
	undecidedOrRunning := parent.GetApproval().GetState() == waiting || parent.GetApproval().GetState() == approved
	if undecidedOrRunning && !parent.Closed &&
		(len(parent.Approval.Votes) > 0 || release.NeedsNoVote(parent.Approval.Release)) {
		t.evaluateRelease(parent)
	}
}
