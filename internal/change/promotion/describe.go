package promotion

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"

	"github.com/prometheus/common/model"

	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/wire"
)

// Fact is one trial or check, in words.
type Fact struct {
	Text string
	// URL is the page of a check's run, if it has one.
	URL string
	// Holds is true if nothing more is asked of it.
	Holds bool
}

func (f Fact) String() string { return strings.TrimSpace(f.Text + " " + f.URL) }

// Facts describes evidence, which may be nil.
func Facts(e *pb.Evidence) (facts []Fact) {
	if e.GetAfter() != "" && len(e.Trials) == 0 {
		facts = append(facts, Fact{Text: shortfalls(e)[0].why})
	}
	for _, trial := range e.GetTrials() {
		facts = append(facts, describeTrial(trial, e.Needed.AsDuration()))
	}
	for _, check := range e.GetChecks() {
		facts = append(facts, describeCheck(check))
	}
	if Overridden(e) {
		facts = append(facts, Fact{Text: action.Because("overridden", e.OverriddenBy, e.OverrideReason)})
	}
	return facts
}

// Overridden reports whether evidence, which may be nil, does not suffice, and an admin has let that pass.
func Overridden(e *pb.Evidence) bool { return e.GetLack() != "" && e.OverriddenBy != "" }

func describeTrial(t *pb.Trial, needed time.Duration) Fact {
	short := ofTrial(t, needed)
	fact := Fact{Text: short.why, Holds: short.why == ""}
	switch {
	case short.withdrawn:
		fact.Text += fmt.Sprintf(
			"; if the version is not to blame, a Roll or Restart of %s alone tries it anew",
			t.Deployment,
		)
	case fact.Holds:
		fact.Text = fmt.Sprintf("%s was seen to be well%s, last at %s", t.Deployment, during(t.WellFor.AsDuration()),
			wire.Stamp(t.WellTime.AsTime()))
	case t.WellTime != nil:
		fact.Text += fmt.Sprintf(" (%s so far)", model.Duration(t.WellFor.AsDuration().Truncate(time.Second)))
	}
	if t.EarlierFault != "" {
		fact.Text += "; in an earlier try, " + t.EarlierFault
	}
	return fact
}

func describeCheck(c *pb.Check) Fact {
	fact := Fact{Text: cmp.Or(ofCheck(c).why, "the check "+c.Name+" has passed"), URL: c.Url, Holds: c.Result == Passed}
	if c.ReportedBy != "" {
		fact.Text += fmt.Sprintf(", as %s reported at %s", c.ReportedBy, wire.Stamp(c.ReportTime.AsTime()))
	}
	return fact
}

// Summary has the facts on one line, of about so many bytes at most.
func Summary(e *pb.Evidence, limit int) string {
	var lines []string
	for _, fact := range Facts(e) {
		lines = append(lines, fact.String())
	}
	return text.Clip(strings.Join(lines, " | "), limit)
}

// Whom names the members of a release for which evidence holds.
func Whom(e *pb.Evidence) string {
	names := strings.Join(e.Deployments, ", ")
	if more := int(e.DeploymentCount) - len(e.Deployments); more > 0 {
		names += fmt.Sprintf(" and %d more", more)
	}
	return names
}
