package console

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/web/client"
)

// A page has room for so many members as cells of a grid, rows of one wave, different notes, and installs on hold.
const (
	maxCells  = 1000
	maxListed = 50
	maxNotes  = 100
	maxOnHold = 50
)

// drawing is as much of a release as one page has room for.
type drawing struct {
	Drawn   []wave
	Notes   []release.Remark
	LeftOut []*pb.HeldInstall
	// MoreNotes and MoreLeftOut count what is left out.
	MoreNotes, MoreLeftOut int
}

func draw(r *pb.Release) (d drawing) {
	for i, w := range r.GetWaves() {
		d.Drawn = append(d.Drawn, drawWave(r, w, i+1))
	}
	d.Notes, d.MoreNotes = some(release.Notes(membersOf(r)), maxNotes)
	d.LeftOut, d.MoreLeftOut = some(r.GetOnHold(), maxOnHold)
	return d
}

// some returns the first of a list, and how many follow.
func some[T any](all []T, room int) (first []T, more int) {
	first = all[:min(len(all), room)]
	return first, len(all) - len(first)
}

// wave is how a wave is drawn: its members' states, and what they change.
type wave struct {
	*pb.Wave
	Number int
	Limits string
	Bar    []segment
	// HasGrid is true if each member is drawn by itself, and not only in the bar.
	HasGrid bool
	// MembersPath is that of the page which lists all. A preview has none.
	MembersPath string
	// Listed are the members that the page has room to list.
	Listed []*pb.Member
	// Moves counts the members by the tags that they move between.
	Moves map[string]int
	// Troubled has the first members that failed, were refused or are away, and MoreTroubled counts the rest.
	Troubled     []*pb.Member
	MoreTroubled int
	SoakFailures int
}

func drawWave(r *pb.Release, w *pb.Wave, number int) wave {
	drawn := wave{Wave: w, Number: number, Limits: release.Limits(w), Moves: map[string]int{}}
	drawn.Listed, _ = some(w.Members, maxListed)
	drawn.HasGrid = release.Size(r) <= maxCells
	if r.CreateTime != nil {
		drawn.MembersPath = client.Path("/releases", r.Id) + "/members"
	}
	counts := map[pb.ActionState]int32{}
	for _, m := range w.Members {
		state := release.StateOf(m)
		counts[state]++
		if m.PlanDigest != "" || state == pb.ActionState_ACTION_STATE_UNSPECIFIED { // A preview has no states.
			drawn.countMove(move(r, m))
		}
		if m.SoakFailure != "" {
			drawn.SoakFailures++
		}
		switch troubled := m.Away || state == action.Failed || state == action.Refused; {
		case troubled && len(drawn.Troubled) < glance:
			drawn.Troubled = append(drawn.Troubled, m)
		case troubled:
			drawn.MoreTroubled++
		}
	}
	for _, state := range slices.Backward(slices.Sorted(maps.Keys(counts))) {
		drawn.Bar = append(drawn.Bar, segment{Name: word(state), Count: counts[state]})
	}
	drawn.Bar = bar(drawn.Bar)
	return drawn
}

func (w wave) countMove(move string) {
	if w.Moves[move] == 0 && len(w.Moves) >= 2*glance {
		move = "from other versions"
	}
	w.Moves[move]++
}

func move(r *pb.Release, m *pb.Member) string {
	if m.To == nil {
		return strings.TrimSpace(r.Kind + " " + r.Target)
	}
	return cmp.Or(m.From.GetTag(), "not known") + " → " + cmp.Or(strings.Join(m.Path, " → "), m.To.Tag)
}

func membersOf(r *pb.Release) (members []*pb.Member) {
	for _, w := range r.GetWaves() {
		members = append(members, w.Members...)
	}
	return members
}
