package approver

import (
	"fmt"
	"maps"
	"slices"
	"time"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/config/schedule"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/wire"
)

// advise adds what a voter should know beyond the plan. Of a release, each caution is given once, with its installs.
func (t txn) advise(a *stored.Approval, response *pb.GetApprovalResponse) {
	voters := electorateOf(t.rules)
	if a.Approval.Release == nil {
		if record := t.recordOf(a); record != nil {
			response.Cautions = t.cautions(a, record, voters)
		}
		return
	}
	concerned := map[string][]string{}
	for _, member := range t.members(a.Approval.Work.ActionId) {
		record := t.recordOf(member)
		for _, caution := range t.cautions(member, record, voters) {
			concerned[caution] = append(concerned[caution], record.ID)
		}
		response.Members++
		if short := int32(record.Approval.Quorum - len(t.countedVoters(member, record))); short > 0 {
			response.MembersWithoutQuorum++
			response.MissingVotes = max(response.MissingVotes, short)
		}
	}
	for _, caution := range slices.Sorted(maps.Keys(concerned)) {
		response.Cautions = append(response.Cautions, text.List(concerned[caution], 80)+": "+caution)
	}
}

func (t txn) cautions(a *stored.Approval, record *fleet.Record, voters electorate) (cautions []string) {
	if a.Approval.State == waiting && !voters.canApprove(a, record) {
		cautions = append(cautions, quorumUnreachable)
	}
	work := a.Approval.Work
	effects := withHistory(plan.EffectsOf(a.Approval.Plan), histories.Get(t.tx, record.ID))
	if from, back := effects.GoesBack(record.Order()); back {
		cautions = append(cautions, fmt.Sprintf("This goes backwards, from %s to %s.", from.Tag, work.ImageTag))
	}
	start := slices.MaxFunc([]time.Time{t.now, a.StartTime.AsTime()}, time.Time.Compare)
	_, why := schedule.Next(record.Maintenance, t.records.Freezes, record.Labels, start)
	if why != "" && a.Approval.Override == "" {
		cautions = append(cautions, "If it is approved now, it "+why+".")
	}
	if until, applies := t.oldEnough(a, record); applies && t.now.Before(until) {
		cautions = append(
			cautions,
			"It waits until "+wire.Stamp(until)+", when its images have the record's minimumAge.",
		)
	}
	return cautions
}
