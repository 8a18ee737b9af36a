package version

import "github.com/fleetlane/fleetlane/internal/oci/tags"

// Order tells forwards from backwards, by the scheme that a record reads its tags with.
type Order struct{ Scheme tags.Scheme }

// Compare orders two versions, and reports false if they have no order.
func (o Order) Compare(a, b Version) (order int, known bool) { return o.Scheme.Compare(a.Tag, b.Tag) }

// Newer reports whether a is known to be newer than b.
func (o Order) Newer(a, b Version) bool { return o.Scheme.Newer(a.Tag, b.Tag) }

// Same reports whether two names stand for one version, as v1.2.3 and 1.2.3 do.
func (o Order) Same(a, b Version) bool { return o.Scheme.Same(a.Tag, b.Tag) }

// Doubt says why a move between two versions needs a person, or "" if it is known not to go back.
func (o Order) Doubt(from, to Version) string { return o.Scheme.Doubt(from.Tag, to.Tag) }
