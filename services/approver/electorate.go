package approver

import (
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/store/stored"
)

// electorate is everybody who might vote, as far as access.yaml tells.
type electorate struct {
	rules *access.Rules
	// anybody is in every group, and has no entry. named are the approvers who have one.
	anybody access.Principal
	named   []access.Principal
}

func electorateOf(rules *access.Rules) electorate {
	e := electorate{rules: rules, anybody: rules.InAllGroups("")}
	for _, name := range rules.Holders() {
		if p := rules.Named(name, nil); p.Role >= access.Approver {
			e.named = append(e.named, p)
		}
	}
	return e
}

// canApprove reports whether enough people may approve a. It is true in doubt, since a group has any number.
func (e electorate) canApprove(a *stored.Approval, record *fleet.Record) bool {
	candidates := e.named
	if e.anybody.On(record.Labels) >= access.Approver {
		if len(record.Approval.Approvers) == 0 {
			return true
		}
		candidates = nil
		for _, name := range record.Approval.Approvers {
			candidates = append(candidates, e.rules.InAllGroups(name))
		}
	}
	missing := record.Approval.Quorum
	for _, p := range candidates {
		if mayApprove(p, a, record) == nil {
			missing--
		}
		if missing <= 0 {
			return true
		}
	}
	return false
}

const quorumUnreachable = "Its quorum cannot be reached, since too few people may approve it. " +
	"Give somebody else the role in access.yaml, or change approval in the record."
