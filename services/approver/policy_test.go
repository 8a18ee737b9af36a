package approver

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/oci/tags"
	"github.com/fleetlane/fleetlane/internal/store/stored"
)

// situation is an announced Roll from 1.0.0 to the pinned 1.1.0, until a case changes it.
type situation struct {
	*stored.Approval
	record  *fleet.Record
	history *stored.History
	hold    string
}

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

func newSituation() *situation {
	change := &pb.ImageChange{Container: "web", From: "r.test/web:1.0.0", To: "r.test/web:1.1.0"}
	patch := &pb.SetImages{Workload: "deployment/web", Changes: []*pb.ImageChange{change}}
	return &situation{
		Approval: &stored.Approval{Approval: &pb.Approval{
			Origin: action.OriginSelfUpdate,
			Work:   &pb.Work{Kind: "Roll", Deployment: "a", ImageTag: "1.1.0"},
			Plan: &pb.Plan{
				Kind: "Roll", Deployment: "a", Image: change.To,
				Steps: []*pb.Step{{Kind: &pb.Step_SetImages{SetImages: patch}}},
			},
		}},
		record: &fleet.Record{
			ID: "a", Image: "r.test/web", PinnedImageTag: "1.1.0", UpdatePolicy: tags.Stable,
			Approval: fleet.Approval{Unattended: true},
		},
		history: &stored.History{},
	}
}

func (s *situation) work() *pb.Work { return s.Approval.Approval.Work }
func (s *situation) plan() *pb.Plan { return s.Approval.Approval.Plan }

func (s *situation) ranUnattended(ago ...time.Duration) {
	for _, d := range ago {
		s.history.UnattendedTimes = append(s.history.UnattendedTimes, timestamppb.New(noon.Add(-d)))
	}
}

func TestWhoMustApprove(t *testing.T) {
	const nobody = ""
	for name, c := range map[string]struct {
		change func(*situation)
		why    string
	}{
		"the pinned tag": {func(*situation) {}, nobody},
		"a restart":      {func(s *situation) { *s.work() = pb.Work{Kind: "Restart"} }, nobody},
		"another tag":    {func(s *situation) { s.record.PinnedImageTag = "1.0.0" }, "does not pin"},
		"a request":      {func(s *situation) { s.Approval.Approval.Origin = action.OriginRequest }, "asked for it"},
		"no origin":      {func(s *situation) { s.Approval.Approval.Origin = "" }, "asked for it"},
		"a member":       {func(s *situation) { s.Member = &stored.Member{Release: "r"} }, "part of release r"},
		"an operation":   {func(s *situation) { s.work().Kind = "Flush" }, "only a Roll or Restart"},
		"a digest":       {func(s *situation) { s.work().ImageDigest = "sha256:1" }, "by digest"},
		"opted out":      {func(s *situation) { s.record.Approval.Unattended = false }, "approval.unattended"},
		"no updates":     {func(s *situation) { s.record.UpdatePolicy = tags.None }, "None"},
		"a held tag":     {func(s *situation) { s.hold = "it was undone" }, "it was undone"},
		"a doubt":        {func(s *situation) { s.NeedsPerson = "it failed before" }, "it failed before"},
		"backwards by the plan": {func(s *situation) {
			s.plan().Steps[0].GetSetImages().Changes[0].From = "r.test/web:2.0.0"
		}, "goes back from 2.0.0"},
		"backwards by the history": {func(s *situation) {
			s.plan().Steps[0].Kind = &pb.Step_RunCommand{}
			s.history.RolledTag = "2.0.0"
		}, "goes back from 2.0.0"},
		"from a hash": {func(s *situation) {
			s.plan().Steps[0].GetSetImages().Changes[0].From = "r.test/web:1a2b3c4"
		}, "cannot be compared"},
		"a history that the plan outdates": {func(s *situation) { s.history.RolledTag = "2.0.0" }, nobody},
		"the fourth in an hour":            {func(s *situation) { s.ranUnattended(1, time.Minute, 59*time.Minute) }, "within the hour"},
		"the third in an hour":             {func(s *situation) { s.ranUnattended(1, time.Minute, time.Hour) }, nobody},
	} {
		s := newSituation()
		c.change(s)
		why := whyPerson(s.Approval, s.record, s.history, s.hold, noon)
		if !strings.Contains(why, c.why) || c.why == nobody && why != nobody {
			t.Errorf("%s: got %q, want %q", name, why, c.why)
		}
	}
}

func TestWhosePlanIsTaken(t *testing.T) {
	for want, change := range map[string]func(*situation){
		"<nil>":                       func(*situation) {},
		"not for Roll on b":           func(s *situation) { s.work().Deployment = "b" },
		"the request and the record":  func(s *situation) { s.record.Image = "r.test/other" },
		"say r.test/web:1.2.0":        func(s *situation) { s.work().ImageTag = "1.2.0" },
		"does not say what its steps": func(s *situation) { s.plan().Steps[0].GetSetImages().Changes = nil },
	} {
		s := newSituation()
		if err := plan.Render(s.plan()); err != nil {
			t.Fatal(err)
		}
		change(s)
		if got := fmt.Sprint(checkPlan(s.work(), s.plan(), s.record)); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAutomaticApprovalKeepsTheOtherRules(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*situation)
		want   string
	}{
		"a channel's Roll": {func(*situation) {}, ""},
		"the fourth in an hour": {func(s *situation) {
			s.history.UnattendedTimes = slices.Repeat([]*timestamppb.Timestamp{timestamppb.New(noon)}, 3)
		}, ""},
		"somebody's release": {func(s *situation) { s.Member.OfChannel = false }, "part of release"},
		"an announcement":    {func(s *situation) { s.Member = nil }, "does not pin"},
		"backwards":          {func(s *situation) { s.plan().Steps[0].GetSetImages().Changes[0].From = "r.test/web:2.0.0" }, "2.0.0"},
		"undone":             {func(s *situation) { s.hold = "it was undone" }, "it was undone"},
		"destructive":        {func(s *situation) { s.plan().Steps[0].Destructive = true }, "deletes something"},
		"an irreversible version": {func(s *situation) {
			s.plan().Product = &pb.ProductChange{FromTag: "1.0.0", Irreversible: []string{"1.1.0"}}
		}, "cannot be undone"},
		"an irreversible migration": {func(s *situation) {
			s.plan().Steps[0].Destructive = true
			s.record.Migration = &fleet.Migration{Irreversible: true}
		}, "cannot be undone"},
	} {
		s := newSituation()
		s.record.PinnedImageTag = ""
		s.record.Approval.Automatic = true
		s.Member = &stored.Member{Release: "r", OfChannel: true}
		c.change(s)
		if why := whyPerson(
			s.Approval,
			s.record,
			s.history,
			s.hold,
			noon,
		); (why == "") != (c.want == "") ||
			!strings.Contains(why, c.want) {
			t.Errorf("%s needs a person because %q, want %q", name, why, c.want)
		}
	}
}

func TestOnlyGoingBackOrStayingNeedsNoEvidence(t *testing.T) {
	from := func(reference string) func(*situation) {
		return func(s *situation) { s.plan().Steps[0].GetSetImages().Changes[0].From = reference }
	}
	hasRun := func(s *situation) { s.history.Ran = []*pb.Version{{Tag: "1.1.0"}} }
	hasLeft := func(s *situation) { s.history.Left = []*pb.Version{{Tag: "1.1.0"}} }
	reverts := func(s *situation) { s.Reverts = true }
	hasRunOther := func(s *situation) {
		s.history.Ran = []*pb.Version{{Tag: "1.1.0", Digest: "sha256:a"}}
		s.plan().Image += "@sha256:b"
	}
	type changes = []func(*situation)
	for name, c := range map[string]struct {
		changes changes
		exempt  bool
	}{
		"forwards":                       {nil, false},
		"forwards again":                 {changes{hasRun}, false},
		"back to what it ran":            {changes{from("r.test/web:2.0.0"), hasRun}, true},
		"back to what it never ran":      {changes{from("r.test/web:2.0.0")}, false},
		"back to what it went back from": {changes{from("r.test/web:2.0.0"), hasRun, hasLeft}, false},
		"to what it runs":                {changes{from("r.test/web:1.1.0")}, true},
		"other content under its tag":    {changes{from("r.test/web:1.1.0@sha256:" + strings.Repeat("a", 64))}, false},
		"a revert":                       {changes{from("r.test/web:2.0.0"), reverts}, true},
		"a revert that goes forwards":    {changes{hasRun, reverts}, false},
		"its tag, pushed again":          {changes{from("r.test/web:1.1.0"), hasRunOther}, false},
	} {
		s := newSituation()
		for _, change := range c.changes {
			change(s)
		}
		if got := bringsNothingNew(s.Approval, s.record, s.history); got != c.exempt {
			t.Errorf("%s is exempt: %v", name, got)
		}
	}
}
