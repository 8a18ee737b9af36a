package console

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/release"
)

const maxListed = 2000

// wave is how a wave is drawn: its members' states, and what they change.
type wave struct {
	*pb.Wave
	Number int
	Limits string
	Bar    []segment
	// Listed are the members that the page has room to list.
	Listed []*pb.Member
	// Moves counts the members by the tags that they move between.
	Moves map[string]int
	// Troubled has the first members that failed, were refused or are away, and MoreTroubled counts the rest.
	Troubled     []*pb.Member
	MoreTroubled int
	SoakFailures int
}

func drawWaves(r *pb.Release) (drawn []wave) {
	for i, w := range r.GetWaves() {
		drawn = append(drawn, drawWave(r, w, i+1))
	}
	return drawn
}

func drawWave(r *pb.Release, w *pb.Wave, number int) wave {
	drawn := wave{Wave: w, Number: number, Limits: release.Limits(w), Moves: map[string]int{}}
	drawn.Listed = w.Members[:min(len(w.Members), maxListed)]
	counts := map[pb.ActionState]int32{}
	for _, m := range w.Members {
		state := release.StateOf(m)
		counts[state]++
		if m.PlanDigest != "" || state == pb.ActionState_ACTION_STATE_UNSPECIFIED { // A preview has no states.
			drawn.Moves[move(r, m)]++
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
