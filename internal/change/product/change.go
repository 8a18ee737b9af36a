package product

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/oci/tags"
)

// Position is where an install stands among its product's versions.
type Position struct {
	// Runs is the version that it runs. If it was seen to run none, Mismatch says how.
	Runs     Version
	Mismatch *pb.Mismatch
	// Ready is true unless its workloads were seen not to be.
	Ready bool
	// Last is the last Roll that began to change it.
	Last Roll
}

// Roll is a move between two tags. Either may be empty, for not known.
type Roll struct {
	From, To string
	Done     bool
}

// Doubt says why the version is not known, or returns "".
func (p Position) Doubt() string {
	if p.Runs.Known() {
		return ""
	}
	return cmp.Or(Explain(p.Mismatch), "nothing shows what it runs")
}

// span returns the oldest and the newest version that the install's data may be at.
func (p Position) span() (oldest, newest string) {
	switch {
	case p.Runs.Known():
		return p.Runs.Tag, p.Runs.Tag
	case p.Last.Done:
		return p.Last.To, p.Last.To
	}
	return p.Last.From, p.Last.To
}

// Change returns what a Roll from a position to a version does, or says why there can be none.
func (c Catalog) Change(scheme tags.Scheme, p Position, to Version) (*pb.ProductChange, error) {
	oldest, newest := p.span()
	for _, tag := range slices.Sorted(maps.Keys(c.Unreadable)) {
		if isPassed(scheme, tag, oldest, to.Tag) || isPassed(scheme, tag, to.Tag, newest) {
			return nil, fmt.Errorf("the version %s lies on the way, and cannot be read: %s", tag, c.Unreadable[tag])
		}
	}
	if err := c.Requirements().check(scheme, p, to.Tag); err != nil {
		return nil, err
	}

	change := &pb.ProductChange{To: to.Proto(), FromTag: p.Runs.Tag, FromDigest: p.Runs.Digest}
	change.To.Notes = ""
	change.FromParts = Parts(p.Mismatch)
	for _, v := range c.inOrder(scheme) {
		passed := isPassed(scheme, v.Tag, oldest, to.Tag)
		if passed && v.Irreversible {
			change.Irreversible = append(change.Irreversible, v.Tag)
		}
		if v.Irreversible && scheme.Newer(v.Tag, to.Tag) && hasReached(scheme, newest, v.Tag) {
			change.GoesBackAcross = append(change.GoesBackAcross, v.Tag)
		}
		if passed && v.Notes != "" && (oldest != "" || v.Tag == to.Tag) {
			change.Notes = append(change.Notes, &pb.VersionNotes{Tag: v.Tag, Text: v.Notes})
		}
	}
	change.Notes = FitNotes(change.Notes, planNotes)
	return change, nil
}

// First returns what an Install of a version does. It has no data yet, so no stop lies before it.
func First(to Version) *pb.ProductChange {
	change := &pb.ProductChange{To: to.Proto()}
	change.To.Notes = ""
	if to.Notes != "" {
		change.Notes = FitNotes([]*pb.VersionNotes{{Tag: to.Tag, Text: to.Notes}}, planNotes)
	}
	return change
}

// check refuses a Roll that would skip a stop, or might.
func (r Requirements) check(scheme tags.Scheme, p Position, to string) error {
	from := p.Runs.Tag
	if !p.Runs.Known() {
		return r.checkUnknown(scheme, p, to)
	}
	if stops := r.Stops(scheme, from, to); len(stops) > 0 {
		return fmt.Errorf("it runs %s, so %s would skip a required stop; its path is %s. "+
			"Roll it to %s first, or ask for a release, which does",
			from, to, Spell(slices.Concat([]string{from}, stops, []string{to})), stops[0])
	}
	// Workloads that name a stop, and have never come up on it, have not run its migration.
	wasThere := p.Ready || p.Last.Done && p.Last.To == from
	if !wasThere && scheme.Newer(to, from) && slices.Contains(r.Stops(scheme, "", to), from) {
		return fmt.Errorf("%s is a required stop on the way to %s, and the install is not ready on it; "+
			"get it running there first", from, to)
	}
	return nil
}

// checkUnknown lets an install be put right: its last Roll may be repeated, or undone.
func (r Requirements) checkUnknown(scheme tags.Scheme, p Position, to string) error {
	stops := r.Stops(scheme, "", to)
	if len(stops) == 0 || to == p.Last.To || to == p.Last.From {
		return nil
	}
	remedy := "have it run a version first"
	if p.Last.To != "" {
		remedy = fmt.Sprintf("roll it to %s again first", p.Last.To)
	}
	return fmt.Errorf("its version is not known, so it cannot go to %s, whose path is %s; %s; %s",
		to, Spell(append(stops, to)), p.Doubt(), remedy)
}

// Spell writes a path as 1.8.0 -> 2.0.0 -> 3.0.0.
func Spell(path []string) string { return strings.Join(path, " -> ") }

// Describe says in sentences which artifacts differ between two versions. The first may be unknown.
func Describe(from, to Version) (sentences []string) {
	if !from.Known() || from.Digest == to.Digest {
		return nil
	}
	changed := func(what string, was, now image.Ref) {
		switch {
		case was == now:
			return
		case was.Repository == "":
			sentences = append(sentences, fmt.Sprintf("The version adds %s, as %s:%s.", what, now.Repository, now.Tag))
		case now.Repository == "":
			sentences = append(sentences, fmt.Sprintf("The version no longer has %s.", what))
		default:
			before, after := contrast(was, now)
			sentences = append(sentences, fmt.Sprintf("The version changes %s: %s -> %s.", what, before, after))
		}
	}
	changed("the chart", from.Chart, to.Chart)
	for _, name := range slices.Compact(slices.Sorted(slices.Values(append(from.Names(), to.Names()...)))) {
		changed("the image "+name, from.Images[name], to.Images[name])
	}
	if len(sentences) == 0 {
		return []string{fmt.Sprintf("%s has the same chart and images as %s.", to.Tag, from.Tag)}
	}
	return sentences
}

// contrast spells two references as briefly as tells them apart.
func contrast(a, b image.Ref) (string, string) {
	if a.Tag != b.Tag || a.Repository != b.Repository {
		a.Digest, b.Digest = "", ""
	}
	if a.Repository == b.Repository {
		return cmp.Or(a.Digest, a.Tag), cmp.Or(b.Digest, b.Tag)
	}
	return a.String(), b.String()
}
