package release

import (
	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/wire"
)

// Kind is what a release does. The API and the ledgers carry it in two fields, which only [KindOf] reads.
type Kind int

const (
	// Roll takes its members to one tag.
	Roll Kind = iota
	// Revert takes the members of a Roll back to what they ran before it.
	Revert
	// Rollback takes each member back to what its last Roll replaced.
	Rollback
	// Restart restarts its members.
	Restart
	// Job runs one job in each member.
	Job
	// Operation runs one operation inside each member.
	Operation
	// Install brings its members into being, at one tag.
	Install
	// Retire removes its members.
	Retire
)

// RollbackWord is how the API spells a [Rollback]. The kinds after it are spelled as their members are.
const RollbackWord = "Rollback"

// Trigger is what opened a release.
type Trigger int

const (
	// Request is a person, or a team's own service.
	Request Trigger = iota
	// NewTag is a channel that found a tag in the registry. Such a release may run unattended where approval is automatic.
	NewTag
	// MovedPins is a channel that saw records' pins move. Such a release may run unattended.
	MovedPins
)

// Traits are what rules may ask about a kind of release.
type Traits struct {
	// Members is the kind of its actions.
	Members kind.Kind
	// AboutOneTag: it names an image and a tag, which it rolls or takes back.
	AboutOneTag bool
	// BringsTag: it takes its members to that tag, so blocks, evidence and checks bear on it.
	BringsTag bool
	// FromChannel: a channel may open it.
	FromChannel bool
	// BreakGlass: one person may run it alone in an incident.
	BreakGlass bool
	// Revertible: a revert can take it back.
	Revertible bool
	// Urgent: it opens however many releases are open already.
	Urgent bool
	// AwaitsAll: it keeps members that are away, and does not end before they have.
	AwaitsAll bool
	// MayDestroy: its members may destroy something, which is not known before their plans.
	MayDestroy bool
}

var table = map[Kind]Traits{
	Roll:      {Members: kind.Roll, AboutOneTag: true, BringsTag: true, FromChannel: true, Revertible: true},
	Revert:    {Members: kind.Roll, AboutOneTag: true, BreakGlass: true, Urgent: true, AwaitsAll: true},
	Rollback:  {Members: kind.Roll, BreakGlass: true},
	Restart:   {Members: kind.Restart, BreakGlass: true},
	Job:       {Members: kind.Job},
	Operation: {Members: kind.Operation, MayDestroy: true},
	Install:   {Members: kind.Install, AboutOneTag: true, BringsTag: true},
	Retire:    {Members: kind.Retire, MayDestroy: true},
}

// Brief is as much of a release as says its kind.
type Brief interface {
	GetKind() string
	GetReverts() string
	GetTarget() string
}

// KindOf returns the kind of a release. [Check] refuses one whose fields say more than its kind allows.
func KindOf(r Brief) Kind {
	switch {
	case r.GetKind() == "" && r.GetReverts() != "":
		return Revert
	case r.GetKind() == "":
		return Roll
	case r.GetKind() == RollbackWord:
		return Rollback
	case kind.Of(r) == kind.Restart:
		return Restart
	case kind.Of(r) == kind.Job:
		return Job
	case kind.Of(r) == kind.Install:
		return Install
	case kind.Of(r) == kind.Retire:
		return Retire
	}
	return Operation
}

// TraitsOf returns what the kind of a release allows.
func TraitsOf(r Brief) Traits { return table[KindOf(r)] }

// TriggerOf returns what opened a release.
func TriggerOf(r *pb.Release) Trigger {
	switch {
	case r.GetFollowsPins():
		return MovedPins
	case r.GetChannel() != "":
		return NewTag
	}
	return Request
}

// NeedsCount reports whether the request for r must name the number of its members.
func NeedsCount(r *pb.Release) bool { return TraitsOf(r).MayDestroy && r.Kind != wire.Recycle }

// NeedsNoVote reports whether r can be approved before anyone has voted.
func NeedsNoVote(r *pb.Release) bool { return TriggerOf(r) != Request || r.GetBreakGlass() }

// AskedBy names who or what opened r.
func AskedBy(r *pb.Release) string {
	if TriggerOf(r) == Request {
		return r.RequestedBy
	}
	return "the channel " + r.Channel
}
