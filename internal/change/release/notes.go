package release

import (
	"slices"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/text"
)

// Remark is a note that the plans of some members share.
type Remark struct {
	// Whom lists the members' installs.
	Whom string
	plan.Note
}

// Notes returns each of the members' notes once: the warnings, and then the others in the order in which they first occur.
func Notes(members []*pb.Member) (remarks []Remark) {
	deployments := map[string][]string{}
	for _, m := range members {
		for _, note := range plan.NotesOf(m.Notes, m.Differences) {
			if deployments[note.Text] == nil {
				remarks = append(remarks, Remark{Note: note})
			}
			deployments[note.Text] = append(deployments[note.Text], m.Deployment)
		}
	}
	for i, remark := range remarks {
		remarks[i].Whom = text.List(deployments[remark.Text], 80)
	}
	slices.SortStableFunc(remarks, func(a, b Remark) int { return plan.WarningsFirst(a.Note, b.Note) })
	return remarks
}

// notesSize is how much of a release's message all its members' notes may take. Their differences take about as much again.
const notesSize = 1 << 20

// SetNotes gives a member as many of its plan's notes as fit its share of the message.
func SetNotes(m *pb.Member, notes []plan.Note, members int) {
	room := notesSize / members
	for _, note := range slices.SortedStableFunc(slices.Values(notes), plan.WarningsFirst) {
		room -= len(note.Text)
		if room < 0 {
			m.Notes = append(m.Notes, "Its plan has further notes; see its action.")
			return
		}
		m.Notes = append(m.Notes, note.Text)
		if note.Difference != nil {
			m.Differences = append(m.Differences, note.Difference)
		}
	}
}
