package release

import (
	"cmp"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
)

// Authority is what one person may do to the members of one release. It ends at their labels.
// The router and the approver each work it out for themselves.
type Authority struct {
	person access.Principal
	// role is the least that stopping a member takes.
	role       access.Role
	breakGlass bool
}

// AuthorityOver returns how far a person may stop r or take it back: as an approver, or as the one who asked for it.
func AuthorityOver(r *pb.Release, person access.Principal) Authority {
	if person.Is(r.RequestedBy) {
		return Authority{person: person, role: access.Requester}
	}
	return Authority{person: person, role: access.Approver}
}

// Reverting returns the authority for a revert. One that breaks the glass also reaches as far as that right does.
func (a Authority) Reverting(revert *pb.Release) Authority {
	a.breakGlass = revert.BreakGlass
	return a
}

// Scopes returns the selectors of the installs that it covers.
func (a Authority) Scopes() []map[string]string {
	if a.breakGlass {
		return append(a.person.Scopes(a.role), a.person.BreakGlassScopes()...)
	}
	return a.person.Scopes(a.role)
}

// Covers reports whether it reaches an install with these labels.
func (a Authority) Covers(labels map[string]string) bool {
	return a.person.On(labels) >= a.role || a.breakGlass && a.person.MayBreakGlass(labels)
}

// Check returns a status unless it covers a member of r. If it breaks the glass, the record of such a member must allow that.
// recordOf returns nil for an install without a record, which only an authority without labels covers.
func (a Authority) Check(r *pb.Release, recordOf func(id string) *fleet.Record) error {
	refusal := status.Errorf(
		codes.PermissionDenied,
		"%s does not have the role %s on any of this release's installs in access.yaml",
		a.person.Name,
		a.role,
	)
	if a.breakGlass {
		refusal = status.Errorf(
			codes.PermissionDenied,
			"%s does not have breakGlass on any of this release's installs in access.yaml",
			a.person.Name,
		)
	}
	for _, m := range Members(r) {
		record := cmp.Or(recordOf(m.Deployment), &fleet.Record{})
		switch {
		case !a.breakGlass && a.Covers(record.Labels):
			return nil
		case !a.breakGlass || !a.person.MayBreakGlass(record.Labels):
		case record.ID != "" && record.Approval.AllowsBreakGlass():
			return nil
		default:
			refusal = status.Errorf(
				codes.FailedPrecondition,
				"the record of %s does not allow break-glass, nor does that of any other member that %s covers; ask without it",
				m.Deployment,
				a.person.Name,
			)
		}
	}
	return refusal
}
